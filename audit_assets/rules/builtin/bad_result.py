import polars as pl

from audit_assets.rules.conditions import Condition, condition
from audit_assets.rules.rule import Rule, call_in_words, quoted
from audit_assets.rules.steps import Steps
from audit_assets.tables.expressions import is_ok
from audit_assets.tables.vocabulary import Category

_TEXT_OF_AN_ERROR = (
    r"^\s*\"?(?:(?:Error|ERROR|Exception)\b[: ]|Traceback \(|[\w.]+(?:Error|Exception): |错误[:：]|异常[:：])"
)
# Parsing is slow, so only the results that have one of these anywhere are parsed.
_MAY_HOLD_AN_ERROR = r'"err(or|code)"|"(success|ok)": ?false|"status(_code)?": ?"?((?i:error)|[45][0-9])'
_EMPTY = ["", "false", "0", "[]", "{}", "null", "None"]


class BadResult(Rule, frozen=True):
    """A result that breaks one of your conditions, or an error inside a result that is marked as a success.

    `require` gives conditions for each tool, or for `*`: a field, then `not null` or a comparison with a number or a
    quoted text. `items[*].qty >= 0` holds for each item. An error is a result that begins like one, or an object with
    an `error`, with `success` or `ok` false, or with a `status` of `error` or 400 to 599.
    """

    category = Category.DATA
    layer = "tool"
    needs = "tool results"
    advice = "Make the tool fail when its work does, and validate its result before the model sees it."

    require: dict[str, tuple[str, ...]] = {}  # noqa: RUF012

    def __post_init__(self) -> None:
        self._conditions()

    def _conditions(self) -> list[tuple[str, Condition]]:
        return [(tool, condition(text)) for tool, texts in self.require.items() for text in texts]

    def can_check(self, steps: Steps) -> pl.Series:
        return steps.tool_calls.drop_nulls("output")["session"]

    def find(self, steps: Steps) -> pl.DataFrame:
        results = steps.tool_calls.filter(is_ok, pl.col("output").is_not_null())
        found = [(_with_errors(results), "is marked as a success, but returned an error")]
        for tool, wanted in self._conditions():
            own = results if tool == "*" else results.filter(name=tool)
            found.append((own.filter(wanted.is_broken(own["output"])), f"breaks `{wanted.text}`"))
        return pl.concat(
            calls.select("step", evidence=pl.format("{} {}: {}", call_in_words, pl.lit(why), quoted("output")))
            for calls, why in found
        )


def _with_errors(results: pl.DataFrame) -> pl.DataFrame:
    output = pl.col("output")

    def field(name: str) -> pl.Expr:
        return output.str.json_path_match(f"$.{name}")

    suspects = results.filter(output.str.contains(_MAY_HOLD_AN_ERROR))
    is_error = pl.any_horizontal(
        *(~field(name).is_in(_EMPTY) for name in ("error", "errcode")),
        *(field(name) == "false" for name in ("success", "ok")),
        *(field(name).str.contains(r"(?i)^(error|[45]\d\d)$") for name in ("status", "status_code")),
    )
    return pl.concat([results.filter(output.str.contains(_TEXT_OF_AN_ERROR)), suspects.filter(is_error)])
