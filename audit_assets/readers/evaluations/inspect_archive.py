"""Inspect's `.eval` file: a zip with a header and one member for each sample."""

import io
import sys
import zipfile
import zlib
from collections.abc import Iterator
from copy import copy
from typing import IO, Any

from audit_assets.config import Limits
from audit_assets.readers.json_text.decoding import Entry, decode
from audit_assets.readers.json_text.framing import NotALogError
from audit_assets.readers.json_text.lines import MB, most_expanded
from audit_assets.readers.reader import Container
from audit_assets.readers.record import BadRecord

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# A run that is going on, or that was killed, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_MEMBERS = (b"_journal/", b"samples/", b"header.json", b"summaries.json", b"reductions.json")
_FIRST_NAME_AT = 30
_ZSTANDARD = 93
_DAMAGE = (zipfile.BadZipFile, zlib.error, zstd.ZstdError, EOFError, RuntimeError, ValueError, OverflowError)


def _entries(stored: IO[bytes], limits: Limits) -> Iterator[Entry]:
    """For each sample, a log with only that one."""
    room = most_expanded(stored.seek(0, io.SEEK_END), limits)
    try:
        archive = zipfile.ZipFile(stored)
    except _DAMAGE:
        raise NotALogError("an Inspect archive that is cut short or damaged") from None
    # A sample that is logged again is appended under the same name.
    members = {member.filename: member for member in archive.infolist()}
    headers = [members[name] for name in _HEADERS if name in members and members[name].file_size <= room]
    header = next((found for member in headers if isinstance(found := _value(archive, member, limits), dict)), None)
    if header is None:
        raise NotALogError("an Inspect archive with no header that can be read")
    samples = [member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json")]
    # Also gives the file its format when no sample can be read.
    yield 1, {"eval": header.get("eval")} if samples else header
    for number, member in enumerate(samples, 1):
        if (room := room - min(member.file_size, limits.record_mb * MB)) < 0:
            reason = f"compressed data that expands over {limits.expansion:g} times (limits.expansion)"
            yield number, BadRecord(reason, member.filename)
            return
        sample = _value(archive, member, limits)
        yield number, sample if isinstance(sample, BadRecord) else {"eval": header.get("eval"), "samples": [sample]}


def _value(archive: zipfile.ZipFile, member: zipfile.ZipInfo, limits: Limits) -> Any:
    if member.file_size > limits.record_mb * MB:
        return BadRecord(f"a sample over {limits.record_mb:g} MB (limits.record_mb)", member.filename)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _ZSTANDARD):
        return BadRecord("compressed by a method that Inspect does not use", member.filename)
    try:
        if member.header_offset < 0:
            raise zipfile.BadZipFile
        with _opened(archive, member) as stream:
            # Never more than the size that was checked, whatever the data would expand to.
            content = stream.read(member.file_size)
        if zlib.crc32(content) == member.CRC:
            return decode(content)
    except _DAMAGE:
        pass
    return BadRecord("the compressed data is damaged", member.filename)


def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes] | io.BufferedIOBase:
    if member.compress_type != _ZSTANDARD:
        return archive.open(member)
    # `zipfile` has no Zstandard before Python 3.14, and Inspect writes a member as several frames.
    raw = copy(member)
    raw.compress_type, raw.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw.CRC
    return zstd.ZstdFile(archive.open(raw))


CONTAINER = Container(
    lambda start: start.startswith(b"PK\x03\x04") and start.startswith(_MEMBERS, _FIRST_NAME_AT), _entries
)
