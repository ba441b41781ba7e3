"""Azure Blob Storage. A container stands for a bucket, and the environment names its account."""

import os
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any

from audit_assets.errors import AuditError
from audit_assets.lake.buckets.bucket import ARCHIVED, DENIED, REPLACED, Bucket, Held, age_s, in_ranges

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_ACCOUNT = ("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_NAME")
_CONDITION_FAILED = ("ConditionNotMet", "BlobAlreadyExists", "BlobNotFound")
_REFUSALS = {"BlobArchived": ARCHIVED, "BlobBeingRehydrated": ARCHIVED, "AuthorizationPermissionMismatch": DENIED}


class Azure(Bucket):
    extra = "azure"

    def connect(self) -> "AbstractFileSystem":
        from adlfs import AzureBlobFileSystem

        if not any(map(os.environ.get, _ACCOUNT)):
            raise AuditError(f"An az:// location needs a storage account. Set {' or '.join(_ACCOUNT)}.")
        return AzureBlobFileSystem(use_listings_cache=False, skip_instance_cache=True)

    def require(self, name: str) -> None:
        container = self.fs.service_client.get_container_client(name)
        self._wait(lambda: anext(container.list_blobs(results_per_page=1), None))

    def stamp(self, about: dict[str, Any]) -> tuple[datetime, str]:
        return about["last_modified"], about["etag"]

    def open(self, url: str) -> IO[bytes]:
        blob = self._blob(url)
        about = self._wait(blob.get_blob_properties)

        async def fetch(start: int, end: int) -> Any:
            part = await blob.download_blob(start, end - start, decompress=False, **_over(about.etag))
            return await part.readall()

        # A blob that is archived has properties like any other.
        if about.size and about.blob_tier == "Archive":
            self._wait(lambda: fetch(0, 1))
        return in_ranges(lambda start, end: self._wait(lambda: fetch(start, end)), about.size)

    def look(self, url: str) -> Held:
        dates = []

        def note_date(answer: Any) -> None:
            dates.append(answer.http_response.headers["Date"])

        about = self._wait(lambda: self._blob(url).get_blob_properties(raw_response_hook=note_date))
        return Held(about.etag, about.metadata.get("owner"), age_s(about.last_modified, dates[-1]))

    def put_over(self, version: str | None, url: str, content: bytes, metadata: dict[str, str]) -> str | None:
        condition = _over(version) | {"overwrite": True} if version else {"overwrite": False}
        try:
            return str(self._wait(lambda: self._blob(url).upload_blob(content, metadata=metadata, **condition))["etag"])
        except Exception as error:
            if _code(error) in _CONDITION_FAILED:
                return None
            raise

    @staticmethod
    def is_own(error: Exception) -> bool:
        return type(error).__module__.startswith(("azure.", "aiohttp"))

    @staticmethod
    def refusal(error: Exception) -> str | None:
        return _REFUSALS.get(_code(error) or "")

    @staticmethod
    def advice(error: Exception) -> str:
        if _code(error) == "ConditionNotMet":
            return REPLACED
        if isinstance(error, FileNotFoundError):
            return "Check the container's name."
        return "Check the account, your Azure credentials and the network."

    def _blob(self, url: str) -> Any:
        return self.fs.service_client.get_blob_client(*url.partition("://")[2].split("/", 1))

    def _wait(self, request: Callable[[], Awaitable[Any]]) -> Any:
        from azure.core.exceptions import ResourceNotFoundError
        from fsspec.asyn import sync

        async def answer() -> Any:
            return await request()

        try:
            return sync(self.fs.loop, answer)
        except ResourceNotFoundError as error:
            raise FileNotFoundError(error.reason) from error


def _over(etag: str) -> dict[str, Any]:
    from azure.core import MatchConditions

    return {"etag": etag, "match_condition": MatchConditions.IfNotModified}


def _code(error: BaseException) -> str | None:
    """The server's own name for an error."""
    if code := getattr(error, "error_code", None):
        return str(getattr(code, "value", code))
    return _code(error.__cause__) if error.__cause__ else None
