"""Exports of observability platforms and gateways."""

from audit_assets.readers.platforms import langfuse, langsmith, litellm
from audit_assets.readers.reader import Reader

READERS: tuple[Reader, ...] = (langfuse.READER, langsmith.READER, litellm.READER)
