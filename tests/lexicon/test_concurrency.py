"""Concurrent writers of one lexicon file, and writes that fail."""

import subprocess
import sys

import pytest

import spanferry
from spanferry import Lexicon, read_lexicon, write_lexicon
from spanferry.lexicon.entries import LexiconRow
from spanferry.lexicon.table.storage import LexiconFile
from support.cli import run_cli

WRITER_SCRIPT = """
import sys
from pathlib import Path
from spanferry import import_lexicon, read_lexicon, write_lexicon
from spanferry.lexicon.entries import LexiconRow
path, method, prefix = sys.argv[1:]
print(flush=True)
sys.stdin.readline()
for index in range(8):
    name = f"{prefix}{index}"
    if method == "import":
        Path(f"{prefix}.txt").write_text(name)
        import_lexicon(f"{prefix}.txt", path, label="PER")
    else:
        lexicon = read_lexicon(path)
        lexicon.add(LexiconRow(name, "PER", name, "approved"))
        write_lexicon(lexicon, path)
"""


def make_row(source, target, **fields):
    return LexiconRow(source, "LOC", target, proposed_label="LOC", proposed_target=target, **fields)


@pytest.mark.parametrize("extension", ["tsv", "xlsx"])
def test_concurrent_processes_lose_no_rows(tmp_path, extension):
    path = tmp_path / f"lexicon.{extension}"
    write_lexicon(Lexicon(), path)
    methods_by_prefix = {"a": "import", "b": "import", "c": "write", "d": "write"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER_SCRIPT, path.name, method, prefix],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for prefix, method in methods_by_prefix.items()
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate(timeout=120)
        assert process.returncode == 0
    expected_names = [f"{prefix}{index}" for prefix in methods_by_prefix for index in range(8)]
    assert sorted(row.source for row in read_lexicon(path).rows) == expected_names
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["a.txt", "b.txt", path.name]


def test_changes_since_read_are_merged(tmp_path):
    path = tmp_path / "lexicon.tsv"
    names = ["Aba", "Jos", "Kano", "Uyo"]
    write_lexicon(Lexicon([make_row("Egypt", ""), *(make_row(name, name) for name in names)]), path)
    first_lexicon, second_lexicon = read_lexicon(path), read_lexicon(path)

    egypt, aba, jos, kano, uyo = first_lexicon.rows
    egypt.target, egypt.status, aba.status, kano.target = "Ijipt", "approved", "rejected", "Kanọ"
    first_lexicon.rows.remove(jos)
    first_lexicon.add(make_row("Ife", "Ife", status="approved"))
    first_lexicon.own_headings, uyo.own_cells = ("note",), ("check",)
    write_lexicon(first_lexicon, path)

    egypt, aba, jos, kano, uyo = second_lexicon.rows
    aba.count, uyo.label, kano.target = 7, "ORG", "Kanoo"
    second_lexicon.rows.remove(egypt)
    second_lexicon.add(make_row("Ife", "Ife", count=3))
    for _ in range(2):
        write_lexicon(second_lexicon, path)
        rows = read_lexicon(path).rows
        assert sorted(
            (row.target, row.label, row.status, row.count, *row.own_cells) for row in rows
        ) == [
            ("Aba", "LOC", "rejected", 7, ""),
            ("Ife", "LOC", "approved", 3, ""),
            ("Ijipt", "LOC", "approved", 0, ""),
            ("Kanoo", "LOC", "proposed", 0, ""),
            ("Kanọ", "LOC", "proposed", 0, ""),
            ("Uyo", "ORG", "proposed", 0, "check"),
        ]


def test_import_during_build_is_preserved(tmp_path):
    path, names_path = tmp_path / "lexicon.tsv", tmp_path / "names.txt"
    lexicon_file = LexiconFile(path)
    lexicon = lexicon_file.read()
    lexicon.add(make_row("Aba", "Aba", count=4, origin="identical"))
    names_path.write_text("Aba\nJos\n")
    spanferry.import_lexicon(names_path, path, label="LOC")
    assert lexicon_file.write(lexicon).entries == 2
    assert [(row.source, row.status, row.count) for row in read_lexicon(path).rows] == [
        ("Aba", "approved", 4),
        ("Jos", "approved", 0),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
@pytest.mark.parametrize("free_bytes", [0, 8192])
def test_full_disk_reports_one_error_and_preserves_workbook(tmp_path, free_bytes):
    path = tmp_path / "lexicon.xlsx"
    write_lexicon(Lexicon([make_row("Aba", "Aba")]), path)
    content = path.read_bytes()
    (tmp_path / "names.txt").write_text("".join(f"Name {index}\n" for index in range(500)))
    # The small disk is also the temporary directory, so the write cannot use another one.
    result = run_cli(
        "lexicon import --label PER",
        tmp_path / "names.txt",
        "-o",
        path,
        full_disk=(tmp_path, free_bytes),
        setup_code=f"import tempfile; tempfile.tempdir = {str(tmp_path)!r}",
    )
    [message] = result.stderr.splitlines()
    assert "lexicon.xlsx: " in message and "No space left on device" in message
    assert (result.exit_status, result.error_code) == (1, "write_failed")
    assert path.read_bytes() == content
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["lexicon.xlsx", "names.txt"]
