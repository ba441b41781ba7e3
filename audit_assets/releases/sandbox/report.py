"""Did the agent pass its rehearsal?"""

import polars as pl

from audit_assets.answers import Answer, Column, Facts, Grid, figure, name
from audit_assets.releases.comparison import Result
from audit_assets.releases.sandbox.grading import BEHAVIOURS
from audit_assets.wording import Row, count, counted, percent

_is_success, _is_failure = pl.col("outcome") == "success", pl.col("outcome") == "failure"
_STATUS = pl.Enum(["failed", "unknown", "passed"])


def report(attempts: pl.DataFrame, repeats: int, allows_known_broken: bool, is_strict: bool) -> Answer:
    """`cases` has a row for each case, and one for each of its faults. No section names a held-out case."""
    results = _results(attempts, allows_known_broken)
    is_hidden = pl.col("is_held_out") & ~pl.col("is_must_pass")
    telling = pl.col("case_id", "variant_of", "session_id", "reason", "departure")
    frames = {
        "summary": _summary(results, repeats, is_strict),
        "cases": results.with_columns(pl.when(~is_hidden).then(telling).name.keep()),
        "faults": _tally(attempts.filter("is_reached"), "tool", "fault"),
        "variants": _tally(attempts.drop_nulls("variant"), "variant"),
        "attempts": attempts.filter(~is_hidden),
    }
    return Answer("Sandbox", frames, {"summary": Facts(facts), **GRIDS}, "cases")


def _results(attempts: pl.DataFrame, allows_known_broken: bool) -> pl.DataFrame:
    """One passes only if all its attempts do."""
    status = pl.when(_is_failure.any()).then(pl.lit("failed")).when(_is_success.all()).then(pl.lit("passed"))
    worst_first = [~_is_failure, _is_success, "repeat"]
    is_own = pl.col("fault").is_null()
    is_excused = pl.col("is_known_broken") & ~pl.col("is_must_pass") & allows_known_broken
    return (
        attempts.group_by("case_id", "tool", "fault", maintain_order=True)
        .agg(
            pl.first("variant", "variant_of", "is_must_pass", "is_known_broken", "is_held_out", "stale_tools"),
            pl.col("session_id", "outcome_source", "reason").sort_by(worst_first).first(),
            pl.col("departure").first(ignore_nulls=True),
            pl.col("hid_failure").any(),
            status=status.otherwise(pl.lit("unknown")),
            attempts=pl.len(),
            successes=_is_success.sum(),
            left_recording=pl.col("departure").is_not_null().any(),
        )
        .with_columns(
            is_blocking=((pl.col("status") == "failed") & ~is_excused)
            | (is_own & pl.col("is_must_pass") & (pl.col("status") != "passed"))
        )
        .sort(~pl.col("is_blocking"), pl.col("status").cast(_STATUS), ~is_own, maintain_order=True)
    )


def _summary(results: pl.DataFrame, repeats: int, is_strict: bool) -> pl.DataFrame:
    is_case, status = pl.col("fault").is_null() & pl.col("variant").is_null(), pl.col("status")
    is_stale = pl.col("stale_tools").list.len() > 0
    known = pl.col("passed") + pl.col("failed")
    is_doubtful = pl.sum_horizontal("unknown", "left_recording", "stale") > 0
    result = (
        pl.when(pl.col("blocking") > 0)
        .then(pl.lit(Result.FAILED.value))
        .when(pl.col("has_no_outcome"))
        .then(pl.lit(Result.TOO_LITTLE_DATA.value))
        .when(is_doubtful & is_strict)
        .then(pl.lit(Result.UNCLEAR.value))
        .otherwise(pl.lit(Result.PASSED.value))
    )
    return (
        results.select(
            cases=is_case.sum(),
            **{word: (is_case & (status == word)).sum() for word in ("passed", "failed", "unknown")},
            left_recording=(is_case & pl.col("left_recording")).sum(),
            stale=(is_case & is_stale).sum(),
            faults=(~is_case).sum(),
            faults_failed=(~is_case & (status == "failed")).sum(),
            attempts=pl.col("attempts").sum(),
            blocking=pl.col("is_blocking").sum(),
            has_no_outcome=(status == "unknown").all(),
        )
        .with_columns(k=pl.lit(repeats), pass_k=pl.when(known > 0).then(pl.col("passed") / known), result=result)
        .drop("has_no_outcome")
    )


def _tally(attempts: pl.DataFrame, *key: str) -> pl.DataFrame:
    outcomes = pl.len().alias("attempts"), _is_success.sum().alias("passed"), _is_failure.sum().alias("failed")
    tally = attempts.group_by(key, maintain_order=True).agg(*outcomes, pl.col(BEHAVIOURS).sum())
    return tally.sort(key[0], maintain_order=True)


def headline(summary: Row) -> str:
    return {
        Result.FAILED: f"Failed: {count(summary['blocking'])} of the cases and faults did not pass.",
        Result.TOO_LITTLE_DATA: "No outcome is known. Give the cases an `expected`, or use --check or --judge.",
        Result.UNCLEAR: "Unclear: some cases have no outcome, left their recording or are stale.",
        Result.PASSED: f"Passed: {counted(summary['passed'], 'case')} of {count(summary['cases'])}, and none blocks.",
    }[summary["result"]]


def title_of(row: Row) -> str:
    fault = f"{row['tool']} {row['fault']}" if row["fault"] else row["variant"]
    return f"{row['variant_of'] or row['case_id'] or '(held out)'}{f' with {fault}' if fault else ''}"


def remarks(row: Row) -> str:
    said = [
        row["reason"],
        row["is_blocking"] and row["status"] == "unknown" and "It must pass, but its outcome is unknown.",
        row["hid_failure"] and "hid the" not in (row["reason"] or "") and "It hid a tool's failure.",
        row["left_recording"] and "It left its recording.",
        row["departure"] and row["departure"] not in (row["reason"] or "") and row["departure"],
        row["stale_tools"] and f"Stale schema: {', '.join(row['stale_tools'])}.",
    ]
    return " ".join(f"{each[0].upper()}{each[1:]}{'' if each[-1] in '.!?。' else '.'}" for each in said if each)


def facts(summary: Row) -> dict[str, str]:
    known = summary["passed"] + summary["failed"]
    tally = ", ".join(f"{count(summary[word])} {word}" for word in ("passed", "failed", "unknown"))
    return {
        "Cases": f"{count(summary['cases'])}: {tally}",
        f"pass^{summary['k']}": f"{percent(summary['pass_k'])} of {counted(known, 'case')}" if known else "-",
        "Left recording": count(summary["left_recording"]),
        "Stale": count(summary["stale"]),
        "Faults": f"{count(summary['faults'])}: {count(summary['faults_failed'])} failed" if summary["faults"] else "",
    }


def _worth_a_look(rows: pl.DataFrame) -> pl.DataFrame:
    is_odd = pl.col("left_recording") | pl.col("hid_failure") | (pl.col("stale_tools").list.len() > 0)
    is_case = pl.col("fault").is_null() & pl.col("variant").is_null()
    has_reason = pl.col("reason").is_not_null()
    return rows.filter(pl.col("is_blocking") | (pl.col("status") == "failed") | has_reason | (is_case & is_odd))


def _behaviour(header: str, column: str) -> Column:
    """All of them at once would not fit a terminal."""
    return figure(header, column, shown_if=lambda rows: rows[column].sum())


_HEADERS = ("Retried", "Fell back", "Told", "Hid", "Unclear", "Looped", "Crashed", "Hung")
_CASES = Grid(
    "To look at",
    [
        Column("Case", title_of),
        name("Status", "status"),
        Column("Passed", lambda row: f"{row['successes']} of {row['attempts']}", phrase="passed {}"),
        Column("Session", lambda row: row["session_id"] or "", phrase="session {}"),
        Column("Why", remarks, "prose"),
    ],
    _worth_a_look,
    is_blocks=True,
)
_FAULTS = Grid(
    "Faults",
    [name("Tool", "tool"), name("Fault", "fault"), figure("Runs", "attempts"), *map(_behaviour, _HEADERS, BEHAVIOURS)],
)
_VARIANTS = Grid(
    "Adversarial variants",
    [name("Variant", "variant"), figure("Runs", "attempts"), figure("Passed", "passed"), figure("Failed", "failed")],
)
GRIDS = {"faults": _FAULTS, "variants": _VARIANTS, "cases": _CASES}
