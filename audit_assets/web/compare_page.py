"""Two versions of an agent, side by side."""

from flask import Blueprint, Response

from audit_assets.queries import compare_words
from audit_assets.queries.compare import compare_versions
from audit_assets.queries.scope import Answer, Scope
from audit_assets.queries.versions import versions
from audit_assets.web.answers import Snapshot
from audit_assets.web.visit import Visit

pages = Blueprint("compare", __name__)


@pages.get("/compare")
def compare() -> Response:
    visit = Visit()
    known = visit.asker.ask(versions)
    sides = [visit.arguments.get(name) for name in ("baseline", "candidate")]
    is_chosen = all(sides)
    answer = visit.asker.ask_slow(_compared, visit.snapshot, *sides) if is_chosen else None
    return visit.page("compare.html", versions=known, is_chosen=is_chosen, answer=answer, words=compare_words)


def _compared(scope: Scope, snapshot: Snapshot, baseline: str, candidate: str) -> Answer:
    return compare_versions(scope, baseline, candidate, snapshot.settings.compare)
