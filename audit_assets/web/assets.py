"""The scripts of the pages: our own modules, and Plotly as its Python package ships it."""

import re
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

from flask import Blueprint, Response, send_file

pages = Blueprint("assets", __name__, static_folder="static", static_url_path="/static")

_YEAR_S = 365 * 86_400


@pages.get("/static/plotly-<release>.js")
def plotly(release: str) -> Response:
    """The release is in the address so that a browser can keep the file."""
    return send_file(_bundle(), "text/javascript", max_age=_YEAR_S)


def _bundle() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@cache
def plotly_facts() -> dict[str, object]:
    """Plotly adds a style sheet for maps, which the policy would refuse, unless the page has an element of its id."""
    sheets = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', _bundle().read_bytes())
    return {"url": f"/static/plotly-{version('plotly')}.js", "unwanted_sheets": [each.decode() for each in sheets]}
