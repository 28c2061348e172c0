"""Valid lexicon rows round-trip through every file format; invalid rows are rejected."""

import json
import random

import pytest
from msgspec.structs import astuple

import spanferry
from spanferry import Labeller, Lexicon, Record, Span, read_lexicon, write_lexicon
from spanferry.core.errors import InputError, OutputError, UsageError
from spanferry.lexicon.entries import STATUSES, LexiconRow
from support.errors import raises_error

FRAGMENTS = [
    *"aọO o'\"=+-@#,;\t\n\r\0\x0b\x1b\x1f\x7f\x85\xa0\u2028\ufeff\uffff[]<&_1😀?",
    *["\r\n", "_x0000_", "_x000D", "_x005F_", "x005F_", "TRUE", "# ", "sep=;", ",\n" * 60],
]


def make_text(generator):
    return "".join(generator.choices(FRAGMENTS, k=generator.randrange(5))).strip()


def make_row(generator):
    source, target, example, proposed_target, note = (make_text(generator) for _ in range(5))
    label = generator.choice(["PER", "per", "a b", "=X", "#1", "ن\u200cم"])
    row = LexiconRow(
        source or "a", label, target, generator.choice(STATUSES), generator.randrange(10**6)
    )
    row.example, row.proposed_target, row.own_cells = example, proposed_target, (note,)
    row.proposed_label = generator.choice(["", "PER", label])
    return row


@pytest.mark.parametrize("extension", ["tsv", "csv", "xlsx", "tsv.gz"])
@pytest.mark.parametrize("seed", range(5))
def test_written_rows_round_trip(tmp_path, extension, seed):
    generator, path = random.Random(seed), tmp_path / f"lexicon.{extension}"
    lexicon = Lexicon([], ["note"])
    for _ in range(4):
        kept_rows = generator.sample(lexicon.rows, len(lexicon.rows) // 2)
        lexicon.rows = [*kept_rows, *(make_row(generator) for _ in range(40))]
        write_lexicon(lexicon, path)
        expected, lexicon = lexicon, read_lexicon(path)
        assert sorted(map(astuple, lexicon.rows)) == sorted(map(astuple, expected.rows))
        assert not lexicon.edited


@pytest.mark.parametrize(
    ("lexicon", "message_pattern"),
    [
        (Lexicon([LexiconRow("a", "O")]), "'O'"),
        (Lexicon([LexiconRow("a", " ")]), "label .*empty"),
        (Lexicon([LexiconRow("a", "A\tB")]), r"U\+0009"),
        (Lexicon([LexiconRow(" ", "X")]), "source .*empty"),
        (Lexicon([LexiconRow("a", "X", status="done")]), "status .*'done'"),
        (Lexicon([LexiconRow("a", "X", count=-1)]), "count .*-1"),
        (Lexicon([LexiconRow("a", "X", "\ud800")]), "surrogate"),
        (Lexicon([LexiconRow("a", "X", "😀" * 16384)]), "32,767"),
        (Lexicon([LexiconRow("a", "X", own_cells=("note",))]), "own_cells .*own_headings"),
        (Lexicon([], ["Status"]), "own_headings .*'Status'"),
    ],
)
def test_invalid_lexicon_is_not_written(tmp_path, lexicon, message_pattern):
    with raises_error("invalid_lexicon_row", OutputError, match=message_pattern):
        write_lexicon(lexicon, tmp_path / "lexicon.xlsx")
    assert not list(tmp_path.iterdir())


def test_cell_at_length_limit_round_trips(tmp_path):
    lexicon = Lexicon([LexiconRow("a" * 32767, "X", "1" * 32000 + "[")])
    write_lexicon(lexicon, tmp_path / "lexicon.xlsx")
    assert read_lexicon(tmp_path / "lexicon.xlsx").rows == lexicon.rows


@pytest.mark.parametrize(
    ("content", "label", "error_class", "code", "message_pattern"),
    [
        ("Aba\n", "O", UsageError, "invalid_label", "`label`.*'O'"),
        ("Aba\tLOC\nthe\to\n", None, InputError, "invalid_lexicon_row", ":2: .*'the'"),
        (
            json.dumps({"the": {"ig": "a", "tag": "O"}}),
            None,
            InputError,
            "invalid_lexicon_row",
            "'O'",
        ),
    ],
)
def test_import_rejects_invalid_label(tmp_path, content, label, error_class, code, message_pattern):
    (tmp_path / "names.txt").write_text(content)
    with raises_error(code, error_class, match=message_pattern):
        spanferry.import_lexicon(tmp_path / "names.txt", tmp_path / "lexicon.tsv", label=label)
    assert not (tmp_path / "lexicon.tsv").exists()


@pytest.fixture
def corpus_paths(tmp_path):
    spans = (Span(0, 3, "PER"), Span(8, 11, "O"), Span(15, 18, "LOC"))
    for name, record_spans in {"en": spans, "ig": ()}.items():
        spanferry.write(
            [Record("Ada met Obi in Aba \0", spans=record_spans)], tmp_path / f"{name}.jsonl"
        )
    return [tmp_path / name for name in ("en.jsonl", "ig.jsonl", "lexicon.tsv")]


def test_build_reports_mentions_that_cannot_be_stored(corpus_paths):
    result = spanferry.build_lexicon(*corpus_paths, projector=False)
    assert "1 mention skipped: the label 'O' is reserved" in str(result)
    rows = read_lexicon(corpus_paths[-1]).rows
    assert [(row.source, row.example[-1]) for row in rows] == [("Aba", "\0"), ("Ada", "\0")]


def test_build_accepts_single_label_and_rejects_misspelled_label(corpus_paths):
    with raises_error("unknown_label", UsageError, match=r"PER\?"):
        spanferry.build_lexicon(*corpus_paths, projector=False, labels="per")
    assert not corpus_paths[-1].exists()
    spanferry.build_lexicon(*corpus_paths, projector=False, labels="PER")
    assert [row.source for row in read_lexicon(corpus_paths[-1]).rows] == ["Ada"]


def test_string_argument_is_single_item_or_rejected():
    lexicon = Lexicon(LexiconRow("Ada", "PER", "Ada", "approved"), "note")
    assert lexicon.own_headings == ("note",)
    assert Labeller(lexicon, "We met Ada.")("We met Ada.").spans[0].label == "PER"
    with raises_error("invalid_type", UsageError, match="`rows`.*LexiconRow.*str"):
        Lexicon("lexicon.tsv")
