"""Files of rows and columns."""

from audit_assets.readers.reader import Container

CONTAINERS: tuple[Container, ...] = ()
