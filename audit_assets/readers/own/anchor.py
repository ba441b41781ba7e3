"""Notices when a changed mapping or plugin would give records that the lake already has a second identity."""

from collections.abc import Sequence
from typing import Any

from audit_assets.readers import values
from audit_assets.readers.reader import ReadValue
from audit_assets.readers.record import BadRecord, Record


class IdentityChangedError(Exception):
    pass


class Anchored:
    """Reads as `read` does. A file's anchor is the first of its values that gave records, with their identities."""

    def __init__(self, read: ReadValue, earlier: str | None, hash_key: str) -> None:
        self._read, self._hash_key, self._number = read, hash_key, 0
        self._earlier = earlier.split() if earlier else None
        self.anchor: str | None = None

    def __call__(self, value: Any) -> Sequence[Record | BadRecord]:
        self._number += 1
        if self.anchor and not self._earlier:
            return self._read(value)
        place = f"{self._number}:{self._hash(value)}"
        earlier = None
        if self._earlier and self._earlier[0].startswith(f"{self._number}:"):
            earlier, self._earlier = self._earlier, None
        records = self._read(value)
        identities = [self._hash(record.identity) for record in records if isinstance(record, Record)]
        # Other content in that place is a rotated file, which may be read in any way.
        if identities and earlier and earlier[0] == place and earlier[1] not in identities:
            raise IdentityChangedError
        if identities and not self.anchor:
            self.anchor = f"{place} {identities[0]}"
        return records

    def _hash(self, value: Any) -> str:
        return values.content_hash((self._hash_key, value))
