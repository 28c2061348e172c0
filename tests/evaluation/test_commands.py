import pytest

from spanferry import agree, check, score
from spanferry.core.errors import InputError
from support.cli import run_cli
from support.errors import raises_error
from support.evaluation_samples import parse_marked_text, write_conll_sentences

MODEL_LIBRARIES = {
    "numpy",
    "torch",
    "onnx",
    "onnxruntime",
    "tokenizers",
    "transformers",
    "huggingface_hub",
}


@pytest.fixture(autouse=True)
def write_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_conll_sentences(tmp_path / "gold.conll", "Ada/B-PER left/O Aba/B-LOC")
    write_conll_sentences(tmp_path / "predicted.conll", "Ada/B-PER left/O Aba/O")
    write_conll_sentences(tmp_path / "invalid.conll", "Ada/B-PER left/O AbaB-LOC")


def test_json_output_contains_metrics():
    summary = run_cli("score predicted.conll --gold gold.conll --json --against gold.conll").json
    assert (summary["precision"], summary["recall"], summary["f1"]) == pytest.approx(
        (1, 0.5, 2 / 3)
    )
    assert summary["labels"]["LOC"]["gold"] == 1
    assert summary["comparison"]["f1"] == 1
    assert run_cli("check predicted.conll gold.conll --json").json["shared"][0]["sentences"] == 1
    assert run_cli("agree predicted.conll gold.conll --json").json["kappa"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("command_line", "exit_status", "error_code", "expected_text"),
    [
        ("score predicted.conll --gold gold.conll --labels PER", 0, None, "F1 100.00"),
        ("score invalid.conll --gold gold.conll", 1, "missing_tag", "invalid.conll:3"),
        ("score absent.conll --gold gold.conll", 1, "file_not_found", "absent.conll"),
        ("score predicted.conll", 2, "missing_parameter", "--gold"),
        ("score - --gold -", 2, "multiple_stdin", "standard input"),
        ("score predicted.conll --gold gold.conll --resamples 0", 2, "out_of_range", "--resamples"),
        ("check gold.conll", 0, None, "0 problems"),
        ("check gold.conll invalid.conll", 1, None, "invalid.conll:3"),
        ("agree predicted.conll gold.conll", 0, None, "1 disagreement"),
        ("agree predicted.conll", 2, "too_few_labellers", "got 1"),
    ],
)
def test_exit_status_and_error_code(command_line, exit_status, error_code, expected_text):
    result = run_cli(command_line)
    assert (result.exit_status, result.error_code) == (exit_status, error_code)
    assert expected_text in result.stdout + result.stderr


@pytest.mark.parametrize("command_line", ["--help", "score - --gold gold.conll"])
def test_cli_does_not_import_model_libraries(tmp_path, command_line):
    stdin = (tmp_path / "predicted.conll").read_text()
    result = run_cli(command_line, stdin=stdin, environment={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.exit_status == 0
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & MODEL_LIBRARIES


def test_control_characters_are_escaped_in_output():
    name = "\x1b(0Ada\x07\u202e"
    person_records, location_records = (
        [parse_marked_text(f"[{name}|PER] left")],
        [parse_marked_text(f"[{name}|LOC] left")],
    )
    with raises_error("text_mismatch", InputError) as exception_info:
        score(person_records, [parse_marked_text("Obi")])
    for result in (
        check(person_records, location_records),
        agree(person_records, location_records),
        exception_info.value,
    ):
        assert "<U+001B>" in str(result)
        assert all(line.isprintable() for line in str(result).split("\n"))


def test_unencodable_output_uses_backslash_escapes(tmp_path):
    write_conll_sentences(tmp_path / "a.conll", "Legọs/B-LOC", "Legọs/B-LOC")
    result = run_cli("check a.conll", environment={"PYTHONIOENCODING": "cp1252"})
    assert result.exit_status == 0
    assert "Leg\\u1ecds" in result.stdout
