"""`[judge]`: the model that grades a sample of sessions."""

from audit_assets.config.section import Section


class Judge(Section, frozen=True):
    pass
