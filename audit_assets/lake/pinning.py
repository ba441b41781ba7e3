"""Holds files as they are now. Given a path, Polars may read the footer of one file and the rows of its replacement."""

import io
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import fsspec

Files = list[Path] | list[IO[bytes]] | list[bytes]

_SPARE_DESCRIPTORS = 256


@contextmanager
def pinned(paths: Sequence[Path]) -> Iterator[Files]:
    """The files, open, or else their content. A scan made of them outlives this block and any change to the paths."""
    # Polars duplicates each descriptor.
    if not _make_room_for(2 * len(paths)):
        yield [path.read_bytes() for path in paths]
        return
    with ExitStack() as closing:
        files: list[IO[bytes]] = [closing.enter_context(path.open("rb", buffering=0)) for path in paths]
        yield files


class PinnedFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """Gives pinned files URLs, for an engine that takes nothing else."""

    protocol = "pinned"
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, Path | IO[bytes] | bytes] = {}

    def add(self, names: Sequence[str], files: Files) -> list[str]:
        urls = [f"{self.protocol}://{name}" for name in names]
        self.files.update(zip(urls, files, strict=True))
        return urls

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        with self._open(path) as file:
            file.seek(0, os.SEEK_END)
            return {"name": path, "type": "file", "size": file.tell()}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, *_: Any, **__: Any) -> IO[bytes] | mmap.mmap:
        """Each caller gets a position of its own."""
        file = self.files[self.unstrip_protocol(path)]
        if isinstance(file, bytes):
            return io.BytesIO(file)
        return file.open("rb") if isinstance(file, Path) else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _make_room_for(descriptors: int) -> bool:
    """A few years of days is more than the usual soft limit of 256 or 1,024 open files."""
    if sys.platform == "win32":
        # There, a file that is open cannot be replaced.
        return False
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        needed = len(os.listdir("/dev/fd")) + descriptors + _SPARE_DESCRIPTORS
        if soft != resource.RLIM_INFINITY and soft < needed:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except (ValueError, OSError):
        return False
    return True
