"""Text from logs must not be able to move the cursor, recolour a screen or reverse a line."""

import re

_CONTROLS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def without_controls(text: str, instead: str = "") -> str:
    """Tabs and line feeds stay."""
    return _CONTROLS.sub(instead, text)


def one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)
