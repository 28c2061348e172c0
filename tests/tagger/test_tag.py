import json
import shutil
import unicodedata
from pathlib import Path

import pytest
import transformers

import spanferry
from spanferry import Tagger
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, ModelError, OutputError, UsageError
from spanferry.tagger.settings import DEFAULT_TAGGER
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record
from support.tiny_models import save_entity_ruler, save_tiny_encoder

NEWS_SENTENCES = [
    "Angela Merkel met the directors of Siemens in Lagos on Monday.",
    "The United Nations sent Kofi Annan to Geneva.",
    "Nothing happened.",
]


@pytest.fixture(scope="module")
def default_tagger():
    return Tagger()


@pytest.fixture(scope="module")
def ruler_directory(tmp_path_factory):
    label_by_pattern = {"Monday": "DATE", "Lagos": "GPE", "Merkel": "PERSON", "Ada": "PERSON"}
    return save_entity_ruler(tmp_path_factory.mktemp("ruler"), label_by_pattern)


@pytest.mark.model
def test_default_model_matches_transformers_pipeline(default_tagger):
    pipeline = transformers.pipeline("ner", DEFAULT_TAGGER, aggregation_strategy="first")
    for record, entities in zip(
        default_tagger.tag(NEWS_SENTENCES), pipeline(NEWS_SENTENCES), strict=True
    ):
        expected = [(entity["start"], entity["end"], entity["entity_group"]) for entity in entities]
        assert [(span.start, span.end, span.label) for span in record.spans] == expected
        assert all(0.5 < span.confidence <= 1 for span in record.spans)
    assert get_mentions(default_tagger(NEWS_SENTENCES[0])) == [
        ("Angela Merkel", "PER"),
        ("Siemens", "ORG"),
        ("Lagos", "LOC"),
    ]


@pytest.mark.model
def test_hyphenated_name_is_one_span(default_tagger):
    tagged_record = default_tagger("The bank sent Ngozi Okonjo-Iweala to a London - Paris match.")
    assert [name for name, _ in get_mentions(tagged_record)] == [
        "Ngozi Okonjo-Iweala",
        "London",
        "Paris",
    ]


@pytest.mark.model
def test_name_at_end_of_long_text_is_tagged(default_tagger):
    text = "The talks went on and on, and nobody agreed. " * 80 + "Then Angela Merkel left."
    assert get_mentions(default_tagger(text)) == [("Angela Merkel", "PER")]


@pytest.mark.model
def test_spans_cover_whole_words_in_nfd_text(default_tagger):
    text = unicodedata.normalize("NFD", "😀 President José Martínez visited Bogotá.")
    names = [unicodedata.normalize("NFC", name) for name, _ in get_mentions(default_tagger(text))]
    assert names == ["José Martínez", "Bogotá"]


@pytest.mark.model
def test_exclusive_label_comes_from_selected_model(ruler_directory):
    tagger = Tagger([DEFAULT_TAGGER, f"DATE={ruler_directory}"])
    assert [label for _, label in get_mentions(tagger(NEWS_SENTENCES[0]))] == [
        "PER",
        "ORG",
        "LOC",
        "DATE",
    ]
    with raises_error("unknown_label", UsageError, match=r"TIME.*DATE, GPE, PERSON"):
        Tagger(f"TIME={ruler_directory}")


@pytest.mark.model
def test_label_map_applies_and_first_model_has_overlap_priority(ruler_directory, working_directory):
    (working_directory / "news.txt").write_text(NEWS_SENTENCES[0])
    models = [ruler_directory, DEFAULT_TAGGER]
    result = spanferry.tag(
        "news.txt", "out.jsonl", model=models, label_map="ontonotes-to-masakhaner"
    )
    [tagged_record] = spanferry.read("out.jsonl")
    expected = [("Merkel", "PER"), ("Siemens", "ORG"), ("Lagos", "LOC"), ("Monday", "DATE")]
    assert get_mentions(tagged_record) == expected
    assert "spans dropped because they overlap an earlier one: 2" in result.notes


def test_spacy_windows_cover_long_text_and_preserve_tokens(ruler_directory):
    tagged_record = Tagger(ruler_directory)("Ada's friend left Lagos . " * 700)
    assert get_mentions(tagged_record) == [("Ada's", "PERSON"), ("Lagos", "GPE")] * 700


def test_input_tokens_are_preserved_and_add_keeps_input_spans(ruler_directory, working_directory):
    (working_directory / "in.conll").write_text("Ada\tB-X\nleft\tO\nLagos.\tO\n")
    spanferry.tag("in.conll", "new.conll", model=ruler_directory)
    spanferry.tag("in.conll", "more.conll", model=ruler_directory, add=True)
    assert (working_directory / "new.conll").read_text().split()[1::2] == ["B-PERSON", "O", "B-GPE"]
    assert (working_directory / "more.conll").read_text().split()[1::2] == ["B-X", "O", "B-GPE"]


@pytest.mark.parametrize("name", ["raw.conll", "raw.jsonl"])
def test_add_completes_converted_raw_text(ruler_directory, working_directory, name):
    (working_directory / "raw.txt").write_text("Ada left Lagos .\nNobody came .\n")
    spanferry.convert("raw.txt", name)
    spanferry.tag(name, "tagged.jsonl", model=ruler_directory, add=True)
    records = list(spanferry.read("tagged.jsonl"))
    assert [(len(record.spans), record.complete) for record in records] == [(2, True), (0, True)]


def test_add_keeps_unknown_ranges_of_partly_labelled_records(ruler_directory):
    record = spanferry.Record("Obi left Lagos .", unknown=((0, 3),))
    [tagged_record] = Tagger(ruler_directory).tag(record, add=True)
    assert tagged_record.unknown == ((0, 3),)


def test_sentences_option_splits_records(ruler_directory, working_directory):
    (working_directory / "in.txt").write_text(
        "Dr. Ada left the U.S. on Monday. She is in Lagos.\n\nሰላም፡፡ ደህና። ነኝ"
    )
    assert spanferry.tag("in.txt", "lines.jsonl", model=ruler_directory).records == 3
    spanferry.tag("in.txt", "out.jsonl", model=ruler_directory, sentences=True)
    tagged_records = list(spanferry.read("out.jsonl"))
    expected_texts = ["Dr. Ada left the U.S. on Monday.", "She is in Lagos.", "ሰላም፡፡", "ደህና።", "ነኝ"]
    assert [record.text for record in tagged_records] == expected_texts
    assert get_mentions(tagged_records[1]) == [("Lagos", "GPE")]


def test_blank_records_and_tokens_are_preserved(fast_training_result):
    record_with_blank_token = spanferry.Record("Ada  left Kano", ((0, 3), (4, 4), (5, 9), (10, 14)))
    tagged_records = list(
        Tagger(fast_training_result.folder).tag(["", record_with_blank_token, " "])
    )
    assert [get_mentions(record) for record in tagged_records] == [
        [],
        [("Ada", "PER"), ("Kano", "LOC")],
        [],
    ]
    assert tagged_records[1].tokens == record_with_blank_token.tokens


def test_output_is_independent_of_thread_count_and_batch(fast_training_result, toy_splits):
    records = toy_splits[0] * 2
    single_threaded, multi_threaded = (
        list(Tagger(fast_training_result.folder, threads=thread_count).tag(records))
        for thread_count in (1, 3)
    )
    assert single_threaded == multi_threaded
    assert get_mentions(Tagger(fast_training_result.folder)(records[7])) == get_mentions(
        single_threaded[7]
    )


@pytest.mark.slow
@pytest.mark.parametrize("fixture_name", ["fast_training_result", "finetune_training_result"])
def test_trained_models_tag_without_torch(fixture_name, request, working_directory):
    (working_directory / "in.txt").write_text("Ngozi Eze went to Accra today .\n")
    model_directory = request.getfixturevalue(fixture_name).folder
    result = run_cli(
        "tag in.txt -o out.conll --json --model",
        model_directory,
        blocked_modules=["torch", "transformers"],
    )
    assert result.json["labels"] == {"PER": 1, "LOC": 1}
    assert get_mentions(*spanferry.read("out.conll")) == [("Ngozi Eze", "PER"), ("Accra", "LOC")]


def test_non_int8_architecture_falls_back_to_torch(working_directory):
    save_tiny_encoder(
        working_directory / "electra", "electra", id2label={0: "B_THING", 1: "b-THING"}
    )
    tagged_record = Tagger("electra")(parse_record("Ada left " * 60))
    assert get_mentions(tagged_record) == [("Ada", "THING"), ("left", "THING")] * 60


def test_unusable_models_raise_specific_errors(encoder_directory, working_directory):
    with raises_error("not_token_classifier", ModelError):
        Tagger(encoder_directory)
    with raises_error("missing_class_names", ModelError, match="id2label"):
        Tagger(save_tiny_encoder(working_directory / "bare", id2label={0: "LABEL_0", 1: "LABEL_1"}))
    with raises_error("model_not_found", ModelError):
        Tagger(working_directory)
    with raises_error("model_load_failed", ModelError, match="spacy download no_such_pipeline"):
        Tagger("spacy:no_such_pipeline")


@pytest.mark.parametrize(
    ("filename", "corrupt_content", "code"),
    [
        (
            "tagger.json",
            lambda data: data.replace(b'"version":1', b'"version":2'),
            "unsupported_version",
        ),
        ("tagger.json", lambda data: data[:50], "corrupt_model"),
        (
            "tagger.json",
            lambda data: data.replace(b'"lstm_layers":1', b'"lstm_layers":2'),
            "corrupt_model",
        ),
        ("model.safetensors", lambda data: data[:-50], "corrupt_model"),
    ],
)
def test_corrupt_or_newer_model_is_rejected(
    fast_training_result, working_directory, filename, corrupt_content, code
):
    path = shutil.copytree(fast_training_result.folder, working_directory / "copy") / filename
    path.write_bytes(corrupt_content(path.read_bytes()))
    with raises_error(code, ModelError):
        Tagger("copy")


def test_invalid_input_is_rejected_before_model_loading(working_directory):
    (working_directory / "in.txt").write_bytes(b"fine\nbad \xff\n")
    (working_directory / "out.conll").write_text("earlier")
    with raises_error("invalid_encoding", InputError, match=r"in\.txt:2.*`ReadOptions\.encoding"):
        spanferry.tag("in.txt", "out.conll", model=working_directory / "stages")
    with raises_error("output_is_input", OutputError):
        spanferry.tag("out.conll", "out.conll")
    assert (working_directory / "out.conll").read_text() == "earlier"


def test_missing_extra_error_has_install_command(ruler_directory, working_directory):
    (working_directory / "in.txt").write_text("Ada\n")
    result = run_cli("tag in.txt -o out.conll --model", ruler_directory, blocked_modules=["spacy"])
    assert (result.exit_status, result.error_code) == (1, "missing_extra")
    assert "pip install 'spanferry[spacy]'" in result.stderr
    result = run_cli("train in.txt -o model", blocked_modules=["torch"])
    assert (result.exit_status, result.error_code) == (1, "missing_extra")
    assert "pip install 'spanferry[train]'" in result.stderr


def test_metadata_without_events_key_loads(fast_training_result, working_directory):
    metadata_path = Path(
        shutil.copytree(fast_training_result.folder, working_directory / "older"), "tagger.json"
    )
    metadata = json.loads(metadata_path.read_bytes())
    assert (metadata.pop("events"), metadata["version"]) == (None, 1)
    metadata_path.write_text(json.dumps(metadata))
    text = "Ada went to Lagos today ."
    assert Tagger("older")(text).spans == Tagger(fast_training_result.folder)(text).spans != ()


def test_label_map_counts_are_per_call(fast_training_result):
    tagger = Tagger(fast_training_result.folder, label_map="LOC=")
    for text_count in (3, 1):
        list(
            tagger.tag(
                ["Ada went to Lagos today ."] * text_count, notes=(diagnostics := Diagnostics())
            )
        )
        assert diagnostics.format_lines() == [f"LOC spans dropped: {text_count}"]


def test_device_is_passed_to_every_encoder(
    fast_training_result,
    finetune_training_result,
    encoder_directory,
    toy_splits,
    working_directory,
    monkeypatch,
):
    requested_devices = []
    monkeypatch.setattr(
        "spanferry.encoder.model.resolve_device",
        lambda device: requested_devices.append(device) or "cpu",
    )
    (working_directory / "a.txt").write_text("Ada left")
    models = [fast_training_result.folder, finetune_training_result.folder]
    spanferry.tag("a.txt", "a.jsonl", model=models, device="cpu", threads=1)
    options = {"encoder": encoder_directory, "epochs": 1, "device": "cpu", "threads": 1}
    spanferry.train([toy_splits[0][:20]], "model", test=toy_splits[2][:5], **options)
    assert requested_devices == ["cpu"] * 4


@pytest.mark.model
def test_mistyped_directory_error_suggests_similar_path(tmp_path):
    (tmp_path / "model").mkdir()
    with raises_error("model_not_found", ModelError, match=r"modle.* Did you mean .*model\?"):
        spanferry.Tagger(tmp_path / "modle")


def test_single_string_or_record_is_one_text(ruler_directory):
    tagger = Tagger(ruler_directory, labels="PERSON")
    for texts in ("Ada left Lagos", spanferry.Record("Ada left Lagos")):
        assert [get_mentions(record) for record in tagger.tag(texts)] == [[("Ada", "PERSON")]]
    with raises_error("invalid_type", UsageError, match="`texts`"):
        list(tagger.tag(Path("news.txt")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "person"}, "Did you mean PERSON"),
        ({"labels": "PERSON,ORG"}, "no label 'ORG'. Available labels: DATE, GPE, PERSON"),
        ({"label_map": "person=PER,GPE=LOC,*="}, "Did you mean PERSON"),
    ],
)
def test_label_absent_from_model_is_rejected(ruler_directory, working_directory, options, message):
    (working_directory / "news.txt").write_text(NEWS_SENTENCES[0])
    with raises_error("unknown_label", UsageError, match=message):
        spanferry.tag("news.txt", "out.jsonl", model=ruler_directory, **options)
    assert not (working_directory / "out.jsonl").exists()


def test_rule_file_is_rejected_as_output(ruler_directory, working_directory):
    (working_directory / "news.txt").write_text(NEWS_SENTENCES[0])
    (working_directory / "rules.txt").write_text("GPE=LOC\n")
    with raises_error("output_is_input", OutputError):
        spanferry.tag("news.txt", "rules.txt", model=ruler_directory, label_map="rules.txt")
