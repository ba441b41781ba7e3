"""The tools' schemas that a case assumed, and whether they still hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from audit_assets.gate.cases import ToolSchema
from audit_assets.readers.values import parsed

# Where OpenAI, Anthropic, MCP, tau2-bench and others put a tool's parameters.
_PARAMETERS = ("parameters", "input_schema", "inputSchema", "params", "parameters_json_schema")
_WRAPPERS = ("function", "function_declarations", "functionDeclarations", "tools", "json_schema")
_PROSE = ("description", "title", "examples", "$comment")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_FEWEST_CALLS = 3


@dataclass(frozen=True)
class Toolbox:
    """An agent's tools as they are now."""

    declared: Mapping[str, ToolSchema]
    inferred: Mapping[str, ToolSchema]

    def stale(self, assumed: Mapping[str, ToolSchema]) -> list[str]:
        """The tools that have changed or gone. One that the logs say nothing about has not."""
        return sorted(tool for tool, schema in assumed.items() if self._has_changed(tool, schema))

    def _has_changed(self, tool: str, assumed: ToolSchema) -> bool:
        now = self.declared.get(tool) or self.inferred.get(tool)
        if now is None:
            return bool(self.declared) and assumed.source == "declared"
        if assumed.source == now.source == "declared":
            return bool(_bare(assumed.parameters) != _bare(now.parameters))
        return _breaks(assumed.parameters, now.parameters) or _breaks(now.parameters, assumed.parameters)


def declared_schemas(definitions: Iterable[str]) -> dict[str, ToolSchema]:
    """From texts of `payloads.tool_definitions`. A later definition replaces an earlier one."""
    return {name: ToolSchema(parameters) for text in definitions for name, parameters in _tools(text)}


def _tools(value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    value = parsed(value)
    if isinstance(value, list):
        for each in value:
            yield from _tools(each)
    elif isinstance(value, dict) and isinstance(value.get("name"), str) and "function" not in value:
        found = (parsed(value.get(key)) for key in _PARAMETERS)
        yield value["name"], next((each for each in found if isinstance(each, dict)), {})
    elif isinstance(value, dict):
        wrapped = [value[key] for key in _WRAPPERS if key in value]
        by_name = [{"name": key} | each for key, each in value.items() if isinstance(each, dict)]
        yield from _tools(wrapped or by_name)


def inferred_schemas(calls: Iterable[tuple[str, str]]) -> dict[str, ToolSchema]:
    """From the tool and the arguments of calls that succeeded. An argument that all of them have is required."""
    by_tool: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for tool, text in calls:
        if isinstance(arguments := parsed(text), dict):
            by_tool[tool].append(arguments)
    return {tool: _schema_of(seen) for tool, seen in sorted(by_tool.items())}


def _schema_of(calls: list[dict[str, Any]]) -> ToolSchema:
    properties = {}
    for name in sorted({name for call in calls for name in call}):
        types = {_TYPES.get(type(call[name])) for call in calls if name in call} - {None}
        properties[name] = {"type": types.pop()} if len(types) == 1 else {}
    required = [name for name in properties if len(calls) >= _FEWEST_CALLS and all(name in call for call in calls)]
    return ToolSchema({"type": "object", "properties": properties, "required": required}, "inferred")


def properties_of(parameters: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    properties = parameters.get("properties")
    named = properties if isinstance(properties, dict) else {}
    return {name: each if isinstance(each, dict) else {} for name, each in named.items()}


def _breaks(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether `one` requires an argument that `other` does not know."""
    required = one.get("required")
    return isinstance(required, list) and any(str(name) not in properties_of(other) for name in required)


def _bare(schema: Any) -> Any:
    """Without what leaves the valid calls the same: wording, and the order of choices."""
    if isinstance(schema, list):
        return [_bare(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    bare: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            bare[key] = {name: _bare(each) for name, each in value.items()}
        elif key in ("required", "enum", "type") and isinstance(value, list):
            bare[key] = sorted(map(repr, value))
        elif key not in _PROSE:
            bare[key] = _bare(value)
    return bare
