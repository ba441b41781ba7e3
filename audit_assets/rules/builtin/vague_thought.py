import polars as pl

from audit_assets.rules.rule import Rule, SeverityName, quoted
from audit_assets.rules.steps import Steps
from audit_assets.rules.terms import terms
from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind

# A longer thought nearly always shares a word with something, and cutting long results to terms is slow.
_LONGEST_THOUGHT, _START_OF_TEXT = 300, 2000


class VagueThought(Rule, frozen=True):
    """A short thought that shares no word with the last thing the agent saw, nor with the next thing it did.

    It goes by words, not meaning. A thought in Chinese between steps in English is flagged only if it is all filler.
    """

    needs = "thoughts, and the text of the steps around them"
    advice = "Ask the model to say what it saw and why the next action follows from it."

    severity: SeverityName = "low"

    def can_check(self, steps: Steps) -> pl.Series:
        return steps.sessions_with(pl.col("thought").is_not_null())

    def find(self, steps: Steps) -> pl.DataFrame:
        def words(*columns: str) -> pl.Expr:
            return pl.concat_str(
                (pl.col(name).str.head(_START_OF_TEXT) for name in columns), separator=" ", ignore_nulls=True
            )

        is_action = is_kind(Kind.TOOL_CALL, Kind.RETRIEVAL, Kind.DECISION)
        is_request = is_kind(Kind.USER_MESSAGE, Kind.SESSION_START, Kind.TASK_START)
        seen = pl.when(is_action).then(words("name", "output", "error")).when(is_request).then(words("input", "goal"))
        done = pl.when(is_action).then(words("name", "input")).when(is_kind(Kind.RESPONSE)).then(words("output"))
        thought, around = pl.col("thought"), pl.col("around")
        is_foreign = thought.str.contains(r"\p{Han}") & ~around.str.contains(r"\p{Han}")
        own = terms(thought)
        return (
            steps.rows.filter(pl.col("session").is_in(self.can_check(steps).implode()))
            .select(
                "step",
                "thought",
                "goal",
                seen=seen.forward_fill().shift().over("actor"),
                done=done.backward_fill().over("actor"),
            )
            .filter(thought.str.len_chars().is_between(1, _LONGEST_THOUGHT), ~thought.str.starts_with("{"))
            .drop_nulls("done")
            .with_columns(around=pl.concat_str(pl.coalesce("seen", "goal"), "done", separator=" ", ignore_nulls=True))
            .filter(own.list.set_intersection(terms(around)).list.len() == 0, ~is_foreign | (own.list.len() == 0))
            .with_columns(evidence="The thought has no tie to the steps around it: " + quoted(thought))
        )
