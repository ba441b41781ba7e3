import polars as pl

from audit_assets.config.types import Positive
from audit_assets.findings.effects import runs_shell
from audit_assets.findings.prompts import prompts, results
from audit_assets.findings.rule import Rule, SeverityName, call_in_words, in_thousands
from audit_assets.findings.steps import Steps
from audit_assets.tables.expressions import is_ok
from audit_assets.tables.vocabulary import Category

_NAMED = r'"(?:\w*_?[pP]ath|file(?:_?name)?|target_file|ur[il])": ?"([^"]+)"'
_PRINTED = r"""(?:["&;] ?|^)(?:cat|nl|sed -n|head|tail) (?:(?:-\w+|'?[\d,$]+p?'?) )*'?([^\s"'|;&<>\\]+)"""
_EDITS_IN_A_SHELL = r"apply_patch|\b(?:sed|perl) (?:-\w+ )*-\w*i|\btee |[^\d&=-]> ?[\w.'~]|--(?:write|fix)|fmt |\.write"
_FILE_NAME = r"[\w.@+-]+"
_LEAST_SHARE = 0.5
# An agent may clear old results without a word, which shows only as a shorter prompt.
_LEAST_SURVIVAL = 0.9


class Reread(Rule, frozen=True):
    """Reading a file or a page again, when half or more of the lines that come back are still in the context.

    The waste is what the repeated lines cost later calls. A line counts only if it is the very same, with its number if
    it has one. Nothing counts from before a compaction, from before the prompt shrank by a tenth, or from a subagent.
    Nor does anything from before an edit of the file, which calls for another look.
    """

    category = Category.WASTE
    layer = "planning"
    needs = "the text of tool results, and the input tokens of model calls"
    advice = "Tell the agent to read only the lines that it lacks, or have the tool return only what has changed."
    yields_to = ("loop", "redundant_call")

    severity: SeverityName = "low"
    min_tokens: Positive = 500

    def can_check(self, steps: Steps) -> pl.Series:
        with_text = steps.tool_calls.filter(pl.col("output").is_not_null())["session"]
        return with_text.filter(with_text.is_in(steps.shared(prompts).filter("follows")["session"].implode()))

    def find(self, steps: Steps) -> pl.DataFrame:
        sizes = steps.shared(results)
        sizes = sizes.hstack(steps.shared(prompts).select("context", "survival")[sizes["call"]])
        source = pl.coalesce(pl.col("input").str.extract(each) for each in (_NAMED, _PRINTED))
        reads = (
            steps.tool_calls.lazy()
            .filter(is_ok, ~pl.col("is_write") | runs_shell)
            .select("step", "session", "name", "input", "output", source=source)
            .drop_nulls()
            .join(sizes.lazy(), on="step", maintain_order="left")
            .filter(pl.struct("context", "source").is_duplicated())
            .collect()
        )
        if reads.is_empty():
            return pl.DataFrame()
        reads = _with_last_edit(reads, steps).with_columns(source=pl.struct("context", "source", "edit").hash())
        step, length = pl.col("step"), pl.col("length")
        before = pl.col("line", "source")
        is_repeat = pl.all_horizontal(
            before == before.shift(),
            step != step.shift(),
            pl.col("survival") >= pl.col("survival").shift() * _LEAST_SURVIVAL,
        ).fill_null(False)
        repeats = (
            reads.lazy()
            .select("step", "source", "survival", line=pl.col("output").str.split("\n"))
            .explode("line")
            .with_columns(length=pl.col("line").str.len_bytes() + 1, line=pl.col("line").hash())
            .sort("source", "line", "step")
            .with_columns(related_step=pl.when(is_repeat).then(step.shift()))
            .group_by("step")
            .agg(pl.max("related_step"), share=length.filter(pl.col("related_step").is_not_null()).sum() / length.sum())
            .collect()
        )
        return (
            reads.join(repeats, on="step")
            .with_columns(wasted_tokens=pl.col("tokens") * pl.col("share"))
            .filter(pl.col("share") >= _LEAST_SHARE, pl.col("wasted_tokens") >= self.min_tokens)
            .with_columns(
                evidence=pl.format(
                    "{} brought about {} tokens that the context had",
                    call_in_words,
                    in_thousands(pl.col("wasted_tokens")),
                )
            )
        )


def _with_last_edit(reads: pl.DataFrame, steps: Steps) -> pl.DataFrame:
    """Add the step of the `edit`. Files go by their names, since a path may be full or relative."""
    stated = pl.col("input")
    changed = pl.when(runs_shell).then(stated).otherwise(pl.coalesce(stated.str.extract(_NAMED), stated))
    edits = (
        steps.tool_calls.lazy()
        .filter("is_write", pl.col("session").is_in(reads["session"].implode()))
        .filter(~runs_shell | stated.str.contains(_EDITS_IN_A_SHELL))
        .select("step", "session", edit="step", file=changed.str.extract_all(_FILE_NAME).list.unique())
        .explode("file")
        .collect()
    )
    return reads.with_columns(file=pl.col("source").str.extract(f"({_FILE_NAME})$")).join_asof(
        edits, on="step", by=["session", "file"], check_sortedness=False
    )
