"""The results of evaluation harnesses."""

from audit_assets.readers.evaluations import inspect_archive, inspect_log, tau2
from audit_assets.readers.reader import Container, Reader

READERS: tuple[Reader, ...] = (tau2.READER, inspect_log.READER)
CONTAINERS: tuple[Container, ...] = (inspect_archive.CONTAINER,)
