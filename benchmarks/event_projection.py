"""Projection and review of events that are derived by rule from parallel dependency trees.

python benchmarks/event_projection.py --data DIRECTORY [--half 1] [PART...]
"""

from collections import Counter
from functools import cache
from typing import Any

import peers
from command_line import Arguments, run_parts
from common import SPANFERRY_COMMAND, Pairs, print_table, require_type
from timing import measure_process

import spanferry
from spanferry import Projector, Record
from spanferry.core.events import AGENT_ROLE, ANCHOR_LABEL, PATIENT_ROLE
from spanferry.datasets.tree_events import read_tree_events
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.roles import relabel_spans_by_role
from spanferry.formats.links import parse_links
from spanferry.io.input import read_lines
from spanferry.review.simulation.simulator import SIMILARITY_CLASSES

LANGUAGES = "de", "zh"
ROLES = ANCHOR_LABEL, AGENT_ROLE, PATIENT_ROLE
METHODS: dict[str, dict[str, Any]] = {
    "default": {},
    "links": {"method": "links"},
    "links, layer 8": {"method": "links", "layer": 8},
    "nearest": {"method": "nearest", "nearest": "better"},
}


class Benchmarks:
    """Each `run_` method prints tables for one half of the sentences."""

    def __init__(self, arguments: Arguments) -> None:
        self._data_directory, self._work_directory = arguments.data, arguments.work
        self._half, self._threads = arguments.half, arguments.threads
        self._get_records, self._get_projected = (
            cache(self._read_half),
            cache(self._project_language),
        )

    def _read_half(self, language: str) -> list[Record]:
        records = list(
            read_tree_events(self._data_directory / f"events/pud-trees/{language}.conllu")
        )
        middle_index = len(records) // 2
        return records[:middle_index] if self._half == 1 else records[middle_index:]

    def _build_pairs(self, language: str) -> Pairs:
        targets = (Record(gold.text, gold.tokens) for gold in self._get_records(language))
        return list(zip(self._get_records("en"), targets, strict=True))

    def _project_language(self, language: str, method: str) -> list[Record]:
        projector = Projector(**METHODS[method], threads=self._threads)
        return list(projector.project(self._build_pairs(language)))

    def _score_projection(self, language: str, name: str, projected: list[Record]) -> list[object]:
        gold = self._get_records(language)
        sides = [*map(relabel_spans_by_role, projected)], [*map(relabel_spans_by_role, gold)]
        role_scores = [
            spanferry.score(*sides, labels=role_labels).f1
            for role_labels in (*ROLES, (AGENT_ROLE, PATIENT_ROLE))
        ]
        event_score = require_type(spanferry.score(projected, gold), EventScore)
        return [
            language,
            name,
            *(100 * f1 for f1 in (*role_scores, event_score.arguments.f1, event_score.f1)),
        ]

    def _print_scores(self, rows: list[list[object]]) -> None:
        print_table(
            ["target", "method", *ROLES, "arguments", "with their anchors", "combined"], rows
        )

    def run_accuracy(self) -> None:
        """Print the exact-span F1 of each role, and the BETTER-style scores."""
        self._print_scores(
            [
                self._score_projection(language, method, self._get_projected(language, method))
                for language in LANGUAGES
                for method in METHODS
            ]
        )

    def run_peer(self) -> None:
        """Print the same scores for awesome-align's links, with `max_gap` None and 1."""
        rows = []
        for language in LANGUAGES:
            pairs = self._build_pairs(language)
            links_path = peers.Peers(self._work_directory).get_links_file(
                peers.AWESOME, _get_sentence_pairs(pairs)
            )
            lines = iter(parse_links(read_lines(links_path), links_path.name))
            links = [sorted(next(lines).all_links) if source.events else [] for source, _ in pairs]
            for max_gap in (None, 1):
                projected = list(Projector("links", max_gap=max_gap).project(pairs, links))
                rows.append(
                    self._score_projection(language, f"{peers.AWESOME}, gap {max_gap}", projected)
                )
        self._print_scores(rows)

    def run_review(self) -> None:
        """Print Table 4 of Behzad et al. (2023) over both languages, and each queue's F1 curve."""
        similarity_rows, curve_rows = [], []
        for method in ("default", "links", "nearest"):
            counts_by_role = {role: Counter[str]() for role in ROLES}
            for language in LANGUAGES:
                result = spanferry.simulate_review(
                    self._get_projected(language, method),
                    self._get_records(language),
                    queues=("gain", "random") if method == "default" else ("gain",),
                )
                for role in ROLES:
                    counts_by_role[role] += result.likeness["projected"][role]
                for queue, curve in result.curves.items() if method == "default" else ():
                    curve_rows.append(
                        [language, queue, *(100 * point.f1 for point in curve.points)]
                    )
            total_counts = sum(counts_by_role.values(), Counter[str]())
            for similarity_class in SIMILARITY_CLASSES:
                percentage = 100 * total_counts[similarity_class] / total_counts.total()
                similarity_rows.append(
                    [
                        method,
                        similarity_class,
                        *(counts_by_role[role][similarity_class] for role in ROLES),
                        percentage,
                    ]
                )
        print_table(["method", "spans", *ROLES, "total, %"], similarity_rows)
        print()
        print_table(["target", "queue", "0%", "10%", "25%", "50%", "100%"], curve_rows)

    def run_speed(self) -> None:
        """Print the whole-process time for the German pairs that have an event."""
        pairs = [pair for pair in self._build_pairs("de") if pair[0].events]
        source_path, target_path, output_path = (
            self._work_directory / f"events-{name}.jsonl" for name in ("en", "de", "out")
        )
        spanferry.write((source_record for source_record, _ in pairs), source_path)
        spanferry.write((target_record for _, target_record in pairs), target_path)
        spanferry.Aligner()  # the first run's download is not timed
        output_path.unlink(missing_ok=True)
        spanferry_seconds = measure_process(
            [*SPANFERRY_COMMAND, "project", source_path, target_path, "-o", output_path]
        ).seconds
        peer_aligners = peers.Peers(self._work_directory)
        peer_seconds = peer_aligners.run_aligner(peers.AWESOME, _get_sentence_pairs(pairs)).seconds
        headings = "pairs", "awesome-align, s", "spanferry, s", "ratio"
        print_table(
            headings,
            [[len(pairs), peer_seconds, spanferry_seconds, peer_seconds / spanferry_seconds]],
        )


def _get_sentence_pairs(pairs: Pairs) -> peers.SentencePairs:
    return [(source.words, target.words) for source, target in pairs if source.events]


if __name__ == "__main__":
    run_parts(
        __doc__,
        Benchmarks,
        {
            "--half": {
                "type": int,
                "choices": (1, 2),
                "default": 2,
                "help": "the half of the sentences: 1 for development, 2 for test",
            },
            "--threads": {"type": int, "help": "the thread count of the parts that are not timed"},
        },
    )
