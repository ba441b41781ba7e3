"""A file's lines, decompressed, in bounded memory."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, cast

from audit_assets.config import Limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MB = 2**20

_BROKEN_STREAM = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError)
# A small file may expand as far as one of this size.
_PROBE_BYTES = MB // 2


class Lines:
    """A line longer than `longest` comes in pieces, of which all but the last are longer than that too."""

    def __init__(self, stored: IO[bytes], limits: Limits) -> None:
        self._stored, self._expansion = stored, limits.expansion
        self._stored_bytes = stored.seek(0, io.SEEK_END)
        self._room = limits.expansion * max(self._stored_bytes, _PROBE_BYTES)
        self.longest = int(limits.record_mb * MB)
        self.count = 0
        self.ended_early: str | None = None
        """Why, if it did."""

    def __iter__(self) -> Iterator[bytes]:
        room = self._room
        stream = _decompressed(self._stored)
        lines = iter(partial(stream.readline, self.longest + 1), b"")
        if stream is self._stored:
            yield from lines
            return
        if self._start_expands_too_far():
            room = 0
        try:
            for line in lines:
                if (room := room - len(line)) < 0:
                    self.ended_early = f"compressed data that expands over {self._expansion:g} times (limits.expansion)"
                    return
                self.count += line.endswith(b"\n")
                yield line
        except _BROKEN_STREAM:
            self.ended_early = "the compressed data is cut short or damaged from here on"

    def hold_more_than(self, size: float) -> bool:
        """Found without keeping any of them, and without losing our place."""
        place = self._stored.tell()
        stream = _decompressed(self._stored)
        is_over = (
            self._stored_bytes > size if stream is self._stored else self._room > size and _goes_past(size, stream)
        )
        self._stored.seek(place)
        return is_over

    def _start_expands_too_far(self) -> bool:
        """Finding this out line by line could take minutes."""
        start = _decompressed(io.BytesIO(self._stored.read(_PROBE_BYTES)))
        self._stored.seek(0)
        return _goes_past(self._expansion * _PROBE_BYTES, start)


def _goes_past(size: float, stream: IO[bytes]) -> bool:
    with suppress(*_BROKEN_STREAM):
        while size >= 0 and (chunk := stream.read(MB)):
            size -= len(chunk)
    return size < 0


def _decompressed(stored: IO[bytes]) -> IO[bytes]:
    stored.seek(0)
    magic = stored.read(4)
    stored.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=stored))
    if magic == b"\x28\xb5\x2f\xfd":
        return cast(IO[bytes], zstd.ZstdFile(stored))
    return stored
