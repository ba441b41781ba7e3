"""The logs of coding agents."""

from audit_assets.readers.coding import claude_code
from audit_assets.readers.reader import Reader

READERS: tuple[Reader, ...] = (claude_code.READER,)
