"""These are the pieces of protobuf's wire format that OTLP needs: https://protobuf.dev/programming-guides/encoding/."""

VARINT = 0
FIXED_64 = 1
LENGTH_DELIMITED = 2

_LAST_BYTES = [bytes([number]) for number in range(0x80)]
_EARLIER_BYTES = [bytes([number]) for number in range(0x80, 0x100)]


def tag(field_number: int, wire_type: int = LENGTH_DELIMITED) -> bytes:
    """Return the bytes with which a field begins."""
    return varint(field_number << 3 | wire_type)


def field(field_tag: bytes, data: bytes) -> bytes:
    """Return a field that holds text, bytes or an encoded message."""
    return field_tag + varint(len(data)) + data


def varint(number: int) -> bytes:
    """Encode a number from 0 up, seven bits a byte and the lowest first. A byte's top bit says that more follow."""
    if number < 0x80:
        return _LAST_BYTES[number]
    return _EARLIER_BYTES[number & 0x7F] + varint(number >> 7)
