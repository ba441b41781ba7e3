"""Finds the versions, ids and figures that the agent states, and the step that supplied each."""

import polars as pl

from audit_assets.rules.arithmetic import computed
from audit_assets.rules.claims import claims_in_arguments, claims_in_prose, totals_in
from audit_assets.rules.steps import Steps
from audit_assets.rules.tokens import TOKEN, keyed, unusual_numbers
from audit_assets.tables.expressions import is_failed, is_kind
from audit_assets.tables.vocabulary import Kind

_FEW_STATED, _FEW_GIVEN = 4, 30
_CUT_BY_THE_LOGGER = r"…\[cut \w+\]|(?i:truncated)\W*$"
_brings_a_result = is_kind(Kind.TOOL_CALL, Kind.RETRIEVAL, Kind.MEMORY_READ)
# A span that wraps others starts before them, and its output is what they went on to produce.
_SUPPLIED = {
    "input": ~is_kind(Kind.TOOL_CALL, Kind.DECISION),
    "output": _brings_a_result | is_kind(Kind.COMPACTION, Kind.FALLBACK, Kind.CONFIRMATION),
    **dict.fromkeys(("error", "goal", "context", "tool_definitions"), pl.lit(True)),
}


def traceable_sessions(steps: Steps) -> pl.Series:
    """Those whose log has what the agent was asked, and something of what it was told."""
    return steps.shared(_sight).filter("has_request", pl.col("blind_from").is_null() | pl.col("has_results"))["session"]


def _sight(steps: Steps) -> pl.DataFrame:
    """After a result that the log lacks, any fact may have come from it."""
    is_absent = ~is_failed & ~pl.col("is_write") & pl.col("output").is_null()
    is_cut = pl.any_horizontal(pl.col("input", "output").str.tail(60).str.contains(_CUT_BY_THE_LOGGER))
    is_missing = (_brings_a_result & is_absent) | is_cut
    is_request = pl.any_horizontal(pl.col("goal").is_not_null(), _SUPPLIED["input"] & pl.col("input").is_not_null())
    return steps.rows.group_by("session").agg(
        has_request=is_request.any(),
        has_results=(_brings_a_result & pl.col("output").is_not_null()).any(),
        blind_from=pl.col("step").filter(is_missing).min(),
    )


def traced_facts(steps: Steps) -> pl.DataFrame:
    """Each distinct fact of each `answer`, `thought` or `argument` (its `place`), with `support` and `source_step`.

    A fact that cannot be judged is left out.
    """
    thoughts = steps.rows.select("session", "step", text="thought", place=pl.lit("thought")).drop_nulls()
    prose = pl.concat([thoughts, steps.answers.select("session", "step", text="answer", place=pl.lit("answer"))])
    claims = (
        pl.concat([claims_in_prose(prose), claims_in_arguments(steps.tool_calls)])
        .filter(pl.col("session").is_in(traceable_sessions(steps).implode()))
        .sort("step", maintain_order=True)
        .unique(["step", "place", "key"], keep="first", maintain_order=True)
    )
    known = _known(steps, claims)
    sources = known.select("session", "key", source_step="step")
    facts = (
        claims.join(sources, on=["session", "key"], how="left", maintain_order="left")
        .with_columns(pl.when(pl.col("source_step") <= pl.col("step")).then("source_step"))
        .with_row_index("claim")
    )
    support = (
        pl.when(pl.col("source_step").is_not_null())
        .then(pl.lit("quoted"))
        .when(pl.col("claim").is_in(computed(facts, known).implode()))
        .then(pl.lit("computed"))
        .otherwise(pl.lit("none"))
    )
    facts = facts.with_columns(support=support)
    return facts.filter(~pl.col("claim").is_in(_beyond_judging(steps, facts, known, prose).implode()))


def _beyond_judging(steps: Steps, facts: pl.DataFrame, known: pl.DataFrame, prose: pl.DataFrame) -> pl.Series:
    """The `claim` of each fact with no support that may have had one that we cannot see."""
    figures = (pl.col("fact_kind") == "figure").sum().over("step")
    unsupported = facts.with_columns(figures=figures).filter(support="none")
    if unsupported.is_empty():
        return unsupported["claim"]
    after_a_gap = unsupported.join(steps.shared(_sight), on="session").filter(pl.col("step") > pl.col("blind_from"))
    # Among many figures, a total may be any of too many sums to try.
    rich = known.group_by("session").agg(pl.col("value").count()).filter(pl.col("value") > _FEW_GIVEN)["session"]
    crowded = unsupported.filter((pl.col("figures") > _FEW_STATED) | pl.col("session").is_in(rich.implode()))
    totals = totals_in(prose.filter(pl.col("step").is_in(crowded["step"].implode())))
    long_sums = crowded.join(totals, on=["step", "place", "value"], how="semi")
    return pl.concat([after_a_gap["claim"], unsupported.join(long_sums, on=["session", "key"], how="semi")["claim"]])


def _known(steps: Steps, claims: pl.DataFrame) -> pl.DataFrame:
    """The `key` of each number or claimed id that a session was given, the first `step` to give it, and any `value`."""
    last_claims = claims.group_by("session").agg(last_claim=pl.col("step").max())
    rows = (
        steps.rows.select("session", "step", *(pl.when(is_source).then(name) for name, is_source in _SUPPLIED.items()))
        .join(last_claims, on="session")
        .filter(pl.col("step") <= pl.col("last_claim"))
    )
    texts = pl.concat(rows.select("session", "step", text=name).drop_nulls() for name in _SUPPLIED)
    tokens = (
        texts.lazy()
        .select("session", "step", token=pl.col("text").str.extract_all(TOKEN))
        .explode("token")
        .drop_nulls()
        .group_by("session", "token")
        .agg(pl.col("step").min())
        .collect()
    )
    return (
        pl.concat([keyed(tokens), unusual_numbers(texts)])
        .filter(pl.col("value").is_not_null() | pl.col("key").is_in(claims["key"].implode()))
        .group_by("session", "key")
        .agg(pl.col("step").min(), pl.col("value").first())
    )


def first_unsupported(steps: Steps, *places: str) -> pl.DataFrame:
    """The steps that first state a fact with no support, with `facts` as words, and the first one's `kind`."""
    return (
        steps.shared(traced_facts)
        .filter(pl.col("support") == "none", pl.col("place").is_in(places))
        .unique(["session", "key"], keep="first", maintain_order=True)
        .group_by("step", maintain_order=True)
        .agg(pl.col("place", "fact_kind").first(), facts=pl.col("fact").head(5).str.join(", "))
    )
