"""Takes credentials out of text, by the patterns that ingest uses."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import repeat

from audit_assets.recorder.credentials import CREDENTIAL_HINT, CREDENTIALS, NAME_OF_A_SECRET, VALUE_BEFORE_ITS_NAME

SECRET = "[SECRET]"

_END = r"""[0-9]?(?:\\*["']| *[:=：]|\r?\n|\\+n)"""
"""What follows a name."""


def _after(prefixes: str) -> str:
    return "|".join(f"(?<={prefix})" for prefix in prefixes.split())


# One of these is in the lower case of every text that holds a credential. Each opens with a literal, which `re` finds
# many times faster than it tries the hint at every character. Words that share a rare letter share one search for it.
_CUES = tuple(
    f"{literal}(?={rest})"
    for literal, rest in {
        **dict.fromkeys(("secret", "pwd"), _END),
        "pass": f"(?:word|wd|phrase)?{_END}| (?<=sshpass )",
        "sig": f"(?:nature)?{_END}",
        "credential": f"s?{_END}",
        "密": f"[码钥]{_END}",
        "bearer": " ",
        "asia": "[a-z0-9]{16}",
        "k": rf"(?:ey|en(?<=token)|ie(?<=cookie)s?){_END}|ia(?<=akia)[a-z0-9]{{16}}|s\.slack",
        "y": r"sql(?<=mysql)|a29\.|j(?<=eyj)",
        "z": f"ation(?<=authorization){_END}|a(?<=aiza)[a-z0-9_-]{{16}}",
        "_": f"(?:auth|pat|pw){_END}|{_after('k_live_ k_test_ whsec_ gsk_ lsv2_ gh[pousr]_ hf_ npm_ r8_ b_pat_')}",
        "-": r"-[a-z0-9密]|b |(?<![a-z0-9]-)[a-z]{0,4}u|"
        + _after(r"\\[nrtbf]- \\u....- sk- xai- pplx- tvly- glpat- xox.-"),
        "://": r"""[^\s:/"'\\]*:[^\s/"'\\]+@""",
    }.items()
)
_ANY_CUE = "|".join(_CUES)
# Up to this length, starting a search costs more than making it.
_SHORT_CHARS = 200
# How far before its cue a match may begin.
_LEAD_CHARS = 20

_VALUE_FIELD = r"""alue\\*["']:"""
_TEXT_FIELD = re.compile(r'"(?<=[{,]")([\w-]{1,40}+)":"(?:[^"\\]++|\\.)++"')
_STRING_OR_MARKER = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(\[SECRET\])')


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use: together they take tens of milliseconds, and many processes never need them."""
    return re.compile(pattern)


def mask(text: str) -> str:
    return _masked(text, _cues(text))


def _cues(text: str) -> list[int]:
    """Where each is, in order."""
    lowered = _lowered(text)
    cues = (_ANY_CUE,) if len(text) <= _SHORT_CHARS else _CUES
    return sorted([match.start() for cue in cues for match in _compiled(cue).finditer(lowered)])


def _lowered(text: str) -> str:
    """Each letter keeps its place, as it would not in `casefold`. The patterns take a long s for an s."""
    return text.replace("\u0130", "i").replace("\u017f", "s").lower()


def _places(text: str, cues: Sequence[int]) -> list[int]:
    """Where a credential may begin, in order. The patterns are slow to search for, so they are tried only here."""
    places: set[int] = set()
    for cue in cues:
        # Just before the cue's own word, or as in "api key" the word before that.
        earliest, word_end = max(cue - _LEAD_CHARS, 0), max(cue - (text[cue] in "kK\u212a"), 0)
        places.update(range(max(text.rfind(" ", earliest, word_end) - 1, earliest), cue + 1))
    return sorted(places)


def _masked(text: str, cues: Sequence[int]) -> str:
    if not cues or not any(map(_compiled(CREDENTIAL_HINT).match, repeat(text), places := _places(text, cues))):
        return text
    for pattern in map(_compiled, CREDENTIALS):
        if any(map(pattern.match, repeat(text), places)):
            text, cues = _replaced(text, cues, filter(None, map(pattern.match, repeat(text), places)))
            places = _places(text, cues)
    if _compiled(_VALUE_FIELD).search(text):
        return _compiled(VALUE_BEFORE_ITS_NAME).sub(rf"\1{SECRET}\2", text)
    return text


def _replaced(text: str, cues: Sequence[int], matches: Iterable[re.Match[str]]) -> tuple[str, list[int]]:
    """The text with a marker for each secret, and where the cues outside those then are."""
    spans: list[tuple[int, int]] = []
    end = 0
    for match in matches:
        if match.start() >= end:
            spans.append((end, match.end(1)))
            end = match.end()
    spans.append((end, len(text)))
    moved: list[int] = []
    length = 0
    for start, end in spans:
        moved += [cue - start + length for cue in cues[bisect_left(cues, start) : bisect_left(cues, end)]]
        length += end - start + len(SECRET)
    return SECRET.join([text[start:end] for start, end in spans]), moved


def mask_json(text: str) -> str:
    """The same for compact JSON, in which a marker that stands for a number needs quotes."""
    if not (cues := _cues(text)):
        return text
    # Most often the only credential is a whole field, which its name gives away with no need of the patterns.
    between = _secret_fields_cut(text)
    if len(between) > 1 and not _cues(" ".join(between)):
        return f'":"{SECRET}"'.join(between)
    masked = _masked(text, cues)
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
    return key if _cues(f"{key}=") else None
