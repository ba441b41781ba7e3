"""Opens a location on a disk or in a bucket, and explains what goes wrong there."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from audit_assets.errors import AuditError, StorageError
from audit_assets.lake.buckets.azure import Azure
from audit_assets.lake.buckets.bucket import DENIED, Bucket
from audit_assets.lake.buckets.gcs import Gcs
from audit_assets.lake.buckets.s3 import AmazonS3

S3, GCS, AZURE = "s3://", "gs://", "az://"
_KINDS: dict[str, type[Bucket]] = {S3: AmazonS3, GCS: Gcs, AZURE: Azure}


def scheme_of(url: str) -> str:
    """Empty for a local path."""
    return next(filter(url.startswith, _KINDS), "")


def locate(location: str) -> str:
    """The one spelling of a location: an absolute path, or a bucket's URL."""
    if (scheme := scheme_of(location)) and location.removeprefix(scheme).strip("/"):
        return location.rstrip("/")
    if "://" in location.removeprefix("file://"):
        raise AuditError(f"Cannot use {location}. Give a local path or s3://BUCKET/PREFIX, or gs:// or az://.")
    return Path(location.removeprefix("file://")).expanduser().resolve().as_posix()


def bucket_at(url: str) -> Bucket:
    kind = _KINDS[scheme_of(url)]
    try:
        with wrap_storage_errors("reach", url):
            return kind()
    except ModuleNotFoundError as error:
        install = f"pip install 'agent-audit[{kind.extra}]'"
        raise AuditError(f"{url} needs {error.name}. Install it with: {install}") from error


def refusal_in(error: Exception, url: str) -> str | None:
    """Why one file cannot be read. None for what would stop them all, such as the network or expired credentials."""
    if kind := _KINDS.get(scheme_of(url)):
        return kind.refusal(error)
    return DENIED if isinstance(error, PermissionError) else None


@contextmanager
def wrap_storage_errors(action: str, url: str) -> Iterator[None]:
    """Turn a storage error into one line that says what to do."""
    try:
        yield
    except Exception as error:
        kind = _KINDS.get(scheme_of(url))
        if not (isinstance(error, OSError) or (kind and kind.is_own(error))):
            raise
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = f"Free some space{f' in {tempfile.gettempdir()}' if kind else ''} and run again."
        else:
            advice = kind.advice(error) if kind else "Check the path and its permissions."
        problem = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
        raise StorageError(f"Cannot {action} {url}: {problem}. {advice}") from error
