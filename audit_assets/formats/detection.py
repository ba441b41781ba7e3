"""Decides how a file is cut into values, and which reader reads them."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, cast

import msgspec

from audit_assets.config import LogMapping, Settings
from audit_assets.formats import native
from audit_assets.formats.chat.transcripts import opens_run
from audit_assets.formats.custom import mapping
from audit_assets.formats.custom.paths import matching_pattern
from audit_assets.formats.custom.plugins import installed_plugins, reader_of, text_entries
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.json_text.framing import entries_of
from audit_assets.formats.json_text.lines import Lines, TextFile
from audit_assets.formats.reader import ENTRIES_TO_RECOGNISE, Container, Reader, UnknownFormatError, recognise
from audit_assets.formats.record import READERS_REVISION
from audit_assets.formats.registry import CONTAINERS, READERS
from audit_assets.formats.spans import console
from audit_assets.formats.tabular import csv_rows, native_rows
from audit_assets.formats.tabular.cells import of_rows

_READERS_OF_ROWS = tuple(native_rows.READER if reader is native.READER else of_rows(reader) for reader in READERS)
_OF_TEXT = (console.CONTAINER, csv_rows.CONTAINER)


@dataclass(frozen=True)
class Detected:
    reader: Reader
    entries: Iterator[Entry]
    evidence: Entry
    """The first that the reader recognised."""
    stored_as: str


def detect(url: str, stream: IO[bytes], settings: Settings) -> Detected:
    """Mappings are asked first, then plugins, then the built-in readers. Raises `NotALogError` if none knows it."""
    start = Lines(stream, settings.limits).start()
    container = next((each for each in CONTAINERS if each not in _OF_TEXT and each.recognises(start)), None)
    if not container:
        stream = cast(IO[bytes], TextFile(stream, settings.limits))
        start = Lines(stream, settings.limits).start()
        container = next((each for each in _OF_TEXT if each.recognises(start)), None)
    stream.seek(0)
    mappings, plugins = _mappings_for(url, settings), installed_plugins()
    of_text = [reader_of(plugin) for plugin in plugins if plugin.loaded.reads_text]
    readers = [
        *(mapping.reader_for(*named) for named in mappings.items()),
        *(reader_of(plugin) for plugin in plugins if not plugin.loaded.reads_text),
        *(_READERS_OF_ROWS if container and container.table else READERS),
    ]
    if of_text and (found := _as_text(start, stream, of_text, settings)):
        return found
    shapes, stored_as = list(READERS), _stored_as(container)
    if container:
        entries = container.entries(stream, settings.limits)
    else:
        entries = entries_of(stream, lambda first: _opens_chat(first, readers), settings.limits, shapes)
    try:
        reader, evidence, entries = recognise(entries, readers, is_table=bool(container and container.table))
    except UnknownFormatError as error:
        raise UnknownFormatError(_why_unknown(error.values, stored_as, mappings), error.values, stored_as) from None
    # A record may quote a document of another format, and must not be cut as if it were one.
    shapes[:] = [reader]
    return Detected(reader, entries, evidence, stored_as)


def in_range(log_format: str, lines: IO[bytes], first_line: int, settings: Settings) -> tuple[Reader, Iterator[Entry]]:
    """The reader and the entries for whole lines out of a file whose format is known."""
    reader = next(reader for reader in READERS if reader.name == log_format)
    return reader, entries_of(lines, opens_run, settings.limits, [reader], first_line)


def _mappings_for(url: str, settings: Settings) -> dict[str, LogMapping]:
    return {name: each for name, each in settings.mappings.items() if matching_pattern(each.files, url)}


def _is_custom(format_name: str) -> bool:
    """Whether a mapping or a plugin reads it."""
    return ":" in format_name


def readers_digest(settings: Settings) -> str:
    """Changes when a reader, a mapping or a plugin does, and so a file that failed may now be read."""
    plugins = [(plugin.name, plugin.package, plugin.code_hash) for plugin in installed_plugins()]
    known = (READERS_REVISION, [reader.name for reader in READERS], len(CONTAINERS), settings.mappings, plugins)
    return hashlib.sha256(msgspec.json.encode(known, order="sorted")).hexdigest()[:16]


def _opens_chat(first: Any, readers: Sequence[Reader]) -> bool:
    """An array of messages is one chat run, unless a mapping or a plugin takes its elements for records."""
    return opens_run(first) and not any(reader.recognises(first) for reader in readers if _is_custom(reader.name))


def _as_text(start: bytes, stream: IO[bytes], readers: Sequence[Reader], settings: Settings) -> Detected | None:
    for entry in islice(text_entries(io.BytesIO(start), settings.limits), ENTRIES_TO_RECOGNISE):
        for reader in readers:
            if reader.recognises(entry[1]):
                return Detected(reader, text_entries(stream, settings.limits), entry, "text")
    return None


def _stored_as(container: Container | None) -> str:
    return "JSON" if container is None else container.table or "binary data"


def _why_unknown(values: Sequence[Any], stored_as: str, mappings: dict[str, LogMapping]) -> str:
    records = [value for value in values if isinstance(value, dict)]
    for name, each in mappings.items() if records else ():
        paths = min((mapping.lacking(each, record) for record in records), key=len)
        return f"the mapping '{name}' is for this file, but finds no {' and no '.join(paths)}"
    return f"{stored_as} of no known log format"
