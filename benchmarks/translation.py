"""How many labels `translate` preserves, the F1 of taggers trained on its output, and its speed.

python benchmarks/translation.py --data DIRECTORY [PART...]
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from command_line import Arguments, run_parts
from common import get_source, print_table, require_type
from rapidfuzz import fuzz

import spanferry
from spanferry import Record, WriteOptions
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, sort_spans
from spanferry.datasets.label_map import LabelMap
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import get_cpu_count
from spanferry.translation import span_recovery
from spanferry.translation.client import CachingTranslationClient
from spanferry.translation.detokenization import detokenize_record
from spanferry.translation.engines.registry import open_engine
from spanferry.translation.markers import STYLES_BY_NAME, TAG_PATTERN, DamagedMarkersError
from spanferry.translation.settings import (
    ALIGN,
    PLACEHOLDERS,
    PRECISIONS,
    STRATEGIES,
    EngineOptions,
)
from spanferry.translation.summary import Translation

SETS = ("wnut17", "ncbi-disease")
TARGETS = {"apertium": "es", "t5": "de"}
T5 = "google-t5/t5-small"
T5_SAMPLE_SIZE = 100  # the number of labelled sentences sampled from each set
WARM_UP_TEXTS = ["Good morning."]
DEV, TEST = "projection/fit/pud-pt/gold.conll", "projection/report/europarl-es/gold.conll"
RETENTION_HEADINGS = [
    "sentences %",
    "spans %",
    "of them by marks %",
    "unflagged %",
    "complete %",
    "flags",
]


def format_retention(result: Translation) -> list[object]:
    """Return the cells for `RETENTION_HEADINGS`."""
    sentence_count, span_count = result.sentences_in, result.spans_in.total()
    marker_span_count = sum(
        span.origin == "marker" for record in result.records for span in record.spans
    )
    return [
        f"{100 * result.sentences_out / sentence_count:.2f}",
        f"{100 * result.spans_out.total() / span_count:.2f}",
        100 * marker_span_count / result.spans_out.total(),
        100 * result.trainable / sentence_count,
        100 * result.complete / sentence_count,
        ", ".join(f"{count} {flag}" for flag, count in result.projection.flags.most_common()),
    ]


def format_mean_and_range(scores: Sequence[float]) -> str:
    """Return the mean of `scores`, with their minimum and maximum."""
    return f"{mean(scores):.1f} ({min(scores):.1f} to {max(scores):.1f})"


def parse_tagged_text(tagged_text: str) -> tuple[str, dict[int, list[Range]]]:
    """Return Apertium's translation without its tags, and each span's character ranges in it."""
    text = ""
    ranges_by_span: dict[int, list[Range]] = {}
    pieces = TAG_PATTERN.split(tagged_text)
    for preceding_text, slash, span_number in zip(
        pieces[::3], pieces[1::3], pieces[2::3], strict=False
    ):
        text += preceding_text
        ranges = ranges_by_span.setdefault(int(span_number) - 1, [])
        ranges.append((ranges.pop()[0] if slash and ranges else len(text), len(text)))
    return text + pieces[-1], ranges_by_span


class Benchmarks:
    """Each `run_` method prints a table."""

    def __init__(self, arguments: Arguments) -> None:
        self._data_directory, self._work_directory, self._threads = (
            arguments.data,
            arguments.work,
            arguments.threads,
        )
        self._sets = arguments.set or SETS
        self._seeds = range(arguments.seeds)
        self._strategies = arguments.strategy or STRATEGIES

    def _read_set(self, name: str) -> list[Record]:
        return [
            *chain.from_iterable(
                map(spanferry.read, sorted((self._data_directory / "ner" / name).iterdir()))
            )
        ]

    def _translate_records(
        self, records: Sequence[Record], engine: str, strategy: str, strict: bool = False
    ) -> Translation:
        with tempfile.TemporaryDirectory(dir=self._work_directory) as directory:
            source_path = Path(directory, "source.conll")  # CoNLL omits nested spans
            spanferry.write(records, source_path, WriteOptions(companion=False))
            result = spanferry.translate(
                source_path,
                source_language="en",
                target_language=TARGETS[engine],
                engine=engine,
                strategy=strategy,
                strict=strict,
                threads=self._threads,
            )
        return require_type(result, Translation)

    def _translate_with_each_strategy(
        self, records: Sequence[Record], engine: str
    ) -> Iterator[tuple[str, Translation]]:
        for strategy in self._strategies:
            yield strategy, self._translate_records(records, engine, strategy)
        if PLACEHOLDERS in self._strategies:
            yield (
                "the same, --strict",
                self._translate_records(records, engine, PLACEHOLDERS, strict=True),
            )

    def run_apertium(self) -> None:
        """Translate both sets, and compare the `align` strategy's spans with Apertium's tags."""
        rows, comparison_rows = [], []
        for name in self._sets:
            records = self._read_set(name)
            for strategy, result in self._translate_with_each_strategy(records, "apertium"):
                rows.append([name, strategy, *format_retention(result)])
                if strategy == ALIGN:
                    row_heading = f"{name}: {result.sentences_in}, {result.spans_in.total()}"
                    comparison_rows.append([row_heading, *self._compare_with_tags(result.records)])
        print_table(["set", "strategy", *RETENTION_HEADINGS], rows)
        print()
        headings = ["spans compared", "same words", "overlapping", "elsewhere", "swaps", "caught"]
        print_table(["set: sentences, spans", *headings], comparison_rows)

    def _compare_with_tags(self, aligned_records: Sequence[Record]) -> list[int]:
        """Count how projected ranges match the tagged ones, and how many tag swaps are detected."""
        aligned_records = [record for record in aligned_records if get_source(record).spans]
        marked_texts = [
            STYLES_BY_NAME["tags"].insert_markers(detokenize_record(get_source(record)))[0]
            for record in aligned_records
        ]
        engine = open_engine("apertium", None, "en", "es", ExecutionOptions(self._threads))
        responses, counts_by_outcome = (
            CachingTranslationClient(engine).translate(marked_texts, Diagnostics()),
            Counter[str](),
        )
        for record, text in zip(aligned_records, marked_texts, strict=True):
            plain_text, ranges_by_span = parse_tagged_text(responses[text].text)
            if plain_text != record.text:
                continue
            candidates = span_recovery.extract_range_candidates(record)
            for index, ranges in ranges_by_span.items():
                for (start, end), _ in candidates[index][:1]:
                    has_overlap = any(
                        start < range_end and range_start < end for range_start, range_end in ranges
                    )
                    counts_by_outcome[
                        "same" if [(start, end)] == ranges else "overlaps" if has_overlap else "no"
                    ] += 1
            source = get_source(record)
            names = [source.text_of(span) for span in sort_spans(source.spans)]
            if len(ranges_by_span) == len(names) > 1 and names[0] != names[1]:
                first_range, second_range, *other_ranges = (
                    ranges_by_span[index][0] for index in range(len(names))
                )
                counts_by_outcome["swaps"] += 1
                try:
                    span_recovery.check_marker_ranges(
                        source, [second_range, first_range, *other_ranges], candidates
                    )
                except DamagedMarkersError:
                    counts_by_outcome["caught"] += 1
        position_counts = [
            counts_by_outcome["same"],
            counts_by_outcome["overlaps"],
            counts_by_outcome["no"],
        ]
        return [
            sum(position_counts),
            *position_counts,
            counts_by_outcome["swaps"],
            counts_by_outcome["caught"],
        ]

    def run_t5(self) -> None:
        """Translate a sample of each set's labelled sentences into German."""
        rows = []
        for name in self._sets:
            labelled = [record for record in self._read_set(name) if record.spans]
            sample = random.Random(0).sample(labelled, T5_SAMPLE_SIZE)
            rows += [
                [name, strategy, *format_retention(result)]
                for strategy, result in self._translate_with_each_strategy(sample, "t5")
            ]
        print_table(["set", "strategy", *RETENTION_HEADINGS], rows)

    def run_worldwide(self) -> None:
        """Train `fast` on each strategy's Spanish; score Portuguese (dev) and Spanish (test)."""
        directory, relabel_record = (
            self._data_directory / "ner/worldwide",
            LabelMap("worldwide-to-conll"),
        )
        splits = (line.split("\t") for line in (directory / "splits.tsv").read_text().splitlines())
        article_paths = [
            directory / "articles" / file for file, _, split in splits if split == "train"
        ]
        records = [
            relabel_record(record) for file in article_paths for record in spanferry.read(file)
        ]
        rows = []
        for strategy in self._strategies:
            result = self._translate_records(records, "apertium", strategy)
            print(result, file=sys.stderr)
            scores_by_seed = [
                self._train_and_score(result.records, strategy, seed) for seed in self._seeds
            ]
            rows.append(
                [
                    strategy,
                    *format_retention(result),
                    *map(format_mean_and_range, zip(*scores_by_seed, strict=True)),
                ]
            )
        print_table(["strategy", *RETENTION_HEADINGS, "pud-pt F1", "europarl-es F1"], rows)

    def _train_and_score(self, records: Sequence[Record], strategy: str, seed: int) -> list[float]:
        """Return the F1 on `DEV` and `TEST` of a tagger trained on `records`."""
        model_directory, scores = self._work_directory / f"{strategy}-{seed}", []
        spanferry.train([records], model_directory, seed=seed, threads=self._threads)
        for gold_path, labels in ((DEV, "PER,LOC,ORG"), (TEST, None)):
            tagged_path = (
                self._work_directory / f"{model_directory.name}-{Path(gold_path).parent.name}.conll"
            )
            spanferry.tag(
                self._data_directory / gold_path,
                tagged_path,
                model=model_directory,
                threads=self._threads,
            )
            scores.append(
                100 * spanferry.score(tagged_path, self._data_directory / gold_path, labels).f1
            )
        return scores

    def run_speed(self) -> None:
        """Time both loaded models on the same sentences, sorted by length, in batches of 32."""
        import torch
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        thread_count = self._threads or get_cpu_count()
        torch.set_num_threads(thread_count)
        tokenizer, model = (
            AutoTokenizer.from_pretrained(T5),
            AutoModelForSeq2SeqLM.from_pretrained(T5),
        )
        directory = self._data_directory / "projection/fit/pud-de"
        pairs = spanferry.read(directory / "source.conll"), spanferry.read(directory / "gold.conll")
        references_by_text = {
            detokenize_record(source).text: detokenize_record(target).text
            for source, target in zip(*pairs, strict=True)
        }

        def generate_translations(texts: list[str]) -> Iterator[tuple[str, str]]:
            texts = sorted(texts, key=len)
            for batch in (texts[start : start + 32] for start in range(0, len(texts), 32)):
                prompts = [f"translate English to German: {text}" for text in batch]
                inputs = tokenizer(prompts, padding=True, return_tensors="pt")
                max_new_tokens = 3 * inputs.input_ids.shape[1] + 20
                outputs = model.generate(
                    **inputs, num_beams=EngineOptions().beam, max_new_tokens=max_new_tokens
                )
                yield from zip(
                    batch, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True
                )

        def measure_translation(
            translate_texts: Callable[[list[str]], Any], texts: list[str]
        ) -> tuple[Any, float]:
            start_time = time.perf_counter()
            return dict(translate_texts(texts)), time.perf_counter() - start_time

        def measure_spanferry(precision: str, texts: list[str]) -> tuple[dict[str, str], float]:
            engine = open_engine(
                "t5", {"precision": precision}, "en", "de", ExecutionOptions(thread_count)
            )
            engine.translate(WARM_UP_TEXTS)
            with (
                tempfile.TemporaryDirectory() as cache_directory,
                patch.dict(os.environ, SPANFERRY_CACHE=cache_directory),
            ):
                responses, seconds = measure_translation(
                    partial(CachingTranslationClient(engine).translate, diagnostics=Diagnostics()),
                    texts,
                )
            return {text: response.text for text, response in responses.items()}, seconds

        rows, _ = [], measure_translation(generate_translations, WARM_UP_TEXTS)
        for texts in (list(references_by_text)[:8], list(references_by_text)[:128]):
            results_by_name = {"generate": measure_translation(generate_translations, texts)} | {
                precision: measure_spanferry(precision, texts) for precision in PRECISIONS
            }
            peer_outputs, peer_seconds = results_by_name["generate"]
            for name, (outputs, seconds) in results_by_name.items():
                identical_count = sum(outputs[text] == peer_outputs[text] for text in texts)
                similarity = mean(
                    fuzz.ratio(outputs[text], references_by_text[text]) for text in texts
                )
                rows.append(
                    [len(texts), name, seconds, peer_seconds / seconds, identical_count, similarity]
                )
        print_table(
            ["sentences", "", "seconds", "ratio", "as generate", "like the human text %"], rows
        )


OPTIONS = {
    "--threads": {"type": int},
    "--seeds": {"type": int, "default": 3, "help": "worldwide: taggers for each strategy"},
    "--set": {"action": "append", "choices": SETS, "help": "[default: both]"},
    "--strategy": {"action": "append", "choices": STRATEGIES, "help": "[default: all]"},
}

if __name__ == "__main__":
    run_parts(__doc__, Benchmarks, OPTIONS)
