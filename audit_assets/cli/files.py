"""The local files that commands read and write."""

import os
from pathlib import Path

from audit_assets.errors import AuditError


def local_path(name: str) -> Path:
    if "://" in name:
        raise AuditError(f"{name} is not a local file. Name one, and copy it there afterwards.")
    return Path(name).expanduser()


def read_file(name: str) -> bytes:
    try:
        return local_path(name).read_bytes()
    except OSError as error:
        raise AuditError(f"Cannot read {name}: {error.strerror}. Check the path.") from error


def write_file(name: str, content: bytes) -> None:
    """A file is replaced whole or not at all. A pipe or a device is written to."""
    path = local_path(name)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            draft.write_bytes(content)
            if path.exists():
                draft.chmod(path.stat().st_mode)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AuditError(f"Cannot write {name}: {error.strerror}. Name another file.") from error
