"""A store behind a URL. Nothing here lists a folder, and no error repeats a credential."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

import tensorstore as ts

from embstore.compute.forks import never_in_a_fork
from embstore.schemas.errors import InputError, StoreError
from embstore.store.backends.client import Server
from embstore.store.backends.storage import Ranges, Storage
from embstore.store.format.chunks import Bytes

RETRIES = {"max_retries": 4, "initial_delay": "0.2s", "max_delay": "3s"}
_REQUESTS_AT_ONCE = 32
_GAP_BYTES = 16 * 1024
"""Between two ranges, this much costs less to fetch than a second request."""
_CURL_LIMITS = {
    "TENSORSTORE_CURL_CONNECT_TIMEOUT_SECONDS": "10",
    "TENSORSTORE_CURL_LOW_SPEED_TIME_SECONDS": "30",
    "TENSORSTORE_CURL_LOW_SPEED_LIMIT_BYTES": "1",
}
_CREDENTIALS = {
    "s3": "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "gs": "GOOGLE_APPLICATION_CREDENTIALS",
}
_PAST_THE_END = ("FAILED_PRECONDITION", "OUT_OF_RANGE")


@dataclass(frozen=True)
class RemoteFiles(Storage):
    """Credentials are looked up at each use, so they do not travel with this."""

    READS_AT_ONCE = 4  # Each waits for an index, and then for its chunks.

    url: str
    server: Server | None = None
    """For http and https."""

    @classmethod
    def at(cls, url: str) -> RemoteFiles:
        url = _checked(url)
        return cls(url, Server.ask(url) if url.startswith("http") else None)

    def describe(self, path: str = "") -> str:
        return f"{self.url}/{path}" if path else self.url

    @property
    def service(self) -> Server | None:
        return self.server if self.server and self.server.pools else None

    def read_all(self, paths: Sequence[str]) -> list[bytes | None]:
        return self._fetch([(path, None) for path in paths])

    def read_into(self, files: Sequence[Ranges], out: Bytes) -> None:
        if self.server and not self.server.has_ranges:
            raise StoreError(
                f"The server of {self.url} does not answer Range requests, which reading features "
                "needs. Serve the folder with `embstore serve`, or with one that does."
            )
        groups = [(each.path, group) for each in files for group in _neighbours(each)]
        requests = [(path, slice(group[0].start, group[-1].stop)) for path, group in groups]
        rest = out.data
        for (path, group), data in zip(groups, self._fetch(requests), strict=True):
            if data is None or len(data) != group[-1].stop - group[0].start:
                raise self.damage(path, "missing" if data is None else "damaged")
            for each in group:
                rest[: len(each)] = memoryview(data)[each.start - group[0].start :][: len(each)]
                rest = rest[len(each) :]

    def _spec(self) -> dict[str, Any]:
        """For tensorstore. It may hold a credential."""
        if self.server:
            headers = [f"{name}: {value}" for name, value in self.server.headers().items()]
            return {"driver": "http", "base_url": f"{self.url}/", "headers": headers}
        scheme, bucket, prefix, _, _ = urlsplit(self.url)
        folder = "".join(f"{name}/" for name in prefix.split("/") if name)
        driver = {"driver": "gcs"} if scheme == "gs" else {"driver": "s3", **_s3_settings()}
        return driver | {"bucket": bucket, "path": folder}

    def _obstacle(self, path: str, error: BaseException) -> StoreError | None:
        """What a tensorstore error means, unless it is that a range passes the end of its file."""
        # Its text can hold request headers, so only its codes are passed on.
        code = str(error).partition(":")[0]
        if code in _PAST_THE_END:
            return None
        if code in ("PERMISSION_DENIED", "UNAUTHENTICATED"):
            where = _CREDENTIALS.get(urlsplit(self.url).scheme, "EMBSTORE_TOKEN")
            return StoreError(
                f"Access to {self.describe(path)} was refused. Check that it exists, and {where}."
            )
        status = re.search(r"(?:http_response_code='|HTTP code )(\d+)", str(error))
        cause = f"the server answers {status[1]}" if status else "there is no answer"
        return StoreError(
            f"{self.describe(path)} cannot be fetched: {cause}. "
            "Check the address and the connection, and try again."
        )

    @never_in_a_fork
    def _fetch(self, requests: Sequence[tuple[str, slice | None]]) -> list[bytes | None]:
        try:
            root = _open(json.dumps(self._spec()))
        except ValueError:
            raise InputError(f"{self.url} is not a valid address. Check its spelling.") from None
        reads = [root.read(self.inside(path), byte_range=span) for path, span in requests]
        contents: list[bytes | None] = []
        for (path, span), read in zip(requests, reads, strict=True):
            if (error := read.exception()) is None:
                result = read.result()
                contents.append(result.value if result.state == "value" else None)
            elif obstacle := self._obstacle(path, error):
                for other in reads:
                    other.cancel()
                raise obstacle
            elif span is None:
                raise self.damage(path, "damaged")
            else:
                contents.append(b"")
        return contents


def _neighbours(ranges: Ranges) -> list[list[range]]:
    """The ranges, in groups that each take one request."""
    groups: list[list[range]] = []
    for start, size in zip(ranges.starts, ranges.sizes, strict=True):
        if not groups or not 0 <= start - groups[-1][-1].stop <= _GAP_BYTES:
            groups.append([])
        groups[-1].append(range(start, start + size))
    return groups


def _checked(url: str) -> str:
    """The URL is not repeated in these errors, since it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        known = parts.scheme in ("s3", "gs", "http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        known = False
    if not known:
        raise InputError("A store's URL is s3://, gs://, http:// or https://, a host and a path.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "A store's URL cannot hold a user, a password or a query, since it is written into "
            "results. Give a token in EMBSTORE_TOKEN, and cloud keys in their usual variables."
        )
    return parts.geturl().rstrip("/")


def _s3_settings() -> dict[str, Any]:
    """From the AWS variables, some of which tensorstore does not read by itself."""
    variable = os.environ.get
    settings: dict[str, Any] = {}
    if variable("AWS_ACCESS_KEY_ID"):  # The default would also log each source that it lacks.
        settings["aws_credentials"] = {"type": "environment"}
    # On AWS itself tensorstore asks for the bucket's region, which may not be the user's.
    if endpoint := variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL"):
        region = variable("AWS_REGION") or variable("AWS_DEFAULT_REGION") or "us-east-1"
        settings |= {"endpoint": endpoint.rstrip("/"), "aws_region": region}
    return settings


@lru_cache(16)
def _open(spec: str) -> ts.KvStore:
    """Kept, since each opening looks up the bucket's region and the credentials anew."""
    return ts.KvStore.open(json.loads(spec), context=_shared_context()).result()


@cache
def _shared_context() -> ts.Context:
    """One for the process, so that the limit on requests holds across its threads."""
    for name, value in _CURL_LIMITS.items():  # tensorstore has no other way to set a timeout.
        os.environ.setdefault(name, value)
    resources: dict[str, Any] = {}
    for driver in ("http", "s3", "gcs"):
        resources[f"{driver}_request_retries"] = RETRIES
        resources[f"{driver}_request_concurrency"] = {"limit": _REQUESTS_AT_ONCE}
    return ts.Context(resources)
