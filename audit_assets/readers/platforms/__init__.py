"""Exports of observability platforms and gateways."""

from audit_assets.readers.reader import Reader

READERS: tuple[Reader, ...] = ()
