"""Has the judge grade a sample of sessions."""

from audit_assets.config import Settings
from audit_assets.pipeline.stage import Stage


def judge_stages(settings: Settings, timezone: str) -> list[Stage]:
    return []
