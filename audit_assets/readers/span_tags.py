"""Which of a span's attributes are tags."""

import re
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.values import text

_TAG_PREFIXES = (
    "ai.telemetry.metadata.",
    "traceloop.association.properties.",
    "langfuse.trace.metadata.",
    "tags.",
    "tag.",
    "metadata.",
    "app.",
)
# These describe the machine or the framework's own state. As tags, their values would swamp every breakdown.
_NOT_A_TAG = re.compile(
    r"(telemetry|process|host|os|container|k8s\.(pod|node|replicaset)|service\.instance)\."
    r"|ls_|lc_|langgraph_|checkpoint_|(session|thread|conversation)_id$"
)
_LONGEST_TAG = 100


def tags_of(attributes: dict[str, Any], resource: dict[str, Any], named: tuple[str, ...]) -> str | None:
    """A span's tags: its resource, the metadata that conventions set aside for users, and undotted attributes."""
    stated = resource | _metadata(attributes)
    for key in [key for key in attributes if "." not in key or key.startswith(_TAG_PREFIXES)]:
        if key == "tag.tags":
            listed = values.parsed(attributes[key])
            stated |= values.parsed(values.tags(listed)) or {} if isinstance(listed, list) else {}
        elif key != "metadata":
            prefix = next((prefix for prefix in _TAG_PREFIXES if key.startswith(prefix)), "")
            stated[key.removeprefix(prefix)] = attributes[key]
    tags = {key: value for key, value in stated.items() if _is_tag(key, value)}
    return values.tags(tags | {key: attributes.get(key, resource.get(key)) for key in named})


def _is_tag(key: str, value: Any) -> bool:
    return not isinstance(value, dict | list) and len(str(value)) <= _LONGEST_TAG and not _NOT_A_TAG.match(key)


def session_in_metadata(attributes: dict[str, Any]) -> str | None:
    """LangChain and LangGraph pass their conversation's id as metadata."""
    metadata = _metadata(attributes)
    return text(metadata.get("session_id") or metadata.get("conversation_id") or metadata.get("thread_id") or None)


def _metadata(attributes: dict[str, Any]) -> dict[str, Any]:
    metadata = values.parsed(attributes.get("metadata"))
    return metadata if isinstance(metadata, dict) else {}
