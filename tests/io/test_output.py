"""Output directory manifests, write protection, and write failures on standard output."""

from pathlib import Path

import pytest

from spanferry import WriteOptions, write
from spanferry.core.errors import OutputError
from spanferry.io.directory import MANIFEST_NAME, OutputDirectory
from support.cli import run_cli
from support.errors import raises_error
from support.format_samples import make_tokenized_record

RECORDS = [make_tokenized_record("Ada left", (0, 1, "PER"))]


def write_files(path, output_type="test", **contents):
    with OutputDirectory(path, output_type, r"part\d").stage_files() as staging_directory:
        for name, content in contents.items():
            (staging_directory / name).write_text(content)


def read_files(path):
    return {file.name: file.read_text() for file in path.glob("[!.]*")}


def test_rerun_replaces_and_removes_only_files_in_its_manifest(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write_files(tmp_path, "other", weights="other")
    write_files(tmp_path, part1="old", part2="old")
    write_files(tmp_path, part1="new")
    assert read_files(tmp_path) == {"notes": "mine", "weights": "other", "part1": "new"}
    assert tmp_path.name not in (tmp_path / MANIFEST_NAME).read_text()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("part1", "was edited"),
        ("obsolete", "was edited"),
        ("part2", "is not in the manifest"),
        ("added", "is not in the manifest"),
    ],
)
def test_conflicting_user_file_is_rejected_without_changes(tmp_path, name, message):
    write_files(tmp_path, part1="old", obsolete="old")
    (tmp_path / name).write_text("mine")
    expected = read_files(tmp_path)
    with raises_error("output_conflict", OutputError, match=f"{name}: {message}"):
        write_files(tmp_path, part1="new", added="new")
    assert read_files(tmp_path) == expected


def test_corrupt_manifest_is_treated_as_empty(tmp_path):
    write_files(tmp_path, part1="old")
    (tmp_path / MANIFEST_NAME).write_text("{")
    with raises_error("output_conflict", OutputError, match="manifest"):
        write_files(tmp_path, part1="new")


@pytest.mark.parametrize("rename_count", range(4))
def test_run_interrupted_between_renames_can_be_repeated(tmp_path, monkeypatch, rename_count):
    write_files(tmp_path, part1="old", part2="old")
    remaining_renames, original_replace = iter(range(rename_count)), Path.replace

    def replace_until_interrupted(source, target):
        if next(remaining_renames, None) is None:
            raise KeyboardInterrupt
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_until_interrupted)
        with pytest.raises(KeyboardInterrupt):
            write_files(tmp_path, part1="interrupted", part3="interrupted")
    write_files(tmp_path, part4="new")
    assert read_files(tmp_path) == {"part4": "new"}


def test_edit_after_a_failed_stage_is_protected(tmp_path):
    directory = OutputDirectory(tmp_path, "test")
    with pytest.raises(KeyboardInterrupt), directory.claim_files(["result"]):
        (tmp_path / "result").write_text("generated")
        raise KeyboardInterrupt
    directory.check_files(["result"])
    (tmp_path / "result").write_text("mine")
    with raises_error("output_conflict", OutputError, match="edited"):
        directory.check_files(["result"])


def test_directory_with_user_file_is_not_removed(tmp_path):
    write_files(path := tmp_path / "model", part1="old")
    (path / "notes").write_text("mine")
    OutputDirectory(path, "test").remove_if_unchanged()
    assert read_files(path) == {"part1": "old", "notes": "mine"}
    (path / "notes").unlink()
    OutputDirectory(path, "test").remove_if_unchanged()
    assert not path.exists()


def test_brat_output_keeps_an_existing_configuration(tmp_path):
    (tmp_path / "annotation.conf").write_text("mine")
    write_result = write(RECORDS, tmp_path, WriteOptions(format="brat"))
    assert (tmp_path / "annotation.conf").read_text() == "mine"
    assert any("annotation.conf is your own" in note for note in write_result.notes)


def test_write_protected_file_is_rejected(tmp_path):
    write_files(tmp_path, part1="old")
    (tmp_path / "part1").chmod(0o444)
    with raises_error("write_protected", OutputError):
        write(RECORDS, tmp_path / "part1", WriteOptions(format="conll"))
    with raises_error("write_protected", OutputError):
        write_files(tmp_path, part1="new")
    assert read_files(tmp_path) == {"part1": "old"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    "arguments", ["--help", "check a.conll", "check a.conll --json", "convert a.conll -o -"]
)
def test_full_stdout_prints_one_error_line(tmp_path, arguments, unbuffered):
    write(RECORDS, tmp_path / "a.conll")
    environment = {"PYTHONUNBUFFERED": unbuffered}
    with Path("/dev/full").open("w") as stdout:
        result = run_cli(arguments, stdout=stdout, cwd=tmp_path, environment=environment)
    assert (result.exit_status, result.error_code) == (1, "write_failed")
    [message] = result.stderr.splitlines()
    assert "output: " in message
    assert "No space left on device" in message


@pytest.mark.parametrize("command_line", ["convert in.conll", "align in.conll in.conll"])
def test_output_cannot_replace_the_sidecar_of_an_input(command_line, working_directory):
    write([make_tokenized_record("Ada left", flags=("misaligned",))], "in.conll")
    sidecar_path = working_directory / "in.conll.full.jsonl"
    expected = sidecar_path.read_bytes()
    assert run_cli(command_line, "-o", sidecar_path).error_code == "output_is_input"
    assert sidecar_path.read_bytes() == expected
