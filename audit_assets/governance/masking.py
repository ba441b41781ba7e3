"""Takes credentials and personal data out of text."""

import re
from dataclasses import dataclass
from functools import cached_property

import msgspec
import polars as pl

from audit_assets.config import Masking
from audit_assets.governance import personal_data
from audit_assets.governance.hashing import keyed_digest
from audit_assets.recorder.credentials import CREDENTIALS

_MASKED_JSON_NUMBER = r'([^\\]": ?)(\[(?:PHONE|CARD|MASKED)\])([,}])'
# A check digit is beyond a pattern, so the few texts with a candidate go through `re`.
_CARD = re.compile(personal_data.CARD_IN_PYTHON)


@dataclass(frozen=True)
class Masker:
    settings: Masking
    hash_key: str = ""

    def mask(self, texts: pl.Series) -> pl.Series:
        """The texts with each sensitive value replaced by a marker such as `[EMAIL]`."""
        if texts.null_count() == len(texts):
            return texts
        # Most text holds nothing to mask, and one search is far cheaper than a replacement for each pattern.
        suspects = texts.str.contains(self._anything).arg_true()
        if suspects.is_empty():
            return texts
        return texts.clone().scatter(suspects, self._replace(texts.gather(suspects)))

    def pseudonymize(self, ids: pl.Series) -> pl.Series:
        """The ids, with a stable stand-in for each that is sensitive, so that they still group and join."""
        distinct = ids.drop_nulls().unique()
        sensitive = distinct.filter(self.mask(distinct) != distinct)
        if sensitive.is_empty():
            return ids
        stand_ins = pl.select("anon-" + keyed_digest(pl.lit(sensitive), self.hash_key).str.head(16)).to_series()
        return ids.replace(sensitive, stand_ins)

    def pseudonymize_tags(self, tags: pl.Series) -> pl.Series:
        """The same for JSON objects of tags. A value can be a secret by its key alone, as `api_key`'s is."""
        distinct = tags.drop_nulls().unique()
        objects = [msgspec.json.decode(encoded) for encoded in distinct]
        pairs = pl.DataFrame(
            [(number, *pair) for number, tagged in enumerate(objects) for pair in tagged.items()],
            schema={"number": pl.Int64, "key": pl.String, "value": pl.String},
            orient="row",
        )
        stated = pairs["key"] + '="' + pairs["value"] + '"'
        sensitive = pairs.filter(
            (self.mask(stated) != stated)
            | (self.mask(pairs["key"]) != pairs["key"])
            | (self.mask(pairs["value"]) != pairs["value"])
        )
        if sensitive.is_empty():
            return tags
        replacements = sensitive.with_columns(
            value="anon-" + keyed_digest(pl.col("value"), self.hash_key).str.head(16),
            new_key=self.pseudonymize(sensitive["key"]),
        )
        for number, key, value, new_key in replacements.iter_rows():
            del objects[number][key]
            objects[number][new_key] = value
        return tags.replace(distinct, [msgspec.json.encode(tagged, order="sorted").decode() for tagged in objects])

    def _replace(self, texts: pl.Series) -> pl.Series:
        for pattern in CREDENTIALS:
            texts = texts.str.replace_all(pattern, "${1}[SECRET]")
        for pattern in self.settings.patterns:
            texts = texts.str.replace_all(pattern, "[MASKED]")
        if self.settings.personal_data:
            for pattern in personal_data.EMAILS:
                texts = texts.str.replace_all(pattern, "${1}[EMAIL]")
            texts = _replace_cards(texts)
            # Twice, because a match uses up the one character that may part it from the next.
            for _ in range(2):
                for pattern in personal_data.PHONES:
                    texts = texts.str.replace_all(pattern, "${1}[PHONE]${2}")
        return texts.str.replace_all(_MASKED_JSON_NUMBER, '${1}"${2}"${3}')

    @cached_property
    def _anything(self) -> str:
        patterns = [*CREDENTIALS]
        if self.settings.personal_data:
            patterns += [*personal_data.EMAILS, *personal_data.PHONES, personal_data.CARD]
        return "|".join(f"(?:{pattern})" for pattern in (*patterns, *self.settings.patterns))


def _replace_cards(texts: pl.Series) -> pl.Series:
    suspects = texts.str.contains(personal_data.CARD).arg_true()
    if suspects.is_empty():
        return texts
    return texts.clone().scatter(suspects, [_CARD.sub(_mask_card, text) for text in texts.gather(suspects)])


def _mask_card(match: re.Match[str]) -> str:
    before, number = match.groups()
    return f"{before}[CARD]" if personal_data.is_card(number) else match[0]
