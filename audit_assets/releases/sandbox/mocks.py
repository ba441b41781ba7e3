"""Answers one attempt's tool calls from its case's recording, and remembers what was asked."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from audit_assets.common.redaction import mask_json
from audit_assets.findings.tool_schemas import misfit
from audit_assets.formats.values import parsed
from audit_assets.releases.cases import Case, RecordedCall, Toolbox, ToolSchema
from audit_assets.releases.sandbox.faults import Fault, with_text

Mask = Callable[[str], str]

# What the recorder leaves of a long value. The start of a text is of use, but half a JSON value is not.
_CUT_SHORT = re.compile(r"(?s)([{\[].*)?…\[cut [0-9a-f]{16}\]")
_MOST_REPEATS = 50
# In JSON text. An address or a number is one word, and beyond ASCII each letter is.
_WORD = re.compile(r"\\.|([a-z0-9_]+(?:[@.+-][a-z0-9_]+)*|\w)")


@dataclass(frozen=True)
class Signature:
    """Of a decorated function."""

    names: list[str] = field(default_factory=list)
    required: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    takes_any: bool = True

    def as_schema(self) -> ToolSchema:
        return ToolSchema({"properties": dict.fromkeys(self.names), "required": self.required}, "inferred")


@dataclass(frozen=True)
class Served:
    """A call, with the answer that it got."""

    call: RecordedCall
    key: str
    """The same for calls that are equal."""
    departure: str | None = None
    """How it left the recording, if it did."""
    is_faulted: bool = False

    @property
    def has_failed(self) -> bool:
        return self.call.error is not None or self.call.is_error


class Mocks:
    def __init__(self, case: Case, mask: Mask, fault: Fault | None = None) -> None:
        self.case, self.fault, self.mask = case, fault, mask
        self.recorded = case.tool_calls or []
        self.signatures: dict[str, Signature] = {}
        self.served: list[Served] = []
        self._times: Counter[str] = Counter()
        self.is_looping = False
        """Far past anything in the recording, so that waiting for the time limit would show no more."""

    def was_avoided(self, tool: str, fallback: str | None) -> bool:
        tools = {call.tool for call in self.recorded}
        return fallback in tools and tool not in tools

    def answer(self, tool: str, arguments: Any, logged: Any = None) -> Served:
        """Equal calls get their results in the order recorded, and then the last one again."""
        key, matching = self._matching(tool, arguments, parsed(logged))
        call = matching[min(self._times[key], len(matching) - 1)] if matching else None
        self._times[key] += 1
        self.is_looping |= self._times[key] > _MOST_REPEATS + len(matching)
        departure = None
        if call is None or (isinstance(call.result, str) and _CUT_SHORT.fullmatch(call.result)):
            error_type, departure = self._departure(tool, arguments, is_cut=call is not None)
            call = RecordedCall(tool, error=departure, error_type=error_type)
        elif tool in self.case.tool_results and call.error is None:
            call = replace(call, result=with_text(call.result, self.case.tool_results[tool]))
        call, fault = replace(call, arguments=arguments), self.fault
        earlier = sum(each.call.tool == tool for each in self.served)
        faulted = fault.applied(call) if fault and fault.tool == tool and earlier >= fault.first_call else call
        self.served.append(served := Served(faulted, key, departure, faulted is not call))
        return served

    def is_same(self, tool: str, recorded: Any, arguments: Any) -> bool:
        return any(self._key(tool, form) == self._key(tool, recorded) for form in self._as_recorded(arguments))

    def _matching(self, tool: str, arguments: Any, logged: Any) -> tuple[str, list[RecordedCall]]:
        """The recording is masked, and may be cut. So arguments also match by what a log of them would have held."""
        own = [(self._key(tool, call.arguments), call) for call in self.recorded if call.tool == tool]
        forms = [arguments] if logged in (None, arguments) else [arguments, logged]
        for key in (self._key(tool, form) for each in forms for form in self._as_recorded(each)):
            if matching := [call for its_key, call in own if its_key == key]:
                return key, matching
        return self._key(tool, arguments), []

    def _as_recorded(self, arguments: Any) -> Iterator[Any]:
        """A marker such as [EMAIL] does not say whose address it was, so it stands only for one that the case gave.

        A credential is the agent's own, and no case could give it.
        """
        yield arguments
        yield (stated := parsed(mask_json(arguments if isinstance(arguments, str) else _as_json(arguments))))
        masked = self._masked(arguments)
        given = [self.case.messages, *(served.call.result for served in self.served)]
        if not (hidden := _words(stated) - _words(masked)) or hidden.keys() <= _words(given).keys():
            yield masked

    def _masked(self, arguments: Any) -> Any:
        return parsed(self.mask(arguments if isinstance(arguments, str) else _as_json(arguments)))

    def _key(self, tool: str, arguments: Any) -> str:
        """Logs may have arguments by position, or one bare, and with or without their defaults."""
        signature = self.signatures.get(tool, Signature())
        names = signature.names or ["input"]
        if isinstance(arguments, dict) and arguments.keys() == {"args", "kwargs"} and "kwargs" not in names:
            if isinstance(arguments["args"], list) and isinstance(arguments["kwargs"], dict):
                arguments = _by_name(names, arguments["args"]) | arguments["kwargs"]
        elif not isinstance(arguments, dict):
            arguments = _by_name(names, arguments if isinstance(arguments, list) else [arguments])
        return _as_json([tool, _in_whole_numbers(signature.defaults | arguments)])

    def _departure(self, tool: str, arguments: Any, is_cut: bool) -> tuple[str, str]:
        if is_cut:
            return "NotRecorded", f"The recorded result of {tool} was cut short. Record with a larger max_chars."
        schema, masked = self.case.tool_schemas.get(tool), self._masked(arguments)
        if any(self._key(call.tool, call.arguments) == self._key(tool, masked) for call in self.recorded):
            return "NotRecorded", f"The recorded call of {tool} has a masked value. If it is this one, write it in."
        if schema and (problem := misfit(_as_json(schema.parameters), _as_json(masked))):
            return "InvalidArguments", f"The arguments do not fit the schema of {tool}: {problem[:200]}"
        has_others = any(call.tool == tool for call in self.recorded)
        return "NotRecorded", f"The case has no recording of {tool}{' with these arguments' if has_others else ''}."

    def stale_tools(self) -> list[str]:
        """Those that the export flagged, and those whose function no longer takes what the case assumed."""
        fixed = {tool: signature for tool, signature in self.signatures.items() if not signature.takes_any}
        now = Toolbox({}, {tool: signature.as_schema() for tool, signature in fixed.items()})
        unfit = (
            call.tool
            for call in self.recorded
            if call.tool in fixed and call.error is None and not call.is_error
            if not set(fixed[call.tool].names).issuperset(json.loads(self._key(call.tool, call.arguments))[1])
        )
        return sorted({*self.case.stale_tools, *now.stale(self.case.tool_schemas), *unfit})


def _words(value: Any) -> Counter[str]:
    return Counter(filter(None, _WORD.findall(_as_json(value).lower())))


def _by_name(names: list[str], values: list[Any]) -> dict[str, Any]:
    return dict(zip(names, values, strict=False)) | ({"args": values[len(names) :]} if values[len(names) :] else {})


def _in_whole_numbers(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _in_whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_in_whole_numbers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _as_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return text.encode(errors="replace").decode()
