"""Takes credentials out of text, by the patterns that ingest uses."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import repeat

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
    rf"-(?:-[a-z0-9密]|b |(?<![a-z0-9]-)[a-z]{{0,4}}u|(?<=\\[nrtbf]-)|{_after(r'sk- xai- pplx- tvly- glpat- xox.-')}"
    r"|(?<=\\u....-))",
    *("bearer ", "sshpass ", "mysql", "a(?:[ks]ia|iza)[a-z0-9_-]{16}", r"ya29\.", "eyj", r"hooks\.slack"),
    r"""://[^\s:/"'\\]*:[^\s/"'\\]+@""",
)
_ANY_CUE = "|".join(_CUES)
# Up to this length, starting a search costs more than making it.
_SHORT_CHARS = 200
# How far before its cue a match may begin.
_LEAD_CHARS = 20

_TEXT_FIELD = re.compile(r'"(?<=[{,]")([\w-]{1,40}+)":"(?:[^"\\]++|\\.)++"')
_STRING_OR_MARKER = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(\[SECRET\])')


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use: together they take tens of milliseconds, and many processes never need them."""
    return re.compile(pattern)


def mask(text: str) -> str:
    return _masked(text, _places(text))


def _places(text: str) -> Sequence[int]:
    """Where a credential may begin, in order. The patterns are slow to search for, so they are tried only here."""
    lowered = text.casefold()
    cues = (_ANY_CUE,) if len(lowered) <= _SHORT_CHARS else _CUES
    found = [match for cue in cues for match in _compiled(cue).finditer(lowered)]
    if not found:
        return ()
    # A letter such as ß folds to two, and so moves the cues that follow it.
    lead = _LEAD_CHARS + len(lowered) - len(text)
    return sorted({place for match in found for place in range(max(match.start() - lead, 0), match.end())})


def _matches(pattern: str, text: str, places: Sequence[int]) -> Iterator[re.Match[str]]:
    return filter(None, map(_compiled(pattern).match, repeat(text), places))


def _masked(text: str, places: Sequence[int]) -> str:
    if not places or not any(_matches(CREDENTIAL_HINT, text, places)):
        return text
    for pattern in CREDENTIALS:
        kept: list[str] = []
        end = 0
        for match in _matches(pattern, text, places):
            if match.start() >= end:
                kept += (text[end : match.end(1)], SECRET)
                end = match.end()
        if kept:
            text = "".join(kept) + text[end:]
            places = _places(text)
    return _compiled(VALUE_BEFORE_ITS_NAME).sub(rf"\1{SECRET}\2", text) if "alue" in text else text


def mask_json(text: str) -> str:
    """The same for compact JSON, in which a marker that stands for a number needs quotes."""
    if not (places := _places(text)):
        return text
    # Most often the only credential is a whole field, which its name gives away with no need of the patterns.
    between = _secret_fields_cut(text)
    if len(between) > 1 and not _places(" ".join(between)):
        return f'":"{SECRET}"'.join(between)
    masked = _masked(text, places)
    if masked == text:
        return text
    return _STRING_OR_MARKER.sub(lambda token: f'"{SECRET}"' if token[1] else token[0], masked)


def _secret_fields_cut(text: str) -> list[str]:
    """The text around each `":"value"` that follows the name of a secret."""
    between, end = [], 0
    for field in _TEXT_FIELD.finditer(text):
        if _is_name_of_a_secret(field[1]):
            between.append(text[end : field.end(1)])
            end = field.end()
    return [*between, text[end:]]


@lru_cache(maxsize=1024)
def _is_name_of_a_secret(name: str) -> bool:
    return _compiled(f"{NAME_OF_A_SECRET}$").search(name) is not None


def is_given_away(name: str, value: str) -> bool:
    """Whether `value` is a secret by the name it goes under. A name such as `token` counts only with a random value."""
    if (key := _suspect_key(name)) is None:
        return False
    return _is_name_of_a_secret(key) or mask(f"{key}={value}") != f"{mask(key)}={mask(value)}"


@lru_cache(maxsize=1024)
def _suspect_key(name: str) -> str | None:
    key = name.replace(" ", "_")
    return key if _compiled(_ANY_CUE).search(f"{key}=".casefold()) else None
