"""A file's content, decompressed, a chunk or a line at a time, in bounded memory."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, cast

from audit_assets.charset import UTF8, declared_encoding, encoding_of, is_mostly_utf8
from audit_assets.config import Limits

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MB = 2**20
# Small enough for a chunk's decoded values to stay in the processor's cache.
CHUNK_BYTES = 32 * 2**10

_GZIP = b"\x1f\x8b"
_BROKEN_STREAM = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError)
# A small file may expand as far as one of this size.
_PROBE_BYTES = MB // 2


def most_expanded(stored_bytes: int, limits: Limits) -> float:
    return limits.expansion * max(stored_bytes, _PROBE_BYTES)


class TextFile(io.BufferedIOBase):
    """A stored file that holds text. `Lines` gives it in UTF-8, and all passes over it share what one has found out."""

    def __init__(self, stored: IO[bytes], limits: Limits) -> None:
        self._stored, self._limits = stored, limits
        self._encoding: str | None = None

    def read(self, size: int | None = -1, /) -> bytes:
        return self._stored.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._stored.seek(offset, whence)

    def tell(self) -> int:
        return self._stored.tell()

    def in_utf8(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """ASCII is the same in every encoding that is not declared, so the question waits for the first other byte."""
        first = next(chunks, b"")
        self._encoding = self._encoding or declared_encoding(first)
        for chunk in filter(None, chain([first.removeprefix(codecs.BOM_UTF8)], chunks)):
            if not self._encoding and not chunk.isascii():
                self._encoding = UTF8 if is_mostly_utf8(chunk) else self._look_through()
            if self._encoding and self._encoding != UTF8:
                yield from map(str.encode, codecs.iterdecode(chain([chunk], chunks), self._encoding, "replace"))
            else:
                yield chunk

    def _look_through(self) -> str:
        place = self.tell()
        encoding = encoding_of(iter(Lines(self._stored, self._limits).read, b""))
        self.seek(place)
        return encoding


class Lines:
    def __init__(self, stored: IO[bytes], limits: Limits) -> None:
        self._stored, self._expansion = stored, limits.expansion
        self._stored_bytes = stored.seek(0, io.SEEK_END)
        self._most = most_expanded(self._stored_bytes, limits)
        self.rewind()
        if self._is_compressed and self._start_expands_too_far():
            self._most = self._room = 0.0

    def rewind(self) -> None:
        stream = _decompressed(self._stored)
        self._is_compressed = stream is not self._stored
        # At a break in compressed data, `read` would drop what it had gathered.
        read = cast(io.BufferedIOBase, stream).read1 if self._is_compressed else stream.read
        chunks = iter(partial(read, CHUNK_BYTES), b"")
        self._chunks = self._stored.in_utf8(chunks) if isinstance(self._stored, TextFile) else chunks
        self._room, self._unread = self._most, b""
        self.ended_early: str | None = None
        """Why, if it did."""

    def read(self) -> bytes:
        """The next chunk. It is empty at the end."""
        chunk, self._unread = self._unread, b""
        if chunk or self.ended_early:
            return chunk
        try:
            chunk = next(self._chunks, b"")
        except _BROKEN_STREAM:
            self.ended_early = "the compressed data is cut short or damaged from here on"
        self._room -= len(chunk)
        if self._is_compressed and self._room < 0:
            self.ended_early = f"compressed data that expands over {self._expansion:g} times (limits.expansion)"
            return b""
        return chunk

    def start(self) -> bytes:
        """A whole chunk, if there is that much, which is then read again. Compressed data may come in smaller ones."""
        start = self.read()
        while self._is_compressed and len(start) < CHUNK_BYTES and (chunk := self.read()):
            start += chunk
        self.unread(start)
        return start

    def unread(self, end_of_chunk: bytes) -> None:
        self._unread = end_of_chunk

    def rest_of_line(self) -> Iterator[bytes]:
        """In chunks, with its newline."""
        while chunk := self.read():
            if end := chunk.find(b"\n") + 1:
                self.unread(chunk[end:])
                yield chunk[:end]
                return
            yield chunk

    def each(self, longest: int) -> Iterator[bytes]:
        """Every line, with its LF, CRLF or CR.

        Of one over `longest`, only the start, and one quote if the rest has an odd number: CSV goes by those.
        """
        parts: list[bytes] = []
        size = dropped_quotes = 0
        while chunk := self.read():
            if chunk.endswith(b"\r"):
                if (following := self.read()).startswith(b"\n"):
                    chunk, following = chunk + b"\n", following[1:]
                self.unread(following)
            for part in chunk.splitlines(keepends=True):
                if size > longest:
                    dropped_quotes += part.count(b'"')
                else:
                    parts.append(part)
                    size += len(part)
                if part.endswith((b"\n", b"\r")):
                    yield b"".join(parts) + b'"' * (dropped_quotes % 2)
                    parts, size, dropped_quotes = [], 0, 0
        # The break in compressed data is reported in place of the line that it cut.
        if parts and not self.ended_early:
            yield b"".join(parts)

    def hold_more_than(self, size: float) -> bool:
        """Found without keeping any of them, and without losing our place."""
        if not self._is_compressed:
            return self._stored_bytes > size
        place = self._stored.tell()
        is_over = self._most > size and _goes_past(size, _decompressed(self._stored))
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
    if magic.startswith(_GZIP):
        content, is_twice = gzip.GzipFile(fileobj=stored), False
        # Firehose may compress again what CloudWatch has compressed.
        with suppress(*_BROKEN_STREAM):
            is_twice = content.peek(len(_GZIP)).startswith(_GZIP)
        stored.seek(0)
        content = gzip.GzipFile(fileobj=stored)
        return cast(IO[bytes], gzip.GzipFile(fileobj=content, mode="rb") if is_twice else content)
    if magic == b"\x28\xb5\x2f\xfd":
        return cast(IO[bytes], zstd.ZstdFile(stored))
    return stored
