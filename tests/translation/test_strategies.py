"""Translation strategies, with the real projector and a stub engine."""

import pytest

import spanferry
from spanferry import Record, Span
from spanferry.core.errors import ModelError
from spanferry.translation.engines.base import EngineProfile, TranslationResponse
from support.errors import raises_error
from support.event_projections import make_event_record, summarize_events
from support.inline_markup import get_mentions, parse_record

pytestmark = pytest.mark.model

SOURCE = parse_record("[Angela Merkel|PER] visited [Germany|LOC] on Monday.")
UNMARKED_RESPONSES = {SOURCE.text: "Angela Merkel visitó Alemania el lunes."}
TAGGED_TEXT = "<x1>Angela Merkel</x1> visited <x2>Germany</x2> on Monday."
EXPECTED_MENTIONS = [("Angela Merkel", "PER"), ("Alemania", "LOC")]
TAG_OPTIONS = {"engine": "apertium", "marker_style": "tags"}


@pytest.fixture
def responses(monkeypatch):
    """A stub engine, as a dict from request text to response. Other texts raise KeyError."""

    class StubEngine(dict):
        profile = EngineProfile(
            name="a stub engine",
            identity=None,
            licence="Its terms are <strict>",
            max_batch_texts=3,
            max_batch_characters=1000,
            max_text_characters=1000,
        )

        def translate(self, texts):
            return [
                self[text]
                if isinstance(self[text], TranslationResponse)
                else TranslationResponse(self[text])
                for text in texts
            ]

    engine = StubEngine()
    monkeypatch.setattr("spanferry.translation.translator.open_engine", lambda *_: engine)
    return engine


def test_default_strategy_translates_unmarked_sentence(translate, responses):
    responses |= UNMARKED_RESPONSES
    [record] = translate([SOURCE], engine="apertium").records
    assert (get_mentions(record), record.source, record.id, record.complete) == (
        EXPECTED_MENTIONS,
        SOURCE,
        "1",
        True,
    )


def test_markers_confirmed_by_projector_have_high_confidence(translate, responses):
    responses[TAGGED_TEXT] = "<x1>Angela Merkel</x1> visitó <x2>Alemania</x2> el lunes."
    [record] = translate([SOURCE], **TAG_OPTIONS).records
    assert (record.text, get_mentions(record), record.complete) == (
        UNMARKED_RESPONSES[SOURCE.text],
        EXPECTED_MENTIONS,
        True,
    )
    assert [(span.origin, span.source) for span in record.spans] == [
        ("marker", span) for span in SOURCE.spans
    ]
    assert min(span.confidence for span in record.spans) > 0.9


def test_marker_with_different_boundaries_is_kept_with_low_confidence(translate, responses):
    responses[TAGGED_TEXT] = "El lunes <x1>Angela Merkel</x1> <x2>visitó Alemania</x2>."
    [record] = translate([SOURCE], **TAG_OPTIONS).records
    span = record.spans[1]
    assert (record.text_of(span), record.text_of(span.alternatives[0])) == (
        "visitó Alemania",
        "Alemania",
    )
    assert 0.5 <= span.confidence < 0.6


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("<x1>Angela Merkel</x1> fue a Alemania.", "lost"),
        ("<x2>Angela Merkel</x2> visitó <x1>Alemania</x1> el lunes.", "swapped"),
        ("<x1>Angela Merkel</x1> visitó Alemania el <x2>lunes</x2>.", "misplaced"),
        ("", "lost"),
    ],
)
def test_damaged_markers_fall_back_to_projector_and_are_flagged(
    translate, responses, response, reason
):
    responses |= UNMARKED_RESPONSES | {TAGGED_TEXT: response}
    result = translate([SOURCE], **TAG_OPTIONS)
    [record] = result.records
    assert (record.text, get_mentions(record), record.flags) == (
        UNMARKED_RESPONSES[SOURCE.text],
        EXPECTED_MENTIONS,
        ("markers_damaged",),
    )
    assert {span.origin for span in record.spans} == {"model"}
    assert f"records with damaged markers ({reason}): 1" in result.notes
    assert (result.sentences_out, result.trainable) == (1, 0)


def test_probe_falls_back_to_brackets_and_projector_assigns_them(translate, responses):
    responses[TAGGED_TEXT] = "x1>Angela Merkel/x1> visitó x2>Alemania/x2> el lunes."
    responses["[Angela Merkel] visited [Germany] on Monday."] = (
        "El lunes, [Alemania] recibió a [Angela Merkel]."
    )
    result = translate([SOURCE], engine="apertium", strategy="markers")
    assert (get_mentions(result.records[0]), result.complete) == (EXPECTED_MENTIONS[::-1], 1)
    assert "brackets are used: intact in 1 of 1 probe sentences" in result.notes


@pytest.mark.parametrize(
    "source",
    [
        Record("Angela Merkel visited [sic] Germany.", spans=(Span(28, 35, "LOC"),)),
        Record("The Bank of Germany shut.", spans=(Span(4, 19, "ORG"), Span(12, 19, "LOC"))),
    ],
)
def test_unmarkable_record_is_projected_without_flag(translate, responses, source):
    responses["Angela Merkel visited [sic] Germany."] = "Angela Merkel visitó [sic] Alemania."
    responses["The Bank of Germany shut."] = "El Banco de Alemania cerró."
    [record] = translate([source], engine="apertium", marker_style="brackets").records
    assert (record.text, record.complete) == (responses[source.text], True)
    assert get_mentions(record)[-1] == ("Alemania", "LOC")


def test_strict_placeholders_drop_and_list_failed_records(translate, responses):
    responses |= {
        "[*1*] visited [*2*] on Monday.": "El lunes, [*2*] recibió a [*1*].",
        "Angela Merkel": "Ángela Merkel.",
        "Germany": "Alemania",
        "We love [*1*].": "Lo amamos.",
        "It rained.": "Llovió.",
    }
    sources = [SOURCE, parse_record("We love [Germany|LOC].", id="b"), parse_record("It rained.")]
    result = translate(sources, engine="apertium", strategy="placeholders", strict=True)
    assert [(record.id, record.text, get_mentions(record)) for record in result.records] == [
        (
            "1",
            "El lunes, Alemania recibió a Ángela Merkel.",
            [EXPECTED_MENTIONS[1], ("Ángela Merkel", "PER")],
        ),
        ("3", "Llovió.", []),
    ]
    summary = result.to_dict()
    assert summary["dropped"] == [
        {"number": 2, "id": "b", "reason": "markers_damaged", "text": "We love Germany."}
    ]
    assert (summary["sentences"], summary["mean_length"]) == (
        {"in": 3, "out": 2},
        {"in": 4.67, "out": 5.5},
    )
    assert summary["labels"] == {"LOC": {"in": 2, "out": 1}, "PER": {"in": 1, "out": 1}}
    assert "Dropped record 2 (markers_damaged): We love Germany." in str(result)


@pytest.mark.parametrize(("clitics", "expected"), [("whole", "n'Abuja"), ("split", "Abuja")])
def test_markers_respect_clitics_option(translate, responses, clitics, expected):
    responses["He lives in <x1>Abuja</x1>."] = "O bi n'<x1>Abuja</x1>."
    [record] = translate(
        [parse_record("He lives in [Abuja|LOC].")],
        target_language="ig",
        clitics=clitics,
        **TAG_OPTIONS,
    ).records
    assert get_mentions(record) == [(expected, "LOC")]


def test_markers_create_token_boundaries_in_unspaced_script(translate, responses):
    responses["He is <x1>Chinese</x1>."] = "他是<x1>中国</x1>人。"
    [record] = translate(
        [parse_record("He is [Chinese|MISC].")], target_language="zh", **TAG_OPTIONS
    ).records
    assert (get_mentions(record), "中国" in record.words) == ([("中国", "MISC")], True)


@pytest.mark.parametrize(
    ("response", "flags"),
    [
        (TranslationResponse(""), ("empty",)),
        (TranslationResponse("Angela Merkel visitó", ("cut_short",)), ("cut_short",)),
        (TranslationResponse("Angela Merkel visitó Alemania" + " el lunes" * 20), ("odd_length",)),
        (TranslationResponse("el lunes " * 2000), ("too_long", "empty")),
        (
            TranslationResponse("Angela Merel visitó Alemania el lunes.", unknown_characters="k"),
            ("unknown_token",),
        ),
        (TranslationResponse("Angela Merkel visitó Alemania el lunes", unknown_characters="."), ()),
    ],
)
def test_omitted_or_hallucinated_text_is_flagged(translate, responses, response, flags):
    responses[SOURCE.text] = response
    [record] = translate([SOURCE], engine="apertium", strategy="align").records
    assert (record.flags, len(record.spans) + len(record.unplaced)) == (flags, 2)


def test_unchanged_sentence_is_flagged_as_untranslated(translate, responses):
    sources = [
        parse_record("They all want to see [Germany|LOC]."),
        parse_record("[Angela Merkel|PER], Berlin"),
    ]
    responses |= {source.text: source.text for source in sources}
    records = translate(sources, engine="apertium", strategy="align").records
    assert [record.flags for record in records] == [("untranslated",), ()]


def test_unknown_character_is_detected_in_decomposed_span(translate, responses):
    source = parse_record("[Erdog\u0306an|PER] went home.")
    responses[source.text] = TranslationResponse("Erdoan fue a casa.", unknown_characters="ğ")
    [record] = translate([source], engine="apertium", strategy="align").records
    assert record.flags == ("unknown_token",)


def test_strict_keeps_existing_output_if_all_records_are_dropped(translate, responses, tmp_path):
    responses[TAGGED_TEXT] = "Nada."
    (output_path := tmp_path / "es.conll").write_text("earlier")
    with raises_error("all_records_dropped", ModelError, match=r"\(1 markers_damaged\)"):
        translate([SOURCE], output_path, strict=True, **TAG_OPTIONS)
    assert output_path.read_text() == "earlier"


def test_entity_omitted_from_translation_stays_unplaced(translate, responses):
    responses["The teacher bought bread in Uppsala."] = "La maestra compró pan."
    source = parse_record("The teacher bought bread in [Uppsala|LOC].")
    result = translate([source], engine="apertium", strategy="align")
    assert (result.records[0].spans, result.trainable, result.complete) == ((), 1, 0)


@pytest.mark.parametrize("options", [TAG_OPTIONS, {"engine": "apertium"}])
def test_events_are_projected(translate, responses, options):
    source = make_event_record("Angela Merkel visited Germany", visited={"agent": "Angela Merkel"})
    responses[source.text] = "Angela Merkel visitó Alemania"
    responses["<x1>Angela Merkel</x1> <x2>visited</x2> Germany"] = (
        "<x1>Angela Merkel</x1> <x2>visitó</x2> Alemania"
    )
    result = translate([source], **options)
    assert summarize_events(result.records[0]) == {"visitó": {"agent": "Angela Merkel"}}
    assert (result.complete, result.to_dict()["placed_events"]) == (1, 1)


def test_dataset_card_names_engine_and_licence(translate, responses, tmp_path):
    sources = [parse_record(f"[Germany|LOC] won {game_count} games.") for game_count in range(10)]
    responses |= {
        source.text: f"Alemania ganó {game_count} partidos."
        for game_count, source in enumerate(sources)
    }
    result = translate(sources, tmp_path / "es.conll", engine="apertium", strategy="align")
    assert "Its terms are <strict>" in result.notes
    spanferry.split(tmp_path / "es.conll", tmp_path / "data")
    assert (
        "- 10 records were translated from en to es with a stub engine. "
        "Its terms are &#60;strict&#62;." in (tmp_path / "data/README.md").read_text()
    )
