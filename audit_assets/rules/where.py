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


def _require_columns(names: list[str]) -> None:
    for name in names:
        if name not in STEP_SCHEMA:
            near = "".join(f" (did you mean '{each}'?)" for each in get_close_matches(name, STEP_SCHEMA, n=1))
            raise ValueError(f"`where` names the unknown column '{name}'{near}")
