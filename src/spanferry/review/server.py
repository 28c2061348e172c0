"""The HTTP server: the page's static files, and a `ReviewService` under `/api`."""

import errno
import ipaddress
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from spanferry.core.errors import InputError, OutputError, SpanferryError
from spanferry.review import messages
from spanferry.review.access_control import AccessControlMiddleware
from spanferry.review.service import ReviewService

DEFAULT_PORT = 8642

_MAX_REQUEST_BYTES = 1 << 20
_STATIC_DIRECTORY = Path(__file__).with_name("static")
# `mimetypes` is not used: on Windows, it often maps .js to a type that browsers reject.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def create_app(service: ReviewService, token: str | None) -> ASGIApp:
    """Return the ASGI application. API calls take and return JSON; errors are plain text."""
    endpoints_by_name: dict[str, tuple[Callable[[Any], object], type]] = {
        "get_session_config": (lambda _: service.session_config, dict),
        "get_item": (service.get_item, messages.ItemRequest),
        "submit_answer": (service.submit_answer, messages.AnswerRequest),
        "check_label": (service.check_label, messages.LabelRequest),
        "preview_propagation": (service.preview_propagation, messages.PageRequest),
        "propagate_decision": (service.propagate_decision, messages.PropagationRequest),
        "undo_last_action": (service.undo_last_action, messages.ReviewerRequest),
        "restore_skipped_items": (service.restore_skipped_items, messages.ReviewerRequest),
        "list_lexicon_entries": (service.list_lexicon_entries, messages.PageRequest),
        "submit_lexicon_edit": (service.submit_lexicon_edit, messages.LexiconEditRequest),
    }
    static_paths_by_name = {
        file_path.name: file_path
        for file_path in _STATIC_DIRECTORY.iterdir()
        if file_path.suffix in _MEDIA_TYPES
    }
    lock = threading.Lock()

    def call_endpoint(name: str, body: bytes) -> Response:
        handle_request, request_type = endpoints_by_name[name]
        try:
            request: object = msgspec.json.decode(body, type=request_type)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            return PlainTextResponse(f"The request is malformed: {error}.", 400)
        try:
            with lock:
                return Response(
                    msgspec.json.encode(handle_request(request)), media_type="application/json"
                )
        except SpanferryError as error:
            return PlainTextResponse(str(error), 500 if isinstance(error, OutputError) else 409)

    async def handle_api_request(request: Request) -> Response:
        if request.path_params["name"] not in endpoints_by_name:
            return PlainTextResponse("Not found.", 404)
        if not request.headers.get("content-type", "").startswith("application/json"):
            return PlainTextResponse("Content-Type must be application/json.", 415)
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_REQUEST_BYTES:
                return PlainTextResponse(
                    f"The request body exceeds {_MAX_REQUEST_BYTES:,} bytes.", 413
                )
        return await run_in_threadpool(call_endpoint, request.path_params["name"], body)

    def serve_static_file(request: Request) -> Response:
        if (
            file_path := static_paths_by_name.get(request.path_params.get("name", "index.html"))
        ) is None:
            return PlainTextResponse("Not found.", 404)
        return Response(file_path.read_bytes(), media_type=_MEDIA_TYPES[file_path.suffix])

    routes = [
        Route("/api/{name}", handle_api_request, methods=["POST"]),
        Route("/", serve_static_file),
        Route("/{name}", serve_static_file),
    ]
    return AccessControlMiddleware(Starlette(routes=routes), token)


class ReviewServer:
    """A listening socket and its URL. A non-loopback address requires an access token."""

    def __init__(self, host: str, port: int | None) -> None:
        try:
            self._socket = _bind_socket(host, port)
        except (OSError, OverflowError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(
                f"cannot listen on this address ({reason}). Check `host` and `port`.",
                host,
                port,
                code="bind_failed",
            ) from None
        bound_host, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound_host)
        self.token = None if address.is_loopback else secrets.token_urlsafe(24)
        url_host = f"[{address}]" if address.version == 6 else str(address)
        self.url = f"http://{socket.gethostname() if address.is_unspecified else url_host}:{port}/"
        self.url += f"?token={self.token}" if self.token else ""

    def serve(self, service: ReviewService) -> None:
        """Handle requests until the process is interrupted."""
        config = uvicorn.Config(
            create_app(service, self.token),
            log_config=None,
            log_level="error",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([self._socket])

    def close(self) -> None:
        """Close the socket."""
        self._socket.close()


def _bind_socket(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        server_socket = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family
        )
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _bind_socket(host, 0)
        raise
    # Connections inherit TCP_NODELAY. Without it, each response body is delayed by 40 ms.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket
