"""What a chart shows. A page hands it to static/charts.js, and the report draws it with `drawings`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import msgspec

from audit_assets.web.trends import Steps

_FEWEST_PLACES = 3


@dataclass(frozen=True)
class Point:
    place: int
    """The step of a period, or the `seq` of a session's step."""
    value: float
    text: str
    url: str | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Series:
    name: str
    color: int
    points: Sequence[Point]
    total: str = ""
    url: str | None = None
    is_joined: bool = True


@dataclass(frozen=True)
class Mark:
    kind: Literal["incident", "release", "rewrite"]
    start: float
    end: float
    text: str
    url: str | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    unit: Literal["share", "usd", "count", "seconds"]
    series: Sequence[Series]
    steps: Steps | None = None
    """None for a chart over the steps of a session."""
    is_stacked: bool = False
    marks: Sequence[Mark] = ()
    limits: tuple[float, float] | None = None
    """Of the axis of values, where it must not simply start from zero."""

    @property
    def places(self) -> list[int]:
        return sorted({point.place for series in self.series for point in series.points})

    @property
    def is_a_table(self) -> bool:
        """One or two dots show no trend."""
        return len(self.places) < _FEWEST_PLACES

    def name_of(self, place: int) -> str:
        if self.steps is None:
            return f"Step {place}"
        first, last = self.steps.days_of(place)
        if self.steps.size < timedelta(1):
            return f"{self.steps.start_of(place):%Y-%m-%d %H:%M}"
        return str(first) if first == last else f"{first} to {last}"

    def as_json(self) -> str:
        steps = self.steps and {
            "start": self.steps.start,
            "size_s": self.steps.size.total_seconds(),
            "count": self.steps.count,
            "last_day": self.steps.last_day,
        }
        names = {place: self.name_of(place) for place in self.places}
        return msgspec.json.encode(vars(self) | {"steps": steps, "names": names}, enc_hook=str).decode()
