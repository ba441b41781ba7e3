"""Holds files as they are now. Given a path, Polars may read the footer of one file and the rows of its replacement."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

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
