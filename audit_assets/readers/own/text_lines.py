"""A file as lines of plain text, for the plugins that ask for them."""

import codecs
from collections.abc import Iterator
from typing import IO

from audit_assets.config import Limits
from audit_assets.readers.json_text.decoding import Entry, refused
from audit_assets.readers.json_text.lines import MB, Lines
from audit_assets.readers.record import BadRecord


def text_entries(stored: IO[bytes], limits: Limits) -> Iterator[Entry]:
    """Each line that is not blank, without its line end."""
    content, longest, number = Lines(stored, limits), int(limits.record_mb * MB), 0
    for number, line in enumerate(content.each(longest), 1):
        if len(line) > longest:
            yield number, refused(f"a line over {limits.record_mb:g} MB (limits.record_mb)", line)
        elif not line.isspace():
            try:
                yield number, line.removeprefix(codecs.BOM_UTF8).decode().rstrip("\r\n")
            except UnicodeDecodeError:
                yield number, refused("not UTF-8 text", line)
    if content.ended_early:
        yield number + 1, BadRecord(content.ended_early, "")
