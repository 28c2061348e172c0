"""The command line prints errors with its own options and the error code."""

import importlib
from functools import reduce

import pytest
import typer
from msgspec.structs import replace

import spanferry
from spanferry.cli.errors import translate_parameters
from spanferry.cli.main import app
from spanferry.core.diagnostics import Problem
from support.cli import run_cli
from support.errors import raises_error


def get_parameters(command_name):
    root = typer.main.get_command(app)
    return reduce(lambda group, name: group.commands[name], command_name.split(), root).params


@pytest.mark.parametrize(
    ("command_name", "reference", "expected"),
    [
        ("tag", "`label_map`", "--map"),
        ("tag", "`models`", "--model"),
        ("tag", "`path`", "TEXT"),
        ("tag", '`device="cpu"`', "--device cpu"),
        ("tag", "`device='cpu'`", "--device cpu"),
        ("tag", "`threads=4`", "--threads 4"),
        ("tag", "`add=True`", "--add"),
        ("tag", "`add=False`", "no --add"),
        ("train", "`folder`", "--output"),
        ("train", "`output`", "--output"),
        ("train", "`files`", "TRAIN"),
        ("align", "`target`", "TARGET"),
        ("project", "`pair_check=False`", "--no-pair-check"),
        ("project", "`encoder=None`", "no --encoder"),
        ("project", "`Nearest.max_width`", "--max-width"),
        ("project", "`Nearest.together=False`", "--apart"),
        ("project", '`nearest="ner"`', "--preset ner"),
        ("convert", "`keep_incomplete=False`", "--complete-only"),
        ("convert", "`ReadOptions.skip_bad=True`", "--skip-bad"),
        ("convert", "`ReadOptions.format`", "--input-format"),
        ("convert", '`WriteOptions.format="hf"`', "--output-format hf"),
        ("split", "`by_document=False`", "--by-sentence"),
        ("translate", "`source_language`", "--from"),
        ("translate", '`engine_options["model"]`', "--engine-model"),
        ("translate", '`engine_options["beam"]=4`', "--beam 4"),
        ("lexicon apply", "`lexicon`", "--lexicon"),
        ("lexicon import", "`ReadOptions.encoding`", "--encoding"),
        ("review agree", "`reviewers`", "--reviewer"),
        ("review simulate", "`queues`", "--queue"),
    ],
)
def test_parameter_becomes_option(command_name, reference, expected):
    message = translate_parameters(f"Pass {reference}.", get_parameters(command_name))
    assert message == f"Pass {expected}."


@pytest.mark.parametrize(
    "message",
    ["`threads`", "`WriteOptions.format`", "`by_document=False`", "`spanferry train`", "files"],
)
def test_unknown_parameter_reference_is_unchanged(message):
    assert translate_parameters(message, get_parameters("check")) == message


@pytest.mark.parametrize("arguments", ["tag a.txt", "lexicon apply a.txt --lexicon a.tsv"])
def test_error_is_printed_with_option_and_code(arguments):
    result = run_cli(f"{arguments} -o b.conll --threads 0")
    assert result.exit_status == 2
    assert result.stderr == "error: --threads must be >= 1; got 0. [out_of_range]\n"


def test_python_error_names_the_parameter():
    with raises_error("out_of_range", spanferry.UsageError, match="`threads`"):
        spanferry.tag("a.txt", "b.conll", threads=0)


def test_check_translates_problems(examples_directory, monkeypatch):
    problem = Problem("a.conll", 3, "no_tag", "Pass `ReadOptions.skip_bad=True`.")
    result = replace(spanferry.check(examples_directory / "english.conll"), problems=[problem])
    module = importlib.import_module(spanferry.check.__module__)
    monkeypatch.setattr(module, "check", lambda *_, **__: result)
    assert "a.conll:3: Pass --skip-bad." in run_cli("check a.conll").stdout
