"""Rules with fixed thresholds that history suggests, each tried on that history."""

import json
import math
import re
from collections.abc import Iterator

import polars as pl
from msgspec import structs

from audit_assets.alerting.alerts import alerts
from audit_assets.alerting.baselines import mean, p95, total
from audit_assets.alerting.coverage import coverage
from audit_assets.alerting.evidence import evidence_of_all
from audit_assets.alerting.wording import condition, figure
from audit_assets.config.alert_rules import AlertRule
from audit_assets.config.alerts import Alerts
from audit_assets.tables.alerts import ALERTS

FEWEST_DAYS = 7

_FEWEST_SAMPLES = 200
_MOST_SERIES = 5
_BAD_DAY = 0.9
_PROPOSAL = pl.Schema(dict.fromkeys(("rule", "condition", "basis", "toml"), pl.String()))

# The signal, what it is judged by, a day's measure, the margin past a bad day, the minutes, and the rule's name.
_KINDS = (
    ("tool_failure_rate", "subject", mean, 1.5, 15, "failures"),
    ("tool_p95_ms", "subject", p95, 1.5, 15, "latency"),
    ("llm_p95_ms", "subject", p95, 1.5, 15, "latency"),
    ("task_success_rate", "agent", mean, 0.95, 30, "success"),
    ("cost_usd", "agent", total, 1.5, 1440, "budget"),
)


def proposals(signals: pl.DataFrame, settings: Alerts, timezone: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The proposals that the settings lack, and their alerts."""
    taken = {(rule.signal, rule.agent, rule.subject) for rule in settings.rules.values()}
    described, fired = [], [pl.DataFrame(schema=ALERTS.schema)]
    candidates = {name: (rule, basis) for name, rule, basis in _candidates(signals) if name not in settings.rules}
    rules = {
        name: rule for name, (rule, _) in candidates.items() if (rule.signal, rule.agent, rule.subject) not in taken
    }
    days = signals["date"].unique().to_list()
    evidence = evidence_of_all(signals, rules, settings.impact, timezone)
    covered = coverage(signals.lazy(), days)
    for name, rule in rules.items():
        alone = structs.replace(settings, defaults=False, rules={name: rule})
        fired.append(alerts(evidence.filter(rule=name), covered, alone, timezone))
        described.append((name, condition(rule), candidates[name][1], _toml(name, rule)))
    counts = pl.Series("would_have_fired", [len(each) for each in fired[1:]], pl.Int64)
    return pl.DataFrame(described, _PROPOSAL, orient="row").with_columns(counts), pl.concat(fired)


def _candidates(signals: pl.DataFrame) -> Iterator[tuple[str, AlertRule, str]]:
    """For the busiest series of each kind, a threshold some way past all but the worst tenth of its days."""
    for signal, by, measure, margin, minutes, suffix in _KINDS:
        is_over = margin > 1
        usual = (
            signals.filter(signal=signal)
            .drop_nulls(by)
            .with_columns(weight="samples")
            .group_by(by, "date")
            .agg(pl.col("observed_samples").sum(), value=measure)
            .group_by(by)
            .agg(
                pl.col("observed_samples").sum(),
                days=pl.len(),
                bad_day=pl.col("value").quantile(*((_BAD_DAY, "lower") if is_over else (1 - _BAD_DAY, "higher"))),
            )
            .filter(pl.col("days") >= FEWEST_DAYS, pl.col("observed_samples") >= _FEWEST_SAMPLES, pl.col("bad_day") > 0)
            .sort("observed_samples", by, descending=[True, False])
        )
        for name, days, bad_day in usual.head(_MOST_SERIES).select(by, "days", "bad_day").iter_rows():
            stated = {by: name, "over" if is_over else "under": _rounded(bad_day * margin), "minutes": minutes}
            rule = AlertRule(signal, **stated)  # type: ignore[arg-type]
            basis = f"{figure(signal, bad_day)} or {'less' if is_over else 'more'} on nine in ten of {days} days"
            if not rule.fault():
                yield re.sub(r"\W+", "_", f"{name[:40]}_{suffix}").strip("_").lower(), rule, basis


def _rounded(value: float) -> float:
    return round(value, 1 - math.floor(math.log10(value)))


def _toml(name: str, rule: AlertRule) -> str:
    def quoted(value: object) -> str:
        """TOML's strings are JSON's, but it refuses more characters."""
        text = json.dumps(value, ensure_ascii=False)
        return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)

    stated = {key: value for key, value in structs.asdict(rule).items() if value is not None and key != "enabled"}
    header = f"[alerts.rules.{name if name.isascii() else quoted(name)}]"
    return "".join(f"{line}\n" for line in (header, *(f"{key} = {quoted(value)}" for key, value in stated.items())))
