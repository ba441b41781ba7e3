"""Text, ids and tool data that vary as real ones do, so that neither compression nor a cache flatters a reader."""

import math
from functools import cache
from itertools import accumulate
from random import Random
from typing import Any

_COMMON_WORDS = """
    the to and of a I you is in for that it your with on this have be can not will we was order please are my account
    from as at if has an or been by would help check refund number should but payment when need there what customer
    request file error status update delivery email address key user invoice data test value token password phone card
"""
_SYLLABLES = "ba con de er fi ga ho in ju ka le ment no or pre qui re sta tion un ver wi ex ly zo ing ed al ous tr"
_FOREIGN_SYLLABLES = (
    "é è ça on le re ment tion für ü ß ge sch ein ñ ón es la ão",
    "по ка за но ть ст ра ен ов пр ли де ми сч ёт вы",
    "订 单 退 款 请 问 我 的 已 经 发 货 没 有 客 服 谢 账 户 支 付 ご 注 文 を 確 認 し ま す 🙂",
)
_CODE_MARKS = (" ", " = ", "(", ")\n    ", ".", ", ", "_", '("', '")\n', ":\n\t", "[", "] ", "\\n", " # ", "/", "\n")
_FIELDS = "id status name total currency note created_at sku quantity city url score is_active owner summary"
_ERRORS = (
    ("TimeoutError", "Request to {word}-api timed out after {number} ms"),
    ("RateLimitError", "429 Too Many Requests: retry after {number} ms (request {id})"),
    ("ConnectionError", "Connection refused by {word}-{number}.svc.example:8443"),
    ("HTTPError", "503 Service Unavailable from https://api.example.com/v2/{word}/{id}"),
    ("PermissionError", "403 Forbidden: role '{word}' may not read record {number}"),
    ("NotFoundError", "No {word} with id {id} was found"),
    ("ValidationError", "Invalid argument '{word}': {prose}"),
    ("KeyError", "Traceback (most recent call last):\n  File \"/app/{word}.py\", line {number}\nKeyError: '{id}'"),
)
_FOREIGN_SHARE, _SENSITIVE_SHARE = 0.06, 0.02


@cache
def _words(syllables: str) -> list[str]:
    random, parts = Random(syllables), syllables.split()
    return ["".join(random.choices(parts, k=random.randint(1, 4))) for _ in range(20_000)]


@cache
def _corpus(syllables: str, marks: tuple[str, ...], length: int) -> str:
    """Words with Zipf's frequencies. Cutting passages from one long text is far quicker than composing each."""
    random = Random(length)
    words = [*(_COMMON_WORDS.split() if syllables == _SYLLABLES else ()), *_words(syllables)]
    words += [str(random.randrange(10 ** random.randint(1, 6))) for _ in range(4_000)]
    frequencies = list(accumulate(1 / (rank + 2) for rank in range(len(words))))
    chosen = random.choices(words, cum_weights=frequencies, k=length)
    return "".join(map(str.__add__, chosen, random.choices(marks, k=length)))


class Writer(Random):
    """A source of random numbers that also writes."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        marks = (*[" "] * 40, ". ", ". ", ", ", ", ", "? ", ".\n\n", ": ", "'s ")
        self._prose = _corpus(_SYLLABLES, marks, 1_000_000)
        self._code = _corpus(_SYLLABLES, _CODE_MARKS, 500_000)
        self._foreign = [_corpus(syllables, marks, 50_000) for syllables in _FOREIGN_SYLLABLES]
        self._words, self._fields = _words(_SYLLABLES), _FIELDS.split()

    def chance(self, share: float) -> bool:
        return self.random() < share

    def below(self, limit: int) -> int:
        return int(self.random() * limit)

    def around(self, median: float) -> int:
        """Log-normal: one in a hundred is over six times the median, and none is over thirty times."""
        return 1 + int(median * min(math.exp(self.gauss(0, 0.8)), 30))

    def hex(self, digits: int) -> str:
        return self.getrandbits(4 * digits).to_bytes(digits // 2).hex()

    def uuid(self) -> str:
        digits = self.hex(32)
        return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"

    def word(self) -> str:
        return self._words[self.below(len(self._words))]

    def prose(self, median_chars: int) -> str:
        return self._passage(self.choice(self._foreign) if self.chance(_FOREIGN_SHARE) else self._prose, median_chars)

    def code(self, median_chars: int) -> str:
        return self._passage(self._code, median_chars)

    def record(self, fields: int) -> dict[str, Any]:
        first = self.below(len(self._fields) - fields)
        return {name: self._value(name) for name in self._fields[first : first + fields]}

    def failure(self) -> tuple[str, str]:
        """An error's type and message."""
        kind, message = self.choice(_ERRORS)
        return kind, message.format(word=self.word(), number=self.around(900), id=self.hex(12), prose=self.prose(40))

    def _passage(self, corpus: str, median_chars: int) -> str:
        length = self.around(median_chars)
        start = corpus.find(" ", self.below(len(corpus) - length - 500)) + 1
        passage = corpus[start : start + length]
        return f"{passage} {self._sensitive()}" if self.chance(_SENSITIVE_SHARE) else passage

    def _sensitive(self) -> str:
        if self.chance(0.55):
            return f"{self.word()}.{self.word()}@example.com"
        if self.chance(0.7):
            return f"+1 {self.randint(201, 989)}-555-01{self.below(100):02}"
        return f"sk-proj-{self.hex(48)}" if self.chance(0.5) else f"Authorization: Bearer {self.hex(40)}"

    def _value(self, field: str) -> Any:
        match field:
            case "id" | "sku":
                return self.hex(12)
            case "total" | "score":
                return self.below(100_000) / 100
            case "quantity":
                return self.below(50)
            case "is_active":
                return self.chance(0.8)
            case "note" | "summary":
                return self.prose(60)
            case "created_at":
                return f"2026-02-{1 + self.below(28):02}T{self.below(24):02}:{self.below(60):02}:00Z"
            case "url":
                return f"https://shop.example.com/{self.word()}/{self.below(10**6)}"
        return self.word()
