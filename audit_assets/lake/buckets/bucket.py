"""What a kind of object store must offer, so that logs and lakes in it keep the same promises as on a disk."""

import io
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

DENIED = "permission to read it is denied"
ARCHIVED = "it is archived, and must be restored"
REPLACED = "It was replaced while it was being read. Run again."
CHUNK_BYTES = 8 * 2**20


class Held(NamedTuple):
    """The object that stands for a lease."""

    version: str
    owner: str | None
    age_s: float
    """By the server's clock, since ours may be wrong."""


class Bucket(ABC):
    extra: ClassVar[str] = ""
    """The one that installs its client."""

    def __init__(self) -> None:
        self.fs = self.connect()

    @abstractmethod
    def connect(self) -> "AbstractFileSystem":
        """With no cache of listings, which would hide what another writer has just done."""

    @abstractmethod
    def require(self, name: str) -> None:
        """Raises if the bucket is missing or denied, about which a listing may be silent."""

    @abstractmethod
    def stamp(self, about: dict[str, Any]) -> tuple[datetime, str]:
        """From a listing: when the object was written, and what changes whenever its content does."""

    @abstractmethod
    def open(self, url: str) -> IO[bytes]:
        """One version of the object. Reading fails once that has been replaced."""

    def download(self, url: str, target: Path) -> None:
        with self.open(url) as content, target.open("wb") as file:
            shutil.copyfileobj(content, file, CHUNK_BYTES)

    @abstractmethod
    def look(self, url: str) -> Held:
        """Raises `FileNotFoundError` if there is no such object."""

    @abstractmethod
    def put_over(self, version: str | None, url: str, content: bytes, metadata: dict[str, str]) -> str | None:
        """Writes over that version, or with None where there is no object. Returns the new one, if it could."""

    @staticmethod
    @abstractmethod
    def is_own(error: Exception) -> bool:
        """Whether its client raised this, which is no `OSError`."""

    @staticmethod
    @abstractmethod
    def refusal(error: Exception) -> str | None:
        """Why one object cannot be read. None for what would stop them all, such as the network."""

    @staticmethod
    @abstractmethod
    def advice(error: Exception) -> str:
        """What to do about it."""


def age_s(written_at: datetime, date_header: str) -> float:
    # Some servers send the header twice.
    return (parsedate_to_datetime(date_header.partition("GMT")[0] + "GMT") - written_at).total_seconds()


def in_ranges(fetch: Callable[[int, int], bytes], size: int) -> IO[bytes]:
    """A file whose bytes are fetched from a start up to an end."""
    return io.BufferedReader(_Ranged(fetch, size), CHUNK_BYTES)


class _Ranged(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        end = min(self._position + len(buffer), self._size)
        content = self._fetch(self._position, end) if end > self._position else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
