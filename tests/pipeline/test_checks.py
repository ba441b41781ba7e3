"""Each check is shown a fault of the kind it exists to catch."""

import polars as pl
import pytest

from audit_assets.metrics import attribution
from audit_assets.pipeline import stager
from audit_assets.sessions import events, summary
from tests.logs import llm


def lose_an_event(monkeypatch):
    in_order = events.in_order
    monkeypatch.setattr(events, "in_order", lambda rows: in_order(rows).head(1))


def lose_a_bad_record(monkeypatch):
    monkeypatch.setattr(stager.Stager, "_write_bad_records", lambda self: None)


def inflate_sessions(monkeypatch):
    monkeypatch.setattr(summary, "known_sum", lambda name: pl.col(name).sum() * 2)


def lose_a_dimension(monkeypatch):
    break_down = attribution.break_down
    monkeypatch.setattr(
        attribution, "break_down", lambda rows, by, within: break_down(rows, by, within).head(by != ["user"])
    )


@pytest.mark.parametrize(
    ("plant", "failure"),
    [
        (lose_a_bad_record, "records_accounted_for failed on source_files"),
        (lose_an_event, "records_accounted_for failed on events"),
        (inflate_sessions, "cost_reconciles failed on sessions"),
        (lose_a_dimension, "cost_reconciles failed on cost_attribution: cost by user"),
    ],
)
def test_a_failed_check_blocks_later_tables_on_every_run(audit, monkeypatch, plant, failure):
    audit.write([llm(0), "bad", llm(1)])
    plant(monkeypatch)
    for _ in range(2):
        printed = audit.cli("run", audit.logs)
        assert (printed.code, failure in printed.err) == (1, True)
    assert not (audit.lake / "support").exists()


def test_the_lake_mends_once_the_fault_is_gone(audit, monkeypatch):
    with monkeypatch.context() as planted:
        lose_an_event(planted)
        assert audit.write([llm(0), llm(1)]).cli("run", audit.logs).code == 1
    assert audit.run().only("sessions")["llm_calls"] == 2
