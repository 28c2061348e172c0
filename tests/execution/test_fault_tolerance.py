"""Output atomicity and recovery when a command is killed, interrupted or out of disk space."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import spanferry
from spanferry import WriteOptions
from spanferry.review.paths import get_store_path
from spanferry.review.store import DecisionStore
from support.cli import get_subprocess_environment
from support.full_disk import MOUNT_DENIED_EXIT_STATUS
from support.parallel_corpus import make_parallel_corpus

pytestmark = pytest.mark.slow

FAST_OPTIONS = "--epochs 1 --threads 1"
COMMANDS = {
    "convert": "convert projected.jsonl -o out/data.conll",
    "convert to a directory": "convert projected.jsonl -o out/brat --output-format brat",
    "split": "split en.conll -o out/data",
    "project": "project en.conll es.txt -o out/data.conll --encoder {model_root}/encoder",
    "align": "align en.conll es.txt -o out/links --encoder {model_root}/encoder",
    "tag": "tag es.txt -o out/data.conll.gz --model {model_root}/tagger",
    "translate": "translate en.conll --from en --to es --engine apertium -o out/data.jsonl "
    "--encoder {model_root}/encoder",
    "lexicon build": "lexicon build en.conll es.txt -o out/lexicon.tsv "
    "--encoder {model_root}/encoder",
    "lexicon apply": "lexicon apply es.txt --lexicon lexicon.tsv -o out/data.conll",
    "lexicon import": "lexicon import lexicon.tsv -o out/lexicon.csv",
    "lexicon export": "lexicon export lexicon.tsv -o out/patterns.jsonl",
    "review export": "review export projected.jsonl -o out/data.conll",
    "review simulate": "review simulate projected.jsonl --gold es.conll -o out/curves.svg "
    "--queue gain",
    "report": "report projected.jsonl -o out/report.html",
    "train": f"train en.conll -o out/model --encoder {{model_root}}/encoder --hidden 8 "
    f"{FAST_OPTIONS}",
    "build": f"build en.conll es.txt -o out/all --encoder {{model_root}}/encoder {FAST_OPTIONS} "
    "--no-pair-check",
    "pretrain": "pretrain es.txt -o out/encoder --layers 1 --hidden 64 --vocabulary 400 "
    + FAST_OPTIONS,
    "experiment": "experiment recipe.toml -o out/grid --threads 1",
}
RECIPE = """
data.all = { read = "en.conll" }
data.test = { mix = "all", take = 10 }
data.rest = { mix = "all", skip = 10 }
settings = { encoder = "none", hidden = 8, epochs = 1 }
train.toy = { data = "rest", test = "test" }
"""


@pytest.fixture(scope="module")
def input_versions(tmp_path_factory, input_directory):
    """Two input directories: one for the first run, and one for the run with a fault."""
    directories = [tmp_path_factory.mktemp("inputs") for _ in range(2)]
    for seed, directory in enumerate(directories):
        sources, gold_records = zip(*make_parallel_corpus(24 + seed, seed), strict=True)
        for records, name in (
            (sources, "en.conll"),
            (gold_records, "es.txt"),
            (gold_records, "es.conll"),
        ):
            spanferry.write(records, directory / name, WriteOptions(labelled=name != "es.txt"))
        paths, encoder = (directory / "en.conll", directory / "es.txt"), input_directory / "encoder"
        spanferry.project(*paths, directory / "projected.jsonl", encoder=encoder, pair_check=False)
        spanferry.build_lexicon(*paths, directory / "lexicon.tsv", encoder=encoder)
        DecisionStore(get_store_path(directory / "projected.jsonl"), create=True).close()
        (directory / "recipe.toml").write_text(RECIPE)
    return directories


@pytest.fixture(scope="module")
def send_request():
    """A function that runs a command in the fault injection server and returns the response."""
    command = [sys.executable, "-m", "support.fault_injection"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = get_subprocess_environment() | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, **options) as process:

        def send_to_process(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield send_to_process


def read_outputs(directory):
    """Return the content of each visible output file, except stage markers.

    A run summary differs between runs, so it is only checked to be valid, non-empty JSON.
    """
    contents_by_path = {}
    for path in filter(Path.is_file, (directory / "out").rglob("*")):
        name, content = path.relative_to(directory), path.read_bytes()
        if not any(part.startswith(".") or part.endswith(".done.json") for part in name.parts):
            summary = path.name in ("summary.json", "results.json") and json.loads(content)
            contents_by_path[name] = b"valid" if summary else content
    return contents_by_path


def read_cached_translations(directory):
    for path in directory.glob("cache/translations/*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            yield from database.execute("SELECT * FROM replies")


@pytest.mark.parametrize("command_name", COMMANDS)
def test_output_is_atomic_and_rerun_recovers_after_fault(
    command_name, input_versions, input_directory, send_request, tmp_path
):
    directory, snapshot_directory, rng = (
        tmp_path / "work",
        tmp_path / "snapshot",
        random.Random(command_name),
    )

    def run_command(**fault):
        command_line = COMMANDS[command_name].format(model_root=input_directory)
        return send_request(directory=str(directory), command_line=command_line, **fault)

    def run_to_completion():
        response = run_command()
        assert response["exit_status"] == 0, response["output"]
        return response

    shutil.copytree(input_versions[0], directory)
    (directory / "out").mkdir()
    run_to_completion()
    shutil.copytree(input_versions[1], directory, dirs_exist_ok=True)
    shutil.copytree(directory, snapshot_directory)
    old_outputs = read_outputs(directory)
    cached_translations = set(read_cached_translations(directory))
    baseline = run_to_completion()
    new_outputs, mutation_count = read_outputs(directory), int(baseline["output"].split()[-1])
    assert old_outputs != new_outputs
    max_changed_bytes = max(
        len(content) for path, content in new_outputs.items() if content != old_outputs.get(path)
    )
    for fault in (
        {"kill_at_mutation": rng.randint(1, mutation_count)},
        {"kill_at_mutation": mutation_count - rng.randrange(min(3, mutation_count))},
        {"seconds": rng.uniform(0.3, 1) * baseline["seconds"]},
        {"kill_at_mutation": rng.randint(1, mutation_count), "signal": signal.SIGINT},
        {"max_file_bytes": rng.randrange(max_changed_bytes)},
        {"free_bytes": rng.randrange(max_changed_bytes)},
    ):
        shutil.rmtree(directory)
        shutil.copytree(snapshot_directory, directory)
        response = run_command(**fault)
        exit_status, output = response["exit_status"], response["output"]
        if exit_status == MOUNT_DENIED_EXIT_STATUS:
            pytest.skip("user namespaces are disabled; the other faults passed")
        assert "Traceback" not in output, (fault, output)
        if "max_file_bytes" in fault or "free_bytes" in fault:
            assert (exit_status, "error: " in output) == (1, True), output
        elif "kill_at_mutation" in fault:
            assert exit_status == (130 if "signal" in fault else -signal.SIGKILL), fault
        actual_outputs = read_outputs(directory)
        for path in {*actual_outputs, *old_outputs}:
            valid_contents = old_outputs.get(path), new_outputs.get(path)
            assert actual_outputs.get(path) in valid_contents, (fault, path)
        assert cached_translations <= set(read_cached_translations(directory))
        run_to_completion()
        assert read_outputs(directory) == new_outputs, fault
        assert not [*(directory / "out").rglob("*.part*")], fault
