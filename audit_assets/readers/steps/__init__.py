"""Home-made logs of an agent's steps and decisions."""

from audit_assets.readers.reader import Reader
from audit_assets.readers.steps import decisions, layered, react

READERS: tuple[Reader, ...] = (decisions.READER, layered.READER, react.READER)
