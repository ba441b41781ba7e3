"""Which of a span's attributes are tags."""

import re
from functools import lru_cache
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
_KEYS_REMEMBERED = 4096


class SpanTags:
    """A span's tags: its resource, the metadata that conventions set aside for users, and undotted attributes."""

    def __init__(self, resource: dict[str, Any], named: tuple[str, ...]) -> None:
        self._resource, self._named = resource, named
        self._resource_tags = _tags_among(resource)
        self._of_resource_alone = self._merged({})

    def of(self, attributes: dict[str, Any]) -> str | None:
        if any(map(_may_be_tag, attributes)) or not attributes.keys().isdisjoint(self._named):
            return self._merged(attributes)
        return self._of_resource_alone

    def _merged(self, attributes: dict[str, Any]) -> str | None:
        stated = self._resource_tags | values.object_at(attributes, "metadata")
        for key in filter(_may_be_tag, attributes):
            if key == "tag.tags":
                listed = values.parsed(attributes[key])
                stated |= values.parsed(values.tags(listed)) or {} if isinstance(listed, list) else {}
            elif key != "metadata":
                stated[_unprefixed(key)] = attributes[key]
        named = {key: attributes.get(key, self._resource.get(key)) for key in self._named}
        return values.tags(_tags_among(stated) | named)


@lru_cache(_KEYS_REMEMBERED)
def _may_be_tag(key: str) -> bool:
    return "." not in key or key.startswith(_TAG_PREFIXES)


@lru_cache(_KEYS_REMEMBERED)
def _unprefixed(key: str) -> str:
    return key.removeprefix(next((prefix for prefix in _TAG_PREFIXES if key.startswith(prefix)), ""))


def _tags_among(stated: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in stated.items()
        if type(value) not in (dict, list) and len(str(value)) <= _LONGEST_TAG and not _NOT_A_TAG.match(key)
    }


def session_in_metadata(attributes: dict[str, Any]) -> str | None:
    """LangChain and LangGraph pass their conversation's id as metadata."""
    if "metadata" not in attributes:
        return None
    metadata = values.object_at(attributes, "metadata")
    return text(metadata.get("session_id") or metadata.get("conversation_id") or metadata.get("thread_id") or None)
