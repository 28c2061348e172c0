"""The server process: access control, request validation and its files."""

import http.client
import json
import sqlite3
from contextlib import closing

import pytest

import spanferry
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.review.paths import get_store_path
from spanferry.review.store import DecisionStore
from support.errors import raises_error
from support.projected_records import make_projected_record, write_projected_file

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.fixture
def projected_path(tmp_path):
    records = [
        make_projected_record(f"[A{index}|PER] came", f"vino A{index}", (f"A{index}", 0.5))
        for index in range(3)
    ]
    return write_projected_file(tmp_path, *records, name="projected.conll")


def send_request(server, url_path, body=None, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request(
            "GET" if body is None else "POST", url_path, body, JSON_HEADERS | headers
        )
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def test_loopback_server_rejects_foreign_headers_and_invalid_requests(
    projected_path, start_review_server
):
    server = start_review_server(projected_path)
    local_host = f"localhost:{server.port}"
    status, _, headers = send_request(server, "/", Host=local_host)
    assert (status, server.query) == (200, "")
    assert "default-src 'self'" in headers["content-security-policy"]
    assert (
        send_request(
            server, "/api/get_session_config", "{}", Host=local_host, Origin=f"http://{local_host}"
        )[0]
        == 200
    )
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example"):
        assert send_request(server, "/", Host=host)[0] == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert send_request(server, "/api/get_session_config", "{}", Origin=origin)[0] == 403
    assert (
        send_request(server, "/api/get_session_config", "{}", **{"Content-Type": "text/plain"})[0]
        == 415
    )
    assert send_request(server, "/..%2Fstore.py")[0] == 404
    assert send_request(server, "/api/get_item", " " * (1 << 20) + "{}")[0] == 413
    for body in ("{", "{}", '{"reviewer": " "}', b'{"reviewer": "\xff"}'):
        assert send_request(server, "/api/get_item", body)[0] == 400

    item = server.call_api("get_item")["item"]
    request = {
        "reviewer": "'; DROP",
        "action_token": "t",
        "pair_key": item["pair_key"],
        "item_key": item["span"]["key"],
    }
    for labeled_range in (None, [0, 99, "PER"], [-2, 3, "PER"], [4, 5, "PER"], [0, 4, "a\nb"]):
        answer = {"verdict": "placed", "labeled_range": labeled_range}
        assert (
            send_request(server, "/api/submit_answer", json.dumps(request | {"answer": answer}))[0]
            == 409
        )
    server.call_api("submit_answer", **request, answer={"verdict": "absent"}, seconds=3)
    assert server.stop()["seconds"] == {"'; DROP": 3}


def test_non_loopback_server_requires_access_token(projected_path, start_review_server):
    server = start_review_server(projected_path, "--host", "0.0.0.0")
    assert (
        send_request(server, "/")[0]
        == send_request(server, "/api/get_session_config?token=%C3%A9", "{}")[0]
        == 401
    )
    assert send_request(server, "/?token=wrong")[0] == 401
    cookie = send_request(server, f"/{server.query}")[2]["set-cookie"].split(";")[0]
    assert send_request(server, "/api/get_session_config", "{}", Cookie=cookie)[0] == 200
    assert (
        send_request(
            server, "/api/get_session_config", "{}", Cookie=cookie, Origin="http://other.example"
        )[0]
        == 403
    )
    with raises_error("bind_failed", InputError):
        spanferry.serve_review(projected_path, port=server.port, browser=False)


def test_disagreement_queue_serves_differing_spans_and_reports_stale_decisions(
    projected_path, start_review_server, create_reviewer
):
    create_reviewer(projected_path).submit_answer()
    remaining_records = [
        make_projected_record(f"[A{index}|PER] came", f"vino A{index}", (f"A{index}", 0.5))
        for index in (1, 2)
    ]
    write_projected_file(projected_path.parent, *remaining_records, name=projected_path.name)
    comparison_path = write_projected_file(
        projected_path.parent,
        remaining_records[0],
        make_projected_record("[A2|PER] came", "vino A2", ("vino", 0.5)),
    )
    server = start_review_server(
        f"{projected_path}.full.jsonl", "--queue", "disagreement", "--rival", comparison_path
    )
    response = server.call_api("get_item")
    assert (response["item"]["span"]["source_form"], response["progress"]["waiting"]) == ("A2", 1)
    count_note, location_note = server.stop()["notes"]
    assert location_note.startswith("not applied: ")
    assert count_note.startswith("stale decisions")


def test_index_is_reused_unless_corrupt(projected_path, create_reviewer):
    create_reviewer(projected_path)
    (index_path,) = projected_path.parent.glob(".*.index")
    original_mtime = index_path.stat().st_mtime_ns
    create_reviewer(projected_path)
    assert index_path.stat().st_mtime_ns == original_mtime
    index_path.write_text("damaged")
    assert create_reviewer(projected_path).get_item_response().item.span.source_form == "A0"


def test_export_rejects_missing_or_invalid_store_and_input_as_output(projected_path, tmp_path):
    output_path = tmp_path / "out.conll"
    with raises_error("store_not_found", InputError):
        spanferry.export_review(projected_path, output_path)
    DecisionStore(get_store_path(projected_path), create=True).close()
    for input_path in (projected_path, get_store_path(projected_path)):
        with raises_error("output_is_input", OutputError):
            spanferry.export_review(
                projected_path, input_path, writing=spanferry.WriteOptions(format="native")
            )
    for pragma, code in [
        ("user_version = 2", "unsupported_version"),
        ("application_id = 1", "invalid_store"),
    ]:
        with closing(sqlite3.connect(get_store_path(projected_path))) as db:
            db.execute(f"PRAGMA {pragma}")
        with raises_error(code, InputError):
            spanferry.export_review(projected_path, output_path)
    with raises_error("invalid_store", InputError):
        spanferry.export_review(projected_path, output_path, store=projected_path)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"queue": "best"}, "invalid_choice"),
        ({"budget": "0"}, "invalid_value"),
        ({"budget": "nan%"}, "invalid_value"),
        ({"reviewer": " "}, "invalid_value"),
        ({"rival": "x"}, "conflicting_parameters"),
    ],
    ids=str,
)
def test_invalid_options_are_rejected_before_creating_files(projected_path, options, code):
    original_files = set(projected_path.parent.iterdir())
    with raises_error(code, UsageError):
        spanferry.serve_review(projected_path, browser=False, **options)
    assert set(projected_path.parent.iterdir()) == original_files


def test_file_without_spans_is_rejected(examples_directory, tmp_path):
    with raises_error("no_spans", InputError):
        spanferry.serve_review(examples_directory / "spanish.txt", store=tmp_path / "s", port=0)
    assert not list(tmp_path.iterdir())
