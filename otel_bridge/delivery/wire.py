"""These are the pieces of protobuf's wire format that OTLP needs: https://protobuf.dev/programming-guides/encoding/."""

VARINT = 0
FIXED_64 = 1
LENGTH_DELIMITED = 2

_BYTES = [bytes([number]) for number in range(256)]


def tag(field_number: int, wire_type: int = LENGTH_DELIMITED) -> bytes:
    """Return the bytes with which a field begins."""
    return varint(field_number << 3 | wire_type)


def field(field_tag: bytes, data: bytes) -> bytes:
    """Return a field that holds text, bytes or an encoded message."""
    return field_tag + varint(len(data)) + data


def varint(number: int) -> bytes:
    """Encode a number from 0 up, seven bits a byte and the lowest first. A byte's top bit says that more follow."""
    if number < 0x80:
        return _BYTES[number]
    lowest = _BYTES[number & 0x7F | 0x80]
    # Nearly all lengths and counts fit three bytes, so those cases make no further call.
    if number < 0x4000:
        return lowest + _BYTES[number >> 7]
    if number < 0x200000:
        return lowest + _BYTES[number >> 7 & 0x7F | 0x80] + _BYTES[number >> 14]
    return lowest + varint(number >> 7)
