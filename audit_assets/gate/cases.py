"""An evaluation set: JSON Lines, a case on each line."""

import base64
import codecs
import hashlib
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from audit_assets.errors import AuditError


class ToolSchema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    parameters: dict[str, Any]
    """JSON Schema."""
    source: Literal["declared", "inferred"] = "declared"
    """Whether the logs define the tool, or only show calls of it."""


class Case(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A misspelt field is an error: it could be the one that makes the case count."""

    case_id: str
    set_version: int = 1
    agent: str | None = None
    task_id: str | None = None
    case_hash: str | None = None
    task_kind: str | None = None
    messages: list[str] = []
    goal: str | None = None
    expected: Any = None
    reason: str | None = None
    is_must_pass: bool = False
    is_known_broken: bool = False
    is_held_out: bool = False
    tool_schemas: dict[str, ToolSchema] = {}
    stale_tools: list[str] = []
    variant: str | None = None
    variant_of: str | None = None
    tool_results: dict[str, str] = {}
    session_ids: list[str] = []
    agent_version: str | None = None
    feedback: str | None = None
    notes: Any = None


def decode_cases(content: bytes, name: str) -> list[Case]:
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise AuditError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    cases: dict[str, Case] = {}
    for number, line in enumerate(text.encode().splitlines(), 1):
        if not line.strip():
            continue
        try:
            case = msgspec.convert(_respelt(msgspec.json.decode(line)), Case, strict=False)
        except msgspec.DecodeError as error:
            raise AuditError(f"{name}:{number} is not a case: {error}. Correct that line.") from error
        if cases.setdefault(case.case_id, case) != case:
            raise AuditError(f"{name}:{number} has the id of an earlier case, '{case.case_id}'. Keep one of them.")
    return list(cases.values())


def _respelt(fields: Any) -> Any:
    """People who write a case by hand give a number as an id, and keys in any letter case."""
    if not isinstance(fields, dict):
        return fields
    lower = {key.strip().lower(): value for key, value in fields.items()}
    return lower | {key: str(lower[key]) for key in ("case_id", "task_id") if type(lower.get(key)) is int}


def encode_cases(cases: Sequence[Case]) -> bytes:
    return msgspec.json.Encoder().encode_lines(cases)


def set_version(cases: Sequence[Case]) -> int:
    return max((case.set_version for case in cases), default=0)


def short_id(*parts: Any) -> str:
    """Mostly letters, so that masking never takes it for a telephone number when it comes back in a log."""
    return base64.b32encode(_digest(parts)).decode().lower()[:12]


def is_drawn(case_id: str, share: float) -> bool:
    """By the id alone, so that no other case changes the draw."""
    return int.from_bytes(_digest(case_id)) < share * 2**64


def _digest(value: Any) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=8).digest()
