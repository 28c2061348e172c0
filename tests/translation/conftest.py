import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import spanferry
from spanferry.translation import cache


@pytest.fixture(autouse=True)
def isolate_translation_cache(tmp_path, monkeypatch):
    """Give each test an empty translation cache, while models stay in the shared cache."""
    monkeypatch.setattr(cache, "get_cache_directory", lambda: tmp_path / "cache")


@pytest.fixture(autouse=True)
def clear_api_keys(monkeypatch):
    for name in (
        "GOOGLE_API_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def share_encoder(request, monkeypatch):
    """In tests with the `model` marker, all translators share one loaded encoder."""
    if request.node.get_closest_marker("model"):
        aligner = request.getfixturevalue("projector").aligner
        monkeypatch.setattr("spanferry.projection.projector.Aligner", lambda *_, **__: aligner)


@pytest.fixture
def translate(tmp_path):
    """Return a function that writes English records to a file and translates it."""

    def translate_records(records, output=None, target_language="es", **options):
        spanferry.write(records, tmp_path / "source.jsonl")
        options = {
            "source_language": "en",
            "target_language": target_language,
            "threads": 1,
        } | options
        return spanferry.translate(tmp_path / "source.jsonl", output, **options)

    return translate_records


@pytest.fixture
def start_mock_server():
    """Return a function that starts a local server and returns its URL.

    The server's responses come from `handle_request(path, headers, body)`.
    """
    servers = []

    def start_server(handle_request):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, payload = handle_request(self.path, self.headers, body)
                response_body = (
                    payload if isinstance(payload, bytes) else json.dumps(payload).encode()
                )
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(response_body)))
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(response_body)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()
