"""Only the browser that opened the printed link gets any data."""

import secrets
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

POLICY = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # No interview stays behind in the browser's cache.
}


@dataclass(frozen=True, repr=False)
class Admission:
    """The link's token is exchanged for a cookie and a key, and a request for data needs both.

    A browser sends the cookie to every port of this machine, also to another user's server.
    The page keeps the key in its storage, which belongs to one port.
    """

    token: str = field(default_factory=secrets.token_urlsafe)
    cookie: str = field(default_factory=secrets.token_urlsafe)
    key: str = field(default_factory=secrets.token_urlsafe)

    def exchange(self, request: Request) -> Response | None:
        if not _same(request.query_params.get("token"), self.token):
            return None
        response = RedirectResponse(f"/?key={self.key}", 303)
        response.set_cookie(_cookie_name(request), self.cookie, httponly=True, samesite="strict")
        return response

    def has_cookie(self, request: Request) -> bool:
        return _same(request.cookies.get(_cookie_name(request)), self.cookie)

    def has_key(self, request: Request) -> bool:
        return _same(request.query_params.get("key"), self.key)

    def refusal(self, request: Request) -> Response | None:
        own = f"http://{request.headers['Host']}"
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("same-site", "cross-site")
        if is_foreign or request.headers.get("Origin", own) != own:
            return PlainTextResponse("Other pages may not use this one.", 403)
        if not (self.has_cookie(request) and self.has_key(request)):
            return PlainTextResponse("Open the link that embstore explore printed.", 401)
        return None


def _cookie_name(request: Request) -> str:
    return f"embstore-{request.scope['server'][1]}"


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), secret.encode())
