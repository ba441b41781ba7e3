"""Cuts text into the pieces that facts are compared by, so that `$1,200.50` is found in `{"total":1200.5}`."""

import polars as pl

TOKEN = r"[A-Za-z]*[0-9][A-Za-z0-9]*(?:[.,][0-9][A-Za-z0-9]*)*"
"""Letters and digits, with at least one digit. `ORD-5521` and `order_5521` are both known by `5521`."""
NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?"
_DECIMAL_COMMA = r"^[0-9]{1,3}(?:\.[0-9]{3})*,[0-9]{1,2}$"
# Beyond this a float cannot tell two ids apart.
_EXACT_DIGITS = 15


def as_number(token: pl.Expr) -> pl.Expr:
    """Null for a token that is not one."""
    plain = (
        pl.when(token.str.contains(_DECIMAL_COMMA))
        .then(token.str.replace_many([".", ","], ["", "."]))
        .otherwise(token.str.replace_all(",", "", literal=True))
    )
    # `12e34` is far likelier to be part of a hash than a power of ten.
    is_number = (plain.str.len_bytes() <= _EXACT_DIGITS + 5) & ~plain.str.contains_any(["e", "E"])
    value = pl.when(is_number).then(plain.cast(pl.Float64, strict=False))
    return pl.when(value < 10**_EXACT_DIGITS).then(value)


def as_key(token: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Equal for two spellings of one number, and for an id in any letter case."""
    return pl.when(value.is_not_null()).then(value.hash()).otherwise(token.str.to_lowercase().hash())


def parts_of(token: pl.Expr) -> pl.Expr:
    """What else a token may be quoted as: `v4.3.1` as `4.3.1` or `4.3`, `14ms` as `14`, `1,2.5` as two numbers."""
    return pl.concat_list(
        token.str.extract_all(r"[0-9]+(?:\.[0-9]+)*"),
        token.str.extract(r"^[vV]?([0-9]+\.[0-9]+)\."),
        token.str.extract(rf"^[A-Za-z]*({NUMBER})[A-Za-z]*$"),
        # In JSON, a line that starts with an id has the `n` of `\n` before it.
        token.str.extract(r"^[ntr]([A-Z].*)"),
        # A commit is known by the start of its hash.
        token.str.extract(r"^([0-9a-f]{7})[0-9a-f]+$"),
        token.str.extract(r"^([0-9a-f]{8})[0-9a-f]+$"),
    ).alias(token.meta.output_name())
