"""Sharded execution: resuming from the journal, worker processes and shard sizes."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import spanferry
from spanferry.core.errors import InputError, ModelError
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.shards.job import split_into_shards
from spanferry.execution.shards.journal import JournalEntry
from spanferry.execution.shards.process_executor import create_process_executor
from support.cli import get_subprocess_environment
from support.errors import raises_error
from support.shard_jobs import CRASH_ITEM, ERROR_ITEM, run_square_job

pytestmark = pytest.mark.slow

RESUMED_NOTE = "shards reused from an interrupted run"


@contextmanager
def interrupt_run(after_shard_count):
    """Raise KeyboardInterrupt after `after_shard_count` shards are in the journal."""
    original_write_result, written_entries = JournalEntry.write_result, []

    def write_result_and_count(entry, result):
        original_write_result(entry, result)
        written_entries.append(entry)
        if len(written_entries) == after_shard_count:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(JournalEntry, JournalEntry.write_result.__name__, write_result_and_count)
        yield


def get_resumed_counts(result):
    return [int(note.split(": ")[1]) for note in result.notes if note.startswith(RESUMED_NOTE)]


def get_stable_fields(result):
    """Return the result's fields, without the output path and the notes on cache use."""
    run_specific_prefixes = RESUMED_NOTE, "texts found in the cache", "characters sent to"
    notes = [note for note in result.notes if not note.startswith(run_specific_prefixes)]
    return result.to_dict() | {"output": None, "notes": notes}


def test_interrupted_run_resumes_with_identical_output(run_sharded_command, tmp_path):
    uninterrupted_path, resumed_path = tmp_path / "full.jsonl", tmp_path / "resumed.jsonl"
    expected = get_stable_fields(run_sharded_command(uninterrupted_path, threads=1))
    with interrupt_run(after_shard_count=4):
        run_sharded_command(resumed_path, threads=1)
    assert not resumed_path.exists()
    result = run_sharded_command(resumed_path, threads=2)
    assert get_resumed_counts(result) == [4]
    assert resumed_path.read_bytes() == uninterrupted_path.read_bytes()
    assert get_stable_fields(result) == expected
    assert sorted(tmp_path.iterdir()) == [uninterrupted_path, resumed_path]


@pytest.mark.parametrize("change", ["input", "setting", "model", "journal"])
def test_stale_journal_entries_are_not_reused(change, input_directory, small_shards, tmp_path):
    text_path = Path(shutil.copy(input_directory / "es.txt", tmp_path))
    model_directory = shutil.copytree(input_directory / "tagger", tmp_path / "tagger")
    with interrupt_run(after_shard_count=4):
        spanferry.tag(text_path, tmp_path / "out.jsonl", model=model_directory)
    label_map = "LOC=GPE" if change == "setting" else ()
    if change == "input":
        text_path.write_text("Ada " + text_path.read_text())
    elif change == "model":
        weights = safetensors.numpy.load_file(model_directory / "model.safetensors")
        weights["classifier.weight"] *= -1
        safetensors.numpy.save_file(weights, model_directory / "model.safetensors")
    elif change == "journal":
        entry_path = tmp_path / ".out.jsonl.shards" / "1.gz"
        entry_path.write_bytes(entry_path.read_bytes()[:-20])
    result = spanferry.tag(
        text_path, tmp_path / "out.jsonl", model=model_directory, label_map=label_map
    )
    assert get_resumed_counts(result) == ([3] if change in ("input", "journal") else [])
    spanferry.tag(text_path, tmp_path / "fresh.jsonl", model=model_directory, label_map=label_map)
    assert (tmp_path / "out.jsonl").read_bytes() == (tmp_path / "fresh.jsonl").read_bytes()


def test_file_projection_equals_in_memory_projection(input_directory, small_shards):
    paths, encoder = (
        (input_directory / "en.conll", input_directory / "es.txt"),
        input_directory / "encoder",
    )
    records = spanferry.Projector(encoder=encoder).project(spanferry.read_pairs(*paths))
    assert spanferry.project(*paths, encoder=encoder, threads=1).records == list(records)


@pytest.mark.parametrize("run_sharded_command", ["project", "translate"], indirect=True)
def test_multiprocess_output_equals_single_process_output(run_sharded_command, tmp_path):
    run_sharded_command(tmp_path / "one.jsonl", threads=1)
    with patch(
        f"spanferry.execution.shards.runner.{create_process_executor.__name__}",
        wraps=create_process_executor,
    ) as create_executor_spy:
        run_sharded_command(tmp_path / "two.jsonl", threads=4)
    assert create_executor_spy.call_args.args[1] == 2
    assert (tmp_path / "two.jsonl").read_bytes() == (tmp_path / "one.jsonl").read_bytes()


def test_workers_preserve_order_load_once_and_merge_diagnostics():
    outputs, notes = run_square_job([*range(40)], ExecutionOptions(threads=2))
    assert [square for square, _, _ in outputs] == [number**2 for number in range(40)]
    assert notes == ["odd numbers: 20"]
    worker_pids = {pid for _, pid, _ in outputs}
    assert os.getpid() not in worker_pids
    assert len({load_id for _, _, load_id in outputs}) == len(worker_pids)


def test_worker_error_and_crash_are_reported():
    with raises_error("invalid_value", InputError, match=r"^numbers\.txt:7: invalid item\.$"):
        run_square_job([*range(9), ERROR_ITEM], ExecutionOptions(threads=2))
    with raises_error("worker_killed", ModelError, match="`threads`"):
        run_square_job([*range(9), CRASH_ITEM], ExecutionOptions(threads=2))


def test_script_needs_no_main_guard_and_workers_exit_with_parent(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from support.shard_jobs import kill_self_during_job\nkill_self_during_job()\n"
    )
    environment = get_subprocess_environment()
    # The pipes close only when every worker has exited.
    completed_process = subprocess.run(
        [sys.executable, "-u", script], env=environment, capture_output=True, timeout=120
    )
    assert (completed_process.returncode, len(completed_process.stdout.split())) == (-9, 2)


@given(st.lists(st.integers(0, 3000)), st.integers(1, 9))
def test_shards_contain_every_item_and_respect_size_limits(lengths, max_items):
    shards = list(split_into_shards(lengths, lambda length: length, max_items))
    assert [length for shard in shards for length in shard] == lengths
    assert all(
        0 < len(shard) <= max_items and sum(shard[:-1]) < max_items * 256 for shard in shards
    )
