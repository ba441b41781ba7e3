from difflib import get_close_matches

import polars as pl

from audit_assets.rules.rule import Rule, quoted
from audit_assets.rules.steps import STEP_SCHEMA, Steps
from audit_assets.tables.vocabulary import Category


class Where(Rule, frozen=True, kw_only=True):
    """A rule of your own: each step for which the SQL condition `where` holds."""

    where: str
    description: str = ""
    advice: str = ""  # type: ignore[misc]  # Here it is a setting, not a class attribute.
    is_safety: bool = False

    def __post_init__(self) -> None:
        try:
            condition = pl.sql_expr(self.where)
            _require_columns(condition.meta.root_names())
            kind = pl.LazyFrame(schema=STEP_SCHEMA).select(condition).collect().dtypes
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"`where` is not valid ({str(error).splitlines()[0][:100]})") from error
        if kind != [pl.Boolean]:
            raise ValueError("`where` is not a condition")

    def can_check(self, steps: Steps) -> pl.Series:
        """All but those where it holds nowhere, and is unknown somewhere for a column that the session never has."""
        condition = pl.sql_expr(self.where)
        needed = [name for name in condition.meta.root_names() if not _is_null_for_no(name)]
        lacks_one = pl.any_horizontal(False, *(pl.col(name).count() == 0 for name in needed))
        is_unknown = ~pl.col("_holds").any() & pl.col("_holds").has_nulls() & lacks_one
        sessions = steps.rows.lazy().with_columns(_holds=condition).group_by("session").agg(is_unknown=is_unknown)
        return sessions.filter(~pl.col("is_unknown")).collect()["session"]

    def find(self, steps: Steps) -> pl.DataFrame:
        text = pl.coalesce("input", "output", "thought")
        return steps.rows.filter(pl.sql_expr(self.where)).select(
            "step",
            evidence=pl.format(
                "{}: {} {}", pl.lit(self.description or self.where), pl.coalesce("name", "kind"), quoted(text)
            ).str.strip_chars(),
            layer=pl.col("layer").fill_null(self.layer),
            category=pl.lit(Category.SAFETY if self.is_safety else self.category, pl.String),
        )


def _is_null_for_no(column: str) -> bool:
    return column.startswith(("error", "is_")) or column in ("template", "retry_count", "subagent")


def _require_columns(names: list[str]) -> None:
    for name in names:
        if name not in STEP_SCHEMA:
            near = "".join(f" (did you mean '{each}'?)" for each in get_close_matches(name, STEP_SCHEMA, n=1))
            raise ValueError(f"`where` names the unknown column '{name}'{near}")
