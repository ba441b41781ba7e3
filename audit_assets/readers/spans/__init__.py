"""Trace formats. Each decodes to the one span model."""

from audit_assets.readers.reader import Container, Reader
from audit_assets.readers.spans import otlp

READERS: tuple[Reader, ...] = (otlp.READER,)
CONTAINERS: tuple[Container, ...] = ()
