"""Finds the readers that installed packages add. Each process finds them for itself, so none is ever pickled."""

import hashlib
import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from audit_assets.errors import AuditError
from audit_assets.readers import native, values
from audit_assets.readers.own.log_reader import LogReader
from audit_assets.readers.reader import SHAPE_ERRORS, LogFile, Reader, ReadValue, bad_record
from audit_assets.readers.record import BadRecord, Record

GROUP = "agent_audit.readers"
PREFIX = "plugin:"


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str
    """Its name and version."""
    code_hash: str
    """A package that is being written changes without a new version."""
    reader_class: type[LogReader]

    def reader(self) -> Reader:
        """For one file."""
        with self._blamed():
            asked = self.reader_class()

        def recognises(value: Any) -> bool:
            # It is shown every other format's values, and need not be ready for their shapes.
            with self._blamed(), suppress(*SHAPE_ERRORS):
                return not isinstance(value, BadRecord) and bool(asked.recognises(value))
            return False

        return Reader(PREFIX + self.name, recognises, self._start)

    def _start(self, _: LogFile) -> ReadValue:
        identities = native.Identities()
        with self._blamed():
            instance = self.reader_class()

        def translated(event: Any, source: str) -> Record | BadRecord:
            try:
                event_type = native.type_of(event)
                record = native.read_event(event_type, event)
            except SHAPE_ERRORS as error:
                return bad_record(error, event)
            identities.assign(record, event_type, (source, event_type))
            return record

        def read(value: Any) -> list[Record | BadRecord]:
            # Identities rest on the log's own values, so that a file read again by a new version keeps them.
            identities.name_file_after(source := values.content_hash(value))
            with self._blamed(unless=SHAPE_ERRORS):
                events = instance.read(value) or ()
                events = msgspec.to_builtins([events] if isinstance(events, dict) else list(events))
            return [translated(event, source) for event in msgspec.json.decode(msgspec.json.encode(events))]

        return read

    @contextmanager
    def _blamed(self, unless: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        try:
            yield
        except unless:
            raise
        except (Exception, SystemExit) as error:
            # The error's own message may quote the log, unmasked.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"raised {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            raise _broken(self.name, self.package, problem) from error


@cache
def installed_plugins() -> tuple[Plugin, ...]:
    plugins = [_loaded(point) for point in sorted(entry_points(group=GROUP), key=lambda point: point.name)]
    for plugin, following in pairwise(plugins):
        if plugin.name == following.name:
            raise _broken(plugin.name, plugin.package, f"has the same name as one of {following.package}")
    return tuple(plugins)


def _loaded(point: EntryPoint) -> Plugin:
    package = f"{point.dist.name} {point.dist.version}" if point.dist else point.module
    try:
        loaded = point.load()
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
        raise _broken(point.name, package, f"cannot be loaded: {cause}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, LogReader)):
        raise _broken(point.name, package, f"names {point.value}, which is no subclass of audit_assets.LogReader")
    if inspect.isabstract(loaded):
        raise _broken(point.name, package, f"has no method `{min(loaded.__abstractmethods__)}`")
    code = b""
    with suppress(OSError, TypeError):
        code = Path(inspect.getfile(loaded)).read_bytes()
    return Plugin(point.name, package, hashlib.sha256(code).hexdigest(), loaded)


def _broken(name: str, package: str, problem: str) -> AuditError:
    return AuditError(f"The reader plugin '{name}' of {package} {problem}. Fix or uninstall that package.")
