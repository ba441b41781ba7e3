"""The text of an Inspect sample. Its events refer to long strings and to messages that it stores once."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.messages import text_of
from audit_assets.readers.rows import Row, list_in
from audit_assets.readers.values import object_at

_ATTACHMENT_SCHEMES = ("attachment", "tc")
# References can make a small sample stand for any amount of text. Past this much, its events are kept without theirs.
MOST_CHARACTERS = 128 * 2**20
_MOST_NEW_MESSAGES = 200


class Texts:
    def __init__(self, sample: Row) -> None:
        self._attachments = object_at(sample, "attachments") or object_at(sample, "transcript", "content")
        self._messages = list_in(object_at(sample, "events_data"), "messages")
        self._room = MOST_CHARACTERS

    def resolved(self, value: Any) -> Any:
        if self._room < 0:
            return None
        self._room -= 1
        if isinstance(value, dict):
            return {key: self.resolved(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self.resolved(element) for element in value]
        if isinstance(value, str):
            scheme, _, key = value[:100].partition("://")
            value = values.text(self._attachments.get(key, value)) if scheme in _ATTACHMENT_SCHEMES else value
            self._room -= len(value or "")
        return value

    def said(self, content: Any) -> str | None:
        """Content as text, less its reasoning. Media is named, not kept."""
        if isinstance(content, list):
            content = [self._block(block) for block in content if _type_of(block) != "reasoning"]
            return text_of([block for block in content if block]) or None
        return values.text(self._block(content)) or None

    def _block(self, block: Any) -> Any:
        is_media = _type_of(block) in ("image", "audio", "video", "document")
        return f"[{_type_of(block)}]" if is_media else self.resolved(block)

    def thought(self, message: Row) -> str | None:
        content = message.get("content")
        blocks = [block for block in content if _type_of(block) == "reasoning"] if isinstance(content, list) else []
        # Redacted reasoning is ciphertext.
        thoughts = [block.get("summary" if block.get("redacted") else "reasoning") for block in blocks]
        return "\n".join(filter(None, map(self.said, [message.get("reasoning"), *thoughts]))) or None

    def new_messages(self, event: Row) -> tuple[list[Row], bool]:
        """What a model was given since its last reply, and whether there was one. The rest is in earlier events."""
        new: list[Row] = []
        for message in islice(self._last_to_first(event), _MOST_NEW_MESSAGES):
            if (role := values.word(message.get("role"))) == "assistant":
                return new[::-1], True
            new.append({"role": role or None, "content": self.said(message.get("content"))})
        return new[::-1], False

    def _last_to_first(self, event: Row) -> Iterator[Row]:
        yield from reversed(list_in(event, "input"))
        for start, end in reversed(list_in(event, "input_refs")):
            yield from (self._messages[index] for index in reversed(range(len(self._messages))[int(start) : int(end)]))


def _type_of(block: Any) -> str:
    return values.word(block.get("type")) if isinstance(block, dict) else ""
