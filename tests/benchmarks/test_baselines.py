import sys

import pytest

from benchmarks import sides, totals
from benchmarks.logs import folders, variants
from benchmarks.measure import BenchmarkError
from benchmarks.workspace import Workspace


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "fill", [folders.native_days, folders.native_session, folders.otlp_day, folders.claude_projects]
)
def test_the_same_size_gives_the_same_bytes(fill, tmp_path):
    fill(tmp_path / "first", 500)
    fill(tmp_path / "second", 500)
    assert contents(tmp_path / "first") == contents(tmp_path / "second") != {}


@pytest.mark.parametrize(
    ("log_format", "fill", "variant"),
    [("native", folders.native_days, variants.with_bad_lines), ("otlp", folders.otlp_day, variants.one_document)],
)
def test_the_baseline_and_the_product_agree(log_format, fill, variant, audit, tmp_path):
    logs, output = tmp_path / "clean", tmp_path / "duckdb"
    fill(logs, 2_000)
    # The product is given every record twice, the second time in a harder form.
    fill(audit.logs / "clean", 2_000)
    variant(audit.logs / "variant", logs)

    found = totals.of_lake(audit.run().lake)
    assert all(found.values())
    assert found == pytest.approx(totals.of_logs(log_format, logs), rel=1e-9)
    sides.duckdb_script(output, log_format, logs, found).checked_run(Workspace(tmp_path, tmp_path, 1, 60))


def test_one_token_in_billions_is_a_difference():
    with pytest.raises(BenchmarkError, match="input_tokens"):
        totals.assert_agree({"input_tokens": 5_000_000_001}, {"input_tokens": 5_000_000_000})


def test_a_timed_program_keeps_its_bytecode_whatever_the_shell_says(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    side = sides.Side("python", [sys.executable, "-c", "import sys; print(sys.dont_write_bytecode)"])
    assert side.run(Workspace(tmp_path, tmp_path, 1, 60)).stdout == "False\n"
