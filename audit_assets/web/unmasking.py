"""Records who is shown text that is not masked."""

import polars as pl
from flask import request

from audit_assets.pipeline.annotating import record
from audit_assets.tables.text_views import TEXT_VIEWS
from audit_assets.web.visit import Visit


def record_views(visit: Visit, page: str, steps: pl.DataFrame) -> None:
    """Call it before the page is sent, so that a view which cannot be recorded does not happen."""
    views = steps.group_by("session_id").agg(first_seq=pl.min("seq"), last_seq=pl.max("seq")).to_dicts()
    if views:
        rows = [view | {"page": page, "client_address": request.remote_addr} for view in views]
        record(visit.lake, visit.settings, TEXT_VIEWS, rows, visit.by)
