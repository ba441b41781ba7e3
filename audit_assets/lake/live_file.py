"""A local log that its producer may append to, truncate or rewrite while it is read."""

import io
from typing import Any

_WITNESS_BYTES = 4096


class LiveFile(io.FileIO):
    """Ends for good where it first ran out or stopped being the same file, so no line is made of two.

    Its size or time has changed by then, so the next run reads it again.
    """

    _last_read = b""
    _has_ended = False

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._last_read, self._has_ended = b"", False
        return super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        if self._has_ended:
            return 0
        # Each read overlaps the one before. If the overlap differs, the file was rewritten between them.
        overlap = len(self._last_read)
        super().seek(-overlap, io.SEEK_CUR)
        found = super().read(overlap + len(buffer))
        self._has_ended = len(found) <= overlap or not found.startswith(self._last_read)
        if self._has_ended:
            return 0
        self._last_read = found[-_WITNESS_BYTES:]
        buffer[: len(found) - overlap] = memoryview(found)[overlap:]
        return len(found) - overlap
