"""A user's condition on a JSON result, such as `qty >= 0` or `items[*].price not null`."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from audit_assets.readers.values import parsed

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{">=": operator.ge, "<=": operator.le, "!=": operator.ne, "==": operator.eq},
    **{">": operator.gt, "<": operator.lt, "=": operator.eq},
}
_CONDITION = re.compile(
    rf"\s*(?P<path>(?:[\w.-]|\[\*?\])+)\s*(?:(?:is )?not null|!= ?null|(?P<sign>{'|'.join(_COMPARISONS)})\s*"
    r"""(?:(?P<number>-?\d+(?:\.\d+)?)|["'](?P<word>.*)["']|(?P<flag>true|false)))\s*""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Condition:
    text: str
    path: tuple[str, ...]
    sign: str | None
    """None for `not null`."""
    bound: float | str | None

    def is_broken(self, results: pl.Series) -> pl.Series:
        """A comparison does not judge a field that is missing: `not null` does that."""
        distinct = results.unique()
        broken = [text for text in distinct if not all(map(self._holds, _values_at(parsed(text), self.path)))]
        return results.is_in(broken)

    def _holds(self, value: Any) -> bool:
        if self.sign is None or value is None:
            return value is not None or self.sign is not None
        try:
            spelt = str(value).lower() if isinstance(value, bool) else str(value)
            return bool(_COMPARISONS[self.sign](float(spelt) if isinstance(self.bound, float) else spelt, self.bound))
        except (ValueError, RecursionError):
            return False


def condition(text: str) -> Condition:
    if not (found := _CONDITION.fullmatch(text)):
        raise ValueError(f"'{text}' is not a condition like `qty >= 0`, `status != 'void'` or `price not null`")
    bound = float(found["number"]) if found["number"] else found["flag"].lower() if found["flag"] else found["word"]
    return Condition(text, tuple(re.findall(r"[\w-]+", found["path"])), found["sign"], bound)


def _values_at(value: Any, path: tuple[str, ...]) -> list[Any]:
    """A list on the way stands for each of its items."""
    values = [value]
    for key in path:
        items = []
        while values:
            if isinstance(each := values.pop(), list):
                values.extend(each)
            else:
                items.append(each)
        values = [each.get(key) if isinstance(each, dict) else None for each in items]
    return values
