"""The effect of `pretrain` on a tagger and on word links, and its speed.

python benchmarks/pretraining.py --data DIRECTORY [PART...]
"""

import os
import random
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from command_line import Arguments, run_parts
from common import SPANFERRY_COMMAND, print_table, require_type
from peers import Peers
from tagging import IGBO_GOLD, SEEDS, TWI, TWI_GOLD, print_scores
from timing import measure_process

import spanferry
from spanferry.evaluation.score_result import LinkScore
from spanferry.pretraining.settings import OBJECTIVES

_OPTIONS: dict[str, Any] = {
    "--threads": {"type": int},
    "--seeds": {"type": int, "default": len(SEEDS), "help": "the number of seeds per tagger"},
    "--twi-pairs": {"type": int, "help": "the number of Twi pairs to tune on [default: all]"},
    # The default is about a fifth of the gold Igbo training set.
    "--labelled": {"type": int, "default": 1500, "help": "igbo: sentences to fine-tune on"},
    "--tagged": {"type": Path, "help": "the English side of en-twi, already tagged"},
}
_FINETUNING: dict[str, Any] = {"preset": "finetune", "epochs": 4, "drop_leaked": True}
_MBERT = "google-bert/bert-base-multilingual-cased"
_AWESOME_OPTIONS = (
    "--do_train --num_train_epochs 1 --per_gpu_train_batch_size 2 "
    "--gradient_accumulation_steps 4 --overwrite_output_dir --output_dir"
)


@contextmanager
def print_duration(description: str) -> Iterator[None]:
    """Print the CPU and wall time of the block."""
    start_time, wall_start_time = time.process_time(), time.perf_counter()
    yield
    cpu_seconds, wall_seconds = (
        time.process_time() - start_time,
        time.perf_counter() - wall_start_time,
    )
    print(f"{description}: {cpu_seconds:.0f} s of CPU time, in {wall_seconds:.0f} s\n", flush=True)


def read_halves(path: Path) -> tuple[str, str]:
    """Return the first and second half of a file's lines."""
    lines = path.read_text("utf-8").splitlines(keepends=True)
    return "".join(lines[: len(lines) // 2]), "".join(lines[len(lines) // 2 :])


class Benchmarks:
    """Each `run_` method prints a table. Encoders in the work directory are reused."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._data_directory: Path = arguments.data
        self._work_directory: Path = arguments.work
        self._threads, self._seeds = arguments.threads, SEEDS[: arguments.seeds]
        self._link_set_paths = sorted((self._data_directory / "word-links").glob("*.src-tgt"))

    def _pretrain_encoder(self, name: str, text_path: Path, **options: Any) -> str:
        with print_duration(name):
            result = spanferry.pretrain(
                text_path, self._work_directory / name, threads=self._threads, **options
            )
            print(result)
        return result.folder

    def _pretrain_igbo_encoder(self, name: str, **options: Any) -> str:
        gold_paths = [
            self._data_directory / IGBO_GOLD / f"{part}.conll" for part in ("dev", "test")
        ]
        return self._pretrain_encoder(
            name, self._data_directory / "text/igbo.txt", exclude=gold_paths, **options
        )

    def run_encoder(self) -> None:
        """Pretrain the default new encoder on Igbo text, without the dev and test sentences."""
        self._pretrain_igbo_encoder("igbo-encoder")

    def run_igbo(self) -> None:
        """Fine-tune that encoder, and one with random weights, on the same gold Igbo sentences."""
        train_path, test_path = (
            self._data_directory / IGBO_GOLD / f"{part}.conll" for part in ("train", "test")
        )
        records = random.Random(0).sample(
            list(spanferry.read(train_path)), self._arguments.labelled
        )
        untrained_encoder = self._pretrain_igbo_encoder("igbo-random", epochs=0)
        # The untrained model gets two learning rates, as the pretrained one's may not suit it.
        settings_by_name = {
            "random weights, 2e-3": (untrained_encoder, 2e-3),
            "random weights, 5e-4": (untrained_encoder, 5e-4),
            "pretrained, 2e-3": (self._pretrain_igbo_encoder("igbo-encoder"), 2e-3),
        }
        directory, options = (
            self._work_directory / "igbo-tagger",
            _FINETUNING | {"threads": self._threads},
        )
        for name, (encoder, learning_rate) in settings_by_name.items():
            options |= {"test": test_path, "encoder": encoder, "learning_rate": learning_rate}
            training_results = (
                spanferry.train([records], directory, seed=seed, **options) for seed in self._seeds
            )
            print_scores({name: [result.test for result in training_results]})

    def _write_first_halves(self, suffix: str) -> Path:
        path = self._work_directory / f"first-halves{suffix}"
        path.write_text(
            "".join(read_halves(p.with_suffix(suffix))[0] for p in self._link_set_paths), "utf-8"
        )
        return path

    def _print_error_rates(self, name: str, encoder: str | None) -> None:
        """Print the AER on the second halves, which no tuning uses."""
        pairs_path, gold_path, predicted_path = (
            self._work_directory / f"{name}.{extension}" for extension in ("txt", "gold", "links")
        )
        error_rates = []
        for path in self._link_set_paths:
            pairs_path.write_text(read_halves(path)[1], "utf-8")
            gold_path.write_text(read_halves(path.with_suffix(".gold"))[1], "utf-8")
            spanferry.align_files(
                pairs_path, None, predicted_path, encoder=encoder, threads=self._threads
            )
            score = require_type(
                spanferry.score(predicted_path, gold_path, links_base=1), LinkScore
            )
            error_rates.append(100 * score.aer)
        print_table(
            ["", *(path.stem for path in self._link_set_paths), "mean"],
            [[name, *error_rates, mean(error_rates)]],
        )

    def run_untuned(self) -> None:
        """Print the alignment error rate of unmodified LaBSE."""
        self._print_error_rates("untuned", None)

    def run_parallel(self) -> None:
        """Print the AER after tuning on the first halves' text of all four language pairs."""
        self._print_error_rates(
            "parallel", self._pretrain_encoder("parallel", self._write_first_halves(".src-tgt"))
        )

    def run_gold(self) -> None:
        """Print the AER after tuning on the first halves' gold links."""
        options: dict[str, Any] = {"links": self._write_first_halves(".gold"), "links_base": 1}
        self._print_error_rates(
            "gold", self._pretrain_encoder("gold", self._write_first_halves(".src-tgt"), **options)
        )

    def _score_twi_build(self, name: str, encoder: str | None) -> None:
        source, target = (self._data_directory / side for side in TWI)
        source, directory = self._arguments.tagged or source, self._work_directory / f"twi-{name}"
        test_path = self._data_directory / TWI_GOLD / "test.conll"
        options: dict[str, Any] = {"test": test_path, "encoder": encoder, "threads": self._threads}
        build_results = [
            spanferry.build(source, target, directory, seed=seed, **options) for seed in self._seeds
        ]
        print_scores({name: [result.test for result in build_results]})

    def run_twi_untuned(self) -> None:
        """Score `build` for Twi with unmodified LaBSE."""
        self._score_twi_build("untuned", None)

    def run_twi(self) -> None:
        """Score `build` for Twi with LaBSE tuned on the same pairs, or on the first --twi-pairs."""
        self._score_twi_build("tuned", self._pretrain_twi_encoder())

    def _pretrain_twi_encoder(self) -> str:
        sides = [
            self._write_first_lines(self._data_directory / side, self._arguments.twi_pairs)
            for side in TWI
        ]
        return self._pretrain_encoder("twi-encoder", sides[0], target=sides[1])

    def run_twi_encoder(self) -> None:
        """Run only the tuning step of `twi`."""
        self._pretrain_twi_encoder()

    def _write_first_lines(self, path: Path, line_count: int | None) -> Path:
        output_path = self._work_directory / f"start-{path.name}"
        output_path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:line_count]))
        return output_path

    def _compare_cpu_time(
        self, peer: str, peer_command: list[object], pretrain_arguments: list[object]
    ) -> None:
        """Print the CPU time and peak memory of both processes, on one thread each."""
        directory, rows = self._work_directory / f"speed-{peer}", []
        for name, command in (
            ("spanferry", [*SPANFERRY_COMMAND, "pretrain", *pretrain_arguments, "-o"]),
            (peer, peer_command),
        ):
            shutil.rmtree(directory, ignore_errors=True)
            start_times = os.times()
            with patch.dict(os.environ, OMP_NUM_THREADS="1", MKL_NUM_THREADS="1"):
                peak_mb = measure_process([*command, directory]).peak_mb
            rows.append([name, sum(os.times()[2:4]) - sum(start_times[2:4]), round(peak_mb)])
        print_table(["", "CPU seconds", "peak MB"], rows)

    def run_speed_new(self) -> None:
        """Time one epoch of the same new model. The peer gets an already trained tokenizer."""
        text_path = self._write_first_lines(self._data_directory / "text/igbo.txt", 10_000)
        initial_encoder = self._pretrain_encoder("start", text_path, epochs=0)
        script_path = Path(__file__).with_name("peer_trainer.py")
        self._compare_cpu_time(
            "Trainer",
            [sys.executable, script_path, initial_encoder, text_path],
            [text_path, "--epochs", 1],
        )

    def run_speed_tuning(self) -> None:
        """Time the paper's four objectives on all layers of mBERT, for nine pairs."""
        text_path = self._write_first_lines(self._data_directory / "word-links/roen.src-tgt", 9)
        Peers(self._work_directory)
        python, model_directory = (
            self._work_directory / "peers/bin/python",
            self._work_directory / _MBERT.replace("/", "-"),
        )
        if not model_directory.exists():
            script_path = Path(__file__).with_name("peer_aligners.py")
            measure_process([python, script_path, "export", _MBERT, model_directory])
        # The awesome-train command exits with 1 even on success, so its module is run instead.
        peer_command = [
            python,
            "-m",
            "awesome_align.run_train",
            "--model_name_or_path",
            model_directory,
        ]
        peer_command += [f"--train_{name}" for name in OBJECTIVES] + [
            "--train_data_file",
            text_path,
        ]
        peer_command += _AWESOME_OPTIONS.split()
        self._compare_cpu_time(
            "awesome-train", peer_command, [text_path, "--paper", "--encoder", _MBERT]
        )


if __name__ == "__main__":
    run_parts(__doc__, Benchmarks, _OPTIONS)
