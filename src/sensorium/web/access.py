"""Decides who may reach the page, which can run code.

The token allows everything. Whoever opens an address with it gets a cookie, which for a program allows
reading. But a browser sends a cookie to every port of a host, so any other local server that it visits learns
it. A browser's cookie therefore opens only the static files and the loader: an empty page whose script asks
for the real one with the token, which it keeps where only its own origin can read it.
"""

import hmac
from hashlib import sha256

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
MAX_BODY_BYTES = 2 * 2**20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_NEEDS_TOKEN = (
    "Open the address that `sensorium web` printed, with its token. "
    "The token is new each time that the command starts, so an older address no longer works."
)
_LOADER_PAGE = """<!doctype html>
<meta name="color-scheme" content="light dark">
<noscript>The Sensors page needs JavaScript.</noscript>
<script src="/static/loader.js"></script>
"""


class AccessControl:
    """ASGI middleware that checks the host, origin, size and token, and adds the security headers."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = [name if port == 80 else f"{name}:{port}" for name in (HOST, "localhost")]
        self._cookie_name = f"sensorium-{port}"
        self._programs_cookie, self._browsers_cookie = (
            hmac.new(token.encode(), client, sha256).hexdigest() for client in (b"program", b"browser")
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        added = dict(_HEADERS)
        intercepted = self._intercept(request)
        if not intercepted and _matches(request.query_params.get("token", ""), self._token):
            cookie = self._browsers_cookie if _is_browser(request) else self._programs_cookie
            added["Set-Cookie"] = f"{self._cookie_name}={cookie}; HttpOnly; SameSite=Strict; Path=/"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        await (intercepted or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """The answer to a request that must not reach the app."""
        headers = request.headers
        if (host := headers.get("host")) not in self._hosts:
            return _refusal(403, f"This page answers only as {' or '.join(self._hosts)}.")
        if headers.get("origin") not in (None, f"http://{host}"):
            return _refusal(403, "This page takes no requests from other pages.")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _refusal(
                413, f"A request states its length, which is at most {MAX_BODY_BYTES // 2**20} MiB."
            )

        # Refuse a wrong token even with a valid cookie, or a link could make the page's script store it.
        reads = request.method in ("GET", "HEAD")
        cookie = request.cookies.get(self._cookie_name, "")
        scheme, _, credentials = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            allowed = _matches(credentials.strip(), self._token)
        elif "token" in request.query_params:
            allowed = reads and _matches(request.query_params["token"], self._token)
        elif reads and _matches(cookie, self._browsers_cookie):
            allowed = request.scope["path"].startswith("/static/")
            if not allowed and "text/html" in headers.get("accept", ""):
                return HTMLResponse(_LOADER_PAGE)
        else:
            allowed = reads and _matches(cookie, self._programs_cookie)
        if allowed:
            return None
        return _refusal(401, _NEEDS_TOKEN)


def _is_browser(request: Request) -> bool:
    """Either header is enough: old browsers lack Sec-Fetch-Site, and users can change the User-Agent."""
    return "sec-fetch-site" in request.headers or "Mozilla/" in request.headers.get("user-agent", "")


def _refusal(status: int, text: str) -> Response:
    return PlainTextResponse(f"{text}\n", status, {"WWW-Authenticate": "Bearer"} if status == 401 else {})


def _matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
