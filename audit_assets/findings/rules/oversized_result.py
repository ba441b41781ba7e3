import polars as pl

from audit_assets.config.types import Positive
from audit_assets.findings.prompts import prompts, results
from audit_assets.findings.rule import Rule, SeverityName, call_in_words, in_thousands
from audit_assets.findings.steps import Steps
from audit_assets.tables.vocabulary import Category


class OversizedResult(Rule, frozen=True):
    """A tool result of over 5,000 tokens, which every later call pays for until a compaction.

    The waste is what the tokens past `max_tokens` cost those calls. The size is told from how much the prompt grew, so
    a result that the agent cut short before the model saw it is let be. In a lake without text, calls that ran
    together have one finding, on the model call that asked for them, for what they brought past `max_tokens` each.
    """

    category = Category.WASTE
    layer = "tool"
    needs = "tool calls, and the input tokens of model calls"
    advice = "Have the tool page, filter or summarize its results, or leave the reading to a subagent."

    severity: SeverityName = "low"
    max_tokens: Positive = 5000

    def can_check(self, steps: Steps) -> pl.Series:
        return steps.shared(prompts).filter("follows")["session"]

    def find(self, steps: Steps) -> pl.DataFrame:
        excess = pl.col("tokens") - pl.col("sharers") * self.max_tokens
        large = steps.shared(results).filter(excess > 0)
        calls = pl.when(sharers=1).then(call_in_words).otherwise(pl.format("{} calls that ran together", "sharers"))
        return large.join(steps.tool_calls.select("step", "name", "input"), on="step", how="left").select(
            "step",
            wasted_tokens=excess,
            evidence=pl.format("{} added about {} tokens to the prompt", calls, in_thousands(pl.col("tokens"))),
        )
