"""Puts a generated site in a folder that may hold the user's own files too."""

import contextlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from audit_assets.errors import AuditError

_INVENTORY = ".agent-audit-files"


def replace_site(site: Path, folder: Path) -> None:
    """Overwrites and deletes only the files that an earlier call listed as its own."""
    inventory = folder / _INVENTORY
    try:
        wanted, present = _files_in(site), _files_in(folder)
        ours = present & set(inventory.read_text("utf-8").splitlines() if _INVENTORY in present else ())
        if in_the_way := (wanted & present) - ours:
            raise AuditError(f"Data Docs would overwrite {folder / min(in_the_way)}. Name another folder for them.")
        folder.mkdir(parents=True, exist_ok=True)
        # Listed first, so that an interrupted call leaves nothing that the next takes for the user's.
        inventory.write_text("\n".join(sorted(ours | wanted)), "utf-8")
        for name in wanted:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(site / name, folder / name)
        _delete(ours - wanted, folder)
        inventory.write_text("\n".join(sorted(wanted)), "utf-8")
    except OSError as error:
        raise AuditError(f"Cannot write Data Docs to {folder}: {error.strerror}. Name another folder.") from error


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _delete(names: Iterable[str], folder: Path) -> None:
    for name in names:
        (folder / name).unlink()
        with contextlib.suppress(OSError):  # A folder that still holds something stays.
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
