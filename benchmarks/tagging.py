"""Accuracy and speed of `build`, `train` and `tag`.

python benchmarks/tagging.py --data DIRECTORY [PART...]
"""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from command_line import Arguments, run_parts
from common import SPANFERRY_COMMAND, print_table, require_type
from timing import measure_process

import spanferry
from spanferry.datasets.corpus import LabelledCorpus, compute_leak_key
from spanferry.encoder.defaults import DEFAULT_ENCODER
from spanferry.encoder.model import Encoder
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.score_result import Score
from spanferry.execution.cache_directory import get_cache_directory
from spanferry.tagger.loading import load_model
from spanferry.tagger.scoring import score_model
from spanferry.tagger.settings import DEFAULT_TAGGER

SEEDS = (0, 1, 2)
IGBO = "bitext/en-ig/train.en", "bitext/en-ig/train.ig"
TWI = "bitext/en-twi/all.en", "bitext/en-twi/all.twi"
IGBO_GOLD, TWI_GOLD = "ner/masakhaner2-ibo", "ner/masakhaner2-twi"


def print_scores(results_by_name: Mapping[str, Sequence[Score | EventScore | None]]) -> None:
    """Print each row's mean F1 over its seeds, overall and by label."""

    def build_row(results: Sequence[object]) -> list[object]:
        scores = [require_type(result, Score) for result in results]
        f1_by_label = {
            name: 100 * mean(score.labels[name].f1 for score in scores) for name in scores[0].labels
        }
        return [
            100 * mean(score.f1 for score in scores),
            ", ".join(f"{100 * score.f1:.1f}" for score in scores),
            ", ".join(f"{name} {f1:.1f}" for name, f1 in f1_by_label.items()),
        ]

    print_table(
        ["", "F1", "seeds", "by label"],
        ([name, *build_row(results)] for name, results in results_by_name.items()),
    )


class Benchmarks:
    """Each `run_` method prints a table. Builds share directories, and so reuse stages."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments, self._data_directory, self._work_directory = (
            arguments,
            arguments.data,
            arguments.work,
        )
        self._seeds = SEEDS[: arguments.seeds]
        self._work_directory.mkdir(parents=True, exist_ok=True)

    def _score_builds(
        self, name: str, side_paths: Sequence[object], gold_directory: str, **options: Any
    ) -> list[Score | EventScore | None]:
        source_path, target_path = (self._data_directory / side for side in side_paths)
        test_path = self._data_directory / gold_directory / "test.conll"
        return [
            spanferry.build(
                source_path,
                target_path,
                self._work_directory / name,
                test=test_path,
                seed=seed,
                **options,
            ).test
            for seed in self._seeds
        ]

    def run_cost(self) -> None:
        """Time one complete build, with prepared models and otherwise empty caches."""
        directory, cache_directory = self._work_directory / "igbo", self._work_directory / "cache"
        for stale_directory in (directory, cache_directory):
            shutil.rmtree(stale_directory, ignore_errors=True)
        for name in (DEFAULT_ENCODER, DEFAULT_TAGGER):
            Encoder(name)
        cache_directory.mkdir()
        (cache_directory / "encoders").symlink_to(get_cache_directory().resolve() / "encoders")
        side_paths, test_path = (
            [self._data_directory / side for side in IGBO],
            self._data_directory / IGBO_GOLD / "test.conll",
        )
        with patch.dict(os.environ, SPANFERRY_CACHE=str(cache_directory)):
            cost = measure_process(
                [*SPANFERRY_COMMAND, "build", *side_paths, "-o", directory, "--test", test_path]
            )
        stages = json.loads((directory / "summary.json").read_bytes())["stages"]
        seconds = [stage["seconds"] for stage in stages.values()]
        print_table([*stages, "all (s)", "peak MB"], [[*seconds, cost.seconds, cost.peak_mb]])

    def run_igbo(self) -> None:
        """Score `build` for Igbo. Training uses no Igbo labels."""
        print_scores({"build": self._score_builds("igbo", IGBO, IGBO_GOLD)})

    def run_dates(self) -> None:
        """Score `build` for Igbo with DATE spans from spaCy added."""
        tagged_path = self._work_directory / "igbo/stages/tagged.jsonl"
        models = [DEFAULT_TAGGER, f"DATE={self._arguments.spacy}"]
        # Reusing the tagged file of the `igbo` part gives the same spans and saves minutes.
        side_paths, models = (
            ((tagged_path, IGBO[1]), models[1:]) if tagged_path.exists() else (IGBO, models)
        )
        print_scores(
            {
                "build": self._score_builds(
                    "dates", side_paths, IGBO_GOLD, model=models, label_map="TIME=DATE"
                )
            }
        )

    def run_twi(self) -> None:
        """Score `build` for Twi, and a tagger trained only on the tagged English side."""
        build_scores = self._score_builds("twi", TWI, TWI_GOLD)
        english_path, directory = (
            self._work_directory / "twi/stages/tagged.jsonl",
            self._work_directory / "english",
        )
        test_path = self._data_directory / TWI_GOLD / "test.conll"
        english_scores = [
            spanferry.train(english_path, directory, test=test_path, seed=seed).test
            for seed in self._seeds
        ]
        print_scores({"build": build_scores, "English side alone": english_scores})

    def run_gold(self) -> None:
        """Score `fast` trained on gold Igbo, on all test sentences and on those not in training."""
        train_path, dev_path, test_path = (
            self._data_directory / IGBO_GOLD / f"{split}.conll"
            for split in ("train", "dev", "test")
        )
        training_keys = {compute_leak_key(record.text) for record in spanferry.read(train_path)}
        unseen_records = [
            record
            for record in spanferry.read(test_path)
            if compute_leak_key(record.text) not in training_keys
        ]
        directory, full_scores, unseen_scores = self._work_directory / "gold", [], []
        for seed in self._seeds:
            full_scores.append(
                spanferry.train(train_path, directory, dev=dev_path, test=test_path, seed=seed).test
            )
            unseen_scores.append(
                score_model(
                    load_model(str(directory), cached=True), LabelledCorpus("", unseen_records)
                )
            )
        print_scores(
            {
                "whole test set": full_scores,
                f"its {len(unseen_records):,} sentences not in train": unseen_scores,
            }
        )

    def run_presets(self) -> None:
        """Train each other preset briefly on the 2,001 dev sentences of English Universal NER."""
        import spacy

        vocabulary = spacy.load(self._arguments.spacy_vectors).vocab
        vectors_path = self._work_directory / "vectors.txt"
        with vectors_path.open("w", encoding="utf-8") as stream:
            for word in (vocabulary.strings[key] for key in islice(vocabulary.vectors, 50_000)):
                if word.split() == [word]:
                    print(word, *vocabulary.get_vector(word).round(4), file=stream)
        recurrent_options = {
            "word_vectors": vectors_path,
            "encoder": "FacebookAI/roberta-base",
            "epochs": 8,
        }
        options_by_preset: dict[str, dict[str, Any]] = {
            "bilstm-crf": recurrent_options,
            "finetune": {"encoder": "distilbert/distilbert-base-uncased", "epochs": 2},
        }
        train_path, test_path = (
            self._data_directory / f"ner/uner-en-ewt/{part}.iob2" for part in ("dev", "test")
        )
        for name, options in options_by_preset.items():
            training_result = spanferry.train(
                train_path, self._work_directory / name, test=test_path, preset=name, **options
            )
            print_scores({name: [training_result.test]})

    def run_speed(self) -> None:
        """Time whole processes on the English Europarl sentences as raw lines."""
        gold_path = self._data_directory / "projection/report/europarl-es/source.conll"
        text_path, output_path = (
            self._work_directory / "europarl.txt",
            self._work_directory / "europarl.jsonl",
        )
        text_path.write_text(
            "".join(f"{record.text}\n" for record in spanferry.read(gold_path)), "utf-8"
        )
        Encoder(DEFAULT_TAGGER)
        script_path = Path(__file__).with_name("peer_pipeline.py")
        peer_command = sys.executable, script_path, DEFAULT_TAGGER, text_path, output_path
        commands_by_name = {
            "spanferry tag": (*SPANFERRY_COMMAND, "tag", text_path, "-o", output_path),
            "pipeline": (*peer_command, 1),
            "pipeline, batch_size=8": (*peer_command, 8),
        }
        rows = []
        for name, command in commands_by_name.items():
            cost = measure_process(command)
            rows.append(
                [name, cost.seconds, cost.peak_mb, 100 * spanferry.score(output_path, gold_path).f1]
            )
        print_table(["", "seconds", "peak MB", "F1"], rows)


if __name__ == "__main__":
    run_parts(
        __doc__,
        Benchmarks,
        {
            "--seeds": {"type": int, "default": len(SEEDS), "help": "seeds per tagger, up to 3"},
            "--spacy": {"default": "en_core_web_sm", "help": "the spaCy pipeline for DATE spans"},
            "--spacy-vectors": {
                "default": "en_core_web_md",
                "help": "a spaCy pipeline with word vectors",
            },
        },
    )
