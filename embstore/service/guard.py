"""Who may talk to the service."""

import secrets
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Self

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from embstore.schemas.errors import InputError
from embstore.store.backends import protocol

_SHORTEST_TOKEN = 16
_ON_EVERY_ANSWER = {
    protocol.SERVICE_HEADER: protocol.SERVICE_VERSION,
    "Cache-Control": "private, no-cache",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    names: frozenset[str] = frozenset()
    """Beside loopback, the names under which the service is reached. Empty if it is private."""
    token: str | None = field(default=None, repr=False)

    @classmethod
    def for_address(cls, host: str, other_names: Collection[str]) -> Self:
        """Another name on a loopback address means a proxy in front, so it needs a token too."""
        token = protocol.bearer_token()
        if is_loopback(host) and not other_names:
            return cls(token=token)
        if len(token or "") < _SHORTEST_TOKEN:
            raise InputError(
                "Other machines could read the store at this address, so it needs a token of "
                f"{_SHORTEST_TOKEN} characters or more. "
                "Set EMBSTORE_TOKEN, for example to the output of: openssl rand -hex 32"
            )
        names = (host, socket.gethostname(), *other_names)
        return cls(frozenset(name.lower() for name in names), token)

    def refusal(self, headers: Headers) -> Response | None:
        if not self._knows(headers.get("Host", "")):
            message = "The service does not answer to this name. Start it with --allow-host NAME.\n"
            return PlainTextResponse(message, 400)
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.encode(), self.token.encode())
        ):
            message = "Send the token as: Authorization: Bearer TOKEN\n"
            return PlainTextResponse(message, 401, {"WWW-Authenticate": protocol.CHALLENGE})
        return None

    def _knows(self, header: str) -> bool:
        """A web page can point a name of its own at this machine, but not an address."""
        name = header[1:].partition("]")[0] if header[:1] == "[" else header.partition(":")[0]
        name = name.lower()
        return is_loopback(name) or name in self.names or (bool(self.names) and _is_address(name))


@dataclass(frozen=True)
class Guard:
    """ASGI middleware that turns away what `access` refuses, and adds headers to each answer."""

    app: ASGIApp
    access: Access
    headers: Mapping[str, str] = field(default_factory=dict)
    """For every answer, beside the service's own."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({**_ON_EVERY_ANSWER, **self.headers})
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self.access.refusal(Headers(scope=scope))
        await (refusal or self.app)(scope, receive, send_with_headers)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def is_loopback(name: str) -> bool:
    return name == "localhost" or (_is_address(name) and ip_address(name).is_loopback)
