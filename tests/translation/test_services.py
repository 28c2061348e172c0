"""The vendors' clients, against mock servers that enforce the documented limits and errors."""

import html
import json
import re
import traceback

import pytest

from spanferry import Record, Span
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import ModelError, UsageError
from spanferry.translation.client import CachingTranslationClient
from spanferry.translation.engines import google
from spanferry.translation.engines.base import TranslationResponse
from spanferry.translation.engines.registry import open_engine
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record

API_KEY = "made-up-key-0123456789"
SENTENCES = [f"Sentence number {number}." for number in range(300)]


class MockService:
    """A service that translates by prepending "Hola".

    `queued_responses` are returned first; a None entry gives a normal response.
    """

    def __init__(self):
        self.queued_responses, self.billed_texts, self.requests = [], [], []

    def __call__(self, path, headers, body):
        key = headers["x-goog-api-key"] or headers["Authorization"].removeprefix("Bearer ")
        if key != API_KEY:
            return make_error(401, f"Incorrect key: {key}")
        if "/languages" in path:
            return 200, {
                "data": {
                    "languages": [{"language": code} for code in ("en", "es", "zh-CN", "zh-TW")]
                }
            }
        self.requests.append(request := json.loads(body))
        if self.queued_responses and (queued_response := self.queued_responses.pop(0)):
            return queued_response
        return (
            self.handle_chat(request)
            if "/chat/" in path
            else self.handle_google(request, len(body))
        )

    def handle_google(self, request, body_size):
        if len(request["q"]) > 128 or body_size > 100_000:
            return make_error(400, "Too many text segments, or too large a request")
        self.billed_texts += request["q"]
        texts = request["q"]
        if request["format"] != "text":  # HTML is the default: "<...>" is parsed as a tag
            texts = [
                "".join(
                    part * bool(re.fullmatch(r"</?x\d+>", part))
                    if part.startswith("<")
                    else html.escape(html.unescape(part))
                    for part in re.split("(<[^>]*>)", text)
                )
                for text in texts
            ]
        return 200, {
            "data": {"translations": [{"translatedText": f"Hola {text}"} for text in texts]}
        }

    def handle_chat(self, request):
        self.billed_texts.append(text := request["messages"][-1]["content"])
        return make_completion(f"Hola {text}\n")


def make_error(status, message, **fields):
    return status, {"error": {"code": status, "message": message, **fields}}


def make_completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"index": 0, "finish_reason": finish_reason, "message": message}]}


@pytest.fixture
def service(start_mock_server, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", API_KEY)
    monkeypatch.setenv("OPENAI_API_KEY", f"{API_KEY}\n")
    monkeypatch.setattr(
        "spanferry.translation.engines.google.RETRY_BACKOFF_SECONDS",
        {"initial": 0.001, "maximum": 0.002, "timeout": 2},
    )
    mock_service = MockService()
    url = start_mock_server(mock_service)
    mock_service.options = {"google": {"url": url}, "openai": {"url": f"{url}/v1", "model": "tiny"}}

    def send_texts(engine, texts, target_language="es"):
        client = CachingTranslationClient(
            open_engine(engine, mock_service.options[engine], "en", target_language)
        )
        return list(client.translate(texts, Diagnostics()).values())

    mock_service.send_texts = send_texts
    return mock_service


@pytest.mark.model
@pytest.mark.parametrize("engine", ["google", "openai"])
@pytest.mark.parametrize("strategy", ["align", "markers", "placeholders"])
def test_special_characters_reach_service_unchanged(service, translate, engine, strategy):
    text = 'O\'Neil & Sons <Ltd> wrote "&amp;" [sic] [*1*] to Ada'
    source = Record(text, spans=(Span(0, 19, "ORG"), Span(len(text) - 3, len(text), "PER")))
    options = {"engine": engine, "engine_options": service.options[engine], "strategy": strategy}
    [record] = translate([source], **options).records
    assert record.text.replace("Hola ", "") == text
    assert get_mentions(record)[1][0].endswith("Ada")
    if strategy == "markers":
        assert get_mentions(record) == [("O'Neil & Sons <Ltd>", "ORG"), ("Ada", "PER")]


def test_google_requests_are_batched_in_order(service):
    texts = [*SENTENCES, "𠮷" * 4_000, "word 😀& " * 3_000 + "end"]
    responses = service.send_texts("google", texts, target_language="zh")
    assert [response.text.replace("Hola ", "") for response in responses] == texts
    assert {request["target"] for request in service.requests} == {"zh-CN"}


@pytest.mark.parametrize(
    "queued_response",
    [
        make_error(429, "Too many requests"),
        make_error(403, "User Rate Limit Exceeded"),
        make_error(503, "Unavailable"),
        (200, {"data": {"translations": [{"translatedText": "only one"}]}}),
        (200, {"data": None}),
        (200, b'{"data": {"transl'),
    ],
)
def test_google_retries_transient_errors(service, queued_response):
    service.queued_responses = [None, queued_response, queued_response]
    assert [response.text for response in service.send_texts("google", SENTENCES)] == [
        f"Hola {text}" for text in SENTENCES
    ]
    assert service.billed_texts == SENTENCES


def test_google_retries_stop_at_timeout(service):
    google.RETRY_BACKOFF_SECONDS["timeout"] = 0.05
    service.queued_responses = [make_error(429, "Too many requests")] * 10_000
    with raises_error("engine_failed", ModelError, match=r"Too many requests.* try again later"):
        service.send_texts("google", ["Hello."])


@pytest.mark.parametrize(
    ("engine", "quota_error", "texts"),
    [
        ("google", make_error(403, "Daily Limit Exceeded"), SENTENCES),
        (
            "openai",
            make_error(429, "You exceeded your quota", code="insufficient_quota"),
            SENTENCES[:6],
        ),
    ],
)
def test_rerun_after_exhausted_quota_sends_only_uncached_texts(service, engine, quota_error, texts):
    service.queued_responses = [None, *[quota_error] * 100]
    with raises_error("engine_failed", ModelError, match="quota is exhausted"):
        service.send_texts(engine, texts)
    assert 0 < len(service.billed_texts) < len(texts)
    service.queued_responses = []
    assert [response.text for response in service.send_texts(engine, texts)] == [
        f"Hola {text}" for text in texts
    ]
    assert sorted(service.billed_texts) == sorted(texts)


def test_cache_key_includes_language_and_model(service):
    for target_language, model in (("es", "tiny"), ("es", "tiny"), ("fa", "tiny"), ("es", "large")):
        service.options["openai"]["model"] = model
        service.send_texts("openai", ["Hello."], target_language)
    models_and_languages = [
        (request["model"], re.findall("into (\\w+)", request["messages"][0]["content"]))
        for request in service.requests
    ]
    assert models_and_languages == [
        ("tiny", ["Spanish"]),
        ("tiny", ["Persian"]),
        ("large", ["Spanish"]),
    ]


def test_empty_and_truncated_chat_responses_are_not_cached(service):
    service.queued_responses = [
        make_error(429, "Slow down"),
        make_completion(None),
        (200, {"choices": None}),
    ]
    assert service.send_texts("openai", ["Hello."])[0].text == ""
    service.queued_responses = [make_completion("Hola He", "length")]
    [response] = service.send_texts("openai", ["Hello."])  # nothing was cached, so it is resent
    assert (response.text, response.flags) == ("Hola He", ("cut_short",))
    assert service.send_texts("openai", ["Hello."])[0].text == "Hola Hello."


@pytest.mark.parametrize(
    ("server_response", "expected"),
    [
        (make_error(400, "Filtered", code="content_filter"), TranslationResponse("", ("refused",))),
        (make_completion("<think>\nHm.\n</think>\n\nHola."), TranslationResponse("Hola.")),
        (make_completion([{"type": "text", "text": "Hola."}]), TranslationResponse("Hola.")),
    ],
)
def test_chat_refusal_reasoning_and_multipart_responses_are_parsed(
    service, server_response, expected
):
    service.queued_responses = [server_response]
    assert service.send_texts("openai", ["Hello."]) == [expected]


def test_chat_retries_without_rejected_temperature(service):
    service.queued_responses = [make_error(400, "Unsupported value", param="temperature")]
    assert service.send_texts("openai", ["Hello."])[0].text == "Hola Hello."
    assert [request.get("temperature") for request in service.requests] == [0, None]


@pytest.mark.model
@pytest.mark.parametrize(
    ("engine", "variable"), [("google", "GOOGLE_API_KEY"), ("openai", "OPENAI_API_KEY")]
)
def test_api_key_is_absent_from_outputs_and_errors(
    service, translate, tmp_path, monkeypatch, engine, variable
):
    options = {"engine": engine, "engine_options": service.options[engine]}
    result = translate([parse_record("[Ada|PER] left.")], tmp_path / "es.conll", **options)
    file_contents = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert API_KEY not in f"{result} {result.to_dict()} {file_contents}"
    monkeypatch.setenv(variable, wrong_key := "made-up-" + "wrong")
    with raises_error(
        "engine_failed", ModelError, match=f"Incorrect key: \\[key\\].*Check {variable}"
    ) as exception_info:
        service.send_texts(engine, ["Hello."])
    assert wrong_key not in "".join(traceback.format_exception(exception_info.value))


@pytest.mark.model
def test_dry_run_counts_billed_characters_without_sending(service, translate):
    sources = [
        parse_record("[Ada|PER] met [Bob|PER]."),
        parse_record("It rained."),
        parse_record("It rained."),
    ]
    options = {"engine": "google", "engine_options": service.options["google"]}
    for strategy in ("align", "placeholders", "markers"):
        service.billed_texts, service.requests = [], []
        estimate = translate(sources, strategy=strategy, dry_run=True, **options)
        assert not service.requests
        translate(sources, strategy=strategy, **options)
        assert estimate.characters == sum(map(len, service.billed_texts)) > 0
        assert translate(sources, strategy=strategy, dry_run=True, **options).characters == 0


def test_invalid_configuration_is_rejected_before_sending_text(service, monkeypatch):
    with raises_error("unsupported_language", UsageError, match="'ig'.* en, es"):
        service.send_texts("google", ["Hello."], target_language="ig")
    monkeypatch.delenv("GOOGLE_API_KEY")
    with raises_error("missing_credentials", UsageError, match="GOOGLE_API_KEY"):
        service.send_texts("google", ["Hello."])
    service.options["openai"]["url"] = service.options["openai"]["url"].replace(
        "//", "//me:secret@"
    )
    with raises_error("invalid_url", UsageError) as exception_info:
        service.send_texts("openai", ["Hello."])
    assert "secret" not in str(exception_info.value)
    assert not service.requests
