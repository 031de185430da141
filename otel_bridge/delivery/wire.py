"""These are the pieces of protobuf's wire format that OTLP needs: https://protobuf.dev/programming-guides/encoding/."""

VARINT = 0
FIXED_64 = 1
LENGTH_DELIMITED = 2

_LAST_BYTES = [bytes([number]) for number in range(0x80)]
_EARLIER_BYTES = [bytes([number]) for number in range(0x80, 0x100)]
# Nearly all lengths and counts fit two bytes, so their varints are looked up.
_SHORT_VARINTS = _LAST_BYTES + [low + high for high in _LAST_BYTES[1:] for low in _EARLIER_BYTES]


def tag(field_number: int, wire_type: int = LENGTH_DELIMITED) -> bytes:
    """Return the bytes with which a field begins."""
    return varint(field_number << 3 | wire_type)


def field(field_tag: bytes, data: bytes) -> bytes:
    """Return a field that holds text, bytes or an encoded message."""
    return field_tag + varint(len(data)) + data


def varint(number: int) -> bytes:
    """Encode a number from 0 up, seven bits a byte and the lowest first. A byte's top bit says that more follow."""
    if number < 0x4000:
        return _SHORT_VARINTS[number]
    return _EARLIER_BYTES[number & 0x7F] + varint(number >> 7)
