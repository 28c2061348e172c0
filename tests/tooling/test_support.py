"""The test helpers whose failure could make other tests pass."""

import gc
import logging
import signal
import subprocess
import sys

import pytest

import spanferry
from spanferry.core.errors import InputError, UsageError
from support.cli import CliResult, run_cli
from support.errors import raises_error

CONLL = "Ada\tB-PER\nleft\tO\n\n"


@pytest.mark.parametrize(
    "command_line",
    [
        "convert - -o - --output-format conll",
        "convert - -o - --labels per",
        "convert missing.conll -o -",
    ],
)
def test_run_cli_gives_the_same_result_in_process_and_in_a_subprocess(command_line, tmp_path):
    expected = run_cli(command_line, stdin=CONLL, cwd=tmp_path, in_subprocess=True)
    assert run_cli(command_line, stdin=CONLL, cwd=tmp_path) == expected


def test_run_cli_restores_process_state():
    def get_state():
        logger = logging.getLogger("spanferry")
        return signal.getsignal(signal.SIGTERM), gc.get_threshold(), logger.level, *logger.handlers

    expected = get_state()
    assert run_cli("check - --json", stdin=CONLL).json
    assert get_state() == expected


def test_run_cli_blocks_modules():
    assert "ModuleNotFoundError" in run_cli("--version", blocked_modules=["typer"]).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_run_cli_fills_the_disk(tmp_path):
    (tmp_path / "in.conll").write_text(CONLL)
    result = run_cli("convert in.conll -o out.jsonl", cwd=tmp_path, full_disk=(tmp_path, 0))
    assert result.exit_status == 1 and "No space left" in result.stderr


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        ("warning [other]\nerror: a.conll:3: invalid tag [O]. [invalid_tag]\n", "invalid_tag"),
        ("error: missing files:\n  a.conll [file_not_found]\n", "file_not_found"),
        ("warning [other]\n", None),
    ],
)
def test_error_code_is_parsed(stderr, expected):
    assert CliResult(1, "", stderr).error_code == expected


def test_raises_error_checks_the_code_and_the_type():
    with raises_error("expected", InputError):
        raise InputError("message", code="expected")
    with pytest.raises(AssertionError), raises_error("expected"):
        raise InputError("message", code="other")
    with pytest.raises(UsageError), raises_error("expected", InputError):
        raise UsageError("message", code="expected")


def test_an_unmarked_test_cannot_load_a_hub_model(examples_directory, tmp_path):
    with pytest.raises(pytest.fail.Exception, match=r"mark\.model"):
        spanferry.Tagger()
    result = run_cli(
        "tag -o", tmp_path / "out.jsonl", examples_directory / "spanish.txt", in_subprocess=True
    )
    assert result.exit_status == 1 and "Hugging Face" in result.stderr


@pytest.mark.parametrize(
    ("executable", "marker"),
    [("playwright/driver/node", "browser"), ("raylet/gcs_server", "ray"), ("apertium", "slow")],
)
def test_an_unmarked_test_cannot_start_a_restricted_executable(executable, marker, tmp_path):
    with pytest.raises(pytest.fail.Exception, match=rf"mark\.{marker}"):
        subprocess.run([tmp_path / executable])
