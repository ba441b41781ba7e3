import numpy as np
import polars as pl
import pytest
from scipy.special import gammaincinv
from scipy.stats import binomtest, chi2

from audit_assets.reliability.metrics import latencies
from audit_assets.stats import gamma_quantile, rate, weighted_quantile, wilson, with_mtbf
from tests.logs import DAY, day, event, tool


def test_mtbf_has_its_chi_square_interval_and_leaves_out_rejections(audit):
    failures = [tool("a", t, status="FAILED") for t in (0, 500)]
    row = audit.run(*failures, tool("a", 900, status="REJECTED"), tool("a", 1000)).only("reliability")
    assert (row["failed_tool_calls"], row["failures"], row["mtbf_s"], row["calls_between_failures"]) == (3, 2, 500, 1.5)
    # From a table of chi-square: 14.449 at 6 degrees of freedom, and 0.4844 at 4.
    assert (row["mtbf_low_s"], row["mtbf_high_s"]) == pytest.approx((2000 / 14.449, 2000 / 0.4844), rel=1e-4)


def test_with_no_failure_there_is_only_a_lower_bound(audit):
    row = audit.run(tool("a", 0), tool("a", 1000)).only("reliability")
    assert (row["mtbf_s"], row["mtbf_high_s"]) == (None, None)
    assert row["mtbf_low_s"] == pytest.approx(2000 / 7.378, rel=1e-4)


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (84, 200), (7, 7)])
def test_wilson_intervals_agree_with_scipy(successes, trials):
    low, high = wilson(pl.lit(successes / trials), pl.lit(trials))
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert pl.select(low=low, high=high).row(0) == pytest.approx(tuple(expected), abs=1e-6)


def test_quantiles_follow_the_weights_and_skip_the_unknown():
    calls = pl.DataFrame({"ms": [900.0, None, 10.0, 20.0], "weight": [1.0, 500.0, 90.0, 9.0]})
    assert [calls.select(weighted_quantile("ms", share)).item() for share in (0.5, 0.95, 0.999)] == [10, 20, 900]


def test_quantiles_found_without_sorting_are_those_found_by_weight():
    sizes = pl.DataFrame({"size": range(1, 250)}).with_columns(duration_ms=pl.int_ranges(0, "size"), weight=1.0)
    calls = sizes.explode("duration_ms").sample(fraction=1, shuffle=True, seed=1).cast({"duration_ms": pl.Float64})
    quick, slow = (latencies(pl.LazyFrame({"weight": [weight]})) for weight in (1, 2))
    assert calls.group_by("size").agg(**quick).sort("size").equals(calls.group_by("size").agg(**slow).sort("size"))


def test_a_user_is_new_only_in_their_first_session_ever(audit):
    audit.run(
        tool("a", 0, "first", user_id="u"),
        tool("a", DAY, "second", user_id="u", status="FAILED"),
        tool("a", DAY, "other", user_id="v"),
        event("FALLBACK", DAY + 1, "second"),
    )
    answer = audit.ask("reliability", "--since", day(1))
    assert [(row["user_kind"], row["success_rate"]) for row in answer["by_user_kind"]] == [("new", 1), ("returning", 0)]
    assert (answer["summary"]["failure_free_rate"], answer["summary"]["fallbacks"]) == (0.5, 1)


def test_intervals_keep_their_promise_when_few_successes_are_kept():
    rng = np.random.default_rng(0)
    failures = rng.binomial(5000, 0.2, size=1000)
    seen = pl.DataFrame({"failures": failures, "kept": rng.binomial(5000 - failures, 0.01)})
    kept, failed = pl.col("kept"), pl.col("failures")
    rates = seen.select(rate("r", kept * 100, kept * 100 + failed, kept, kept + failed))
    assert 0.93 < ((rates["r_low"] <= 0.8) & (rates["r_high"] >= 0.8)).mean() < 0.97


def test_instants_give_no_mtbf(audit):
    assert audit.run(tool("a", 0, status="FAILED")).rows("reliability", "mtbf_s", "mtbf_low_s") == [(None, None)]


@pytest.mark.parametrize("failures", [1, 2, 3, 10, 150, 4000, 1_000_000])
def test_mtbf_intervals_agree_with_scipy(failures):
    totals = pl.DataFrame({"active_s": [3600.0], "timed_failures": [failures], "observed_timed_failures": [failures]})
    expected = 7200 / chi2.ppf([0.975, 0.025], [2 * failures + 2, 2 * failures])
    assert with_mtbf(totals).select("mtbf_low_s", "mtbf_high_s").row(0) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("share", [0.025, 0.975])
def test_gamma_quantiles_are_scipys(share):
    for shape in (*range(1, 200), 3000, 100_000, 10_000_000):
        assert gamma_quantile(shape, share) == pytest.approx(gammaincinv(shape, share), rel=1e-9)
