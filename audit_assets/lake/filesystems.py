"""Opens a local or S3 location, and explains what goes wrong there."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec

from audit_assets.errors import AuditError

S3 = "s3://"


def locate(location: str) -> str:
    """The one spelling of a location: an absolute path, or an `s3://` URL."""
    if location.startswith(S3) and location.removeprefix(S3).strip("/"):
        return location.rstrip("/")
    if "://" in location.removeprefix("file://"):
        raise AuditError(f"Cannot use {location}. Give a local path or s3://BUCKET/PREFIX.")
    return Path(location.removeprefix("file://")).expanduser().resolve().as_posix()


def filesystem(url: str) -> fsspec.AbstractFileSystem:
    if not url.startswith(S3):
        return fsspec.filesystem("file")
    # A cached listing would hide what another writer has just done.
    return fsspec.filesystem("s3", use_listings_cache=False, skip_instance_cache=True)


@contextmanager
def explained(action: str, url: str) -> Iterator[None]:
    """Turn a storage error into one line that says what to do."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not _is_from_aws(error):
            raise
        problem = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
        raise AuditError(f"Cannot {action} {url}: {problem}. {_advice(error, url)}") from error


def _is_from_aws(error: Exception) -> bool:
    # botocore is slow to import, and cannot have raised anything unless it has been.
    aws = sys.modules.get("botocore.exceptions")
    return aws is not None and isinstance(error, aws.BotoCoreError | aws.ClientError)


def _advice(error: Exception, url: str) -> str:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return "Free some space and run again."
    if not url.startswith(S3):
        return "Check the path and its permissions."
    if isinstance(error, PermissionError):
        return "Check your AWS credentials and the bucket's policy."
    if isinstance(error, FileNotFoundError):
        return "Check the bucket's name."
    if "credentials" in str(error).lower():
        return "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    return "Check the bucket's name, the network and AWS_ENDPOINT_URL."
