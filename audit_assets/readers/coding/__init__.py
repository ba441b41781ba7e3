"""The logs of coding agents."""

from audit_assets.readers.coding import atif, claude_code, swe_agent
from audit_assets.readers.coding.codex import rollout
from audit_assets.readers.coding.openhands import conversation
from audit_assets.readers.reader import Reader

READERS: tuple[Reader, ...] = (claude_code.READER, rollout.READER, atif.READER, swe_agent.READER, conversation.READER)
