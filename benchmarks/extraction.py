"""Accuracy and cost of the event extractor, and the cost of reading and scoring events.

python benchmarks/extraction.py --data DIRECTORY [PART...]
"""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import mean

from command_line import Arguments, run_parts
from common import print_table, require_type

import spanferry
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.datasets.tree_events import read_tree_events
from spanferry.evaluation.event_result import EventScore
from spanferry.execution.options import ExecutionOptions
from spanferry.tagger.loading import load_model
from spanferry.tagger.scoring import score_model

ENGLISH, CHINESE = "events/propbank-en-ewt", "events/propbank-zh"


def print_scores(results_by_name: Mapping[str, Sequence[object]]) -> None:
    """Print each row's mean scores over its seeds."""

    def build_row(results: Sequence[object]) -> list[object]:
        scores = [require_type(result, EventScore) for result in results]
        score_components = [
            (
                score.events,
                score.arguments,
                score.roles["agent"],
                score.roles["patient"],
                score,
            )
            for score in scores
        ]
        means = [
            100 * mean(component.f1 for component in column)
            for column in zip(*score_components, strict=True)
        ]
        return [*means, ", ".join(f"{100 * score.combined:.1f}" for score in scores)]

    headings = ["", "event F1", "argument F1", "agent", "patient", "combined", "seeds"]
    print_table(headings, ([name, *build_row(scores)] for name, scores in results_by_name.items()))


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Return the CPU time of this process during `function()`."""
    start_time = time.process_time()
    function()
    return time.process_time() - start_time


class Benchmarks:
    """Each `run_` method prints a table."""

    def __init__(self, arguments: Arguments) -> None:
        self._data_directory, self._work_directory, self._seed_count = (
            arguments.data,
            arguments.work,
            arguments.seeds,
        )

    def run_accuracy(self) -> None:
        """Train on the English dev set, with 10% held out for validation, and print test scores."""
        data_directory, work_directory = self._data_directory, self._work_directory
        train_path, test_path = (
            data_directory / ENGLISH / "dev.conllu",
            data_directory / ENGLISH / "test.conllu",
        )
        chinese = LabelledCorpus(
            "Chinese", list(spanferry.read(data_directory / CHINESE / "test.conllu"))
        )
        results_by_name: dict[str, list[object]] = {"English": [], "Chinese, zero-shot": []}
        for seed in range(self._seed_count):
            directory, start_time = work_directory / f"extractor-{seed}", time.process_time()
            training_result = spanferry.train(
                train_path, directory, test=test_path, seed=seed, drop_leaked=True, threads=1
            )
            print(f"Seed {seed}: {time.process_time() - start_time:.0f} s of CPU time.", flush=True)
            results_by_name["English"].append(training_result.test)
            model = load_model(str(directory), ExecutionOptions(threads=1), cached=True)
            results_by_name["Chinese, zero-shot"].append(score_model(model, chinese))
        results_by_name["English, a rule on the gold trees"] = [
            spanferry.score(read_tree_events(test_path), test_path)
        ]
        print_scores(results_by_name)

    def run_cost(self) -> None:
        """Time one thread on the English test set and on 25 copies of it. Run `accuracy` first."""
        data_directory, work_directory = self._data_directory, self._work_directory
        test_path, tagged_path = (
            data_directory / ENGLISH / "test.conllu",
            work_directory / "tagged.jsonl",
        )
        model_directory = work_directory / "extractor-0"
        tag_test_set = partial(
            spanferry.tag, test_path, tagged_path, model=model_directory, threads=1
        )
        rows = [["tag", measure_cpu_seconds(tag_test_set), ""]]
        seconds_by_job: dict[str, list[float]] = {}
        for copy_count in (1, 25):
            gold_path, predicted_path, better_path = (
                work_directory / "gold.conllu",
                work_directory / "predicted.jsonl",
                work_directory / "gold.bp.json",
            )
            gold_path.write_bytes(test_path.read_bytes() * copy_count)
            predicted_path.write_bytes(tagged_path.read_bytes() * copy_count)
            jobs_by_name: dict[str, Callable[[], object]] = {
                "convert propositions to bp.json": partial(
                    spanferry.convert, gold_path, better_path
                ),
                "score": partial(spanferry.score, predicted_path, gold_path),
            }
            for name, run_job in jobs_by_name.items():
                seconds_by_job.setdefault(name, []).append(measure_cpu_seconds(run_job))
        print_table(
            ["CPU seconds", "once", "25 times"],
            [*rows, *([name, *durations] for name, durations in seconds_by_job.items())],
        )


if __name__ == "__main__":
    run_parts(
        __doc__,
        Benchmarks,
        {"--seeds": {"type": int, "default": 3, "help": "the number of training seeds"}},
    )
