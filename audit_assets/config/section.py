"""What every table of `audit.toml` has in common."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of `audit.toml`. A misspelt key is an error rather than a silent default."""
