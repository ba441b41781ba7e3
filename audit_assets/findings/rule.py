"""What a rule is."""

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

import polars as pl
from msgspec import Struct

from audit_assets.tables.vocabulary import REJECTED, SKIPPED, Category

if TYPE_CHECKING:
    from audit_assets.findings.steps import Steps

SeverityName = Literal["low", "medium", "high", "critical"]
Layer = Literal["planning", "tool", "reasoning", "output"]

_LONGEST_QUOTE = 120


class Rule(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A subclass's docstring is its explanation, and its fields are its settings in `audit.toml`."""

    category: ClassVar[str] = Category.LOGIC
    layer: ClassVar[Layer] = "reasoning"
    needs: ClassVar[str] = "nothing"
    """What a log must have for the rule to apply, in words."""
    advice: ClassVar[str] = ""
    """What to change."""
    yields_to: ClassVar[tuple[str, ...]] = ()
    """Earlier rules that say more. It keeps quiet about the steps that they call wasted."""

    enabled: bool = True
    severity: SeverityName = "medium"

    @property
    def is_set_up(self) -> bool:
        """False while a rule that only enforces the user's own terms has been given none."""
        return True

    @property
    def is_on(self) -> bool:
        return self.enabled and self.is_set_up

    @property
    def reads_earlier_events(self) -> bool:
        """If so, `history.events` has the days before, and a change to one of them makes these findings stale."""
        return False

    def can_check(self, steps: "Steps") -> pl.Series:
        """The `session` of each session that has what the rule needs. The others are reported as not checked."""
        return steps.rows["session"]

    @abstractmethod
    def find(self, steps: "Steps") -> pl.DataFrame:
        """A row for each finding, with its `step` and `evidence`.

        It may also have `related_step`, `wasted_steps` (a list), and a `tool`, `layer` or `severity` of its own.
        For less than a whole step, `wasted_tokens` is the useless part of its result, and `overpaid` lists model calls
        as a `step` with the `usd` that it paid too much.
        """


def quoted(text: pl.Expr | str) -> pl.Expr:
    """The start of a text, on one line, to go in the evidence."""
    text = (pl.col(text) if isinstance(text, str) else text).cast(pl.String)
    start = text.str.head(_LONGEST_QUOTE).str.replace_all(r"\s+", " ").str.strip_chars()
    return pl.when(text.str.len_chars() > _LONGEST_QUOTE).then(start + "…").otherwise(start).fill_null("")


def in_thousands(tokens: pl.Expr) -> pl.Expr:
    """For evidence: a count of tokens that is no more than an estimate."""
    return pl.format("{}k", (tokens / 1000).round(1))


was_run = ~pl.col("error_class").is_in([REJECTED, SKIPPED]).fill_null(False)
"""False for a call that a person declined, or that was dropped because one beside it failed."""
call_in_words = pl.format("{}({})", pl.col("name").fill_null("a call"), quoted("input"))
reply_in_words = quoted(pl.coalesce("error", "output", "error_type", "template", "status"))
