"""`[alerts]`: what is watched, and who is told."""

from audit_assets.config.section import Section


class Alerts(Section, frozen=True):
    pass
