"""Reads a list so that one bad element does not lose its neighbours."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from audit_assets.readers.reader import SHAPE_ERRORS, bad_record
from audit_assets.readers.record import BadRecord, Record

Records = list[Record | BadRecord]


def read_each(
    elements: Iterable[Any] | None, read: Callable[..., Sequence[Record | BadRecord]], *context: Any
) -> Records:
    """The records of `read(element, *context)` for each element."""
    if isinstance(elements, str | dict):
        raise ValueError("a list of spans or records is not a list")
    records: Records = []
    for element in elements or ():
        try:
            records += read(element, *context)
        except SHAPE_ERRORS as error:
            records.append(bad_record(error, element))
    return records
