"""Checks a call's arguments against a JSON Schema that came from a log."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from audit_assets.governance.masking import ANY_MARKER
from audit_assets.readers.values import parsed

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_MARKER = re.compile(ANY_MARKER)


def misfit(schema: str, arguments: str) -> str | None:
    """The first way in which they do not fit. None if they do, or if that cannot be told."""
    value, validator = parsed(arguments), _validator(schema)
    if validator is None:
        return None
    if not isinstance(value, dict):
        # Frameworks log one argument bare, or a Python dict as it prints.
        return "the arguments are not valid JSON" if re.match(r'\{\s*"', arguments) else None
    # The validator refuses a value that is nested too deep.
    with suppress(ValueError):
        for error in validator.iter_errors(value):
            if not (isinstance(error.instance, str) and _MARKER.search(error.instance)):
                place = ".".join(map(str, error.instance_path))
                return f"{place}: {error.message}" if place else error.message
    return None


@lru_cache(maxsize=1024)
def _validator(schema: str) -> "Validator | None":
    import jsonschema_rs

    try:
        # The linear engine, so that no pattern can stall a run.
        patterns = jsonschema_rs.RegexOptions()
        return jsonschema_rs.validator_for(
            parsed(schema), validate_formats=False, pattern_options=patterns, offline=True
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
