"""The lake's files, on a disk or in a bucket. A file appears whole or not at all."""

import os
import shutil
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from audit_assets.errors import AuditError
from audit_assets.lake.filesystems import S3, download, explained, filesystem
from audit_assets.lake.pinning import Files, pinned
from audit_assets.lake.splicing import is_whole, splice
from audit_assets.lake.threads import in_threads

_STATE = "_state/"
_SCRATCH = "_state/scratch"
_PROBE_BYTES = 2**20
_ROW_GROUP = 100_000

_scan_parquet = partial(pl.scan_parquet, glob=False, hive_partitioning=False)


class Store:
    """Names are relative to the lake. Polars only ever sees local files, so one client holds the credentials."""

    def __init__(self, url: str, is_writer: bool = False) -> None:
        self.url = url
        self.is_writer = is_writer
        """It works for the holder of the lock, so no file changes under it."""
        self.is_remote = url.startswith(S3)
        if self.is_remote:
            self.fs = filesystem(url)
            """Only a bucket has one."""
        self.before_change: Callable[[], None] = lambda: None
        """A lock that can be lost raises from here once it has been."""
        self._is_workers = False
        self._mirror_in: str | None = None

    @classmethod
    def of_worker(cls, url: str, mirror_in: str | None = None) -> "Store":
        """For a process that works for the holder of the lock, perhaps on another machine."""
        store = cls(url, is_writer=True)
        store._is_workers, store._mirror_in = True, mirror_in
        return store

    def read(self, name: str) -> bytes | None:
        with explained("read", self.url):
            try:
                if not self.is_remote:
                    return Path(self.url, name).read_bytes()
                # In one request, since ranges could come from different versions.
                return bytes(self.fs.cat_file(f"{self.url}/{name}", max_concurrency=1))
            except FileNotFoundError:
                return None

    def write(self, name: str, content: bytes) -> None:
        self.put(self.draft_bytes(content), name)

    def write_frame(self, name: str, frame: pl.DataFrame, row_group: int = _ROW_GROUP) -> None:
        self.put(self.draft_frame(frame, row_group), name)

    def draft(self) -> Path:
        """A place to write a file before it is put in the lake. No glob over a table sees it."""
        with explained("write to", self.url):
            folder = self._local_root / _SCRATCH
            folder.mkdir(parents=True, exist_ok=True)
        return folder / uuid.uuid4().hex

    def draft_bytes(self, content: bytes) -> Path:
        with self._drafting() as draft:
            draft.write_bytes(content)
        return draft

    def draft_frame(self, frame: pl.DataFrame, row_group: int = _ROW_GROUP) -> Path:
        with self._drafting() as draft:
            try:
                frame.rechunk().write_parquet(draft, compression_level=1, row_group_size=row_group)
            except pl.exceptions.PolarsError:
                # Polars may call a full disk a "transport error". A write of our own raises the real one.
                with draft.open("ab") as file:
                    file.write(bytes(_PROBE_BYTES))
                raise
        return draft

    def draft_spliced(self, parts: Sequence[Path]) -> Path:
        with self._drafting() as draft:
            splice(parts, draft)
        return draft

    def hand_in(self, draft: Path) -> str:
        """The name by which the holder of the lock can fetch a draft."""
        name = f"{_SCRATCH}/{draft.name}"
        if self.is_remote and self._is_workers:
            with explained("write to", self.url):
                self.fs.put_file(str(draft), f"{self.url}/{name}")
            draft.unlink()
        return name

    def put(self, draft: Path, name: str, flushes_folders: bool = True) -> None:
        """When it returns, the file would survive a power cut, so the manifest may count on it."""
        self.before_change()
        with explained("write to", self.url):
            if self.is_remote:
                self.fs.put_file(str(draft), f"{self.url}/{name}")
                self._move_in(draft, name)
                return
            _flush(draft)
            self._move_in(draft, name)
            for folder in Path(name).parents if flushes_folders else ():
                _flush(self._local_root / folder)

    def put_all(self, drafts: Mapping[str, Path]) -> None:
        """By name, all in one folder. The last flushes it for all."""
        if not drafts:
            return
        *others, last = drafts
        in_threads(lambda name: self.put(drafts[name], name, flushes_folders=False), others)
        self.put(drafts[last], last)

    def scan(self, names: Sequence[str], schema: pl.Schema | None = None) -> pl.LazyFrame:
        """A reader gets the files as they are now, whenever it collects. A column that a file lacks is null."""
        if not names:
            return pl.LazyFrame(schema=schema)
        with self.held(names) as files:
            return _scan_parquet(files, schema=schema, missing_columns="raise" if schema is None else "insert")

    @contextmanager
    def held(self, names: Sequence[str]) -> Iterator[Files]:
        """Parquet files, in a form that no run can change."""
        paths = self.local_paths(names)
        with explained("read", self.url), ExitStack() as open_files:
            files = paths if self.is_writer else open_files.enter_context(pinned(paths))
            # Left to Polars, damage would show only on collecting, and with no name.
            for name, path in zip(names, paths, strict=True):
                if not is_whole(path):
                    raise self._unusable(name, "damaged")
            yield files

    def local_paths(self, names: Sequence[str]) -> list[Path]:
        """The files on this machine. From a bucket, each is fetched once."""
        with explained("read", self.url):
            absent = [name for name in names if not (self._local_root / name).is_file()]
            if absent and not self.is_remote:
                raise self._unusable(absent[0], "missing")
            in_threads(self._fetch, absent)
        return [self._local_root / name for name in names]

    def names_in(self, folder: str) -> set[str]:
        with explained("read", self.url):
            try:
                if not self.is_remote:
                    path = Path(self.url, folder)
                    # A bucket lists a file in the folder's place as itself.
                    return {path.name} if path.is_file() else set(os.listdir(path))
                return {os.path.basename(path) for path in self.fs.ls(f"{self.url}/{folder}", detail=False)}
            except FileNotFoundError:
                return set()

    def delete(self, name: str) -> None:
        self.before_change()
        with explained("write to", self.url):
            if self.is_remote:
                self.fs.rm_file(f"{self.url}/{name}")
            (self._local_root / name).unlink(missing_ok=True)

    def discard_drafts(self) -> None:
        shutil.rmtree(self._local_root / _SCRATCH, ignore_errors=True)
        if self.is_remote:
            for name in self.names_in(_SCRATCH):
                self.delete(f"{_SCRATCH}/{name}")

    @contextmanager
    def _drafting(self) -> Iterator[Path]:
        draft = self.draft()
        with explained("write to", self.url):
            try:
                yield draft
                if self._is_workers:
                    # On a shared disk, the draft is already within the lake.
                    self.before_change()
            except BaseException:
                draft.unlink(missing_ok=True)
                raise

    def _move_in(self, draft: Path, name: str) -> None:
        target = self._local_root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)

    def _fetch(self, name: str) -> None:
        draft = self.draft()
        try:
            download(self.fs, f"{self.url}/{name}", draft)
            self._move_in(draft, name)
        except FileNotFoundError as error:
            raise self._unusable(name, "missing") from error
        finally:
            draft.unlink(missing_ok=True)

    def _unusable(self, name: str, state: str) -> AuditError:
        if name.startswith(_STATE):
            advice = "Restore it, or read the logs into a new lake."
        else:
            first = "" if state == "missing" else "Delete it. "
            advice = f"{first}`agent-audit run` builds it again, unless it is sealed or a record of past runs."
        return AuditError(f"{self.url}/{name} is {state}. {advice}")

    @cached_property
    def _local_root(self) -> Path:
        if not self.is_remote:
            return Path(self.url)
        mirror = tempfile.mkdtemp(prefix="agent-audit-", dir=self._mirror_in)
        weakref.finalize(self, shutil.rmtree, mirror, ignore_errors=True)
        return Path(mirror)


def _flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, would survive a power cut."""
    is_folder = path.is_dir()
    if is_folder and sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
