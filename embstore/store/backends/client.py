"""Requests to an HTTP server, which may or may not be `embstore serve`."""

import io
import os
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import httpx
import numpy as np
import tenacity

from embstore.schemas.errors import StoreError
from embstore.schemas.manifest import MANIFEST
from embstore.store.backends import protocol
from embstore.store.format.statistics import Floats

_UNTRUSTED = "CERTIFICATE_VERIFY_FAILED"
_TRANSIENT = (408, 429, 502, 503, 504)
_GREETING = httpx.Timeout(30, connect=10)
_POOLING = httpx.Timeout(600, connect=10)


@dataclass(frozen=True)
class Server:
    """What the server at a store's URL can do, and whether it asked for the token."""

    url: str
    wants_token: bool = False
    has_ranges: bool = True
    pools: bool = False

    @classmethod
    def ask(cls, url: str) -> Self:
        """The token is held back until a server asks for it, so a public store never sees it."""
        server = cls(url)
        answer = server._greet()
        challenge = answer.headers.get("WWW-Authenticate")
        if answer.status_code == 401 and challenge == protocol.CHALLENGE:
            server = replace(server, wants_token=True)
            answer = server._greet()
        is_ours = answer.headers.get(protocol.SERVICE_HEADER) == protocol.SERVICE_VERSION
        if is_ours and answer.status_code in (400, 401):
            raise server._refusal(answer)
        return replace(server, has_ranges=answer.status_code != 200, pools=is_ours)

    def headers(self) -> dict[str, str]:
        token = protocol.bearer_token() if self.wants_token else None
        return {"Authorization": f"Bearer {token}"} if token else {}

    def pool(self, request: protocol.SpanRequest, shape: tuple[int, ...]) -> Floats:
        json = {"Content-Type": "application/json"}
        body = request.model_dump_json()
        answer = self._send("POST", "spans", json, timeout=_POOLING, content=body)
        if answer.status_code != 200:
            raise self._refusal(answer)
        try:
            vectors = np.lib.format.read_array(io.BytesIO(answer.content), allow_pickle=False)
            if vectors.shape == shape and vectors.dtype == np.float32:
                return vectors
        except ValueError, MemoryError:
            pass
        raise StoreError(f"{self.url} sent something other than the vectors asked for. Try again.")

    def _greet(self) -> httpx.Response:
        return self._send("GET", MANIFEST, {"Range": "bytes=0-0"}, timeout=_GREETING)

    def _send(self, method: str, path: str, headers: dict[str, str], **rest: Any) -> httpx.Response:
        url, headers = f"{self.url}/{path}", headers | self.headers()
        try:
            return _request(method, url, headers=headers, **rest)
        except httpx.HTTPStatusError as error:
            cause = f"the server answers {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) or type(error).__name__
        if _UNTRUSTED in cause:
            cause += ". To trust a certificate of your lab's own, name it in SSL_CERT_FILE"
        # Outside the handler: httpx's errors keep their request, and so its token.
        raise StoreError(
            f"{self.url} cannot be reached: {_without_token(cause)}. "
            "Check the address and the connection, and try again."
        )

    def _refusal(self, answer: httpx.Response) -> StoreError:
        if answer.status_code == 401:
            state = "is not the one that it wants" if self.headers() else "is not set"
            return StoreError(f"{self.url} needs a token, and EMBSTORE_TOKEN {state}.")
        return StoreError(f"{self.url} answers: {_without_token(answer.text)[:1000]}")


@tenacity.retry(
    retry=tenacity.retry_if_exception(
        lambda error: isinstance(error, httpx.HTTPError) and _UNTRUSTED not in str(error)
    ),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_exponential(0.2),
    reraise=True,
)
def _request(method: str, url: str, **settings: Any) -> httpx.Response:
    answer = _session(os.getpid()).request(method, url, **settings)
    return answer.raise_for_status() if answer.status_code in _TRANSIENT else answer


def _without_token(text: str) -> str:
    token = protocol.bearer_token()
    return text.replace(token, "[token]") if token else text


@cache
def _session(process: int) -> httpx.Client:
    """A fork that shared its parent's connections could be given another's answer."""
    # httpx drops the Authorization header when a redirect leads to another origin.
    return httpx.Client(follow_redirects=True, headers={"Accept-Encoding": "identity"})
