import gzip
from datetime import timedelta

from scripts import make_sample


def test_the_sample_is_small_and_is_what_its_script_writes(sample):
    files = [path for path in sample.logs.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 3_000_000
    stored = {
        path.relative_to(sample.logs).as_posix(): (gzip.decompress if path.suffix == ".gz" else bytes)(
            path.read_bytes()
        )
        for path in files
    }
    assert {name: content.decode().splitlines() for name, content in stored.items()} == make_sample.sample_files()


def test_what_was_planted_is_found(sample):
    incident = sample.only("incidents")
    assert incident["name"] == "order_lookup"
    for found, planted in zip((incident["started_at"], incident["ended_at"]), make_sample.OUTAGE, strict=True):
        assert abs(found - planted) < timedelta(minutes=30)
    before, after = sample.ask("support", "--agent", "helpdesk")["by_agent"]
    assert after["success_rate"] < before["success_rate"]
    assert [row["model"] for row in sample.ask("cost")["unpriced"]] == ["ledger-7b"]
    assert len(sample.table("quarantine")) == 3
