"""Home-made logs of an agent's steps and decisions."""

from audit_assets.readers.reader import Reader

READERS: tuple[Reader, ...] = ()
