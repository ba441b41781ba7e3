"""Every request made to the judge: its cache and its budget. It holds no text, and names no session."""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from audit_assets.config.judge import Judge
from audit_assets.lake.store import Store
from audit_assets.tables.verdicts import JUDGE_CALLS

_FOLDER = "_state/judge"


class JudgeLedger:
    """A file for each day of requests. It does not wait for the manifest: a run that dies has still spent money."""

    def __init__(self, store: Store) -> None:
        self._store = store
        files = [f"{_FOLDER}/{name}" for name in sorted(store.names_in(_FOLDER)) if name.endswith(".parquet")]
        self.calls = store.scan(files, JUDGE_CALLS.schema).collect()

    def write(self, call: dict[str, Any]) -> None:
        """It replaces an earlier row of the same request."""
        others = self.calls.filter(pl.col("request_id") != call["request_id"])
        self.calls = pl.concat([others, pl.DataFrame([call], JUDGE_CALLS.schema)], rechunk=True)
        day = call["requested_at"].date()
        self._store.write_frame(f"{_FOLDER}/{day}.parquet", self.calls.filter(pl.col("requested_at").dt.date() == day))

    def answers(self) -> dict[str, list[str | None]]:
        """The verdicts, by `request_hash`."""
        return dict(self.calls.filter(status="answered").select("request_hash", "verdicts").iter_rows())

    def attempts(self, *statuses: str) -> Counter[str]:
        return Counter(self.calls.filter(pl.col("status").is_in(statuses))["request_hash"])

    def affords(self, judge: Judge, most_usd: float, now: datetime) -> bool:
        """Whether one more request, at its dearest, fits the budget. One that surely failed used none of it."""
        used = self.calls.filter(
            pl.col("requested_at") > now - timedelta(judge.budget_days), pl.col("status") != "failed"
        )
        has_money = judge.budget_usd is None or float(used["charged_usd"].sum()) + most_usd <= judge.budget_usd
        return has_money and len(used) < judge.budget_requests
