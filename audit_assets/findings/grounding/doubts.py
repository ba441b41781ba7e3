"""Sets aside the facts with no source that need none, or may have had one that the log does not show."""

from collections.abc import Iterator

import polars as pl

from audit_assets.findings.effects import is_a_command_line, names_a_file, runs_shell
from audit_assets.findings.grounding.tokens import NUMBER, as_number, first_tokens, keyed
from audit_assets.findings.steps import Steps
from audit_assets.findings.texts import is_redacted
from audit_assets.tables.expressions import is_failed, is_kind
from audit_assets.tables.vocabulary import Kind

_CUT_BY_THE_LOGGER = r"…\[cut \w+\]|(?i:truncated)\W*$"
# Its system prompt has the project's notes, its branch and its last commits, and is in none of its logs.
_HIDES_ITS_PROMPT = "claude_code"
# Few logs have the tools' definitions, which take some thousands of tokens and hold few facts.
_MOST_UNLOGGED_TOKENS, _BYTES_A_TOKEN = 5000, 3
_brings_a_result = is_kind(Kind.TOOL_CALL, Kind.RETRIEVAL, Kind.MEMORY_READ)

SUPPLIED = {
    "input": ~is_kind(Kind.TOOL_CALL, Kind.DECISION),
    # A span that wraps others starts before them, and its output is what they went on to produce.
    "output": _brings_a_result | is_kind(Kind.COMPACTION, Kind.FALLBACK, Kind.CONFIRMATION),
    **dict.fromkeys(("error", "goal", "context", "tool_definitions"), pl.lit(True)),
}
"""For each column of text, the steps in which it is something that the agent was told."""


_FEW_STATED, _FEW_GIVEN = 4, 30
_NEARBY, _LOOKS_BACK = 200, 5000
_NAMES_A_TOTAL = r"(?i:total|\bnet\b|\bsum\b|remaining|remainder|savings|合计|总|共)"
# Its label may have an aside, with ids in it.
_TOTAL = rf"{_NAMES_A_TOTAL}(?:\([^)\n]*\)|[^0-9\n]){{0,50}}{NUMBER}"
_EARLIER_SENTENCES = r"(?s)^.*(?:[.!?] |[\n。！？])"
_IS_NO_REPORT = (
    r"(?i)\b(?:examples?|for instance|suppos\w+|imagine|hypothetical\w*|let['’]s say|placeholder|dummy"
    r"|typical(?:ly)?|usually|generally|normally|commonly)\b|\blike [`'\"]\W*$|[,(] ?like \W*$|假设|通常|一般"
    r"|(?:\b(?:around|roughly|app?roxima\w+|alrededor de|environ|etwa|circa|start(?:s|ing) (?:at|from))"
    r"|[~≈]|大约)\W*$"
)
# An id or a price in such a sentence is still the agent's word on a record.
_IS_ADVICE = (
    r"(?i)\b(?:if|should|could|would|might|may|recommend\w*|suggest\w*|propos\w+|try|consider|aim|standard|default)\b"
    r"|(?:\b(?:above|below|under|over|than|least|most|up to|within|every|about)|[<>≤≥])\W*$|如果|建议|应该|超过"
)
# A constant, such as the pounds in a kilogram, is multiplied by.
_IS_A_CONSTANT = r"(?:[×÷]|\\times|\\div| [*/x] )\W*$|conver[st]|constant"
_IS_A_MEASURE = r"^[0-9.,–-]* ?(?:°|(?i:degrees|mg|ml|mcg|kcal|calories|bpm|mmhg|px|dpi|[kmg]?hz|bits?|bytes)\b|-bit)"
_OFFERS_A_CHOICE = r"^(?:, \S+)*,? (?:or|o|ou|oder) [^.,!\n]*\?|^(?:还是|或)[^。\n]*？"
_LIKE_A_MASKED_NUMBER = r"^[0-9]{4}$|^[A-Z]{0,4}[0-9]{6,19}[A-Z]?$"
_NAMES_A_MASKED_NUMBER = r"(?i)phone|\bt[eé]l|mobil|\bcel|fax|card|account|passport|ssn|电话|手机|卡|证"
_MASKED_NUMBERS = ["[PHONE]", "[CARD]", "[NATIONAL_ID]", "[IBAN]"]

_fact, _kind, _before, _after = pl.col("fact"), pl.col("fact_kind"), pl.col("before"), pl.col("after")
_is_plain_figure = (_kind == "figure") & ~pl.col("is_money")


def traceable_sessions(steps: Steps) -> pl.Series:
    """Those whose log has the prompt, and something of what the agent was told after it."""
    return steps.shared(_sight).filter("has_prompt", pl.col("blind_from").is_null() | pl.col("has_results"))["session"]


def _sight(steps: Steps) -> pl.DataFrame:
    """For each `session`. `blind_from` is the first result or summary that the log lacks."""
    is_absent = (_brings_a_result & ~is_failed & ~pl.col("is_write")) | is_kind(Kind.COMPACTION)
    is_cut = pl.any_horizontal(pl.col("input", "output").str.tail(60).str.contains(_CUT_BY_THE_LOGGER))
    is_redacted_text = pl.any_horizontal(SUPPLIED[name] & is_redacted(steps.rows[name]) for name in ("input", "output"))
    is_request = pl.any_horizontal(pl.col("goal").is_not_null(), SUPPLIED["input"] & pl.col("input").is_not_null())
    sizes = (pl.when(is_source).then(pl.col(name).str.len_bytes()) for name, is_source in SUPPLIED.items())
    marks = steps.rows.lazy().select(
        *("session", "step", "source_format"),
        is_request=is_request,
        is_result=_brings_a_result & pl.col("output").is_not_null() & ~is_redacted_text,
        is_missing=(is_absent & pl.col("output").is_null()) | is_cut | is_redacted_text,
        logged=pl.sum_horizontal(sizes) / _BYTES_A_TOKEN,
        read=pl.when(is_kind(Kind.LLM_CALL), pl.col("is_aggregate").ne_missing(True)).then("context_tokens"),
    )
    unlogged = (pl.col("read") - pl.col("logged").cum_sum()).first(ignore_nulls=True).fill_null(0)
    is_hidden = (pl.col("source_format") == _HIDES_ITS_PROMPT).any() | (unlogged > _MOST_UNLOGGED_TOKENS)
    return (
        marks.group_by("session")
        .agg(
            has_prompt=pl.col("is_request").any() & ~is_hidden,
            has_results=pl.col("is_result").any(),
            blind_from=pl.col("step").filter("is_missing").min(),
        )
        .collect()
    )


def beyond_judging(steps: Steps, facts: pl.DataFrame, known: pl.DataFrame, prose: pl.DataFrame) -> pl.Series:
    """The `claim` of each such fact."""
    unsupported = facts.with_columns(figures=(_kind == "figure").sum().over("step")).filter(support="none")
    if unsupported.is_empty():
        return unsupported["claim"]
    unsupported = _in_their_sentences(unsupported, prose).join(steps.shared(_sight), on="session")
    on_code = steps.tool_calls.filter(runs_shell | is_a_command_line | names_a_file)["session"]
    is_on_code = pl.col("session").is_in(on_code.unique().implode())
    # A thought is where numbers are tried out, and libraries recalled. They still count in a call or an answer.
    is_tried_out = (_is_plain_figure | _fact.str.contains("^[0-9]+$") | is_on_code) & (pl.col("place") == "thought")
    excused = pl.concat(
        each.select("session", "key", excused_from="claim")
        for each in (
            unsupported.filter(pl.col("step") > pl.col("blind_from")),
            # With nothing looked up, the agent was meant to answer from what it knows.
            unsupported.filter(_is_plain_figure, ~pl.col("has_results")),
            _not_asserted(unsupported.filter(~is_tried_out)),
            _long_sums(unsupported, known, prose),
            _masked_at_source(unsupported, steps),
            _written_by_the_agent(unsupported, steps),
            _chosen_versions(unsupported.filter(is_on_code), steps),
        )
    )
    marked = unsupported.join(excused.group_by("session", "key").min(), on=["session", "key"], how="left")
    return marked.filter(is_tried_out | (pl.col("claim") >= pl.col("excused_from")))["claim"]


def _in_their_sentences(facts: pl.DataFrame, prose: pl.DataFrame) -> pl.DataFrame:
    """With the words of its sentence that come `before` each, and the words `after` it. An argument has neither."""
    stated = facts.sort("claim").group_by("step", "place").agg("claim", "fact")
    texts = prose.join(stated, on=["step", "place"]).select("text", "claim", "fact")
    sides = [
        (claim, *each)
        for text, claims, said in texts.rows()
        for claim, each in zip(claims, _sides(text, said), strict=True)
    ]
    found = pl.DataFrame(sides, {"claim": facts["claim"].dtype, "before": pl.String, "after": pl.String}, orient="row")
    return facts.join(found.with_columns(_before.str.replace(_EARLIER_SENTENCES, "")), on="claim", how="left")


def _sides(text: str, facts: list[str]) -> Iterator[tuple[str, str | None]]:
    """The facts come in order, so a long text is not searched from its start for each."""
    start = 0
    for fact in facts:
        if (at := text.find(fact, start)) < 0:
            yield text[-_NEARBY:], None
        else:
            yield text[max(at - _NEARBY, 0) : at], text[at + len(fact) : at + len(fact) + _NEARBY]
            start = max(start, at - _LOOKS_BACK)


def _not_asserted(unsupported: pl.DataFrame) -> pl.DataFrame:
    """An example, an estimate, a proposal, a rule of thumb or a constant."""
    is_general = _before.str.contains(f"{_IS_ADVICE}|{_IS_A_CONSTANT}") | _after.str.contains(_IS_A_MEASURE)
    is_offered = ~pl.col("is_money") & _after.str.contains(_OFFERS_A_CHOICE)
    return unsupported.filter(_before.str.contains(_IS_NO_REPORT) | is_offered | (_is_plain_figure & is_general))


def _long_sums(unsupported: pl.DataFrame, known: pl.DataFrame, prose: pl.DataFrame) -> pl.DataFrame:
    """Among many figures, a total may be any of too many sums to try."""
    rich = known.group_by("session").agg(pl.col("value").count()).filter(pl.col("value") > _FEW_GIVEN)["session"]
    crowded = unsupported.filter((pl.col("figures") > _FEW_STATED) | pl.col("session").is_in(rich.implode()))
    totals = (
        prose.filter(pl.col("step").is_in(crowded["step"].implode()))
        .select("session", total=pl.col("text").str.extract_all(_TOTAL))
        .explode("total")
        .select("session", value=as_number(pl.col("total").str.extract(f"({NUMBER})$")))
    )
    return crowded.join(totals, on=["session", "value"], how="semi")


def _masked_at_source(unsupported: pl.DataFrame, steps: Steps) -> pl.DataFrame:
    """Masking may know a number by its field's name, and miss it, or its last digits, in a sentence."""
    numbers = unsupported.filter(_fact.str.contains(_LIKE_A_MASKED_NUMBER))
    has_marker = pl.any_horizontal(
        told & pl.col(name).str.contains_any(_MASKED_NUMBERS) for name, told in SUPPLIED.items()
    )
    rows = steps.rows.select("session", "step", "kind", *SUPPLIED)
    rows = rows.filter(pl.col("session").is_in(numbers["session"].implode())).filter(has_marker)
    step = pl.col("step")
    masked = rows.group_by("session").agg(masked_at=step.min(), typed_at=step.filter(is_kind(Kind.USER_MESSAGE)).min())
    is_named = _before.str.contains(_NAMES_A_MASKED_NUMBER) & (pl.col("masked_at") <= step)
    return numbers.join(masked, on="session").filter(is_named | (pl.col("typed_at") <= step))


def _written_by_the_agent(unsupported: pl.DataFrame, steps: Steps) -> pl.DataFrame:
    """It may tell what it put in a file or a command."""
    told = unsupported.filter(pl.col("place") != "argument", ~pl.col("is_money"))
    writes = steps.tool_calls.filter("is_write", pl.col("session").is_in(told["session"].implode()))
    written = keyed(first_tokens(writes.filter(runs_shell | names_a_file).select("session", "step", text="input")))
    return told.join(written, on=["session", "key"], suffix="_written").filter(pl.col("step_written") <= pl.col("step"))


def _chosen_versions(unsupported: pl.DataFrame, steps: Steps) -> pl.DataFrame:
    """A programmer pins versions from memory. That is a fault only if the call fails with an error that names one."""
    errors = steps.failed_tool_calls.select("step", reply=pl.concat_str("error", "output", ignore_nulls=True))
    versions = unsupported.filter(_kind == "version", place="argument").join(errors, on="step", how="left")
    return versions.filter(~pl.col("reply").str.contains(_fact, literal=True).fill_null(False))
