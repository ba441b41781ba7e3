import polars as pl

from audit_assets.rules.rule import Rule, SeverityName, quoted
from audit_assets.rules.steps import Steps
from audit_assets.rules.terms import terms
from audit_assets.tables.expressions import is_kind
from audit_assets.tables.vocabulary import Kind

# A longer thought nearly always shares a word with something, and cutting long results to terms is slow.
_LONGEST_THOUGHT, _START_OF_TEXT = 300, 2000
_OBSERVATIONS = 3
_STATES_AN_AIM = (
    r"(?i)\b(need|should|must|will|ll|let me|let['’]s|have to|going to|want|first|next)\b"
    r"|需要|应该|先|接下来|我[要来将]"
)

_is_action = is_kind(Kind.TOOL_CALL, Kind.RETRIEVAL, Kind.DECISION)
_is_request = is_kind(Kind.USER_MESSAGE, Kind.SESSION_START, Kind.TASK_START)
_thought = pl.col("thought")


class VagueThought(Rule, frozen=True):
    """A short thought that shares no word with the last things the agent saw, nor with the next thing it did.

    It goes by words, not meaning. So a thought that says what the agent means to do, one that leads straight to the
    answer, or one in Chinese between steps in English, is flagged only if it is all filler.
    """

    needs = "thoughts, and the text of the steps around them"
    advice = "Ask the model to say what it saw and why the next action follows from it."

    severity: SeverityName = "low"

    def can_check(self, steps: Steps) -> pl.Series:
        return steps.sessions_with(_thought.is_not_null())

    def find(self, steps: Steps) -> pl.DataFrame:
        rows = steps.rows.filter(pl.col("session").is_in(self.can_check(steps).implode()))
        around, own = pl.col("around"), terms(_thought)
        has_aim = _thought.str.contains(_STATES_AN_AIM)
        is_foreign = _thought.str.contains(r"\p{Han}") & ~around.str.contains(r"\p{Han}")
        return (
            _with_surroundings(rows)
            .filter(own.list.set_intersection(terms(around)).list.len() == 0)
            .filter((own.list.len() == 0) | (pl.col("leads_to_action") & ~is_foreign & ~has_aim))
            .with_columns(evidence="The thought has no tie to the steps around it: " + quoted(_thought))
        )


def _with_surroundings(rows: pl.DataFrame) -> pl.DataFrame:
    """Each short thought, with the request, the last observations and the next action as one text."""
    seen = _words("name", "input", "output", "error")
    observations = rows.filter(_is_action).select(
        "actor", "step", *(seen.shift(back).over("actor").alias(f"seen_{back}") for back in range(_OBSERVATIONS))
    )
    is_next = _is_action | is_kind(Kind.RESPONSE)
    return (
        rows.select(
            *("actor", "step", "thought", "goal"),
            asked=pl.when(_is_request).then(_words("input", "goal")).forward_fill().over("actor"),
            done=pl.when(_is_action).then(_words("name", "input")).when(is_next).then(_words("output")),
            leads_to_action=pl.when(is_next).then(_is_action),
        )
        .with_columns(pl.col("done", "leads_to_action").backward_fill().over("actor"))
        .filter(_thought.str.len_chars().is_between(1, _LONGEST_THOUGHT), ~_thought.str.starts_with("{"))
        .drop_nulls("done")
        .join_asof(observations, on="step", by="actor", allow_exact_matches=False, check_sortedness=False)
        .with_columns(
            around=pl.concat_str(pl.col("^seen_.*$"), "goal", "asked", "done", separator=" ", ignore_nulls=True)
        )
    )


def _words(*columns: str) -> pl.Expr:
    return pl.concat_str((pl.col(name).str.head(_START_OF_TEXT) for name in columns), separator=" ", ignore_nulls=True)
