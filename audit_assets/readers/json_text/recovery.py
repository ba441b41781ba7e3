"""Finds where reading can go on after a value of a document that cannot be decoded."""

import re

from audit_assets.readers.json_text.window import Window

_IN_STRING = r'(?:[^"\\\n]++|\\.)*+'
_STRING_BODY = re.compile(_IN_STRING)
_UP_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}\n]++|"{_IN_STRING}"(?=[,:\]}}]))*+')
_AFTER_STRING = re.compile(r"\s*[,:\]}]")
_AFTER_ELEMENT = re.compile(r"\s*(?:,\s*[\[{]|\])")
_CLOSERS = {"[": "]", "{": "}"}
_SIGHT = 300
_NOTHING = re.compile(r"\n(?!)")


def sibling_pattern(window: Window) -> re.Pattern[str]:
    """Matches in front of a value that opens at the same indentation as the one at the cursor."""
    before = window.indentation()
    if before is None or (indent := before.replace("[", " ")).strip():
        return _NOTHING
    return re.compile(f"\n{indent}(?=[{{\\[])")


def skip_brackets(window: Window, sibling: re.Pattern[str]) -> bool:
    """Moves past an array's element by counting its brackets.

    It gives up at `sibling` or any sign of a lost quote or bracket: a wrong guess would make records of fragments.
    """
    mark, awaited = window.peek(), []
    if mark not in _CLOSERS:
        return False
    while mark and not (mark == "\n" and sibling.match(window.peek(_SIGHT))):
        window.advance()
        if mark in _CLOSERS:
            awaited.append(_CLOSERS[mark])
        elif (mark in "]}" and mark != awaited.pop()) or (mark == '"' and not _skip_string(window)):
            break
        if not awaited:
            return bool(_AFTER_ELEMENT.match(window.peek(_SIGHT)))
        mark = window.skip(_UP_TO_BRACKET)
    return False


def _skip_string(window: Window) -> bool:
    if window.skip(_STRING_BODY) != '"':
        return False
    window.advance()
    return bool(_AFTER_STRING.match(window.peek(_SIGHT)))
