"""Asks a lake questions, and keeps each answer until the lake changes."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from audit_assets.config import Masking, Settings
from audit_assets.governance.masking import Masker
from audit_assets.lake.annotations import annotation_files
from audit_assets.lake.lake import Lake, open_lake
from audit_assets.lake.manifest import MANIFEST
from audit_assets.pipeline.remembered import given_or_remembered
from audit_assets.queries.scope import Scope
from audit_assets.tables import Table

T = TypeVar("T")

_KEPT_ANSWERS = 256


class Snapshot:
    """A lake as one manifest describes it. Every change to a table ends with a new manifest, so answers stay true."""

    def __init__(self, lake: Lake, given: Settings) -> None:
        self.lake, self.settings = lake, given_or_remembered(lake, given)
        # `personal_data` may be off only because the text is kept whole.
        self.masker = Masker(Masking(True, self.settings.masking.patterns), self.settings.hash_key)
        self._answers: OrderedDict[Hashable, Future[Any]] = OrderedDict()
        self._lock = threading.Lock()

    def answer(self, key: Hashable, start: Callable[[], Future[T]]) -> Future[T]:
        with self._lock:
            known = self._answers.pop(key, None)
            self._answers[key] = answer = known or start()
            if len(self._answers) > _KEPT_ANSWERS:
                self._answers.popitem(last=False)
        return answer

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._answers.pop(key, None)


class LiveLake:
    """Follows a lake from run to run."""

    def __init__(self, given: Settings) -> None:
        self._given, self._lock = given, threading.Lock()
        self._snapshot = Snapshot(open_lake(given.lake), given)
        self._manifest: bytes | None = None

    def now(self) -> Snapshot:
        with self._lock:
            manifest = self._snapshot.lake.store.read(MANIFEST)
            if manifest != self._manifest:
                # A new store too, since that of a bucket keeps the files it has fetched.
                self._snapshot, self._manifest = Snapshot(open_lake(self._given.lake), self._given), manifest
            return self._snapshot


# Polars uses every core, so few slow questions run at once, and they never hold up the quick ones.
_QUICK, _SLOW = ThreadPoolExecutor(4), ThreadPoolExecutor(2)


@dataclass(frozen=True)
class Asker:
    """Asks for one page. A query takes the scope and then hashable arguments, and reads nothing but tables."""

    snapshot: Snapshot
    scope: Scope
    deadline: float | None = None
    """When, by `time.monotonic`, the page stops waiting for slow answers."""
    unanswered: list[Hashable] = field(default_factory=list)
    annotations: tuple[str, ...] = ()

    def within(self, scope: Scope, annotated: Iterable[Table] = ()) -> "Asker":
        """For another scope, or for queries that also read what people have added to these tables."""
        files = tuple(name for table in annotated for name in annotation_files(scope.lake.store, table))
        return replace(self, scope=scope, annotations=files)

    def ask(self, query: Callable[..., T], *arguments: Hashable) -> T:
        key, answer = self._start(_QUICK, query, arguments)
        return self._result(key, answer)

    def ask_slow(self, query: Callable[..., T], *arguments: Hashable) -> T | None:
        """None if the answer is not ready by the deadline. The work goes on, for the page's next load."""
        key, answer = self._start(_SLOW, query, arguments)
        if wait([answer], None if self.deadline is None else max(self.deadline - time.monotonic(), 0)).done:
            return self._result(key, answer)
        self.unanswered.append(key)
        return None

    def has_time(self) -> bool:
        return self.deadline is None or time.monotonic() < self.deadline

    def _start(
        self, pool: ThreadPoolExecutor, query: Callable[..., T], arguments: tuple[Hashable, ...]
    ) -> tuple[Hashable, Future[T]]:
        scope = self.scope
        key = (query, scope.since, scope.until, scope.agent, arguments, self.annotations)
        # A scope of its own, since threads must not share the open files of one.
        return key, self.snapshot.answer(key, lambda: pool.submit(query, replace(scope), *arguments))

    def _result(self, key: Hashable, answer: Future[T]) -> T:
        if answer.exception():
            self.snapshot.forget(key)
        return answer.result()
