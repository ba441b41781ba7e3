"""Cuts text into the pieces that facts are compared by, so that `$1,200.50` is found in `{"total":1200.5}`."""

import polars as pl

TOKEN = r"[A-Za-z]*[0-9][A-Za-z0-9]*(?:[.,][0-9][A-Za-z0-9]*)*"
"""Letters and digits, with at least one digit. `ORD-5521` and `order_5521` are both known by `5521`."""
NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?"
MULTIPLES = {"thousand": 1e3, "万": 1e4, "million": 1e6, "亿": 1e8, "billion": 1e9, "trillion": 1e12}
_WIDE_DIGITS = {chr(ord("０") + digit): str(digit) for digit in range(10)}
_MULTIPLE = "|".join(MULTIPLES)
_UNUSUAL = rf"[０-９]+|{NUMBER}(?: ?(?:{_MULTIPLE})|e-[0-9]{{1,2}}(?-u:\b))"
_DECIMAL_COMMA = r"^[0-9]{1,3}(?:\.[0-9]{3})*,[0-9]{1,2}$"
# Beyond this a float cannot tell two ids apart.
_EXACT_DIGITS = 15
_LONG_ID = 6


def as_number(token: pl.Expr) -> pl.Expr:
    """Null for a token that is not one."""
    # Both branches of a `when` are worked out for every row, and few tokens have a comma.
    with_comma = pl.when(token.str.contains(",", literal=True)).then(token)
    with_decimal_comma = pl.when(with_comma.str.contains(_DECIMAL_COMMA)).then(token)
    return _exact(
        pl.coalesce(
            with_decimal_comma.str.replace_many([".", ","], ["", "."]),
            with_comma.str.replace_all(",", "", literal=True),
            token,
        )
    )


def _exact(plain: pl.Expr) -> pl.Expr:
    # `12e34` is far likelier to be part of a hash than a power of ten.
    is_number = (plain.str.len_bytes() <= _EXACT_DIGITS + 5) & ~plain.str.contains_any(["e", "E"])
    value = pl.when(is_number).then(plain.cast(pl.Float64, strict=False))
    return pl.when(value < 10**_EXACT_DIGITS).then(value)


def as_key(token: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Equal for two spellings of one number, and for an id in any letter case."""
    return pl.when(value.is_not_null()).then(value.hash()).otherwise(token.str.to_lowercase().hash())


def unusual_numbers(texts: pl.DataFrame) -> pl.DataFrame:
    """The `value` and `key` of numbers that are not one token: `125万`, `1.2 million`, `1.5e-05`, wide digits."""
    text = pl.col("text")
    plain = text.str.replace_many(_WIDE_DIGITS).str.replace_all(f"[, ]|{_MULTIPLE}", "").cast(pl.Float64, strict=False)
    multiple = text.str.extract(_MULTIPLE, 0).replace_strict(MULTIPLES, default=1.0, return_dtype=pl.Float64)
    found = texts.filter(text.str.contains(f"[０-９]|{_MULTIPLE}|e-0"))
    found = found.with_columns(text.str.extract_all(_UNUSUAL)).explode("text")
    return found.with_columns(value=plain * multiple).drop("text").drop_nulls().with_columns(key=pl.col("value").hash())


def first_tokens(texts: pl.DataFrame) -> pl.DataFrame:
    """Each `token` of each `session`, with the first `step` whose `text` has it."""
    return (
        texts.lazy()
        .select("session", "step", token=pl.col("text").str.extract_all(TOKEN))
        .explode("token")
        .drop_nulls()
        .group_by("session", "token")
        .agg(pl.col("step").min())
        .collect()
    )


def keyed(tokens: pl.DataFrame) -> pl.DataFrame:
    """In place of each `token`, the `key` and `value` of each way in which it may be quoted."""
    token, value = pl.col("token"), pl.col("value")
    # Most are plain numbers, which need no pattern.
    tokens = tokens.with_columns(value=_exact(token))
    rest = tokens.filter(value.is_null())
    parts = _parts(rest.filter(token.cast(pl.Float64, strict=False).is_null())).with_columns(value=_exact(token))
    every = pl.concat([tokens, parts])
    # Of the others, only one with a comma can be a number.
    has_comma = every["token"].str.contains(",", literal=True)
    every = pl.concat([every.filter(~has_comma), every.filter(has_comma).with_columns(value=as_number(token))])
    numbers = every.drop_nulls("value").with_columns(key=value.hash())
    return pl.concat([numbers, every.filter(value.is_null()).with_columns(key=as_key(token, value))]).drop("token")


def ends(tokens: pl.DataFrame, lengths: pl.DataFrame) -> pl.DataFrame:
    """The start and the end of each long id, as `token`: a commit is known by the one, and a card by the other.

    They are cut to each `length` that is given for their `session`.
    """
    token, length = pl.col("token"), pl.col("length")
    ids = tokens.filter(token.str.len_bytes() >= _LONG_ID).join(lengths, on="session")
    ids = ids.filter(~token.str.contains_any([".", ","]))
    return pl.concat(ids.with_columns(cut(length)).drop("length") for cut in (token.str.head, token.str.tail))


def _parts(tokens: pl.DataFrame) -> pl.DataFrame:
    """What else a token may be quoted as: `v4.3.1` as `4.3.1` or `4.3`, `14ms` as `14`, `1,2.5` as two numbers."""
    token = pl.col("token")
    numbers = tokens.with_columns(token.str.extract_all(r"[0-9]+(?:\.[0-9]+)*")).explode("token")
    # Finding a pattern is far quicker than taking a group out of it.
    cuts = (
        (r"\.", token.str.extract(r"^[vV]?([0-9]+\.[0-9]+)\.")),
        (",", token.str.extract(rf"^[A-Za-z]*({NUMBER})[A-Za-z]*$")),
        # In JSON, a line that starts with an id has the `n` of `\n` before it.
        ("^[ntr][A-Z]", token.str.slice(1)),
    )
    parts = (tokens.filter(token.str.contains(pattern)).with_columns(cut) for pattern, cut in cuts)
    return pl.concat([numbers, *parts]).drop_nulls("token")
