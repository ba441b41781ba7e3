"""Takes credentials out of text, by the patterns that ingest uses."""

import re
from functools import cache, lru_cache

from audit_assets.recorder.credentials import CREDENTIAL_HINT, CREDENTIALS, NAME_OF_A_SECRET, VALUE_BEFORE_ITS_NAME

SECRET = "[SECRET]"

_ENDS_A_NAME = r"""[0-9]?(?:\\*["']| *[:=：]|\r?\n|\\+n)"""
_NAMES = "key pass(?:word|wd|phrase)? secret pwd token sig(?:nature)? credentials? authorization cookies? 密[码钥]"


def _after(prefixes: str) -> str:
    return "|".join(f"(?<={prefix})" for prefix in prefixes.split())


# One of these is in the lower case of every text that holds a credential. Each opens with a literal, which `re` finds
# many times faster than it tries the hint at every character.
_CUES = (
    *(name + _ENDS_A_NAME for name in _NAMES.split()),
    rf"_(?:(?:auth|pat|pw){_ENDS_A_NAME}|{_after('k_live_ k_test_ whsec_ gsk_ lsv2_ gh[pousr]_ hf_ npm_ r8_ b_pat_')})",
    rf"-(?:-[a-z]|b |(?<![a-z0-9]-)[a-z]{{0,4}}u|(?<=\\[nrtbf]-)|{_after(r'sk- xai- pplx- tvly- glpat- xox.-')}"
    r"|(?<=\\u....-))",
    *("bearer ", "sshpass ", "mysql", "a(?:[ks]ia|iza)[a-z0-9_-]{16}", r"ya29\.", "eyj", r"hooks\.slack"),
    r"""://[^\s:/"'\\]*:[^\s/"'\\]+@""",
)
_ANY_CUE = "|".join(_CUES)
# Up to this length, starting a search costs more than making it.
_SHORT_CHARS = 200
# How far before its cue a hint may begin.
_LEAD_CHARS = 20

_STRING_OR_MARKER = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(\[SECRET\])')


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use: together they take tens of milliseconds, and many processes never need them."""
    return re.compile(pattern)


def has_hint(text: str) -> bool:
    """Whether `CREDENTIAL_HINT` is in the text. It is slow to search for, so it is tried only beside the cues."""
    lowered = text.casefold()
    cues = (_ANY_CUE,) if len(lowered) <= _SHORT_CHARS else _CUES
    found = [match for cue in cues for match in _compiled(cue).finditer(lowered)]
    if not found:
        return False
    hint = _compiled(CREDENTIAL_HINT)
    # A letter such as ß folds to two, and so moves the cues.
    if len(lowered) != len(text):
        return hint.search(text) is not None
    places = {place for match in found for place in range(max(match.start() - _LEAD_CHARS, 0), match.end())}
    return any(hint.match(text, place) for place in places)


def mask(text: str) -> str:
    if not has_hint(text):
        return text
    for pattern in CREDENTIALS:
        text = _compiled(pattern).sub(rf"\1{SECRET}", text)
    return _compiled(VALUE_BEFORE_ITS_NAME).sub(rf"\1{SECRET}\2", text)


def mask_json(text: str) -> str:
    """The same for JSON, in which a marker that stands for a number needs quotes."""
    masked = mask(text)
    if masked == text:
        return text
    return _STRING_OR_MARKER.sub(lambda token: f'"{SECRET}"' if token[1] else token[0], masked)


def is_given_away(name: str, value: str) -> bool:
    """Whether `value` is a secret by the name it goes under. A name such as `token` counts only with a random value."""
    if (key := _suspect_key(name)) is None:
        return False
    if _compiled(f"{NAME_OF_A_SECRET}$").search(key):
        return True
    return mask(f"{key}={value}") != f"{mask(key)}={mask(value)}"


@lru_cache(maxsize=1024)
def _suspect_key(name: str) -> str | None:
    key = name.replace(" ", "_")
    return key if _compiled(_ANY_CUE).search(f"{key}=".casefold()) else None
