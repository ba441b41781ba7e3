"""The log of one process: files that are only ever appended to, a whole line at a time."""

import errno
import os
import time

APPENDING = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_DAY_S = 86_400


def append(descriptor: int, lines: bytes) -> None:
    """All or nothing. There is no buffer, so what is written outlives the process."""
    written = os.write(descriptor, lines)
    if written < len(lines):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class LogFile:
    """A full file is never renamed, so ingest reads it for the last time and leaves it be."""

    def __init__(self, folder: str, name: str, rotate_bytes: float) -> None:
        self._folder, self._name, self._rotate_bytes = folder, name, rotate_bytes
        self._descriptor: int | None = None
        self._number = self._day = 0

    def append(self, lines: bytes) -> None:
        day = int(time.time() // _DAY_S)
        if self._descriptor is None or day != self._day or self._is_spent(self._descriptor):
            self.close()
            self._descriptor = self._open_next(day)
        append(self._descriptor, lines)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _is_spent(self, descriptor: int) -> bool:
        """Full, or deleted by whatever ships the logs."""
        stat = os.fstat(descriptor)
        return stat.st_size >= self._rotate_bytes or stat.st_nlink == 0

    def _open_next(self, day: int) -> int:
        os.makedirs(self._folder, exist_ok=True)
        self._number, self._day = self._number + 1, day
        date = time.strftime("%Y-%m-%d", time.gmtime(day * _DAY_S))
        return os.open(os.path.join(self._folder, f"{date}-{self._name}-{self._number:04}.jsonl"), APPENDING, 0o666)
