"""`[compare]`: what the release gate tolerates."""

from audit_assets.config.section import Section


class Compare(Section, frozen=True):
    pass
