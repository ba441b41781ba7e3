"""The outer layers of an OTLP protobuf message, which are the same for every signal.

A request holds batches, a batch holds a resource and scopes, and a scope holds spans, log records or metrics. The
library can only decode a whole, valid message. This can look into the start of one, and take a damaged one apart.
"""

from collections.abc import Iterator

# A field's tag, for the field numbers 1 and 2 with a length in front. Field 3 is a schema's URL.
FIRST, SECOND = 0x0A, 0x12
_TAGS = (FIRST, SECOND, 0x1A)
LONGEST_HEADER = 6


def header(data: bytes, at: int = 0) -> tuple[int, int, int]:
    """The tag of the field at `at`, and where its content starts and ends."""
    length = 0
    if data[at] in _TAGS:
        for count, byte in enumerate(data[at + 1 : at + LONGEST_HEADER]):
            length |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                return data[at], at + count + 2, at + count + 2 + length
    raise ValueError("not OTLP protobuf")


def _fields(data: bytes, is_whole: bool) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        tag, start, at = header(data, at)
        if is_whole and at > len(data):
            raise ValueError("not OTLP protobuf")
        yield tag, data[start:at]


def _contents(data: bytes, wanted: int, is_whole: bool = False) -> Iterator[bytes]:
    return (content for tag, content in _fields(data, is_whole) if tag == wanted)


def opens_request(start: bytes) -> bool:
    """Fields may come in any order. JSON may open with the first tag, a newline, but never holds the second."""
    try:
        return start[:1] == bytes([FIRST]) and any(
            any(_contents(scope, SECOND)) for batch in _contents(start, FIRST) for scope in _contents(batch, SECOND)
        )
    except ValueError:
        return False


def singly(request: bytes) -> Iterator[bytes]:
    """One request for each span, log record or metric. Raises `ValueError` if the layers are damaged."""
    items = []
    for batch in _contents(request, FIRST, is_whole=True):
        resource = _field(FIRST, b"".join(_contents(batch, FIRST, is_whole=True)))
        for scope in _contents(batch, SECOND):
            library = _field(FIRST, b"".join(_contents(scope, FIRST, is_whole=True)))
            items += [(resource, library, item) for item in _contents(scope, SECOND)]
    if not items:
        raise ValueError("not OTLP protobuf")
    return (_field(FIRST, resource + _field(SECOND, scope + _field(SECOND, item))) for resource, scope, item in items)


def _field(tag: int, content: bytes) -> bytes:
    prefix, length = [tag], len(content)
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length]) + content
