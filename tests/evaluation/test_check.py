import unicodedata
from pathlib import Path

from spanferry import check
from support.evaluation_samples import parse_marked_text, write_conll_sentences

VALID_SENTENCE = "Ada/B-PER left/O Aba/B-LOC"


def test_check_counts_sentences_tokens_and_spans(tmp_path):
    findings = check(
        write_conll_sentences(tmp_path / "a.conll", VALID_SENTENCE, "Obi/B-PER Eze/I-PER")
    )
    (statistics,) = findings.files
    assert (statistics.sentences, statistics.tokens, statistics.spans) == (2, 5, 3)
    assert statistics.labels == {"LOC": 1, "PER": 2}
    assert findings.ok
    assert (
        findings.problems == findings.shared == findings.inconsistent == statistics.duplicates == []
    )


def test_problems_include_file_and_line(tmp_path):
    first_path = write_conll_sentences(
        tmp_path / "a.conll", VALID_SENTENCE, "Imo/B-LOC StateI-LOC", "in/O Jos/I-LOC", "x/B_PER"
    )
    (tmp_path / "b.conll").write_bytes(b"Ada\tB-PER\ncaf\xe9\tO\n")
    (tmp_path / "c.conll").touch()
    findings = check(first_path, tmp_path / "b.conll", tmp_path / "c.conll", examples=0)
    assert [
        (Path(problem.path).name, problem.line, problem.repaired) for problem in findings.problems
    ] == [
        ("a.conll", 6, False),
        ("a.conll", 9, True),
        ("a.conll", 11, False),
        ("b.conll", 2, False),
        ("c.conll", None, False),
    ]
    assert not findings.ok
    assert all(str(problem) in str(findings) for problem in findings.problems)


def test_check_finds_exact_and_near_duplicates():
    texts = ["[Ada|PER] left.", "", "ada left .", "", "Ada left.", "ada left ."]
    (statistics,) = check(map(parse_marked_text, texts)).files
    assert [
        (duplicate.place[-1], duplicate.other[-1], duplicate.exact, duplicate.same_labels)
        for duplicate in statistics.duplicates
    ] == [
        ("3", "1", False, False),
        ("5", "1", True, False),
        ("6", "3", True, True),
    ]


def test_file_overlap_is_counted_in_both_directions():
    train = ["ỌKA DỊ MMA", "Ọka dị mma", "Ada left", "only here"]
    test = [unicodedata.normalize("NFD", "Ọka dị mma"), "Ọka dị mma", "ADA left", "new"]
    findings = check(map(parse_marked_text, train), map(parse_marked_text, test))
    assert [
        (overlap.path, overlap.other, overlap.sentences, overlap.near)
        for overlap in findings.shared
    ] == [
        ("input 1", "input 2", 1, 2),
        ("input 2", "input 1", 2, 1),
    ]
    assert "input 2: 2 sentences also in input 1, and 1 more" in str(findings)


def test_check_finds_inconsistent_labels():
    texts = [
        "[New York|LOC] is big",
        "in [New York|LOC]",
        "[New York|ORG] won",
        "I like New York",
        "the [New York Times|ORG] and [US|LOC] told us",
    ]
    incomplete_record = parse_marked_text("New York?", unknown=((0, 8),))
    (inconsistency,) = check([*map(parse_marked_text, texts), incomplete_record]).inconsistent
    assert [
        (usage.label, usage.count, usage.place, usage.example) for usage in inconsistency.uses
    ] == [
        ("LOC", 2, "input 1:1", "[New York] is big"),
        ("ORG", 1, "input 1:3", "[New York] won"),
        (None, 1, "input 1:4", "I like [New York]"),
    ]


def test_check_reports_padded_spans_and_label_case_variants():
    findings = check([parse_marked_text("[Ada |PER]met [Obi|Per]")])
    assert [problem.kind for problem in findings.problems] == ["padded_span"]
    assert findings.ok
    assert "PER and Per count as different labels" in findings.notes


def test_truncated_list_shows_omitted_count():
    findings = check([parse_marked_text("again")] * 9, examples=3)
    assert "and 5 more" in str(findings)
    assert len(findings.to_dict()["files"][0]["duplicates"]) == 8


def test_unlabelled_format_adds_note(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("Ada/B-PER left/O\n")
    [note] = check(path).notes
    assert note.startswith(f"{path} was read as text")
