"""Requested labels, label maps, and the files that they are read from."""

import pytest

from spanferry import Record, Span, agree, convert, read, report, score, write
from spanferry.core.errors import OutputError, UsageError
from spanferry.core.records import REASON_REJECTED, Event, Unplaced
from spanferry.datasets.label_map import LabelMap
from support.cli import run_cli
from support.errors import raises_error
from support.format_samples import write_file


def write_conll(directory, labels="PER LOC MISC"):
    return write_file(
        directory, "a.conll", "".join(f"x\tB-{label}\n\n" for label in labels.split())
    )


def read_labels(path):
    return [span.label for record in read(path) for span in record.spans]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"labels": "PER"}, ["PER"]),
        ({"labels": "PER, LOC"}, ["PER", "LOC"]),
        ({"labels": iter(["PER", "ORG"])}, ["PER"]),
        ({"labels": "PER,per"}, ["PER"]),
        ({"labels": "PERSON", "label_map": "PER=PERSON"}, ["PERSON"]),
        ({"label_map": "PERSON=PER,GPE=LOC"}, ["PER", "LOC", "MISC"]),
        ({"label_map": "PER=PERSON,ORG=COMPANY,*="}, ["PERSON"]),
        ({"label_map": {"MISC": "O", "LOC": ""}}, ["PER"]),
        ({"label_map": "*="}, []),
    ],
)
def test_valid_labels_and_rules_are_applied(tmp_path, options, expected):
    convert(write_conll(tmp_path), tmp_path / "b.conll", **options)
    assert read_labels(tmp_path / "b.conll") == expected


@pytest.mark.parametrize("output_name", ["b.conll", "-"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "per"}, "no label 'per'. Available labels: LOC, MISC, PER. Did you mean PER?"),
        ({"labels": "per,LOC"}, "Did you mean PER?"),
        ({"labels": "PERSON,LOC"}, "Did you mean PER?"),
        ({"labels": "PER,LCO,ORG"}, "no label 'LCO'."),
        ({"labels": "ORG,DATE"}, "no label 'DATE', 'ORG'."),
        ({"labels": "PER,LOC", "label_map": "PER=PERSON"}, "renames or drops PER."),
        ({"label_map": "per=PERSON,LOC=LOC,*="}, "Did you mean PER?"),
        ({"label_map": "per=PER,LOC=LOC,*="}, "Did you mean PER?"),
        ({"label_map": "misc="}, "Did you mean MISC?"),
        ({"label_map": "ORG=COMPANY,*="}, "no label 'ORG'."),
    ],
)
def test_invalid_labels_and_rules_write_nothing(
    tmp_path, monkeypatch, capfd, output_name, options, message
):
    monkeypatch.chdir(tmp_path)
    path, existing_path = write_conll(tmp_path), write_file(tmp_path, "b.conll", "previous")
    with raises_error("unknown_label", UsageError) as error:
        convert(path, output_name, **options)
    assert message in str(error.value)
    assert (existing_path.read_text(), capfd.readouterr().out) == ("previous", "")
    assert sorted(tmp_path.iterdir()) == [path, existing_path]


def test_misspelled_label_in_a_pipe_exits_with_status_2():
    result = run_cli("convert - -o - --labels per", stdin="Ada B-PER\nAba B-LOC\n")
    assert (result.exit_status, result.error_code, result.stdout) == (2, "unknown_label", "")


def test_file_without_spans_accepts_any_label_but_plain_text_does_not(tmp_path):
    path = write_file(tmp_path, "a.conll", "It\tO\nrained\tO\n")
    assert convert(path, tmp_path / "b.conll", labels="PER,LOC").records == 1
    with raises_error("unknown_label", UsageError, match="'PER'"):
        convert(
            write_file(tmp_path, "a.txt", "It rained all day.\n"),
            tmp_path / "c.conll",
            labels="PER",
        )


def test_numbered_labels_are_not_misspellings(tmp_path):
    convert(write_conll(tmp_path, "ARG0 ARG1"), tmp_path / "b.conll", labels="ARG0,ARG2")
    assert read_labels(tmp_path / "b.conll") == ["ARG0"]


@pytest.mark.parametrize(
    "evaluate",
    [
        lambda path, labels: score(path, path, labels),
        lambda path, labels: agree(path, path, labels=labels),
        lambda path, labels: report(path, gold=path, labels=labels),
        lambda path, labels: report(path, labels=labels),
    ],
    ids=["score", "agree", "report", "dataset report"],
)
def test_evaluation_rejects_a_misspelled_label_and_accepts_an_absent_one(tmp_path, evaluate):
    path = write_conll(tmp_path)
    evaluate(path, "PER,LOC,ORG")
    with raises_error("unknown_label", UsageError, match=r"PER\?"):
        evaluate(path, "per,LOC")


def test_score_rejects_a_misspelled_event_type():
    spans = Span(0, 3, "anchor", "T1"), Span(4, 7, "anchor", "T2")
    events = Event("E1", "Meet", ("T1",)), Event("E2", "Attack", ("T2",))
    records = [Record("met hit", spans=spans, events=events)]
    with raises_error("unknown_label", UsageError, match=r"Attack\?"):
        score(records, records, "Meet,attack")


def make_corrected_record():
    """Return a projection with a span corrected from LOC to ORG, and one unplaced span."""
    location, person = Span(0, 4, "LOC"), Span(5, 8, "PER")
    return Record(
        "Kano",
        spans=(Span(0, 4, "ORG", source=location),),
        unplaced=(Unplaced(person, "no_links"),),
        source=Record("Kano Ada", spans=(location, person)),
    )


@pytest.mark.parametrize(
    ("rules", "expected_spans", "expected_unplaced"),
    [
        ("MISC=", [("ORG", "LOC")], ["PER"]),
        ("ORG=TEAM", [("TEAM", "LOC")], ["PER"]),
        ("LOC=GPE,PER=PERSON", [("ORG", "GPE")], ["PERSON"]),
        ("LOC=,PER=", [("ORG", "LOC")], []),
        ("ORG=", [], ["PER", "LOC"]),
        ("ORG=,LOC=", [], ["PER"]),
    ],
)
def test_source_span_is_mapped_by_its_own_label(tmp_path, rules, expected_spans, expected_unplaced):
    write([make_corrected_record()], tmp_path / "a.jsonl")
    convert(tmp_path / "a.jsonl", tmp_path / "b.jsonl", label_map=rules)
    [record] = read(tmp_path / "b.jsonl")
    assert [(span.label, span.source.label) for span in record.spans] == expected_spans
    assert [item.source.label for item in record.unplaced] == expected_unplaced
    assert {item.source for item in (*record.spans, *record.unplaced)} == set(record.source.spans)


def test_dropping_a_corrected_span_does_not_make_the_record_incomplete():
    record = LabelMap("ORG=,PER=")(make_corrected_record())
    assert record.complete
    assert [item.reason for item in record.unplaced] == [REASON_REJECTED]


@pytest.mark.parametrize("convert_path", [str, lambda path: path], ids=["str", "Path"])
def test_output_cannot_be_the_rule_file(tmp_path, convert_path):
    path, rule_file = write_conll(tmp_path), write_file(tmp_path, "rules", "MISC=\n")
    text_rule_file = write_file(tmp_path, "rules.txt", "MISC=\n")
    with raises_error("output_is_input", OutputError):
        convert(path, text_rule_file, label_map=["PER=PERSON", convert_path(text_rule_file)])
    with raises_error("output_is_input", OutputError):
        report(path, rule_file, label_map=convert_path(rule_file))
    assert rule_file.read_text() == text_rule_file.read_text() == "MISC=\n"
