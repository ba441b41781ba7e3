"""Hashes that are safe to store. Polars' own change between versions."""

import polars as pl
import polars_hash


def digest(text: pl.Expr) -> pl.Expr:
    """32 hex digits that identify `text`."""
    return digest_bytes(text).bin.encode("hex")


def short_digest(text: pl.Expr, seed: int = 0) -> pl.Expr:
    """A 64-bit number, for an index."""
    return polars_hash.NonCryptographicHashingNameSpace(text).xxh3_64(seed=seed)


def keyed_digest(text: pl.Expr, key: str) -> pl.Expr:
    """Like `digest`; given a key, nobody without it can test a guess at `text`."""
    return polars_hash.CryptographicHashingNameSpace(text).hmac_sha256(key=key).str.head(32) if key else digest(text)


def digest_bytes(text: pl.Expr, key: str = "") -> pl.Expr:
    """The same as 16 bytes, for what only the lake's own code reads."""
    if key:
        return keyed_digest(text, key).str.decode("hex")
    return polars_hash.NonCryptographicHashingNameSpace(text).xxh3_128(return_binary=True, byte_order="big")


def in_hex(column: str) -> pl.Expr:
    return pl.col(column).bin.encode("hex")


def leading_number(hashed: pl.Expr) -> pl.Expr:
    """The first 64 bits of such bytes."""
    return hashed.bin.head(8).bin.reinterpret(dtype=pl.UInt64, endianness="big")
