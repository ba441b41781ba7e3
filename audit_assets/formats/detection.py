"""Decides how a file is cut into values, and which reader reads them."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any, cast

import msgspec

from audit_assets.charset import declared_encoding
from audit_assets.config import LogMapping, Settings
from audit_assets.formats import claude_code, native
from audit_assets.formats.agents import opencode_store
from audit_assets.formats.chat import transcripts
from audit_assets.formats.chat.transcripts import opens_run
from audit_assets.formats.custom import mapping
from audit_assets.formats.custom.paths import matching_pattern
from audit_assets.formats.custom.plugins import installed_plugins, reader_of, text_entries
from audit_assets.formats.envelopes.shippers import looks_wrapped, shipped
from audit_assets.formats.envelopes.unwrapping import reader_inside, through_envelopes
from audit_assets.formats.json_text.decoding import Entry
from audit_assets.formats.json_text.framing import NotALogError, entries_of
from audit_assets.formats.json_text.lines import Lines, TextFile
from audit_assets.formats.reader import ENTRIES_TO_RECOGNISE, Choice, Container, Reader, UnknownFormatError, recognise
from audit_assets.formats.record import READERS_REVISION
from audit_assets.formats.registry import CONTAINERS, READERS
from audit_assets.formats.spans import console
from audit_assets.formats.tabular import csv_rows, native_rows
from audit_assets.formats.tabular.cells import of_rows

_READERS_OF_ROWS = tuple(native_rows.READER if reader is native.READER else of_rows(reader) for reader in READERS)
_READERS_IN_ENVELOPES = tuple(transcripts.LOGGED if reader is transcripts.READER else reader for reader in READERS)
_OF_TEXT = (console.CONTAINER, csv_rows.CONTAINER)


@dataclass(frozen=True)
class Detected:
    reader: Reader
    entries: Iterator[Entry]
    evidence: Entry
    """The first that the reader recognised."""
    stored_as: str


def detect(
    url: str, stream: IO[bytes], settings: Settings, wants_lines: Callable[[], bool] = lambda: False
) -> Detected:
    """Mappings are asked first, then plugins, then the built-in readers. Raises `NotALogError` if none knows it."""
    start = Lines(stream, settings.limits).start()
    containers = (*opencode_store.containers_in_bucket(url), *CONTAINERS)
    container = next((each for each in containers if each not in _OF_TEXT and each.recognises(start)), None)
    if not container:
        stream = cast(IO[bytes], TextFile(stream, settings.limits))
        if not start.isascii() or declared_encoding(start):
            start = Lines(stream, settings.limits).start()
        container = next((each for each in _OF_TEXT if each.recognises(start)), None)
    stream.seek(0)
    of_text = [reader_of(plugin) for plugin in installed_plugins() if plugin.loaded.reads_text]
    if of_text and (found := _as_text(start, stream, of_text, settings)):
        return found
    return _Search(url, stream, container, settings, wants_lines).detected()


class _Search:
    """For the reader of a file's values, as they are or inside envelopes."""

    def __init__(
        self,
        url: str,
        stream: IO[bytes],
        container: Container | None,
        settings: Settings,
        wants_lines: Callable[[], bool],
    ) -> None:
        self._wants_lines = wants_lines
        self._stream, self._container, self._limits = stream, container, settings.limits
        self._mappings = _mappings_for(url, settings)
        self._own = [
            *(mapping.reader_for(*named) for named in self._mappings.items()),
            *(reader_of(plugin) for plugin in installed_plugins() if not plugin.loaded.reads_text),
            *claude_code.readers_of_side_file(url),
        ]
        self._shapes, self._stored_as = list(READERS), _stored_as(container)
        self._inside = Choice([*self._own, *_READERS_IN_ENVELOPES])

    def detected(self) -> Detected:
        entries, head = self._entries(), list[Any]()
        try:
            found = self._bare(chain(self._noted_in(head, entries), entries))
        except NotALogError as error:
            # An agent's lines may be few among an application's, so the whole file is searched.
            if any(map(looks_wrapped, head)) and (inside := self._wrapped(None)):
                return inside
            if why := self._inside.near_miss:
                values = error.values if isinstance(error, UnknownFormatError) else []
                raise UnknownFormatError(why, values, self._stored_as, why) from None
            raise
        is_bare = shipped(head.pop()) is None and not any(map(looks_wrapped, head))
        # A mapping or a plugin that takes the envelope itself was written for it.
        if is_bare or _is_custom(found.reader.name):
            return found
        return self._wrapped(ENTRIES_TO_RECOGNISE) or self._bare(self._entries())

    def _noted_in(self, head: list[Any], entries: Iterator[Entry]) -> Iterator[Entry]:
        """Up to the one that a reader knows."""
        while len(self._shapes) > 1 and (entry := next(entries, None)):
            head.append(entry[1])
            yield entry

    def _entries(self, keeps_text: bool = False) -> Iterator[Entry]:
        self._stream.seek(0)
        if self._container:
            return self._container.entries(self._stream, self._limits)
        return entries_of(
            self._stream, self._opens_chat, self._limits, self._shapes, None, keeps_text, self._wants_lines
        )

    def _opens_chat(self, first: Any) -> bool:
        """An array of messages is one chat run, unless a mapping or a plugin takes its elements for records."""
        return opens_run(first) and not any(reader.recognises(first) for reader in self._own)

    def _bare(self, entries: Iterator[Entry]) -> Detected:
        is_table = bool(self._container and self._container.table)
        try:
            reader, evidence, entries = recognise(
                entries, [*self._own, *(_READERS_OF_ROWS if is_table else READERS)], is_table
            )
        except UnknownFormatError as error:
            why = _why_unknown(error, self._stored_as, self._mappings)
            raise UnknownFormatError(why, error.values, self._stored_as, error.near_miss) from None
        # A record may quote a document of another format, and must not be cut as if it were one.
        self._shapes[:] = [reader]
        return Detected(reader, entries, evidence, self._stored_as)

    def _wrapped(self, most_entries: int | None) -> Detected | None:
        readers, entries = self._inside.readers, islice(self._entries(keeps_text=True), most_entries)
        if not (found := reader_inside(entries, self._inside, self._limits)):
            return None
        reader, inner = through_envelopes(*found, self._entries(keeps_text=True), readers, self._limits)
        return Detected(reader, inner, found[1], self._stored_as)


def in_range(
    log_format: str, lines: IO[bytes], first_line: int, settings: Settings, wants_lines: Callable[[], bool]
) -> tuple[Reader, Iterator[Entry]]:
    """The reader and the entries for whole lines out of a file whose format is known."""
    reader = next(reader for reader in READERS if reader.name == log_format)
    return reader, entries_of(lines, opens_run, settings.limits, [reader], first_line, wants_lines=wants_lines)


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


def _as_text(start: bytes, stream: IO[bytes], readers: Sequence[Reader], settings: Settings) -> Detected | None:
    for entry in islice(text_entries(io.BytesIO(start), settings.limits), ENTRIES_TO_RECOGNISE):
        for reader in readers:
            if reader.recognises(entry[1]):
                return Detected(reader, text_entries(stream, settings.limits), entry, "text")
    return None


def _stored_as(container: Container | None) -> str:
    return "JSON" if container is None else container.table or "binary data"


def _why_unknown(error: UnknownFormatError, stored_as: str, mappings: dict[str, LogMapping]) -> str:
    records = [value for value in error.values if isinstance(value, dict)]
    for name, each in mappings.items() if records else ():
        paths = min((mapping.lacking(each, record) for record in records), key=len)
        return f"the mapping '{name}' is for this file, but finds no {' and no '.join(paths)}"
    return error.near_miss or f"{stored_as} of no known log format"
