"""Every command's time and memory, through each interface. Run it on an idle machine.

python benchmarks/commands.py --data DIRECTORY [PART...]
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import command_cases as cases
import peers
from command_cases import CommandCase
from command_inputs import (
    group_by_word_count,
    join_records,
    load_translated_records,
    repeat_records,
    write_inputs,
)
from command_line import Arguments, run_parts
from common import SPANFERRY_COMMAND, get_source, print_table
from files import build_convert_commands, build_score_commands
from review_client import serve_review_file, submit_answer
from timing import ProcessCost, measure_process

import spanferry
from spanferry import Record
from spanferry.align.shards import MAX_SHARD_PAIRS
from spanferry.encoder.cache import ENCODER_CACHE_NAME
from spanferry.execution.cache_directory import get_cache_directory
from spanferry.tagger.settings import DEFAULT_TAGGER

_SCRIPT_DIRECTORY = Path(__file__).resolve().parent
_SMALL_SENTENCE_COUNT, _CALL_COUNT = 50, 100
_DENSE_SENTENCE_COUNT = 200  # `shapes` uses the sentences with the most spans per word
_RECORD_WORD_COUNTS = (1, 250, 2500)  # sentences are joined until a record has this many words
_TIMED_CALL = """
import pathlib, time, spanferry
function = spanferry.{0}
start_time = time.perf_counter()
function({1}
pathlib.Path("out/seconds").write_text(str(time.perf_counter() - start_time))
"""


@contextmanager
def _isolate_run(directory: Path) -> Iterator[None]:
    """Enter `directory` with an empty out/ and no cached vectors or translations."""
    shutil.rmtree(directory / "out", ignore_errors=True)
    (directory / "out").mkdir()
    with tempfile.TemporaryDirectory(dir=directory) as cache_directory, chdir(directory):
        Path(cache_directory, ENCODER_CACHE_NAME).symlink_to(
            get_cache_directory() / ENCODER_CACHE_NAME
        )
        with patch.dict(os.environ, SPANFERRY_CACHE=cache_directory):
            yield


def _measure_command(case: CommandCase, directory: Path) -> ProcessCost:
    with _isolate_run(directory):
        return measure_process([*SPANFERRY_COMMAND, *case.command_line.split()])


def _measure_call(case: CommandCase, directory: Path) -> float:
    with _isolate_run(directory):
        measure_process([sys.executable, "-c", _TIMED_CALL.format(*case.call.split("(", 1))])
        return float(Path("out/seconds").read_text())


def _measure_median_milliseconds(
    call: Callable[..., object], arguments: Iterable[Sequence[object]]
) -> float:
    durations = []
    for call_arguments in arguments:
        start_time = time.perf_counter()
        call(*call_arguments)
        durations.append(1000 * (time.perf_counter() - start_time))
    return median(durations)


class Benchmarks:
    """Each `run_` method prints a table."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments, self._work_directory, self._large_sentence_count = (
            arguments,
            arguments.work,
            10 * arguments.usual,
        )
        self._awesome_align_seconds_by_count: dict[int, float] = {}
        self._records = load_translated_records(
            arguments.data, arguments.work, self._large_sentence_count
        )

    @cached_property
    def _peers(self) -> peers.Peers:
        return peers.Peers(self._work_directory)

    def _prepare_inputs(self, sentence_count: int) -> Path:
        return write_inputs(
            [*repeat_records(self._records, sentence_count)],
            self._work_directory / f"sentences-{sentence_count}",
        )

    def _select_cases(self, candidate_cases: list[CommandCase]) -> list[CommandCase]:
        return [
            case for case in candidate_cases if case.name in (self._arguments.only or [case.name])
        ]

    def _get_sentence_pairs(self, sentence_count: int) -> peers.SentencePairs:
        return [
            (record.source.words, record.words)
            for record in self._records[:sentence_count]
            if record.source
        ]

    def _measure_peer(self, peer: str, directory: Path, sentence_count: int) -> float:
        if peer == cases.AWESOME_ALIGN:
            # The time is cached, because awesome-align is the peer of both `project` and `align`.
            if sentence_count not in self._awesome_align_seconds_by_count:
                self._awesome_align_seconds_by_count[sentence_count] = self._peers.run_aligner(
                    peers.AWESOME, self._get_sentence_pairs(sentence_count)
                ).seconds
            return self._awesome_align_seconds_by_count[sentence_count]
        python, gold_path = sys.executable, Path("en.conll")
        commands_by_peer: dict[str, Any] = {
            cases.PIPELINE: [
                python,
                _SCRIPT_DIRECTORY / "peer_pipeline.py",
                DEFAULT_TAGGER,
                "en.txt",
                "out/o",
                8,
            ],
            cases.MATCHER: [
                python,
                _SCRIPT_DIRECTORY / "peer_spacy.py",
                "patterns.jsonl",
                "es.txt",
                "out/o",
            ],
            cases.SEQEVAL: build_score_commands(Path("predicted.conll"), gold_path)["seqeval"],
            cases.SEQSCORE: build_convert_commands(gold_path, Path("out/o"))["seqscore"],
        }
        with _isolate_run(directory):
            return measure_process(commands_by_peer[peer]).seconds

    def _measure_case(
        self, case: CommandCase, sentence_counts: Sequence[int], max_peer_sentence_count: float
    ) -> list[object]:
        cells: list[object] = [case.title]
        ratios = []
        for sentence_count in sentence_counts:
            directory = self._prepare_inputs(sentence_count)
            cost = _measure_command(case, directory)
            cells += [
                f"{cost.seconds:.2f}",
                f"{_measure_call(case, directory):.2f}",
                round(cost.peak_mb),
            ]
            if case.peer and sentence_count <= max_peer_sentence_count:
                ratios.append(
                    f"{self._measure_peer(case.peer, directory, sentence_count) / cost.seconds:.1f}"
                )
        return [*cells, f"{case.peer}: {', '.join(ratios)}" if ratios else ""]

    def _print_cases(
        self,
        candidate_cases: list[CommandCase],
        sentence_counts: Sequence[int],
        max_peer_sentence_count: float,
    ) -> None:
        headings = [
            cell
            for sentence_count in sentence_counts
            for cell in (f"{sentence_count:,}: command, s", "call, s", "MB")
        ]
        rows = (
            self._measure_case(case, sentence_counts, max_peer_sentence_count)
            for case in self._select_cases(candidate_cases)
        )
        print_table(["", *headings, "peer time / spanferry time"], rows)

    def run_models(self) -> None:
        """Time the commands that run a model."""
        self._print_cases(
            cases.MODEL_CASES,
            (_SMALL_SENTENCE_COUNT, self._large_sentence_count),
            self._arguments.peer_limit,
        )

    def run_files(self) -> None:
        """Time the commands that only read and write files."""
        self._print_cases(
            cases.FILE_CASES, (_SMALL_SENTENCE_COUNT, 10 * self._large_sentence_count), float("inf")
        )

    def run_http(self) -> None:
        """Time the review server's start and its answers."""
        rows = []
        for sentence_count in (_SMALL_SENTENCE_COUNT, 10 * self._large_sentence_count):
            with _isolate_run(directory := self._prepare_inputs(sentence_count)):
                path = Path(shutil.copy(directory / "es.jsonl", "out"))
                with serve_review_file(path) as (client, start_seconds):
                    step_seconds = [
                        seconds
                        for answer_index in range(20)
                        for _, seconds in submit_answer(client, answer_index)
                    ]
                with serve_review_file(path) as (_, restart_seconds):
                    rows.append(
                        [
                            sentence_count,
                            start_seconds,
                            restart_seconds,
                            1000 * median(step_seconds),
                            1000 * max(step_seconds),
                        ]
                    )
        print_table(
            ["sentences", "first start, s", "later start, s", "an answer, ms", "maximum, ms"], rows
        )

    def run_calls(self) -> None:
        """Time single-sentence calls on loaded objects."""
        from transformers import pipeline

        records = [record for record in self._records if record.source and record.source.spans][
            :_CALL_COUNT
        ]
        pairs = [(get_source(record), record.text) for record in records]
        sentence_pairs = [(get_source(record).words, record.words) for record in records]
        english, spanish = [[source.text] for source, _ in pairs], [[text] for _, text in pairs]
        lexicon = spanferry.read_lexicon(
            self._prepare_inputs(self._large_sentence_count) / "lexicon.tsv"
        )
        simalign_milliseconds = self._peers.measure_call_milliseconds(sentence_pairs)
        tagger = pipeline("token-classification", DEFAULT_TAGGER, aggregation_strategy="first")
        pipeline_milliseconds = _measure_median_milliseconds(tagger, english)
        rows: list[list[Any]] = [
            [
                "`Projector`",
                _measure_median_milliseconds(spanferry.Projector(), pairs),
                "SimAlign",
                simalign_milliseconds,
            ],
            [
                "`Aligner`",
                _measure_median_milliseconds(spanferry.Aligner(), sentence_pairs),
                "SimAlign",
                simalign_milliseconds,
            ],
            [
                "`Tagger`",
                _measure_median_milliseconds(spanferry.Tagger(), english),
                cases.PIPELINE,
                pipeline_milliseconds,
            ],
        ]
        labeller_milliseconds = _measure_median_milliseconds(
            spanferry.Labeller(lexicon, self._records), spanish
        )
        rows = [
            *([*row, row[3] / row[1]] for row in rows),
            ["`Labeller`", f"{labeller_milliseconds:.2f}", *"   "],
        ]
        print_table(["", "median ms", "peer", "peer's median ms", "ratio"], rows)

    def run_growth(self) -> None:
        """Measure time and memory at four times the size, and the driver process's throughput."""
        rows = []
        for case, sentence_count in (
            (cases.MODEL_CASES[0], self._large_sentence_count),
            (cases.FILE_CASES[2], 10 * self._large_sentence_count),
        ):
            for scaled_count in (sentence_count, 4 * sentence_count):
                cost = _measure_command(case, self._prepare_inputs(scaled_count))
                rows.append([case.title, scaled_count, cost.seconds, round(cost.peak_mb)])
        print_table(["", "sentences", "seconds", "MB"], rows)
        # The layer does not affect the driver's time. threads=4 starts two worker processes.
        sentence_count = max(4 * self._large_sentence_count, 2 * MAX_SHARD_PAIRS)
        with _isolate_run(self._prepare_inputs(sentence_count)):
            start_time = time.process_time()
            spanferry.project("en.conll", "es.txt", "out/es.jsonl", layer=0, threads=4)
            pairs_per_second = sentence_count / (time.process_time() - start_time)
        print(f"\nDriver process of `project`: {pairs_per_second:,.0f} pairs per CPU second.")

    def run_shapes(self) -> None:
        """Time the same text as increasingly long records. Linear complexity gives equal times."""
        long_sentences = (record for record in self._records if len(record.tokens) > 15)
        dense_sentences = sorted(
            long_sentences, key=lambda record: -len(record.spans) / len(record.tokens)
        )[:_DENSE_SENTENCE_COUNT]
        for candidate_cases, copy_count in (
            (cases.MODEL_CASES[:6], 1),
            (cases.FILE_CASES[:-2], 25),
        ):
            if not (selected_cases := self._select_cases(candidate_cases)):
                continue
            records = [*repeat_records(dense_sentences, _DENSE_SENTENCE_COUNT * copy_count)]
            directories, headings = [], []
            for word_count in _RECORD_WORD_COUNTS:
                joined_records = [*map(join_records, group_by_word_count(records, word_count))]
                directories.append(
                    write_inputs(
                        joined_records, self._work_directory / f"joined-{len(records)}-{word_count}"
                    )
                )
                headings += [f"{_describe_lengths(joined_records)}: CPU s", "MB"]
            costs = (
                (case, [_measure_command(case, directory) for directory in directories])
                for case in selected_cases
            )
            print_table(
                [f"{len(records):,} sentences", *headings],
                (
                    [
                        case.title,
                        *(
                            cell
                            for cost in case_costs
                            for cell in (cost.cpu_seconds, round(cost.peak_mb))
                        ),
                    ]
                    for case, case_costs in costs
                ),
            )
            print()


def _describe_lengths(records: Sequence[Record]) -> str:
    max_word_count, max_span_count = (
        max(len(getattr(record, field_name)) for record in records)
        for field_name in ("tokens", "spans")
    )
    return f"up to {max_word_count:,} words, {max_span_count} spans"


if __name__ == "__main__":
    run_parts(
        __doc__,
        Benchmarks,
        {
            "--usual": {
                "type": int,
                "default": 500,
                "help": "a tenth of the sentence count of the model commands' large input",
            },
            "--peer-limit": {
                "type": int,
                "default": 10**9,
                "help": "the maximum sentence count for the model commands' peers",
            },
            "--only": {"action": "append", "help": "time only this command; repeatable"},
        },
    )
