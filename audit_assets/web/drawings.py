"""The report's charts as inline SVG, which needs no script. pygal lays them out, and the style sheet colours them."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

import pygal  # type: ignore[import-untyped]
from markupsafe import Markup
from pygal.etree import etree  # type: ignore[import-untyped]

from audit_assets import wording
from audit_assets.web.charts import Chart, Point
from audit_assets.web.trends import Steps

_LAYOUT = {
    **{"width": 400, "height": 160, "margin": 4, "margin_left": 10, "margin_right": 18, "margin_top": 8, "spacing": 6},
    **{"css": [], "js": [], "no_prefix": True, "show_legend": False, "truncate_label": -1},
    "dots_size": 2.5,
    "style": pygal.style.Style(label_font_size=11, major_label_font_size=11),
}
_LABELS = 5
_HALF_A_BAND = 0.3
_THINNEST_MARK = 0.006
_GEOMETRY = ("d", "x", "y", "cx", "cy", "width", "height", "transform")
_FOR_SCRIPTS = ("defs", "desc", ElementTree.Comment)

# Where lxml is installed, pygal would build its trees with that.
etree.to_etree()


def drawing(chart: Chart) -> Markup:
    assert chart.steps, "Only charts over time are in the report."
    svg = _bars(chart, chart.steps) if chart.is_stacked else _lines(chart, chart.steps)
    root = svg.render_tree()
    _tidy(root)
    # pygal numbers the colours by their series' places. Lines come after the intervals and the two kinds of mark.
    first = 0 if chart.is_stacked else 3
    colors = {f"color-{place}": f"color-{series.color}" for place, series in enumerate(chart.series, first)}
    for group in root.iter("g"):
        if (classes := group.get("class", "").split())[:1] == ["series"]:
            group.set("class", f"data {colors[classes[-1]]}" if classes[-1] in colors else classes[1])
    kind = "stack" if chart.is_stacked else "lines"
    root.attrib = {"class": f"chart {kind}", "viewBox": root.get("viewBox"), "role": "img", "aria-label": chart.title}
    # ElementTree has escaped every text and attribute.
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _lines(chart: Chart, steps: Steps) -> Any:
    bottom, top = chart.limits or (0, max(point.value for series in chart.series for point in series.points))
    svg = pygal.XY(**_LAYOUT, **_y_axis(bottom, top, _UNITS[chart.unit]), xrange=(0, steps.count))
    svg.x_labels = [{"value": step + 0.5, "label": label} for step, label in _step_labels(steps).items()]
    _add(svg, [_band(run, bottom, top) for run in _runs(chart.series[0].points)], show_dots=False)
    for kind in ("incident", "release"):
        least = steps.count * _THINNEST_MARK
        spans = [(mark.start, max(mark.end, mark.start + least)) for mark in chart.marks if mark.kind == kind]
        _add(svg, [[(start, bottom), (start, top), (end, top), (end, bottom)] for start, end in spans], show_dots=False)
    for series in chart.series:
        _add(svg, [[_told(chart, it, (it.place + 0.5, it.value)) for it in run] for run in _runs(series.points)])
    return svg


def _bars(chart: Chart, steps: Steps) -> Any:
    labels, heights = _step_labels(steps), [0.0] * steps.count
    for point in (point for series in chart.series for point in series.points):
        heights[point.place] += point.value
    svg = pygal.StackedBar(**_LAYOUT, **_y_axis(0, max(heights), _UNITS[chart.unit]), show_minor_x_labels=False)
    svg.x_labels = [labels.get(step, "") for step in range(steps.count)]
    svg.x_labels_major = list(labels.values())
    for series in chart.series:
        bars = {point.place: _told(chart, point, point.value) for point in series.points}
        svg.add("", [bars.get(step) for step in range(steps.count)])
    return svg


def _step_labels(steps: Steps) -> dict[int, str]:
    is_hourly, is_long = steps.size < timedelta(1), steps.count * steps.size > timedelta(300)
    pattern = "%d %H:%M" if is_hourly else "%b %Y" if is_long else "%b %d"
    every = steps.count // 4 if is_hourly else -(-steps.count // _LABELS)
    return {step: f"{steps.start_of(step):{pattern}}" for step in range(0, steps.count, every)}


def _y_axis(bottom: float, top: float, in_words: Callable[[float], str]) -> dict[str, object]:
    """In round steps. Left to itself, pygal counts in eights."""
    unit = 10 ** math.floor(math.log10((top - bottom) / 2))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (top - bottom) / (unit * factor) < _LABELS)
    ticks = [step * number for number in range(math.ceil(bottom / step), math.floor(top / step + 1e-9) + 1)]
    return {"range": (bottom, top), "y_labels": [{"value": tick, "label": in_words(tick)} for tick in ticks]}


def _as_count(count: float) -> str:
    return f"{count / 1e6:,g}M" if count >= 1e6 else f"{count / 1000:g}k" if count >= 1000 else f"{count:g}"


def _as_percent(share: float) -> str:
    return f"{round(share * 100, 6):g}%"


def _as_dollars(amount: float) -> str:
    return (
        f"${amount:,.0f}" if amount == round(amount) else f"${amount:.2f}" if amount >= 0.01 else wording.money(amount)
    )


_UNITS: dict[str, Callable[[float], str]] = {
    "share": _as_percent,
    "usd": _as_dollars,
    "count": _as_count,
    "seconds": "{:g} s".format,
}


def _runs(points: Sequence[Point]) -> Iterator[list[Point]]:
    """A step with no point is a gap in the line, not a zero."""
    for _, run in groupby(enumerate(points), lambda pair: pair[1].place - pair[0]):
        yield [point for _, point in run]


def _band(run: Sequence[Point], bottom: float, top: float) -> list[tuple[float, float]]:
    if not (places := [(point.place + 0.5, point.interval) for point in run if point.interval]):
        return []
    places = [(places[0][0] - _HALF_A_BAND, places[0][1]), *places, (places[-1][0] + _HALF_A_BAND, places[-1][1])]
    return [(x, min(high, top)) for x, (_, high) in places] + [(x, max(low, bottom)) for x, (low, _) in places[::-1]]


def _told(chart: Chart, point: Point, value: object) -> dict[str, object]:
    return {"value": value, "tooltip": f"{chart.name_of(point.place)}: {point.text}"}


def _add(chart: Any, shapes: Iterable[Sequence[object]], show_dots: bool = True) -> None:
    """One series, whose place among the chart's decides its look."""
    gap = (0, None)
    points = [point for shape in shapes for point in (*shape, gap)]
    chart.add("", points or [gap], allow_interruptions=True, show_dots=show_dots)


def _tidy(node: ElementTree.Element) -> None:
    """Take out what only pygal's script and styles would use, which is most of the bytes."""
    for child in list(node):
        kind = child.get("class", "")
        _tidy(child)
        is_unseen = kind in ("background", "plot tooltip-overlay") or child.get("height") == "0.0"
        is_empty = child.tag == "g" and all(each.tag == "title" for each in child)
        is_label = child.tag == "title" and (node.tag == "svg" or node.get("class") == "guides")
        if child.tag in _FOR_SCRIPTS or is_unseen or is_empty or is_label:
            node.remove(child)
    if node.tag in ("rect", "circle", "text"):
        node.attrib = {name: value for name, value in node.items() if name not in ("class", "rx", "ry")}
    for name in node.attrib.keys() & set(_GEOMETRY):
        node.set(name, re.sub(r"\d+\.\d+(e-\d+)?", lambda number: f"{round(float(number[0]), 1):g}", node.attrib[name]))
