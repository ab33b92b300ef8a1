"""Requests to an HTTP server, which may or may not be `embstore serve`."""

import io
import time
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import httpx
import numpy as np

from embstore.schemas.errors import StoreError
from embstore.schemas.manifest import MANIFEST
from embstore.store.backends import protocol
from embstore.store.format.statistics import Floats

_PAUSES = (0.2, 0.4, 0.8, 1.6)
"""Seconds before each further attempt."""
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
        answer = server._send("GET", MANIFEST, {"Range": "bytes=0-0"}, _GREETING)
        if (
            answer.status_code == 401
            and answer.headers.get("WWW-Authenticate") == protocol.CHALLENGE
        ):
            server = replace(server, wants_token=True)
            answer = server._send("GET", MANIFEST, {"Range": "bytes=0-0"}, _GREETING)
        is_ours = answer.headers.get(protocol.SERVICE_HEADER) == protocol.SERVICE_VERSION
        if is_ours and answer.status_code in (400, 401):
            raise server._refusal(answer)
        return replace(server, has_ranges=answer.status_code != 200, pools=is_ours)

    def headers(self) -> dict[str, str]:
        token = protocol.bearer_token() if self.wants_token else None
        return {"Authorization": f"Bearer {token}"} if token else {}

    def pool(self, request: protocol.SpanRequest, shape: tuple[int, ...]) -> Floats:
        json = {"Content-Type": "application/json"}
        answer = self._send("POST", "spans", json, _POOLING, request.model_dump_json())
        if answer.status_code != 200:
            raise self._refusal(answer)
        try:
            vectors = np.lib.format.read_array(io.BytesIO(answer.content), allow_pickle=False)
            if vectors.shape == shape and vectors.dtype == np.float32:
                return vectors
        except (ValueError, MemoryError):
            pass
        raise StoreError(f"{self.url} sent something other than the vectors asked for. Try again.")

    def _send(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        timeout: httpx.Timeout,
        body: str | None = None,
    ) -> httpx.Response:
        for pause in (0, *_PAUSES):
            time.sleep(pause)
            try:
                answer = _session().request(
                    method,
                    f"{self.url}/{path}",
                    headers=headers | self.headers(),
                    content=body,
                    timeout=timeout,
                )
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                cause = str(error) or type(error).__name__
                if "CERTIFICATE_VERIFY_FAILED" in cause:  # Another attempt would not help.
                    cause += ". To trust a certificate of your lab's own, name it in SSL_CERT_FILE"
                    break
                continue
            if answer.status_code not in _TRANSIENT:
                return answer
            cause = f"the server answers {answer.status_code}"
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


def _without_token(text: str) -> str:
    token = protocol.bearer_token()
    return text.replace(token, "[token]") if token else text


@cache
def _session() -> httpx.Client:
    # httpx drops the Authorization header when a redirect leads to another origin.
    return httpx.Client(follow_redirects=True, headers={"Accept-Encoding": "identity"})
