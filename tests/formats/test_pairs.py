import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spanferry import ReadOptions, Record, WriteOptions, read, read_pairs, write
from spanferry.core.errors import InputError
from support.errors import raises_error
from support.format_samples import write_file

SOURCE_CONLL = "Ada\tB-PER\nleft\tO\n\nHi\tO\n\nAba\tB-LOC\n"
PAIRS = [('Ada, "A" & B', "Ada na B"), ("Hello", ""), ("Yes", "Ee")]
TMX = """<?xml version="1.0"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx><header srclang="en-GB"/><body>
<tu><tuv xml:lang="ig"><seg>Ada na B</seg></tuv><note>x</note>
<tuv xml:lang="en-GB"><seg>Ada, <bpt i="1">&lt;b></bpt>"A" <hi>&amp;</hi> B</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Hello</seg></tuv></tu>
<tu><tuv xml:lang="en-GB"><seg>Yes</seg></tuv><tuv xml:lang="ig"><seg>Ee</seg></tuv></tu>
</body></tmx>"""
PARALLEL_FILES = [
    ("a.tsv", "".join(f"{source}\t{target}\n" for source, target in PAIRS)),
    ("a.tsv", 'id\ten\tig\n1\t"Ada, ""A"" & B"\tAda na B\n2\tHello\t\n3\tYes\tEe\n'),
    ("a.csv", 'English,Igbo\r\n"Ada, ""A"" & B",Ada na B\r\nHello,\r\nYes,Ee\r\n'),
    ("a.csv", 'Corpus;;\n\nsource;target;\n"Ada, ""A"" & B";Ada na B;\nHello;;\nYes;Ee;\n'),
    ("a.txt", "".join(f"{source} ||| {target}\n" for source, target in PAIRS)),
    (
        "a.jsonl",
        [{"translation": {"en": source, "ig": target or None}} for source, target in PAIRS],
    ),
    ("a.csv", 'Remarks,Target,Source\nx,Ada na B,"Ada, ""A"" & B"\n,,Hello\n,Ee,Yes\n'),
    ("a.tsv", '"Ada, ""A"" & B"\t"Ada na B"\n"Hello"\t""\n"Yes"\t"Ee"\n'),
    ("a.tsv", '"Ada, ""A"" & B";Ada na B\nHello;\nYes;Ee\n'),
    (
        "a.tsv",
        "Corpus\t\n\t\n"
        + "".join(f"{source}\t{target}\n" for source, target in PAIRS)
        + "\t\n\t\n",
    ),
    ("a.tsv", "Corpus\n\n" + "".join(f"{source}\t{target}\n" for source, target in PAIRS)),
    ("a.tmx", TMX),
    ("a.xml", TMX.encode("utf-16")),
]


def get_text_pairs(pairs):
    return [(source.text, target.text) for source, target in pairs]


@pytest.mark.parametrize(("name", "content"), PARALLEL_FILES, ids=range(len(PARALLEL_FILES)))
def test_parallel_file_is_read_as_pairs_or_as_target(tmp_path, name, content):
    path = write_file(tmp_path, name, content)
    pairs = read_pairs(path)
    assert (len(pairs), get_text_pairs(pairs)) == (3, PAIRS)
    two_file_pairs = read_pairs(write_file(tmp_path, "s.conll", SOURCE_CONLL), path)
    assert [target.text for _, target in two_file_pairs] == [target for _, target in PAIRS]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("ig\tyo\nO di mma\tO dara\n", [("O di mma", "O dara")]),
        ("en\tid\nI go\tSaya pergi\n", [("I go", "Saya pergi")]),
        ("dog\taja\ncat\tologbo\n", [("dog", "aja"), ("cat", "ologbo")]),
        ("Not yet\t\nYes\tEe\n", [("Not yet", ""), ("Yes", "Ee")]),
    ],
)
def test_header_and_title_rows_are_distinguished_from_pairs(tmp_path, content, expected):
    assert get_text_pairs(read_pairs(write_file(tmp_path, "a.tsv", content))) == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "1\tO gara\n2\tEe\n3\tMba\n"),
        ("a.csv", "id,text\na,O gara\nb,Ee\nc,Mba\n"),
        ("a.csv", "text\nO gara\nEe\nMba\n"),
    ],
)
def test_id_column_and_header_are_not_read_as_text(tmp_path, name, content):
    records = list(read(write_file(tmp_path, name, content)))
    assert [(record.source, record.text) for record in records] == [
        (None, "O gara"),
        (None, "Ee"),
        (None, "Mba"),
    ]


def test_pairs_are_read_from_parquet(tmp_path):
    rows = [{"translation": {"en": source, "ig": target}} for source, target in PAIRS]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert get_text_pairs(read_pairs(tmp_path / "a.parquet")) == PAIRS


def test_more_than_two_sides_require_sides_option(tmp_path):
    path = write_file(tmp_path, "a.csv", "en,ig,yo\nYes,Ee,Bẹẹni\n")
    with raises_error(
        "ambiguous_sides", InputError, match=r"a\.csv:1: .*en, ig, yo.*ReadOptions\.sides"
    ):
        read_pairs(path)
    assert get_text_pairs(read_pairs(path, options=ReadOptions(sides=("yo", "1")))) == [
        ("Bẹẹni", "Yes")
    ]
    assert list(read(path, ReadOptions(sides=("ig",)))) == [Record("Ee")]


@pytest.mark.parametrize(
    ("name", "content", "code", "message_pattern"),
    [
        ("a.tsv", "a b\tc\nd e\tf\ng h\n", "cell_count", ":3: .*1 cells"),
        ("a.csv", "a,b\nc,d\ne,f,g\n", "cell_count", ":3: .*3 cells"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', "invalid_csv", ":2: "),
        ("a.tmx", "<tmx>\n<body></tmx>", "invalid_xml", ":2: "),
        ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a "b">]><tmx>&a;</tmx>', "invalid_xml", "entities"),
        (
            "a.tsv",
            "a\tB-X\nb\t\nc\t\nd\t\ne\t\nf\tB-X\ng\tI-X\n",
            "tags_in_parallel_text",
            "column 2",
        ),
        ("a.txt", "only one side\n", "missing_side", r"a\.txt"),
    ],
)
def test_invalid_parallel_files_are_rejected(tmp_path, name, content, code, message_pattern):
    with raises_error(code, InputError, match=message_pattern):
        read_pairs(write_file(tmp_path, name, content))


def test_record_count_mismatch_is_rejected_on_opening(tmp_path):
    with raises_error("record_count_mismatch", InputError, match=r"3 records.* 2 lines"):
        read_pairs(
            write_file(tmp_path, "s.conll", SOURCE_CONLL),
            write_file(tmp_path, "t.txt", "a b\nc d\n"),
        )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Ada\u2028gara ụlọ\n\nAba\n", [("Ada\u2028gara ụlọ", 0), ("", 0), ("Aba", 0)]),
        ("阿达走了\n\n阿巴\n", [("阿达走了", 0), ("", 0), ("阿巴", 0)]),
        ("Ada\ngara\n\n#\n\nAba\n", [("Ada gara", 2), ("#", 1), ("Aba", 1)]),
        (
            "Ada\tB-X\ngara\tO\n\nNdewo\tO\n\nAba\tjunk\n",
            [("Ada gara", 2), ("Ndewo", 1), ("Aba", 1)],
        ),
    ],
)
def test_target_is_read_as_lines_or_tokens_without_labels(tmp_path, content, expected):
    pairs = read_pairs(
        write_file(tmp_path, "s.conll", SOURCE_CONLL), write_file(tmp_path, "t.txt", content)
    )
    assert [(target.text, len(target.tokens)) for _, target in pairs] == expected
    assert not any(target.spans for _, target in pairs)


def test_skipping_a_source_record_skips_its_target(tmp_path):
    source = write_file(tmp_path, "s.conll", SOURCE_CONLL.replace("Hi\tO", "Hi"))
    pairs = read_pairs(
        source, write_file(tmp_path, "t.txt", "a\nb\nc\n"), ReadOptions(skip_bad=True)
    )
    assert get_text_pairs(pairs) == [("Ada left", "a"), ("Aba", "c")]
    assert "skipped: 1" in pairs.notes()[0]


def test_csv_output_escapes_formulas(tmp_path):
    records = [Record("=1+1", source=Record("'@x"))]
    write(records, tmp_path / "a.csv", WriteOptions(labelled=False))
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1] == ["''@x", "'=1+1"]
    assert list(read(tmp_path / "a.csv")) == records


def test_trailing_blank_target_lines_are_skipped(tmp_path):
    source = write_file(tmp_path, "s.conll", SOURCE_CONLL)
    pairs = read_pairs(source, write_file(tmp_path, "t.txt", "a b\nc\n\n \n\n"))
    assert [target.text for _, target in pairs] == ["a b", "c", ""]
    assert pairs.notes() == ["blank lines after the last pair skipped: 2"]
