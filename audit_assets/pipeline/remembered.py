"""The settings that a lake was last built with."""

import msgspec

from audit_assets.config import Defaults, Masking, Settings
from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake


def remember(lake: Lake, settings: Settings) -> None:
    # A pattern for masking may spell out the very thing that it hides.
    masking = Masking(settings.masking.personal_data)
    harmless = msgspec.structs.replace(settings, sources=(), lake="lake", hash_key="", masking=masking)
    lake.manifest.settings = msgspec.to_builtins(harmless)
    if settings.sources:
        lake.manifest.has_own_patterns = bool(settings.masking.patterns)


def remembered(lake: Lake, given: Settings) -> Settings:
    """With the locations and the key that are given. They lack `masking.patterns`, so cannot stage a log."""
    where = {"sources": given.sources, "lake": given.lake, "hash_key": given.hash_key}
    return msgspec.convert(lake.manifest.settings | where, Settings)


def given_or_remembered(lake: Lake, given: Settings) -> Settings:
    return remembered(lake, given) if isinstance(given, Defaults) else given


def drops_settings(lake: Lake, settings: Settings) -> bool:
    """Whether a run with no file would undo what a file set. If that would keep more text, it is refused."""
    if not isinstance(settings, Defaults):
        return False
    stored = msgspec.convert(lake.manifest.settings, Settings)
    if lake.manifest.has_own_patterns or "hashes" in stored.payload_modes:
        raise AuditError(
            "This lake was built with stricter masking than the default, and no settings file was found."
            " Name it with --config."
        )
    return msgspec.structs.replace(stored, timezone=None) != Settings()
