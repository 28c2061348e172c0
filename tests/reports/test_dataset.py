"""The report on a file without gold."""

from pathlib import Path
from xml.etree import ElementTree

import spanferry
from spanferry import Record, Span
from support.cli import run_cli
from support.event_projections import (
    ENGLISH_RECORD,
    GERMAN_RECORD,
    TARGET_PHRASES,
    make_event_projection,
)
from support.inline_markup import parse_record
from support.projected_records import make_projected_record, write_projected_file

PAIRS = [
    make_projected_record(
        "[Ada|PER] left [Lagos|LOC]", "Ada hapụrụ Legọs", ("Ada", 0.95), ("Legọs", 0.45)
    ),
    make_projected_record("[Lagos|LOC] is big", "Legọs buru ibu", ("Legọs", 1.0)),
    make_projected_record("[Obi|PER] came", "Mmiri zoro", (None, 0), flags=("misaligned", "drift")),
    make_projected_record("It rained", "Obi bịara", flags=("misaligned", "drift")),
]


def get_placement_counts(counts_by_name):
    return {name: (counts.placed, dict(counts.unplaced)) for name, counts in counts_by_name.items()}


def test_summary_counts_every_source_span():
    dataset = spanferry.report(PAIRS).dataset
    assert get_placement_counts(dataset.labels) == {"LOC": (2, {}), "PER": (1, {"not_found": 1})}
    assert dataset.confidence == [0, 0, 0, 0, 1, 0, 0, 0, 0, 2]
    assert (dataset.flagged, dataset.complete, dataset.projection_summary.drift) == (2, 2, [(3, 4)])
    assert dataset.compute_segment_series() == {
        "mean confidence": [0.7, 1, None, None],
        "spans unplaced": [0, 0, 1, 0],
        "records flagged": [0, 0, 1, 1],
    }
    most_frequent, [unplaced] = dataset.commonest[0], dataset.commonest_unplaced
    assert (most_frequent.source, most_frequent.target, most_frequent.count, unplaced.source) == (
        "Lagos",
        "Legọs",
        2,
        "Obi",
    )


def test_segments_partition_all_records():
    segments = spanferry.report(PAIRS * 33).dataset.stretches
    assert [
        record_number
        for segment in segments
        for record_number in range(segment.first, segment.last + 1)
    ] == [*range(1, 133)]
    assert sum(segment.placed for segment in segments) == 99


def test_events_are_counted_by_role_and_unplaced_with_their_anchor():
    target_phrases = {
        words: translation
        for words, translation in TARGET_PHRASES.items()
        if words not in ("sold", "a book")
    }
    result = spanferry.report(
        [make_event_projection(ENGLISH_RECORD, GERMAN_RECORD.text, target_phrases)]
    )
    assert get_placement_counts(result.dataset.roles) == {
        "anchor": (1, {"not_found": 1}),
        "agent": (1, {"no_anchor": 1}),  # Ada counts as placed only in the placed event
        "patient": (0, {"not_found": 1, "no_anchor": 1}),
    }
    assert result.to_dict()["dataset"]["unplaced_events"] == 1


def test_summary_supports_unprojected_dataset():
    result = spanferry.report([parse_record("[Ada|PER] met [Ada|PER]"), parse_record("No one")])
    assert str(result).startswith("2 records, 2 spans.")
    assert [
        (translation.target, translation.count) for translation in result.dataset.commonest
    ] == [("Ada", 2)]
    assert "Source and translation" not in result.html()


def test_cli_writes_page_and_prints_json(working_directory):
    path = write_projected_file(working_directory, *PAIRS)
    summary = run_cli("report -o page.html --json", path.name).json
    assert summary["written"] == ["page.html"]
    assert summary["dataset"]["labels"]["PER"] == {"placed": 1, "unplaced": {"not_found": 1}}
    assert (summary["dataset"]["source_spans"], summary["dataset"]["doubtful"]) == (4, 1)
    assert Path("page.html").read_text("utf-8") == spanferry.report(path).html()
    assert str(working_directory) not in spanferry.report(path).html()


def test_figures_render_labels_as_literal_text(predicted_records, gold_records):
    spanferry.report(PAIRS, figures="dataset")
    spanferry.report(
        predicted_records[:4], gold=gold_records[:4], label_map="LOC=$a<b$", figures="errors"
    )
    assert {path.stem for path in Path("dataset").glob("[!.]*")} == {
        *("labels", "confidence", "along-the-file")
    }
    for name in ("scores", "span-confusion", "tag-confusion", "patterns"):
        assert "$a<b$" in "".join(ElementTree.parse(f"errors/{name}.svg").getroot().itertext())
        assert Path(f"errors/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_span_without_confidence_is_not_counted_as_low_confidence():
    [span] = (source := parse_record("[Ada|PER] left")).spans
    pair = Record("Ada ging", spans=(Span(0, 3, "PER", source=span),), source=source)
    result = spanferry.report([pair, PAIRS[0]])
    assert "1 span with a confidence below 0.5." in str(result)
    assert result.to_dict()["dataset"]["doubtful"] == 1


def test_page_notes_omit_directories(working_directory):
    (path := working_directory / "gold.conll").write_text(
        "Ada B-PER\nin O\nKano I-LOC\n\nObi B-PER\n"
    )
    page = spanferry.report(path).html()
    assert "(first at gold.conll:" in page and str(working_directory) not in page
