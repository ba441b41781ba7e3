"""Takes credentials and personal data out of text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import polars as pl

from audit_assets.common.credentials import NAME_OF_A_SECRET
from audit_assets.common.disguises import ANY_MARKER as ANY_MARKER
from audit_assets.config import Masking
from audit_assets.masking.hashing import keyed_digest
from audit_assets.masking.replacing import MARKER_FOR_A_VALUE, Replacer
from audit_assets.tables.events import TEXT_NAMES
from audit_assets.tables.vocabulary import Kind

_FOLDER = re.compile(r"(?<=[/=])[^/=]+(?=/)")
_TAGS = ("tags", "session_tags")
_TOOLS = "requested_tools"
_OURS = ("tie", "input_hash", "output_hash", "id_kind", "kind", "phase", "status", "kept_as")
# Numbers under names that the readers have vetted. Masking would take `"x_tokens": 123456` for a secret.
_COUNTS = ("units", "iterations")
_NOT_NAMES = {"trace_url", *_TAGS, *_OURS, *_COUNTS, *TEXT_NAMES}


def _is_stand_in(column: str) -> pl.Expr:
    """Stored ids are masked again, and a pattern may match their digits, or their key be a secret's."""
    return pl.col(column).str.contains(r"^(anon|forgotten)-[0-9a-f]{16}(#part\d+)?$")


@dataclass(frozen=True)
class Masker:
    settings: Masking
    hash_key: str = ""

    def mask(self, texts: pl.Series) -> pl.Series:
        """The texts with each sensitive value replaced by a marker such as `[EMAIL]`."""
        return Replacer(self.settings).mask(texts)

    def mask_columns(self, columns: pl.DataFrame) -> list[pl.Series]:
        """As one, since a search takes as long to start as to go through thousands of texts."""
        known = [column for column in columns if column.count()]
        masked, rows = self.mask(pl.concat([pl.Series(dtype=pl.String), *known])), len(columns)
        return [masked.slice(number * rows, rows).alias(column.name) for number, column in enumerate(known)]

    def mask_paths(self, paths: pl.Series) -> pl.Series:
        """A folder whose whole name is sensitive gets the pseudonym of a user of that name, so that it has an owner."""
        folders = pl.Series(list({name for path in paths for name in _FOLDER.findall(path)}), dtype=pl.String)
        masked = self.mask(folders)
        people = folders.filter((masked != folders) & masked.str.contains(f"^(?:{ANY_MARKER})$"))
        pseudonyms = dict(zip(people, self.pseudonyms(people), strict=True))
        named = [_FOLDER.sub(lambda folder: pseudonyms.get(folder[0], folder[0]), path) for path in paths]
        return self.mask_each_part(pl.Series(paths.name, named, pl.String))

    def mask_each_part(self, paths: pl.Series) -> pl.Series:
        """In other text, a number after a slash is taken for part of a URL or a date."""
        parts = self.mask(paths).str.split("/")
        distinct = parts.explode().drop_nulls().unique()
        return parts.list.eval(pl.element().replace(distinct, self.mask(distinct))).list.join("/")

    def mask_memories(self, records: pl.DataFrame) -> pl.DataFrame:
        """The records, with a marker for each value in memory that its key, the record's `name`, gives away."""
        is_memory = pl.col("kind").is_in([Kind.MEMORY_READ.value, Kind.MEMORY_WRITE.value])
        memories = records.select("kind", "name", "output").with_row_index().filter(is_memory).drop_nulls()
        if memories.is_empty():
            return records
        keys, values = memories["name"].str.replace_all(" ", "_", literal=True), memories["output"]
        # A key such as `token` or `phone` counts only with a value of the right shape, so the two are masked as one.
        together, key, value = self.mask_columns(
            pl.DataFrame({"both": keys + "=" + values, "key": keys, "value": values})
        )
        apart = key + "=" + value
        given_away = memories.with_columns(
            marker=pl.when(keys.str.contains(f"{NAME_OF_A_SECRET}$"))
            .then(pl.lit("[SECRET]"))
            .when(together != apart)
            .then(together.str.extract(f"({MARKER_FOR_A_VALUE})"))
        ).drop_nulls()
        return records.with_columns(records["output"].clone().scatter(given_away["index"], given_away["marker"]))

    def pseudonymize(self, ids: pl.Series) -> pl.Series:
        """The ids, with a stable stand-in for each that is sensitive, so that they still group and join."""
        sensitive = self._sensitive_among({ids.name: ids})
        return ids if sensitive.is_empty() else ids.replace(sensitive["id"], sensitive["new"])

    def _sensitive_among(self, ids: Mapping[str, pl.Series]) -> pl.DataFrame:
        """Each `id` of each `field` that needs a `new` one."""
        distinct = pl.concat(
            each.drop_nulls().unique().to_frame("id").with_columns(field=pl.lit(name)) for name, each in ids.items()
        )
        sensitive = distinct.filter(self.mask(distinct["id"]) != distinct["id"], ~_is_stand_in("id"))
        return sensitive.with_columns(new=self.pseudonyms(sensitive["id"]))

    def pseudonyms(self, ids: pl.Series) -> pl.Series:
        return pl.select("anon-" + keyed_digest(pl.lit(ids), self.hash_key).str.head(16)).to_series()

    def pseudonymize_records(self, records: pl.DataFrame) -> pl.DataFrame:
        """Every field that is not text. Masking these would merge what must stay apart."""
        names = [name for name, dtype in records.schema.items() if dtype == pl.String and name not in _NOT_NAMES]
        stated = {name: records[name] for name in names if records[name].count()}
        found = self._sensitive_among(stated | {_TOOLS: records[_TOOLS].drop_nulls().explode()})
        for (name,), sensitive in found.group_by("field"):
            replaced = (pl.element() if name == _TOOLS else pl.col(name)).replace(sensitive["id"], sensitive["new"])
            records = records.with_columns(pl.col(name).list.eval(replaced) if name == _TOOLS else replaced)
        return records.with_columns(
            self.mask(records["trace_url"]), *(self.pseudonymize_tags(records[name]) for name in _TAGS)
        )

    def pseudonymize_tags(self, tags: pl.Series) -> pl.Series:
        """The same for JSON objects of tags. A value can be a secret by its key alone, as `api_key`'s is."""
        if not tags.count():
            return tags
        distinct = tags.drop_nulls().unique()
        objects = [msgspec.json.decode(encoded) for encoded in distinct]
        pairs = pl.DataFrame(
            [(number, *pair) for number, tagged in enumerate(objects) for pair in tagged.items()],
            schema={"number": pl.Int64, "key": pl.String, "value": pl.String},
            orient="row",
        )
        forms = pairs.select("key", "value", stated=pl.format('{}="{}"', "key", "value"))
        sensitive = pairs.filter(
            pl.any_horizontal(False, *(form != forms[form.name] for form in self.mask_columns(forms))),
            ~_is_stand_in("value") | (self.pseudonymize(pairs["key"]) != pairs["key"]),
        )
        if sensitive.is_empty():
            return tags
        replacements = sensitive.with_columns(
            value=self.pseudonyms(sensitive["value"]),
            new_key=self.pseudonymize(sensitive["key"]),
        )
        for number, key, value, new_key in replacements.iter_rows():
            del objects[number][key]
            objects[number][new_key] = value
        return tags.replace(distinct, [msgspec.json.encode(tagged, order="sorted").decode() for tagged in objects])
