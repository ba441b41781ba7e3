"""The settings that a lake was last built with, for commands that are given no file."""

import msgspec

from audit_assets.config import Defaults, Masking, Settings
from audit_assets.errors import AuditError
from audit_assets.lake.lake import Lake, open_lake


def remember(lake: Lake, settings: Settings) -> None:
    # A pattern for masking may spell out the very thing that it hides.
    masking = Masking(settings.masking.personal_data)
    harmless = msgspec.structs.replace(settings, sources=(), lake="lake", hash_key="", masking=masking)
    lake.manifest.settings = msgspec.to_builtins(harmless)
    if not isinstance(settings, Remembered):
        lake.manifest.has_own_patterns = bool(settings.masking.patterns)


class Remembered(Settings, frozen=True):
    """They lack `masking.patterns`, so no log may be read with them."""


def settings_for_lake(settings: Settings) -> Settings:
    """The settings as given, or with no file those of the lake's last run. The lake must exist."""
    stored = open_lake(settings.lake).manifest.settings
    if not isinstance(settings, Defaults):
        return settings
    return msgspec.convert(stored | {"lake": settings.lake, "hash_key": settings.hash_key}, Remembered)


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
