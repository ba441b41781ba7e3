"""Where a benchmark keeps things: logs that last from one run to the next, and scratch files that do not."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_GENERATORS = Path(__file__).parent / "logs"


@dataclass(frozen=True)
class Workspace:
    cache: Path
    scratch: Path
    scale: float
    timeout_s: float

    def scaled(self, size: int) -> int:
        return max(round(size * self.scale), 100)

    def logs(self, fill: Callable[..., None], *arguments: int | Path) -> Path:
        """The folder that `fill(folder, *arguments)` writes, which is written only the first time."""
        words = [argument.name if isinstance(argument, Path) else str(argument) for argument in arguments]
        folder = self._log_store() / "-".join([fill.__name__, *words])
        if not folder.exists():
            say(f"writing {folder.name}")
            draft = folder.with_suffix(".partial")
            remove(draft)
            fill(draft, *arguments)
            draft.rename(folder)
        _warm(folder)
        return folder

    def _log_store(self) -> Path:
        """Named for the generators' source, so that changing them makes new logs and frees the old."""
        source = b"".join(path.read_bytes() for path in sorted(_GENERATORS.glob("*.py")))
        store = self.cache / f"seeded-logs-{hashlib.sha256(source).hexdigest()[:12]}"
        for outdated in set(self.cache.glob(f"seeded-logs-{'[0-9a-f]' * 12}")) - {store}:
            remove(outdated)
        return store


def _warm(folder: Path) -> None:
    """Else whichever side came first would pay for reading the disk."""
    for path in folder.rglob("*.json*"):
        with path.open("rb") as file:
            while file.read(2**24):
                pass


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
