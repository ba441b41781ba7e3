"""Every format there is, in the order they are tried: the most particular first."""

import polars as pl

from audit_assets.formats import (
    agents,
    atif,
    claude_code,
    langfuse,
    langsmith,
    litellm,
    native,
    services,
    spans,
    steps,
    swe_agent,
    tabular,
    tau2,
)
from audit_assets.formats.chat import transcripts
from audit_assets.formats.codex import rollout as codex
from audit_assets.formats.inspect import log as inspect
from audit_assets.formats.openhands import conversation as openhands
from audit_assets.tables.vocabulary import Sign

CODING_AGENTS = (*agents.READERS, claude_code.READER, codex.READER, atif.READER, swe_agent.READER, openhands.READER)
READERS = (
    *spans.READERS,
    native.READER,
    *CODING_AGENTS,
    *(langfuse.READER, langsmith.READER, litellm.READER),
    *services.READERS,
    *(tau2.READER, inspect.READER),
    *steps.READERS,
    transcripts.READER,
)
CONTAINERS = (*spans.CONTAINERS, inspect.CONTAINER, *agents.CONTAINERS, *tabular.CONTAINERS)


def can_log(sign: Sign) -> pl.Expr:
    """Of an event's format. A user's own formats give native events, and so can log anything."""
    blind = [reader.name for reader in READERS if sign not in reader.can_log]
    return ~pl.col("source_format").is_in(blind).fill_null(False)
