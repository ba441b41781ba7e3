"""A mapped log's times, durations and numbers, read in the units and notation that its mapping states."""

import re
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from audit_assets.config import LogMapping
from audit_assets.readers import spellings, values

_MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_PLAUSIBLE_US = (1e14, 7e15)
_ISO_DURATION = re.compile(r"PT(-?\d+(?:\.\d+)?)S")


class Quantities:
    """Its methods raise `ValueError`, worded to follow a path."""

    def __init__(self, mapping: LogMapping) -> None:
        self._mapping = mapping
        self._zone = ZoneInfo(mapping.timezone) if mapping.timezone else UTC

    def number(self, value: Any) -> float | None:
        return values.number(self._plain(value))

    def count(self, value: Any) -> int | None:
        return values.count(self._plain(value))

    def duration_ms(self, value: Any) -> float | None:
        # Parquet's own type for durations comes with its unit.
        if type(value) is str and (seconds := _ISO_DURATION.fullmatch(value)):
            return float(seconds[1]) * 1000
        number = self.number(value)
        return None if number is None else number * _MICROSECONDS_IN[self._mapping.duration_unit or "ms"] / 1000

    def time(self, value: Any) -> int | None:
        """Microseconds since the epoch."""
        if pattern := self._mapping.time_format:
            try:
                moment = datetime.strptime(str(values.label(value)).strip(), pattern)  # noqa: DTZ007
            except ValueError:
                raise ValueError(f"is not a time in the time_format '{pattern}'") from None
            return values.timestamp(moment.isoformat(), self._zone)
        unit, number = self._mapping.time_unit, value if type(value) is not str else spellings.plain_number(value)
        if unit and number is not None:
            microseconds = (values.number(number) or 0) * _MICROSECONDS_IN[unit]
            if not _PLAUSIBLE_US[0] <= microseconds < _PLAUSIBLE_US[1]:
                raise ValueError(f"is not a time since the epoch in the time_unit '{unit}'")
        return values.timestamp(value, self._zone)

    def _plain(self, value: Any) -> Any:
        mark = self._mapping.decimal_separator
        if not mark or type(value) is not str:
            return value
        if (plain := spellings.plain_number(value, mark)) is not None:
            return float(plain)
        if "," in value or "." in value:
            raise ValueError(f"is not a number with the decimal_separator '{mark}'")
        return value
