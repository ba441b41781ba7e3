"""Amazon S3, and the servers that speak its protocol."""

import io
import sys
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from audit_assets.lake.buckets.bucket import ARCHIVED, CHUNK_BYTES, DENIED, REPLACED, Bucket, Held, age_s

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_CONDITION_FAILED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_REFUSALS = {"InvalidObjectState": ARCHIVED, "AccessDenied": DENIED, "403": DENIED}
_ADVICE = {
    "InvalidObjectState": "It is archived, as in Glacier. Restore it.",
    "PreconditionFailed": REPLACED,
    "NoSuchKey": "It was deleted while it was being read. Run again.",
    # The answer to a HEAD has no body, so it has a status and no name.
    **dict.fromkeys(("SlowDown", "503"), "The server is throttling. Run again later, or raise AWS_MAX_ATTEMPTS."),
}


class AmazonS3(Bucket):
    def connect(self) -> "AbstractFileSystem":
        import fsspec
        from aiobotocore.session import AioSession  # type: ignore[import-untyped]

        # A new session reads the credentials afresh. It need not parse the description of S3's API again.
        session = AioSession()
        session.register_component("data_loader", _api_loader())
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=parse_s3_time)
        return fsspec.filesystem("s3", session=session, use_listings_cache=False, skip_instance_cache=True)

    def require(self, name: str) -> None:
        self.fs.call_s3("list_objects_v2", Bucket=name, MaxKeys=1)

    def stamp(self, about: dict[str, Any]) -> tuple[datetime, str]:
        return about["LastModified"].astimezone(UTC), about["ETag"]

    def open(self, url: str) -> IO[bytes]:
        # s3fs asks for each range on condition that the object is still the one it opened.
        stream = self.fs.open(url, "rb", cache_type="none")
        # An object that is archived or denied opens like any other.
        self.fs.cat_file(url, 0, 1)
        return io.BufferedReader(stream, CHUNK_BYTES)

    def download(self, url: str, target: Path) -> None:
        """In one request. After a broken transfer it starts over, where `get_file` would resume in any version."""
        from fsspec.asyn import sync
        from s3fs.core import S3_RETRYABLE_ERRORS

        async def attempt() -> None:
            stream = await self.fs.open_async(url, "rb")
            try:
                with target.open("wb") as file:
                    while chunk := await stream.read(2**20):
                        file.write(chunk)
            finally:
                # s3fs leaves a broken transfer's connection in use, and with ten of those every request waits for ever.
                if stream.r is not None:
                    stream.r.close()

        for _ in range(self.fs.retries - 1):
            with suppress(*S3_RETRYABLE_ERRORS):
                sync(self.fs.loop, attempt)
                return
        sync(self.fs.loop, attempt)

    def look(self, url: str) -> Held:
        found = self.fs.call_s3("head_object", **_object(url))
        owner = {name.lower(): value for name, value in found["Metadata"].items()}.get("owner")
        date = found["ResponseMetadata"]["HTTPHeaders"]["date"]
        return Held(found["ETag"], owner, age_s(found["LastModified"], date))

    def put_over(self, version: str | None, url: str, content: bytes, metadata: dict[str, str]) -> str | None:
        request = _object(url) | ({"IfMatch": version} if version else {"IfNoneMatch": "*"})
        try:
            return str(self.fs.call_s3("put_object", **request, Body=content, Metadata=metadata)["ETag"])
        except OSError as error:
            if _code(error) in _CONDITION_FAILED:
                return None
            raise

    @staticmethod
    def is_own(error: Exception) -> bool:
        # These are slow to import, and cannot have raised anything unless they have been.
        aws, s3fs = sys.modules.get("botocore.exceptions"), sys.modules.get("s3fs.core")
        return bool(aws and s3fs and isinstance(error, (aws.BotoCoreError, aws.ClientError, *s3fs.S3_RETRYABLE_ERRORS)))

    @staticmethod
    def refusal(error: Exception) -> str | None:
        if code := _code(error):
            return _REFUSALS.get(code)
        return DENIED if isinstance(error, PermissionError) else None

    @staticmethod
    def advice(error: Exception) -> str:
        if advice := _ADVICE.get(_code(error) or ""):
            return advice
        if isinstance(error, PermissionError):
            return "Check your AWS credentials and the bucket's policy."
        if isinstance(error, FileNotFoundError):
            return "Check the bucket's name."
        if "credentials" in str(error).lower():
            return "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        return "Check the bucket's name, the network and AWS_ENDPOINT_URL."


def _object(url: str) -> dict[str, str]:
    name, _, key = url.partition("://")[2].partition("/")
    return {"Bucket": name, "Key": key}


@cache
def _api_loader() -> object:
    from aiobotocore.session import AioSession

    return AioSession().get_component("data_loader")


def parse_s3_time(stated: str | float) -> datetime:
    """Botocore's own parser guesses at the format, which takes most of the time needed to list a bucket."""
    from botocore.utils import parse_timestamp  # type: ignore[import-untyped]

    if isinstance(stated, str) and stated.endswith(("Z", " GMT")):
        with suppress(ValueError):
            return datetime.fromisoformat(stated) if stated.endswith("Z") else parsedate_to_datetime(stated)
    return cast(datetime, parse_timestamp(stated))


def _code(error: BaseException) -> str | None:
    """The server's own name for an error, which s3fs turns into a vaguer `OSError`."""
    if answer := getattr(error, "response", None):
        return str(answer.get("Error", {}).get("Code"))
    return _code(error.__cause__) if error.__cause__ else None
