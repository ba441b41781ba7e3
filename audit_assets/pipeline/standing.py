"""Builds each agent's standing."""

from audit_assets.config import Settings
from audit_assets.pipeline.stage import Stage


def dossier_stages(settings: Settings, timezone: str) -> list[Stage]:
    return []
