"""The results of evaluation harnesses."""

from audit_assets.readers.reader import Container, Reader

READERS: tuple[Reader, ...] = ()
CONTAINERS: tuple[Container, ...] = ()
