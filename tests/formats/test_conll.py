import csv
import re
from random import Random

import pytest

from spanferry import ReadOptions, Record, Span, WriteOptions, read, write
from spanferry.core.errors import InputError
from support.errors import raises_error
from support.format_samples import get_mentions_by_record, make_tokenized_record, write_file

CANONICAL_CONLL = "Ada\tB-PER\nObi\tI-PER\ngara\tO\nLegọs\tB-LOC\n\nO\tO\nlọtara\tO\n\n"
EXPECTED_MENTIONS = [[("Ada Obi", "PER"), ("Legọs", "LOC")], []]
UNIVERSAL_NER = (
    "# newdoc id = d1\n# sent_id = d1-1\n# text = Ada's home.\n"
    "1\tAda\tB-PER\t-\tann\n2\t's\tO\t-\t-\n3\thome\tO\t-\t-\n4\t.\tO\t-\t-\n\n"
)
CONLLU = (
    "# sent_id = 1\n# text = Ada zur Schule\n"
    "1\tAda\tAda\tPROPN\t_\t_\t0\troot\t_\tNE=B-PER\n2-3\tzur\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "2\tzu\tzu\tADP\t_\t_\t4\tcase\t_\t_\n3\tder\tder\tDET\t_\t_\t4\tdet\t_\t_\n"
    "4\tSchule\tSchule\tNOUN\t_\t_\t1\tnmod\t_\tSpaceAfter=No|NE=B-LOC\n\n"
)
CONLL03 = "-DOCSTART- -X- -X- O\n\nAda NNP B-NP I-PER\nleft VBD B-VP O\nAba NNP B-NP I-LOC\n\n"
NESTED_CONLL = "Bank\tB-ORG\nof\tI-ORG\nKano\tI-ORG\tB-LOC\nshut\tO\n\n"


@pytest.mark.parametrize("name", ["a.conll", "a.txt", "a.tsv"])
@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CONLL.replace("\n", "\r\n"),
        CANONICAL_CONLL.replace("\n", "\r"),
        CANONICAL_CONLL.encode("utf-8-sig"),
        CANONICAL_CONLL.replace("\n", "\r\n").encode("utf-16"),
        CANONICAL_CONLL.rstrip(),
        CANONICAL_CONLL.replace("\n\n", "\n \t\n\n"),
        CANONICAL_CONLL.replace("\t", " "),
        CANONICAL_CONLL.replace("\t", "   "),
        CANONICAL_CONLL.replace("\t", "\t\t", 2),
        CANONICAL_CONLL.replace("\t", " \t "),
        CANONICAL_CONLL.replace("\t", " ", 1),
        CANONICAL_CONLL.replace("\n", " \n"),
        "token\ttag\n" + CANONICAL_CONLL,
        CANONICAL_CONLL.replace("\t", ","),
        CANONICAL_CONLL.replace("\t", ";").replace("\n\n", "\n;\n"),
        re.sub(r"\S+", r'"\g<0>"', CANONICAL_CONLL),
    ],
)
def test_encoding_and_separator_variants_give_identical_records(tmp_path, name, content):
    expected_records = list(read(write_file(tmp_path, "canonical.conll", CANONICAL_CONLL)))
    assert get_mentions_by_record(expected_records) == EXPECTED_MENTIONS
    assert list(read(write_file(tmp_path, name, content))) == expected_records


@pytest.mark.parametrize(
    "content",
    [
        "1\tAda\tgreet\tB-PER\n2\tE-mail\tgreet\tO\n",
        "1 Ada B-PER - x\n2 E-mail O - x\n",
        "Ada\tB-PER\tgood\nE-mail\tO\t-\n",
        "B-PER\tAda\nO\tE-mail\n",
        "Ada NNP B-NP B-PER\nE-mail NN I-NP O\n",
        "Ada\tS-PER\nE-mail\tO\n",
        "Ada\tU-PER\nE-mail\tO\n",
        "Ada\tI-PER\nE-mail\tO\n",
    ],
)
def test_columns_and_schemes_are_detected_from_content(tmp_path, content):
    [record] = read(write_file(tmp_path, "a.conll", content))
    assert record.words == ["Ada", "E-mail"]
    assert get_mentions_by_record([record]) == [[("Ada", "PER")]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'word,tag\nAda,B-PER\n",",O\nleft,O\n,\n#,O\nAba,B-LOC\n'),
        ("a.csv", "sep=;\nAda;B-PER\n,;O\nleft;O\n\n#;O\nAba;B-LOC\n"),
        ("a.csv", 'Tag,POS,Word\nB-PER,N,Ada\nO,X,","\nO,V,left\n\nO,X,#\nB-LOC,N,Aba\n'),
        ("a.csv", 'Sentence #,Word,Tag\nS 1,Ada,B-PER\n,",",O\n,left,O\nS 2,#,O\n,Aba,B-LOC\n'),
        (
            "a.tsv",
            "\tsentence_id\twords\tlabels\n0\t0\tAda\tB-PER\n1\t0\t,\tO\n2\t0\tleft\tO\n"
            "3\t1\t#\tO\n4\t1\tAba\tB-LOC\n",
        ),
        ("a.txt", "7 Ada B-PER\n7 , O\n7 left O\n8 # O\n8 Aba B-LOC\n"),
        ("a.txt", "1 Ada B-PER\n2 , O\n3 left O\n1 # O\n2 Aba B-LOC\n"),
        ("a.txt", "Ada B-PER\n, O\nleft O\n-DOCSTART- O\n# O\nAba B-LOC\n"),
        (
            "a.conll",
            "# id 3f\tdomain=en\nAda _ _ B-PER\n, _ _ O\nleft _ _ O\n\n"
            "# id 4a\tdomain=en\n# _ _ O\nAba _ _ B-LOC\n",
        ),
    ],
    ids=range(9),
)
def test_sentence_boundaries_are_detected_in_each_layout(tmp_path, name, content):
    records = list(read(write_file(tmp_path, name, content)))
    assert [record.words for record in records] == [["Ada", ",", "left"], ["#", "Aba"]]
    assert get_mentions_by_record(records) == [[("Ada", "PER")], [("Aba", "LOC")]]


def test_labelled_csv_has_one_token_per_row(tmp_path):
    records = [
        make_tokenized_record("Ada =1+1", (0, 1, "PER"), id="a"),
        make_tokenized_record('"', id="a"),
    ]
    write(records, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [list(row.values()) for row in csv.DictReader(file)] == [
            ["a", "Ada", "B-PER"],
            ["a", "'=1+1", "O"],
            ["a", '"', "O"],
        ]
    assert list(read(tmp_path / "a.csv")) == records


def test_quotes_in_tsv_tokens_are_preserved(tmp_path):
    [record] = read(write_file(tmp_path, "a.tsv", '""""\tO\n"Ada"\tB-PER\n'))
    assert record.words == ['""""', '"Ada"']


def test_underscore_in_conllu_tag_column_is_read_as_outside_tag(tmp_path):
    rows = [("1", "Ada", "B-PER"), ("2", "has", "_"), ("3", "left", "_")]
    content = "".join(
        "\t".join([word_id, word, *"_" * 8, tag]) + "\n" for word_id, word, tag in rows
    )
    assert get_mentions_by_record(read(write_file(tmp_path, "a.conllu", content))) == [
        [("Ada", "PER")]
    ]


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize("seed", range(5))
def test_without_tokens_preserves_text_spans_and_problems(tmp_path, separator, seed):
    rng = Random(seed)
    rows = [
        f"{word}{separator}{tag}" for word in ("a", "O", "#") for tag in ("O", "B-X", "I-X")
    ] * 8
    rows += [""] * 15 + [
        "a",
        "O",
        f"{separator}O",
        f"{separator}B-X",
        f"a{separator}{separator}O",
        f"a b{separator}O",
    ]
    rows += [
        f"a{separator}O{separator}b{separator}O",
        f"a{separator}I-X{separator}B-Y",
        f"a{separator}O{separator}O",
        f"-EMPTY-{separator}O",
    ]
    path = write_file(tmp_path, "a.conll", "\n".join(rng.choices(rows, k=600)))
    full_reader, tokenless_reader = (
        read(path, collect=True),
        read(path, collect=True).without_tokens(),
    )
    assert [(record.text, record.spans) for record in tokenless_reader] == [
        (record.text, record.spans) for record in full_reader
    ]
    assert tokenless_reader.problems == full_reader.problems
    assert any(record.spans and not record.tokens for record in tokenless_reader)


def test_tags_without_prefixes_are_read_with_a_note(tmp_path):
    reader = read(write_file(tmp_path, "a.conll", "Ada\tPER\nObi\tPER\nis\tO\nhere\tO\n"))
    assert get_mentions_by_record(reader) == [[("Ada Obi", "PER")]]
    assert "lack a prefix" in reader.notes()[0]


@pytest.mark.parametrize("separator", ["\t", " "])
def test_edge_case_tokens_are_preserved(tmp_path, separator):
    words = ["#", "#MeToo", "New York", "", "\u00a0", "O", "a", "b", "c"]
    content = "".join(f"{word}{separator}O\n" for word in words) + f"\n#MeToo{separator}B-TAG\n"
    first_record, second_record = read(write_file(tmp_path, "a.conll", content))
    assert first_record.words == words
    assert get_mentions_by_record([second_record]) == [[("#MeToo", "TAG")]]


def test_number_line_before_sentence_is_read_as_id(tmp_path):
    reader = read(write_file(tmp_path, "a.conll", "0\n# _ _ O\nAda _ _ B-PER\n\n1\n7 _ _ O\n"))
    actual = [(reader.line_number, record.id, record.words) for record in reader]
    assert actual == [(2, "0", ["#", "Ada"]), (6, "1", ["7"])]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("StateI-LOC", "missing_tag"),
        ("word", "missing_tag"),
        ("#MeToo", "missing_tag"),
        ("a\tPER", "bad_tag"),
        ("a\tB-", "bad_tag"),
        ("a\tO\tb\tO", "extra_cells"),
    ],
)
def test_invalid_row_is_rejected_unless_skip_bad_is_set(tmp_path, row, code):
    path = write_file(tmp_path, "a.conll", f"{CANONICAL_CONLL}{row}\nx\tO\n\n{CANONICAL_CONLL}")
    with raises_error(code, InputError, match=r"a\.conll:9: .*ReadOptions\.skip_bad"):
        list(read(path))
    reader = read(path, ReadOptions(skip_bad=True))
    assert get_mentions_by_record(reader) == EXPECTED_MENTIONS * 2
    assert reader.notes() == [f"bad records skipped: 1 (first at {path}:9)"]


def test_all_problems_can_be_collected(tmp_path):
    reader = read(
        write_file(tmp_path, "a.conll", f"{CANONICAL_CONLL}a\nb\tX\n\nc\tI-PER\n"), collect=True
    )
    assert [reader.line_number for _ in reader] == [1, 6, 12]
    assert [(problem.line, problem.kind, problem.repaired) for problem in reader.problems] == [
        (9, "missing_tag", False),
        (10, "bad_tag", False),
        (12, "invalid_transition", True),
    ]


def test_several_label_columns_are_ambiguous_but_can_each_be_read(tmp_path):
    path = write_file(tmp_path, "a.txt", "Ada B-PER B-ORG O\nleft O O O\n")
    with raises_error(
        "ambiguous_tag_column", InputError, match=r"a\.txt:1: .*2, 3, 4 .*ReadOptions\.tag_columns"
    ):
        list(read(path))
    assert get_mentions_by_record(read(path, ReadOptions(tag_columns=(3,)))) == [[("Ada", "ORG")]]
    assert len(next(iter(read(path, ReadOptions(tag_columns=(2, 3))))).spans) == 2
    mentions_by_column = [
        get_mentions_by_record(reader) for reader in read(path).split_label_columns()
    ]
    assert mentions_by_column == [[[("Ada", "PER")]], [[("Ada", "ORG")]], [[]]]
    assert [record.words for record in read(path, labels=False)] == [["Ada", "left"]]


def test_ragged_columns_are_nested_spans(tmp_path):
    records = list(read(write_file(tmp_path, "a.tsv", NESTED_CONLL)))
    assert get_mentions_by_record(records) == [[("Bank of Kano", "ORG"), ("Kano", "LOC")]]
    [note] = write(records, tmp_path / "flat.conll").notes
    assert note == "nested or overlapping spans dropped (--nested keeps them in extra columns): 1"
    write(records, tmp_path / "b.conll", WriteOptions(nested=True))
    assert (tmp_path / "b.conll").read_text() == NESTED_CONLL


@pytest.mark.parametrize(("name", "content"), [("a.iob2", UNIVERSAL_NER), ("a.conllu", CONLLU)])
def test_comments_and_extra_columns_round_trip(tmp_path, name, content):
    write(read(write_file(tmp_path, name, content)), tmp_path / "intermediate.jsonl")
    result = write(read(tmp_path / "intermediate.jsonl"), tmp_path / f"output.{name}")
    assert (tmp_path / f"output.{name}").read_text() == content
    assert result.notes == []


def test_text_id_and_document_are_read_from_comments(tmp_path):
    [record] = read(write_file(tmp_path, "a.iob2", UNIVERSAL_NER))
    assert (record.text, record.id, record.doc) == ("Ada's home.", "d1-1", "d1")
    assert get_mentions_by_record(read(write_file(tmp_path, "b", CONLLU))) == [
        [("Ada", "PER"), ("Schule", "LOC")]
    ]


def test_conll_2003_keeps_its_documents_and_columns(tmp_path):
    records = list(read(write_file(tmp_path, "eng.train", CONLL03 * 2)))
    assert [record.doc for record in records] == ["1", "2"]
    write(records, tmp_path / "b.conll", WriteOptions(scheme="iob1"))
    assert (tmp_path / "b.conll").read_text() == CONLL03.replace(" ", "\t") * 2


def test_empty_record_round_trips_at_its_index(tmp_path):
    records = [make_tokenized_record("a"), Record(""), make_tokenized_record("b")]
    for name in ("a.conll", "a.conllu"):
        assert write(records, tmp_path / name).companion is None
        assert [record.words for record in read(tmp_path / name)] == [["a"], [], ["b"]]


def test_partial_token_span_is_widened_unless_tokens_are_split_or_generated(tmp_path):
    path, spans = tmp_path / "a.conll", (Span(2, 7, "LOC"),)
    tokenized_record = Record("n'Abuja", ((0, 7),), spans)
    assert "widened" in write([tokenized_record], path).notes[0]
    assert path.read_text() == "n'Abuja\tB-LOC\n\n"
    for record, split_tokens in ((tokenized_record, True), (Record("n'Abuja", spans=spans), False)):
        write([record], path, WriteOptions(split_tokens=split_tokens))
        assert path.read_text() == "n'\tO\nAbuja\tB-LOC\n\n"


def test_whitespace_in_tokens_and_labels_is_sanitized(tmp_path):
    result = write(
        [make_tokenized_record(["a\tb", "c\nd"], (0, 1, "Place name"))], tmp_path / "a.conll"
    )
    assert (tmp_path / "a.conll").read_text() == "a b\tB-Place_name\nc d\tO\n\n"
    assert len(result.notes) == 2


@pytest.mark.parametrize(
    "text",
    ["O gara Legọs\nO lọtara taa\n", "O gara\nO lọtara\n", "Send an E-mail\n", "# 1 hit\n[x] y\n"],
)
def test_prose_is_not_detected_as_conll(tmp_path, text):
    assert [
        record.text for record in read(write_file(tmp_path, "a.txt", text))
    ] == text.splitlines()


def test_treebank_without_tags_is_reported_in_a_note(tmp_path):
    reader = read(write_file(tmp_path, "a.conllu", CONLLU.replace("NE=", "Gloss=")))
    assert get_mentions_by_record(reader) == [[]]
    assert "has no tags" in reader.notes()[0]
