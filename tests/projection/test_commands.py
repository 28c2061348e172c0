"""The `project` and `align` commands, from input files to output files."""

import json
import re
import shutil

import pytest

import spanferry
from spanferry.core.errors import InputError
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions

SOURCE = (
    "Lagos\tB-LOC\nis\tO\nlarge\tO\n\nI\tO\nsaw\tO\nRome\tB-LOC\n\nGo\tO\nto\tO\nCairo\tB-LOC\n"
)
TARGET = "Lagos es grande\nVi Roma\nVe a El Cairo\n"


@pytest.fixture
def project_directory(tmp_path, monkeypatch, examples_directory):
    shutil.copytree(examples_directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / "en.conll").write_text(SOURCE)
    (tmp_path / "es.txt").write_text(TARGET)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def forbid_model_load(project_directory, monkeypatch):
    """Assert that no model is loaded, which would create the cache directory."""
    monkeypatch.setenv("SPANFERRY_CACHE", str(project_directory / "cache"))
    yield
    assert not (project_directory / "cache").exists()


@pytest.mark.model
def test_example_projection_is_accurate_and_deterministic(project_directory):
    summary = run_cli(
        "project english.conll spanish.txt -o one.conll --json", environment={"PYTHONHASHSEED": "1"}
    ).json
    assert (summary["pairs"], summary["source_spans"], summary["placed"]) == (12, 22, 22)
    assert run_cli("score one.conll --gold spanish-gold.conll --json").json["f1"] > 0.9
    second_run = run_cli(
        "project english.conll spanish.txt -o two.conll --threads 1",
        environment={"PYTHONHASHSEED": "2"},
    )
    assert "22 source spans: 22 placed, 0 unplaced" in second_run.stdout
    for template in ("{}.conll", "{}.conll.full.jsonl"):
        first_path, second_path = (
            project_directory / template.format(stem) for stem in ("one", "two")
        )
        assert first_path.read_bytes() == second_path.read_bytes()


@pytest.mark.model
def test_empty_line_and_unicode_separators_preserve_pairing(project_directory):
    (project_directory / "es.txt").write_text(
        "Lagos\u2028es\x0cgrande\r\n\r\nVe a El Cairo", "utf-16"
    )
    result = spanferry.project("en.conll", "es.txt", "es.conll")
    first, second, third = spanferry.read("es.conll")
    assert get_mentions(first) == [("Lagos", "LOC")]
    assert (second.flags, second.unplaced[0].reason) == (("empty",), "empty")
    assert get_mentions(third)[0][0].endswith("Cairo")
    assert (result.source_spans, result.placed, result.unplaced) == (3, 2, 1)


@pytest.mark.model
def test_project_returns_records_without_output(project_directory):
    result = spanferry.project("en.conll", "es.txt")
    assert [record.id for record in result.records] == ["1", "2", "3"]
    assert get_mentions(result.records[1]) == [("Roma", "LOC")]


@pytest.mark.model
def test_project_writes_squad_answers(project_directory):
    context = "The river rose in March. The bridge was closed for three weeks."
    question = {
        "id": "q",
        "question": "?",
        "answers": [{"answer_start": 51, "text": "three weeks"}],
    }
    squad = {"data": [{"title": "t", "paragraphs": [{"context": context, "qas": [question]}]}]}
    (project_directory / "en.json").write_text(json.dumps(squad))
    (project_directory / "es.txt").write_text(
        "El río creció en marzo. El puente cerró durante tres semanas."
    )
    assert run_cli("project en.json es.txt -o es.json --output-format squad").exit_status == 0
    [paragraph] = json.loads((project_directory / "es.json").read_text())["data"][0]["paragraphs"]
    assert paragraph["qas"][0]["answers"] == [{"answer_start": 48, "text": "tres semanas"}]


@pytest.mark.parametrize(
    ("files", "arguments", "exit_status", "code", "message_pattern"),
    [
        (
            {"es.txt": "uno dos\n"},
            "en.conll es.txt",
            1,
            "record_count_mismatch",
            r"3 records.*es\.txt has 1 ",
        ),
        (
            {"en.conll": SOURCE + "StateI-LOC\n"},
            "en.conll es.txt",
            1,
            "missing_tag",
            r"en\.conll:12: ",
        ),
        (
            {"es.txt": "a b\nb\n" + "c " * 5000},
            "en.conll es.txt",
            1,
            "limit",
            r"es\.txt:3: .*5,000",
        ),
        ({}, "es.txt en.conll", 1, "unlabelled_input", r"es\.txt: "),
        ({}, "en.conll missing.txt", 1, "file_not_found", r"missing\.txt: "),
        ({}, "en.conll es.txt --method magic", 2, "invalid_choice", "spans, links, nearest"),
        ({}, "en.conll es.txt --max-width 3", 2, "conflicting_parameters", "--method nearest"),
    ],
)
def test_invalid_input_is_rejected_before_model_load(
    project_directory, forbid_model_load, files, arguments, exit_status, code, message_pattern
):
    for name, text in {**files, "out.conll": "previous output"}.items():
        (project_directory / name).write_text(text)
    result = run_cli(f"project {arguments} -o out.conll")
    assert (result.exit_status, result.error_code, result.stdout) == (exit_status, code, "")
    assert re.search(message_pattern, result.stderr)
    assert "Traceback" not in result.stderr
    assert (project_directory / "out.conll").read_text() == "previous output"


def test_project_rejects_input_as_output(project_directory, forbid_model_load):
    with raises_error("output_is_input"):
        spanferry.project("en.conll", "es.txt", "en.conll")
    assert (project_directory / "en.conll").read_text() == SOURCE


def test_links_file_needs_no_model_and_is_validated(project_directory, forbid_model_load):
    (project_directory / "links").write_text("1-1\n3-2\n3-3 3p4\n")
    result = spanferry.project("en.conll", "es.txt", links="links", links_base=1)
    assert [get_mentions(record)[0][0] for record in result.records] == [
        "Lagos",
        "Roma",
        "El Cairo",
    ]
    with raises_error("link_out_of_range", InputError, match=r"links:2: .*`links_base=1`"):
        spanferry.project("en.conll", "es.txt", links="links")
    (project_directory / "links").write_text("0-0\n")
    with raises_error("record_count_mismatch", InputError, match="1 lines.* 3 pairs"):
        spanferry.project("en.conll", "es.txt", links="links")


def test_one_based_links_are_detected_within_range(project_directory, forbid_model_load):
    (project_directory / "en.conll").write_text("Lagos\tB-LOC\nis\tO\n.\tO\n\n" * 20)
    (project_directory / "es.txt").write_text("Lagos es .\n" * 20)
    (project_directory / "links").write_text("1-1 2-2\n" * 20)
    with raises_error("wrong_index_base", InputError):
        spanferry.project("en.conll", "es.txt", links="links")


@pytest.mark.model
def test_align_accepts_one_or_two_files_and_score_reports_aer(project_directory):
    (project_directory / "both.txt").write_text(
        "the white house ||| la casa blanca\nyes ||| \nI sing ||| canto\n"
    )
    (project_directory / "a.txt").write_text("the white house\nyes\nI sing\n")
    (project_directory / "b.txt").write_text("la casa blanca\n\ncanto\n")
    assert run_cli("align both.txt -o one.links").exit_status == 0
    spanferry.align_files("a.txt", "b.txt", "two.links")
    lines = (project_directory / "one.links").read_text().split("\n")
    assert lines[:2] == ["0-0 1-2 2-1", ""]
    assert lines == (project_directory / "two.links").read_text().split("\n")
    (project_directory / "gold.links").write_text("0-0 1-2 2-1\n\n0p0 1-0\n")
    assert spanferry.score("one.links", "gold.links").aer == 0
