"""Names, numbers and times as spreadsheets and people write them. `values` turns here once the usual ways fail."""

import re
from functools import lru_cache

NULLS = frozenset(("", "null", "NULL", "None", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "NaT", "\\N"))
"""What databases and data frames write in a text cell for no value."""

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL = {
    mark: re.compile(rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{group} '\xa0\u202f]\d{{3}})+|\d+)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}
_YEAR_LAST = re.compile(r"\d\d?([/.-])\d\d?\1\d\d(?:\d\d)?(?!\d)")
_YEAR_FIRST = re.compile(
    r"(\d{4})[/.年-](\d\d?)[/.月-](\d\d?)日?(?:[T\s]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)?)?\s*(.*)"
)
_ZONE = re.compile(r"(?:UTC|GMT|Z)?([+-]\d\d(?::?\d\d)?)?(?:(?<=\d)(?: [A-Z]{2,5}|\[.*\]))?")
_ROUNDED = re.compile(r"\d[.,]\d{0,8}E\+?\d+")
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])")


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).strip("_").lower()


def is_either(text: str) -> bool:
    """Whether its one mark could be a decimal mark or a thousands separator, as in `1,500`."""
    return bool(_EITHER.fullmatch(text.strip()))


def plain_number(text: str, marks: str = ".,") -> str | None:
    """The number as Python spells it, if it is one with one of these decimal marks."""
    text = text.strip()
    for mark in marks:
        if _WITH_DECIMAL[mark].fullmatch(text):
            return re.sub(rf"[^\deE+{mark}-]", "", text).replace(mark, ".")
    return None


def plain_time(text: str) -> str:
    """The time in ISO 8601 or as a plain number. Raises `ValueError`, with the cause if one can be told."""
    text = text.strip().upper()
    if _YEAR_LAST.match(text):
        raise ValueError("is not a time in ISO 8601: the order of day and month is ambiguous (a mapping can state it)")
    if _ROUNDED.fullmatch(text):
        raise ValueError("is a time that was rounded to a few digits, as a spreadsheet does")
    if not (parts := _YEAR_FIRST.fullmatch(text)):
        return plain_number(text) or text
    year, month, day, hour, rest, half, zone = parts.groups()
    if not (offset := _ZONE.fullmatch(zone)):
        if zone.isalpha():
            raise ValueError("has a zone whose name is ambiguous: write its offset from UTC")
        return text
    hours = int(hour or 0) % 12 + 12 * (half == "PM") if half else int(hour or 0)
    return f"{year}-{month:0>2}-{day:0>2}T{hours:02}{rest or ':00'}{offset[1] or ('Z' if zone else '')}"
