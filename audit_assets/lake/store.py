"""The lake's files, on a disk or in a bucket. A file appears whole or not at all."""

import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import polars as pl

from audit_assets.lake.filesystems import S3, explained, filesystem

_SCRATCH = "_state/scratch"


class Store:
    """Names are relative to the lake. Polars only ever sees local files, so one client holds the credentials."""

    def __init__(self, url: str, is_writer: bool = False) -> None:
        self.url = url
        self.is_writer = is_writer
        """It works for the holder of the lock, so no file changes under it."""
        self.is_remote = url.startswith(S3)
        self.fs = filesystem(url)

    def read(self, name: str) -> bytes | None:
        with explained("read", self.url):
            try:
                return bytes(self.fs.cat_file(f"{self.url}/{name}"))
            except FileNotFoundError:
                return None

    def write(self, name: str, content: bytes) -> None:
        draft = self.draft()
        with explained("write to", self.url):
            draft.write_bytes(content)
        self.put(draft, name)

    def write_frame(self, name: str, frame: pl.DataFrame) -> None:
        self.put(self.draft_frame(frame), name)

    def draft(self) -> Path:
        """A place to write a file before it is put in the lake. No glob over a table sees it."""
        with explained("write to", self.url):
            folder = self._local_root / _SCRATCH
            folder.mkdir(parents=True, exist_ok=True)
        return folder / uuid.uuid4().hex

    def draft_frame(self, frame: pl.DataFrame | pl.LazyFrame) -> Path:
        draft = self.draft()
        with explained("write to", self.url):
            if isinstance(frame, pl.DataFrame):
                frame.rechunk().write_parquet(draft, compression_level=1)
            else:
                frame.sink_parquet(draft, compression_level=1)
        return draft

    def put(self, draft: Path, name: str) -> None:
        with explained("write to", self.url):
            if self.is_remote:
                self.fs.put_file(str(draft), f"{self.url}/{name}")
            target = self._local_root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)

    def scan(self, names: Sequence[str], schema: pl.Schema | None = None) -> pl.LazyFrame:
        if not names:
            return pl.LazyFrame(schema=schema)
        return pl.scan_parquet(self.local_paths(names), glob=False, hive_partitioning=False)

    def local_paths(self, names: Sequence[str]) -> list[Path]:
        """The files on this machine. From a bucket, each is fetched once."""
        if self.is_remote:
            with explained("read", self.url), ThreadPoolExecutor(8) as pool:
                list(pool.map(self._fetch, [name for name in names if not (self._local_root / name).exists()]))
        return [self._local_root / name for name in names]

    def names_in(self, folder: str) -> set[str]:
        with explained("read", self.url):
            try:
                return {os.path.basename(path) for path in self.fs.ls(f"{self.url}/{folder}", detail=False)}
            except FileNotFoundError:
                return set()

    def delete(self, name: str) -> None:
        with explained("write to", self.url):
            self.fs.rm_file(f"{self.url}/{name}")

    def discard_drafts(self) -> None:
        shutil.rmtree(self._local_root / _SCRATCH, ignore_errors=True)

    def _fetch(self, name: str) -> None:
        target = self._local_root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        self.fs.get_file(f"{self.url}/{name}", str(target))

    @cached_property
    def _local_root(self) -> Path:
        if not self.is_remote:
            return Path(self.url)
        mirror = tempfile.mkdtemp(prefix="agent-audit-")
        weakref.finalize(self, shutil.rmtree, mirror, ignore_errors=True)
        return Path(mirror)
