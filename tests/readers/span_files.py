"""Reads a file's bytes as the product does, without a lake."""

import io
from datetime import UTC, datetime

from audit_assets.config import Settings
from audit_assets.lake.sources import SourceFile
from audit_assets.pipeline.reading import read_file
from audit_assets.readers.record import BadRecord, Record


def read(content, **settings):
    """The format, the records, and the reasons for quarantine."""
    file = SourceFile("log", len(content), datetime.now(UTC), "")
    name, lines = read_file(file, io.BytesIO(content), Settings(**settings))
    found = [record for _, records in lines for record in records]
    good = [record for record in found if isinstance(record, Record)]
    return name, good, [record.reason for record in found if isinstance(record, BadRecord)]
