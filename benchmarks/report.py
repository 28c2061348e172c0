"""The error report on the Worldwide corpus, and its speed and size.

python benchmarks/report.py --data DIRECTORY [PART...]
"""

import csv
import sys
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from command_line import Arguments, run_parts
from common import SPANFERRY_COMMAND, print_table
from msgspec.structs import replace
from timing import measure_process

import spanferry
from spanferry import WriteOptions
from spanferry.datasets.label_map import LabelMap
from spanferry.reports.patterns import rank_by_attribute_lift
from spanferry.reports.system_result import ErrorAnalysis
from spanferry.tagger.settings import DEFAULT_TAGGER

LABEL_MAP = "worldwide-to-conll"
FLAT_OPTIONS = WriteOptions(companion=False)  # without a sidecar, CoNLL omits nested spans


class Benchmarks:
    """Each `run_` method prints a table. The tagged test split is cached in the work directory."""

    def __init__(self, arguments: Arguments) -> None:
        data_directory, work_directory = arguments.data, arguments.work
        self._sentence_count = arguments.sentences
        self._work_directory, self._regions_path = (
            work_directory,
            data_directory / "ner/worldwide/splits.tsv",
        )
        self._gold_path, self._tagged_path = (
            work_directory / "worldwide-test.jsonl",
            work_directory / "bert-base-NER.jsonl",
        )
        with self._regions_path.open(encoding="utf-8") as rows:
            test_documents = {
                name for name, _, split in csv.reader(rows, delimiter="\t") if split == "test"
            }
        self._nested_records = [
            record
            for record in spanferry.read(data_directory / "ner/worldwide/articles")
            if record.doc in test_documents
        ]
        spanferry.write(
            self._nested_records, flat_path := work_directory / "worldwide-test.conll", FLAT_OPTIONS
        )
        # CoNLL does not keep the document names, which are the keys of the region table.
        pairs = zip(spanferry.read(flat_path), self._nested_records, strict=True)
        spanferry.write((replace(flat, doc=nested.doc) for flat, nested in pairs), self._gold_path)
        if not self._tagged_path.exists():
            spanferry.tag(self._gold_path, self._tagged_path)

    def _analyze_errors(self, page_name: str | None, **options: Any) -> ErrorAnalysis:
        default_options: dict[str, Any] = {"gold": self._gold_path, "meta": self._regions_path}
        default_options |= {"meta_columns": ["region"]}
        default_options |= {
            "label_map": LABEL_MAP,
            "title": f"{DEFAULT_TAGGER} on Worldwide English",
        }
        [system] = spanferry.report(
            self._tagged_path,
            page_name and self._work_directory / page_name,
            **default_options | options,
        ).systems
        return system

    def run_worldwide(self) -> None:
        """Analyze the default tagger, which was trained on CoNLL-2003, and write worldwide.html."""
        system = self._analyze_errors(
            "worldwide.html", model=DEFAULT_TAGGER, figures=self._work_directory / "figures"
        )
        scores_by_name = {"all": system.score} | system.labels
        scores_by_name |= {item.value: item for item in system.slices if item.facet == "region"}
        scores_by_name |= {f"{item.facet}: {item.value}": item for item in system.slices[:5]}
        print_table(
            ["", "gold spans", "F1", "from", "to"],
            (
                [name, score.gold, *(100 * value for value in (score.f1, *(score.interval or ())))]
                for name, score in scores_by_name.items()
            ),
        )
        nested_score = self._analyze_errors(None, gold=self._nested_records).score
        print(f"\nF1 by BIOES tag: {100 * system.tags.f1:.1f}")
        print(f"F1 with nesting, {nested_score.gold} gold spans: {100 * nested_score.f1:.1f}\n")
        patterns_by_lift = rank_by_attribute_lift(system.patterns)
        print_table(
            ["rank", "pattern", "mistakes", "rank by lift", "strings", "traits"],
            (
                [
                    rank,
                    pattern,
                    pattern.count,
                    patterns_by_lift.index(pattern) + 1 if pattern.traits else "",
                    ", ".join(item.text for item in pattern.strings[:4]),
                    "; ".join(
                        f"{attribute.value} {attribute.share:.0%} ({attribute.usual:.0%})"
                        for attribute in pattern.traits
                    ),
                ]
                for rank, pattern in enumerate(system.patterns[:15], 1)
            ),
        )
        print(f"\n{system.swaps and system.swaps.to_dict()}")

    def run_speed(self) -> None:
        """Time whole processes on the test split in CoNLL, and on --sentences of its copies."""
        paths_by_side = {"gold": self._gold_path, "predicted": self._tagged_path}
        relabel_record, sentences_by_side = LabelMap(LABEL_MAP), []
        for name, path in paths_by_side.items():
            records = (
                replace(relabel_record(item), doc=None, meta={}) for item in spanferry.read(path)
            )
            spanferry.write(
                records, flat_path := self._work_directory / f"{name}.conll", FLAT_OPTIONS
            )
            sentences_by_side.append(flat_path.read_text("utf-8").strip("\n").split("\n\n"))
        page_path, rows = self._work_directory / "speed.html", []
        for sentence_count in (len(self._nested_records), self._sentence_count):
            gold_path, predicted_path = paths = [
                self._work_directory / f"{name}-{sentence_count}.conll" for name in paths_by_side
            ]
            for path, item in zip(paths, sentences_by_side, strict=True):
                path.write_text("\n\n".join(islice(cycle(item), sentence_count)) + "\n", "utf-8")
            spanferry_cost = measure_process(
                [*SPANFERRY_COMMAND, "report", predicted_path, "--gold", gold_path, "-o", page_path]
            )
            seqscore_command = [
                Path(sys.executable).with_name("seqscore"),
                "score",
                "--labels",
                "BIO",
            ]
            peer_cost = measure_process(
                [*seqscore_command, "--error-counts", "--reference", gold_path, predicted_path]
            )
            megabytes = page_path.stat().st_size / 1e6
            rows.append(
                [
                    sentence_count,
                    spanferry_cost.seconds,
                    spanferry_cost.peak_mb,
                    megabytes,
                    peer_cost.seconds,
                    peer_cost.peak_mb,
                ]
            )
        print_table(["sentences", "report (s)", "MB", "page (MB)", "SeqScore (s)", "MB"], rows)


if __name__ == "__main__":
    run_parts(
        __doc__,
        Benchmarks,
        {
            "--sentences": {
                "type": int,
                "default": 100_000,
                "help": "speed: the size of the large input",
            }
        },
    )
