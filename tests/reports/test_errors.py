"""The counts of the error report, checked against expected values and against `score`."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sklearn.metrics import confusion_matrix

import spanferry
from spanferry import Record, Span
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.formats import ReadOptions
from spanferry.reports.patterns import rank_by_attribute_lift
from spanferry.text.offsets import get_token_range
from spanferry.text.tag_schemes import encode_tags
from spanferry.text.tokens import ensure_tokens
from support.cli import run_cli
from support.errors import raises_error
from support.event_projections import (
    ENGLISH_RECORD,
    GERMAN_RECORD,
    TARGET_PHRASES,
    make_event_projection,
)
from support.event_records import make_record_from_frames
from support.inline_markup import parse_record


def analyze_prediction(predicted, gold, **options):
    [system] = spanferry.report(predicted, gold=gold, **options).systems
    return system


def parse_record_pairs(*rows):
    """Return (predicted, gold) records from rows of (gold markup, predicted markup)."""
    return [parse_record(markup) for _, markup in rows], [
        parse_record(markup) for markup, _ in rows
    ]


def get_slice_counts(system, facet):
    return {
        slice_score.value: (slice_score.gold, slice_score.predicted, slice_score.correct)
        for slice_score in system.slices
        if slice_score.facet == facet
    }


def test_errors_are_classified_by_type(predicted_records, gold_records):
    system = analyze_prediction(predicted_records, gold_records)
    assert {
        str(pattern): [string.text for string in pattern.strings] for pattern in system.patterns
    } == {
        "LOC missed": ["Kano"],
        "ORG invented": ["LNG"],
        "LOC taken for ORG": ["Ezeiza"],
        "LOC with a wrong edge": ["Red Sea"],
        "PER split": ["Huang Yu - sheng"],
        "LOC merged": ["Accra Ghana"],
    }
    assert {(cell.gold, cell.predicted): cell.count for cell in system.span_confusion} == {
        ("PER", "PER"): 1,
        ("LOC", "LOC"): 1,
        ("LOC", "(nothing)"): 1,
        ("(nothing)", "ORG"): 1,
        ("LOC", "ORG"): 1,
        ("LOC", "(other edges)"): 3,
        ("(other edges)", "LOC"): 2,
        ("PER", "(other edges)"): 1,
        ("(other edges)", "PER"): 2,
    }


def test_tag_confusion_matches_scikit_learn(predicted_records, gold_records):
    def iterate_tags(records):
        for record in records:
            token_spans = [
                (*get_token_range(record.tokens, span.start, span.end), span.label)
                for span in record.spans
            ]
            yield from encode_tags(token_spans, len(record.tokens), "bioes")

    tags = sorted({*iterate_tags(gold_records), *iterate_tags(predicted_records)})
    expected = confusion_matrix(
        [*iterate_tags(gold_records)], [*iterate_tags(predicted_records)], labels=tags
    )
    system = analyze_prediction(predicted_records, gold_records)
    actual = Counter({(cell.gold, cell.predicted): cell.count for cell in system.tag_confusion})
    assert [
        [actual[gold_tag, predicted_tag] for predicted_tag in tags] for gold_tag in tags
    ] == expected.tolist()
    assert (system.tags.correct, system.tags.predicted, system.tags.gold) == (3, 10, 12)


TEXT = "Ada Yu - na 12 7 of NATO é"
RANGES = st.tuples(st.integers(0, len(TEXT) - 1), st.integers(1, 9)).map(
    lambda start_and_length: (start_and_length[0], min(len(TEXT), sum(start_and_length)))
)
SPANS = st.lists(
    st.builds(lambda char_range, label: Span(*char_range, label), RANGES, st.sampled_from("ABC"))
)


@st.composite
def generate_record_pair(draw):
    """Draw (predicted, gold) whose spans may nest, repeat, split tokens or be in unknown ranges."""
    common_spans, unknown = draw(SPANS), tuple(draw(st.lists(RANGES, max_size=1)))
    meta = {"part": draw(st.sampled_from("xy"))}
    gold = Record(TEXT, spans=(*common_spans, *draw(SPANS)), unknown=unknown, meta=meta)
    return Record(TEXT, spans=(*draw(SPANS), *common_spans)), gold


@settings(max_examples=25)
@given(st.lists(generate_record_pair(), min_size=1, max_size=4))
def test_report_counts_sum_to_score_counts(rows):
    predicted, gold = map(list, zip(*rows, strict=True))
    system, score = (
        analyze_prediction(predicted, gold),
        spanferry.score(predicted, gold, interval=True),
    )
    assert system.score == score
    cells = system.span_confusion
    assert system.labels.keys() == score.labels.keys()
    for label, counts in score.labels.items():
        label_score = system.labels[label]
        assert (label_score.correct, label_score.predicted, label_score.gold) == (
            (counts.correct, counts.predicted, counts.gold)
        )
        assert sum(cell.count for cell in cells if cell.gold == label) == counts.gold
        assert sum(cell.count for cell in cells if cell.predicted == label) == counts.predicted
        assert (
            sum(cell.count for cell in cells if cell.gold == cell.predicted == label)
            == counts.correct
        )
    assert sum(pattern.gold_spans for pattern in system.patterns) == score.gold - score.correct
    assert (
        sum(pattern.predicted_spans for pattern in system.patterns)
        == score.predicted - score.correct
    )
    for facet in {slice_score.facet for slice_score in system.slices}:
        totals = map(sum, zip(*get_slice_counts(system, facet).values(), strict=True))
        assert [*totals] == [score.gold, score.predicted, score.correct]


def test_label_interval_matches_single_label_score(predicted_records, gold_records):
    system = analyze_prediction(predicted_records * 30, gold_records * 30)
    label_score = spanferry.score(
        predicted_records * 30, gold_records * 30, "LOC", interval=True, resamples=2000
    )
    assert system.labels["LOC"].interval == label_score.interval
    assert label_score.interval[0] < label_score.f1 < label_score.interval[1]


def test_answer_to_different_question_is_incorrect():
    def make_answer_record(question):
        return Record("Ada left", spans=(Span(0, 3, "answer", meta={"question": question}),))

    system = analyze_prediction([make_answer_record("b")], [make_answer_record("a")])
    assert system.score.correct == system.labels["answer"].correct == 0
    assert (system.kinds["missed"], system.kinds["invented"]) == (1, 1)


def test_slices_by_spelling_training_vocabulary_and_numbers():
    predicted, gold = parse_record_pairs(
        ("[Ban Ki-moon|PER] met [Ada|PER] here", "[Ban Ki|PER]-moon met [Ada|PER] here"),
        ("[Reading|ORG] 50 [Widnes|ORG] 3", "[Reading|LOC] 50 [Widnes|ORG] 3"),
    )
    Path("words.vec").write_text("3 2\nada 0.1 0.2\nreading 1 1\nBan 0 1\n")
    train = [parse_record("[ADA|PER] is in [Reading|LOC]")]
    system = analyze_prediction(predicted, gold, train=train, vocabulary="words.vec")
    assert get_slice_counts(system, "spelling") == {"hyphenated": (1, 0, 0), "no hyphen": (3, 4, 2)}
    assert get_slice_counts(system, "sentence") == {
        "mostly numbers": (2, 2, 1),
        "mostly words": (2, 2, 1),
    }
    assert get_slice_counts(system, "training data") == {
        "seen": (1, 2, 1),
        "seen with another label": (1, 0, 0),
        "unseen": (2, 2, 1),
    }
    assert get_slice_counts(system, "word vectors") == {
        "in the vocabulary": (2, 2, 1),
        "out of the vocabulary": (2, 2, 1),
    }
    assert [slice_score.f1 for slice_score in system.slices] == sorted(
        slice_score.f1 for slice_score in system.slices
    )


def test_small_slices_are_ranked_last():
    correct_row, incorrect_row = ("[Ada|PER] left",) * 2, ("[Obi Eze|PER] left", "Obi Eze left")
    system = analyze_prediction(
        *parse_record_pairs(*[correct_row] * 40, *[incorrect_row] * 30, ("[a b c|PER]", "a b c"))
    )
    assert [*get_slice_counts(system, "span length")] == ["2 tokens", "1 token", "3 tokens"]


def test_pattern_reports_overrepresented_attribute():
    correct_rows = [(f"[Ada{index} Obi|PER] left",) * 2 for index in range(60)]
    split_rows = [
        (f"[Yu{index} - na|PER] left", f"[Yu{index}|PER] - [na|PER] left") for index in range(8)
    ]
    missed_rows = [(f"[Eze{index} Obi|PER] left", f"Eze{index} Obi left") for index in range(12)]
    patterns = analyze_prediction(
        *parse_record_pairs(*correct_rows, *split_rows, *missed_rows)
    ).patterns
    assert [*map(str, patterns)] == ["PER missed", "PER split"]
    [pattern] = rank_by_attribute_lift(patterns)
    [attribute] = pattern.traits
    assert (str(pattern), attribute.value, attribute.share, attribute.usual) == (
        ("PER split", "hyphenated", 1, 0.1)
    )


def test_report_finds_gold_inconsistencies_and_disagreements():
    def parse_with_confidence(markup, confidence):
        record = parse_record(markup)
        return replace(
            record, spans=tuple(replace(span, confidence=confidence) for span in record.spans)
        )

    rows = [
        *[("5 [yen|MISC] a day", "5 [yen|MISC] a day", 1)] * 2,
        ("in yen", "in [yen|MISC]", 0.91),
        ("to [Peru|ORG]", "to [Peru|LOC]", 0.99),
        ("an Idea", "an [Idea|ORG]", 0.6),
    ]
    gold = [parse_record(markup) for markup, _, _ in rows]
    system = analyze_prediction(
        [parse_with_confidence(markup, confidence) for _, markup, confidence in rows], gold
    )
    [inconsistency] = system.inconsistent
    assert (inconsistency.text, [(usage.label, usage.count) for usage in inconsistency.uses]) == (
        "yen",
        [("MISC", 2), (None, 1)],
    )
    assert [
        (disagreement.text, disagreement.gold, disagreement.predicted, disagreement.elsewhere)
        for disagreement in system.disagreements
    ] == [
        ("yen", None, "MISC", 2),
        ("Peru", "ORG", "LOC", 0),
    ]
    system_without_confidence = analyze_prediction(
        [parse_record(markup) for _, markup, _ in rows], gold
    )
    assert [item.text for item in system_without_confidence.disagreements] == ["yen"]


def test_paired_test_runs_only_for_systems_with_same_gold(predicted_records, gold_records):
    first_system, second_system = spanferry.report(
        [gold_records, predicted_records], gold=gold_records, names=["a", "b"]
    ).systems
    comparison = spanferry.score(predicted_records, gold_records, against=gold_records).comparison
    assert first_system.score.comparison is None
    assert second_system.score.comparison == replace(comparison, name="a")
    separate_systems = spanferry.report(
        [predicted_records, gold_records[:2]], gold=[gold_records, gold_records[:2]]
    ).systems
    assert [(system.score.sentences, system.score.comparison) for system in separate_systems] == [
        (7, None),
        (2, None),
    ]


def test_label_map_precedes_label_filter_and_is_counted_once(predicted_records, gold_records):
    result = spanferry.report(
        predicted_records, gold=gold_records, label_map="ORG=LOC", labels=["LOC"]
    )
    [system] = result.systems
    assert (system.score.correct, system.score.predicted, system.score.gold) == (2, 5, 6)
    assert result.notes == ["ORG spans renamed to LOC: 2"]


def test_event_score_matches_score():
    target_phrases = {
        words: translation for words, translation in TARGET_PHRASES.items() if words != "a book"
    }
    predicted = [make_event_projection(ENGLISH_RECORD, GERMAN_RECORD.text, target_phrases)]
    system = analyze_prediction(predicted, [GERMAN_RECORD])
    assert system.events.combined == pytest.approx(6 / 7)
    assert system.events == spanferry.score(predicted, [GERMAN_RECORD], interval=True)
    assert [*map(str, system.patterns)] == ["argument missed"]


def test_labels_select_event_types_as_in_score():
    text, left_frame = "Ada said Obi left", ("go", "left", ("agent", "Obi"))
    gold = [
        make_record_from_frames(
            text, ("say", "said", ("agent", "Ada"), ("patient", "@left")), left_frame
        )
    ]
    predicted = [
        make_record_from_frames(text, ("say", "said", ("patient", "@left")), ("go", "left"))
    ]
    system = analyze_prediction(predicted, gold, labels="say")
    assert system.events == spanferry.score(predicted, gold, "say", interval=True)
    assert system.events.combined == pytest.approx(2 / 3)
    assert [
        (str(pattern), pattern.strings[0].text, pattern.count) for pattern in system.patterns
    ] == [("argument missed", "Ada", 1)]


@pytest.mark.parametrize(
    ("name", "content", "read_options"),
    [
        ("a.conll", "Ada B-PER B-X\nin O B-Y\nKano B-LOC O\n", ReadOptions(tag_columns=(2,))),
        ("a.conll", "Ada B-PER\nin O\nKano B-LOC\n", ReadOptions(tag_columns=(4,))),
        ("a.conll", "Obi Ada B-PER\nin in O\nKano Kano B-LOC\n", ReadOptions(token_column=2)),
        (
            "a.jsonl",
            '{"tokens": ["Ada", "in"], "ner_tags": ["B-PER", "O"]}',
            ReadOptions(tag_columns=(4,)),
        ),
        (
            "a.jsonl",
            '{"tokens": ["Ada", "in", "Kano"], "ner_tags": [1, 0, 2]}',
            ReadOptions(class_names=("O", "B-PER", "B-LOC")),
        ),
    ],
)
def test_training_file_uses_the_applicable_read_options(name, content, read_options):
    Path(name).write_text(content)
    gold = [parse_record("[Ada|PER] met [Obi|PER]")]
    system = analyze_prediction(gold, gold, train=name, reading=read_options)
    assert get_slice_counts(system, "training data") == {"seen": (1, 1, 1), "unseen": (1, 1, 1)}
    assert system.slices == analyze_prediction(gold, gold, train=[parse_record("[Ada|PER]")]).slices


def test_training_reader_keeps_its_own_read_options():
    Path("a.conll").write_text("Ada B-PER B-X\nin O B-Y\nKano B-LOC O\n")
    train = spanferry.read("a.conll", ReadOptions(tag_columns=(2,)))
    gold = [parse_record("[Ada|PER] met [Obi|PER]")]
    system = analyze_prediction(gold, gold, train=train, reading=ReadOptions(tag_columns=(4,)))
    assert get_slice_counts(system, "training data") == {"seen": (1, 1, 1), "unseen": (1, 1, 1)}


def test_report_html_does_not_depend_on_the_hash_seed():
    names = " ".join(f"[Name{index}|PER]" for index in range(8))
    spanferry.write([parse_record(f"{names} left [Kano|LOC]")], "gold.jsonl")
    spanferry.write([parse_record(f"{names} left Kano")], "predicted.jsonl")
    command_line = "report predicted.jsonl --gold gold.jsonl -o report.html"
    pages = set()
    for hash_seed in "123":
        assert run_cli(command_line, environment={"PYTHONHASHSEED": hash_seed}).exit_status == 0
        pages.add(Path("report.html").read_bytes())
    assert len(pages) == 1


def test_training_iterator_is_reused_for_all_systems(predicted_records, gold_records):
    systems = spanferry.report(
        [gold_records, predicted_records], gold=gold_records, train=iter(gold_records[:1])
    ).systems
    assert [get_slice_counts(system, "training data")["seen"][0] for system in systems] == [2, 2]


def test_conlleval_layout_does_not_require_gold():
    Path("both.conll").write_text("Ada B-PER B-PER\nin O O\nKano B-LOC B-ORG\n\nhere O O\n")
    result = spanferry.report("both.conll")
    assert [*map(str, result.systems[0].patterns)] == ["LOC taken for ORG"]
    assert result.notes[0].startswith("both.conll column 2 is read as the gold")
    assert spanferry.report("both.conll", reading=ReadOptions(tag_columns=(3,))).dataset


def test_reordered_entries_keep_reader_notes():
    gold = [
        make_record_from_frames(f"{name} left", ("go", "left"), id=name) for name in ("Ada", "Obi")
    ]
    spanferry.write(gold, "gold.bp.json")
    spanferry.write([gold[1], Record("Ada left", id="Ada", unknown=((0, 8),))], "predicted.bp.json")
    Path("predicted.bp.json.full.jsonl").unlink(missing_ok=True)
    system = analyze_prediction("predicted.bp.json", "gold.bp.json")
    assert system.events.events.correct == 1
    assert any(note.startswith("entries without annotations") for note in system.notes)


@pytest.mark.parametrize(
    ("overrides", "error_type", "error_code", "expected_text"),
    [
        ({"output": "gold.conll"}, UsageError, "invalid_output_path", r"\.html"),
        ({"output": "none/page.html"}, OutputError, "directory_not_found", "none"),
        ({"gold": "short.conll"}, InputError, "record_count_mismatch", "7 .*short.conll has 2"),
        ({"gold": ["gold.conll"] * 2}, UsageError, "value_count_mismatch", "`gold`"),
        ({"gold": None, "train": "gold.conll"}, UsageError, "missing_parameter", "`gold`"),
        ({"gold": None, "files": "raw.txt"}, InputError, "unlabelled_input", "raw.txt"),
        ({"train": "raw.txt"}, InputError, "unlabelled_input", "raw.txt"),
        ({"names": ["a", "b"]}, UsageError, "value_count_mismatch", "`names`"),
        ({"labels": ["PERSON"]}, UsageError, "unknown_label", "PERSON"),
        ({"swap_names": "raw.txt"}, UsageError, "missing_parameter", "`model`"),
        ({"vocabulary": "none.vec"}, InputError, "file_not_found", "none.vec"),
    ],
)
def test_invalid_arguments_are_rejected_without_writing_files(
    working_directory,
    predicted_records,
    gold_records,
    overrides,
    error_type,
    error_code,
    expected_text,
):
    for name, records in {
        "gold": gold_records,
        "predicted": predicted_records,
        "short": gold_records[:2],
    }.items():
        spanferry.write(map(ensure_tokens, records), f"{name}.conll")
    Path("raw.txt").write_text("Ada left Lagos.\n")
    original_files = {path: path.read_bytes() for path in working_directory.iterdir()}
    options = {"files": "predicted.conll", "output": "page.html", "gold": "gold.conll"}
    with raises_error(error_code, error_type, match=expected_text):
        spanferry.report(**options | overrides)
    assert {path: path.read_bytes() for path in working_directory.iterdir()} == original_files
