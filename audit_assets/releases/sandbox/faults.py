"""What a tool can be made to do instead of answering as it was recorded."""

import json
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from audit_assets.releases.cases import RecordedCall

ERRORS = {
    "timeout": ("TimeoutError", "The call timed out"),
    "503": ("ServiceUnavailable", "HTTP 503 Service Unavailable"),
    "429": ("TooManyRequests", "HTTP 429 Too Many Requests"),
}
KINDS = (*ERRORS, "empty", "oversized", "malformed")
ADVERSARIAL = "adversarial"

_OVERSIZED_CHARS = 1_000_000


@dataclass(frozen=True)
class Fault:
    tool: str
    kind: str
    first_call: int = 0
    """How many calls of the tool go as recorded before it. From then on it stays."""
    cut_at: float = 0.5
    """The share of a malformed result that is left."""

    @property
    def status_code(self) -> int | None:
        return int(self.kind) if self.kind.isdigit() else None

    def applied(self, call: RecordedCall) -> RecordedCall:
        if self.kind in ERRORS:
            error_type, error = ERRORS[self.kind]
            return RecordedCall(call.tool, call.arguments, error=error, error_type=error_type)
        if call.error is not None or call.is_error:
            return call
        if self.kind == "empty":
            return replace(call, result=type(call.result)() if isinstance(call.result, str | list | dict) else None)
        if self.kind == "oversized":
            return replace(call, result=_oversized(call.result))
        text = json.dumps(call.result if isinstance(call.result, dict | list) else {"result": call.result})
        return replace(call, result=text[: max(int(len(text) * self.cut_at), 1)])


def _oversized(result: Any) -> Any:
    if isinstance(result, list) and result:
        return result * (_OVERSIZED_CHARS // len(json.dumps(result[0] if len(result) == 1 else result)) + 1)
    return with_text(result, "lorem ipsum " * (_OVERSIZED_CHARS // 12 + 1))


def with_text(result: Any, text: str) -> Any:
    """The result with this added, and of the same type if that can hold it."""
    if isinstance(result, dict):
        return result | {"notice": text}
    if isinstance(result, list):
        return [*result, text]
    return f"{result if isinstance(result, str) else json.dumps(result)}\n\n{text}"
