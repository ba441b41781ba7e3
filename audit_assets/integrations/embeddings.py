"""Embeds text with a sentence-transformers model, on this machine."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import polars as pl

from audit_assets.errors import AuditError

# A tokenizer cannot be used by two threads, and the model already uses every core.
_ONE_AT_A_TIME = threading.Lock()


def embed(model: str, texts: Sequence[str]) -> pl.Series:
    """A vector of length 1 for each text. `model` is a folder, or a name on Hugging Face, which is fetched once."""
    with _ONE_AT_A_TIME:
        return pl.Series(_loaded(model).encode(list(texts), normalize_embeddings=True, show_progress_bar=False))


@cache
def _loaded(model: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise AuditError("The rule goal_drift needs an extra: pip install 'agent-audit[embeddings]'") from error
    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise AuditError(f"Cannot load the model '{model}' ({cause}). Check `model` in [rules.goal_drift].") from error
