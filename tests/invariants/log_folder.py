"""A folder of logs that change as real ones do, and a record of which lines any run could have read."""

import gzip
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.harness import jsonl


@dataclass
class Log:
    lines: list[bytes] = field(default_factory=list)
    unwritten: int = 0
    """Bytes missing from the last line."""

    @property
    def content(self):
        whole = b"".join(self.lines)
        return whole[: len(whole) - self.unwritten]

    @property
    def whole_lines(self):
        # A line that lacks only its newline can be read.
        return self.lines[:-1] if self.unwritten > 1 else self.lines


class LogFolder:
    """A file's name begins with its format and a dot."""

    def __init__(self, audit):
        self.audit, self.logs, self.seen = audit, {}, {}

    def save(self, name, log):
        self.logs[name] = log
        self.audit.write(_open_gzip(log.content) if name.endswith(".gz") else log.content, name)

    def run(self):
        for name, log in self.logs.items():
            self.seen.setdefault(name.partition(".")[0], set()).update(log.whole_lines)
        self.audit.run()


def _open_gzip(content):
    """Flushed but with no trailer yet, as while its writer lives."""
    stream = zlib.compressobj(wbits=31)
    return stream.compress(content) + stream.flush(zlib.Z_SYNC_FLUSH)


class Append(NamedTuple):
    """Finishes any half-written line first."""

    name: str
    records: list
    unwritten: int = 0

    def apply(self, folder):
        lines = folder.logs.get(self.name, Log()).lines + [jsonl([record]) for record in self.records]
        folder.save(self.name, Log(lines, self.unwritten))


class Truncate(NamedTuple):
    name: str
    keep: slice

    def apply(self, folder):
        folder.save(self.name, Log(folder.logs.get(self.name, Log()).lines[self.keep]))


class Rotate(NamedTuple):
    """Over the previous backup, whose lines are then gone."""

    name: str
    is_compressed: bool

    def apply(self, folder):
        if log := folder.logs.pop(self.name, None):
            path, backup = folder.audit.logs / self.name, f"{self.name}.1"
            folder.logs[backup] = log
            path.replace(path.with_name(backup))
            if self.is_compressed:
                folder.audit.write(gzip.compress(log.content), backup)


class Delete(NamedTuple):
    name: str

    def apply(self, folder):
        if folder.logs.pop(self.name, None):
            (folder.audit.logs / self.name).unlink()
