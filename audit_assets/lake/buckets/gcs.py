"""Google Cloud Storage."""

import io
import logging
import os
import sys
from datetime import datetime
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import msgspec

from audit_assets.lake.buckets.bucket import DENIED, Bucket, Held, age_s, in_ranges

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem


class Gcs(Bucket):
    extra = "gcs"

    def connect(self) -> "AbstractFileSystem":
        # Or it asks the metadata server what it runs on, and tells Google. It has no other switch.
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
        # It would log what our own one line then says.
        logging.getLogger("gcsfs").setLevel(logging.CRITICAL)
        # The package's default class is experimental, and asks another service about each bucket.
        from gcsfs.core import GCSFileSystem

        token = "anon" if os.environ.get("STORAGE_EMULATOR_HOST") else "google_default"
        return GCSFileSystem(token=token, use_listings_cache=False, skip_instance_cache=True)

    def require(self, name: str) -> None:
        self.fs.call("GET", "b/{}/o", name, maxResults=1)

    def stamp(self, about: dict[str, Any]) -> tuple[datetime, str]:
        return about["mtime"], about["generation"]

    def open(self, url: str) -> IO[bytes]:
        about = self._about(url)[0]
        fetch = partial(self.fs.cat_file, url, generation=about["generation"])
        # Such an object is served decompressed, and only whole.
        return io.BytesIO(fetch()) if about.get("contentEncoding") == "gzip" else in_ranges(fetch, int(about["size"]))

    def look(self, url: str) -> Held:
        about, date = self._about(url)
        owner = (about.get("metadata") or {}).get("owner")
        return Held(about["generation"], owner, age_s(datetime.fromisoformat(about["updated"]), date))

    def put_over(self, version: str | None, url: str, content: bytes, metadata: dict[str, str]) -> str | None:
        from fsspec.asyn import sync
        from gcsfs.core import simple_upload
        from gcsfs.retry import GenerationMismatchError

        upload = partial(simple_upload, self.fs, *_parts(url), content, metadata, if_generation_match=int(version or 0))
        try:
            written = sync(self.fs.loop, upload)
        except (FileExistsError, GenerationMismatchError):
            return None
        return str(written["generation"])

    @staticmethod
    def is_own(error: Exception) -> bool:
        return "gcsfs" in sys.modules and type(error).__module__.startswith(("gcsfs", "google.auth", "aiohttp"))

    @staticmethod
    def refusal(error: Exception) -> str | None:
        return DENIED if str(error).startswith("Forbidden") else None

    @staticmethod
    def advice(error: Exception) -> str:
        if type(error).__module__.startswith("google.auth") or getattr(error, "code", None) == 401:
            return "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."
        if Gcs.refusal(error):
            return "Check your account's roles on the bucket."
        if isinstance(error, FileNotFoundError):
            return "Check the bucket's name. If an object was replaced while it was being read, run again."
        return "Check the bucket's name and the network."

    def _about(self, url: str) -> tuple[dict[str, Any], str]:
        headers, content = self.fs.call("GET", "b/{}/o/{}", *_parts(url))
        return msgspec.json.decode(content), headers["Date"]


def _parts(url: str) -> tuple[str, str]:
    name, _, key = url.partition("://")[2].partition("/")
    return name, key
