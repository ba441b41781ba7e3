import polars as pl

from audit_assets.config.types import Positive
from audit_assets.findings.prompts import CACHEABLE_TOKENS, prompts, states_caching
from audit_assets.findings.rule import Rule, SeverityName, in_thousands
from audit_assets.findings.steps import Steps
from audit_assets.tables.expressions import tokens
from audit_assets.tables.vocabulary import Category

_idle_s, _lifetime_s = pl.col("idle_s"), pl.col("lifetime_s")
_WHY = {
    "changed_model": pl.format("the model changed from {} to {}", "model_before", "model"),
    "idle": pl.format("it was idle for {} min, and the cache lasts {}", (_idle_s + 59) // 60, _lifetime_s // 60),
    "changed_prefix": pl.lit("something early in the prompt changed, or the provider dropped it"),
}


class CacheRewrite(Rule, frozen=True):
    """A model call that pays to send again a prefix that was cached, when it could have read it.

    The waste is what those tokens cost, less the price of reading them. The table `cache_rewrites` has the cause: the
    session was `idle` past the cache's lifetime, or had a `changed_model`, or else a `changed_prefix`. A compaction is
    no rewrite, nor is a subagent's first call. Where writes are not logged, only what was once read counts as cached.
    """

    category = Category.WASTE
    layer = "planning"
    needs = "the cache reads or writes of model calls"
    advice = "Keep the model, the tools and the start of the prompt the same, and compact before a long pause."

    severity: SeverityName = "low"
    min_tokens: Positive = CACHEABLE_TOKENS

    def can_check(self, steps: Steps) -> pl.Series:
        return steps.shared(prompts).filter(states_caching)["session"]

    def find(self, steps: Steps) -> pl.DataFrame:
        why = pl.coalesce(
            *(pl.when(cause=cause).then(words) for cause, words in _WHY.items()),
            pl.lit("the log has no times to say why"),
        )
        return (
            steps.shared(rewrites)
            .filter(pl.col("rewritten_tokens") >= self.min_tokens)
            .select(
                "step",
                "related_step",
                overpaid=pl.concat_list(pl.struct("step", "usd")),
                evidence=pl.format(
                    "{} cached tokens were paid for again: {}", in_thousands(pl.col("rewritten_tokens")), why
                ),
            )
        )


def rewrites(steps: Steps) -> pl.DataFrame:
    # Other sessions keep the system prompt in the cache, but not most of a conversation.
    is_alive = tokens("cache_read") > pl.max_horizontal("first_size", pl.col("kept") / 2)
    cause = (
        pl.when(pl.col("model") != pl.col("model_before"))
        .then(pl.lit("changed_model"))
        .when(_idle_s > _lifetime_s, ~is_alive)
        .then(pl.lit("idle"))
        .when(_idle_s.is_not_null() | is_alive)
        .then(pl.lit("changed_prefix"))
    )
    premium = pl.coalesce("paid_write_rate", "plain_rate") - pl.col("read_rate")
    return (
        steps.shared(prompts)
        .filter(pl.col("rewritten") > 0, states_caching, (premium > 0).fill_null(True))
        .select(
            *("step", "related_step", "model", "model_before", "idle_s", "lifetime_s"),
            cause=cause,
            rewritten_tokens="rewritten",
            usd=pl.col("rewritten") * premium,
        )
    )
