"""`[[contracts]]`: what an agent is held to."""

from audit_assets.config.section import Section


class Contract(Section, frozen=True):
    pass
