"""Access control for the review server: same-origin loopback requests, or an access token."""

import re
import secrets

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK_HOST_PATTERN = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_SECURITY_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class AccessControlMiddleware:
    """ASGI middleware that rejects unauthorised requests and adds security headers.

    If `token` is None, the Host header must be a loopback name, which prevents DNS rebinding.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        if scope["type"] == "http":
            await (self._intercept_request(Request(scope)) or self._app)(
                scope, receive, send_with_headers
            )

    def _intercept_request(self, request: Request) -> Response | None:
        """Return a rejection or a redirect, or None if `request` may reach the application."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Cross-origin requests are rejected.", 403)
        if self._token is None:
            rejection = PlainTextResponse("The Host header must be a loopback name.", 403)
            return None if _LOOPBACK_HOST_PATTERN.fullmatch(host) else rejection
        # Browsers share cookies between ports, so the cookie name includes the port.
        cookie_name = f"spanferry-{request.scope['server'][1]}"
        if self._is_valid_token(request.query_params.get("token")):
            redirect = RedirectResponse("/", 303)
            redirect.set_cookie(cookie_name, self._token, httponly=True, samesite="lax")
            return redirect
        if self._is_valid_token(request.cookies.get(cookie_name)):
            return None
        return PlainTextResponse(
            "The access token is missing or invalid. Open the full URL that the server printed.",
            401,
        )

    def _is_valid_token(self, candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(), (self._token or "").encode())
