"""Findings about cost are common in healthy work. The alerts and the gate watch the cost itself."""

from tests.findings.test_savings import CASES, session


def test_they_are_no_signal_and_no_metric_of_a_release(audit):
    sides = {"1": CASES["healthy"][0], "2": CASES["changed prefix"][0][:2]}
    logs = (session(f"{side}-{n}", steps, agent_version=side) for side, steps in sides.items() for n in range(30))
    audit.run(*(line for log in logs for line in log))
    assert audit.rows("findings", "rule") == ["cache_rewrite"] * 30
    assert "findings" not in audit.rows("signals", "signal")
    printed = audit.cli("compare", "--baseline", "1", "--candidate", "2", "--csv").out
    assert "cost" in printed
    assert "cache_rewrite" not in printed
