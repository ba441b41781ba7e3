"""Builds the alerts."""

from audit_assets.config import Settings
from audit_assets.pipeline.stage import Stage


def alert_stages(settings: Settings, timezone: str) -> list[Stage]:
    return []
