"""Whole-process time compared with awesome-align's defaults. Run it on an idle machine."""

from itertools import islice

import peers
from common import SPANFERRY_COMMAND, BenchmarkContext, Pairs, print_table, require_type
from timing import measure_process

import spanferry
from spanferry import Record
from spanferry.evaluation.score_result import LinkScore
from spanferry.text.tokens import ensure_tokens

_PAIR_COUNT = 2000
_TAGGED_LINE_COUNT = 3600  # enough lines to contain _PAIR_COUNT pairs with a span
_TAGGED_FILE_NAME = "en-ig.tagged.jsonl"


def _load_igbo_pairs(context: BenchmarkContext) -> Pairs:
    """Return the first distinct en-ig pairs in which the default tagger finds a span."""
    english, igbo = (
        spanferry.read(context.data_directory / f"bitext/en-ig/train.{language}")
        for language in ("en", "ig")
    )
    if not (context.work_directory / _TAGGED_FILE_NAME).exists():
        spanferry.write(islice(english, _TAGGED_LINE_COUNT), context.work_directory / "en.jsonl")
        measure_process(
            [
                *SPANFERRY_COMMAND,
                "tag",
                context.work_directory / "en.jsonl",
                "-o",
                context.work_directory / _TAGGED_FILE_NAME,
            ]
        )
    distinct_pairs = {
        (source.text, target.text): (source, target)
        for source, target in zip(
            spanferry.read(context.work_directory / _TAGGED_FILE_NAME), igbo, strict=False
        )
        if source.spans and target.text.strip()
    }
    return list(distinct_pairs.values())[:_PAIR_COUNT]


def time_project(context: BenchmarkContext) -> None:
    """Time both tools on the same pairs, all of which have a source span."""
    europarl = [pair for pair in context.read_pairs("report/europarl-es") if pair[0].spans]
    source_path, target_path, output_path = (
        context.work_directory / name for name in ("in.conll", "in.jsonl", "out.conll")
    )
    spanferry.Aligner()  # the first run's download is not timed
    rows = []
    for name, pairs in (("europarl-es", europarl), ("en-ig", _load_igbo_pairs(context))):
        spanferry.write(
            (source_record for source_record, _ in pairs),
            source_path,
            spanferry.WriteOptions(companion=False),
        )
        spanferry.write(
            (Record(target_record.text, target_record.tokens) for _, target_record in pairs),
            target_path,
        )
        spanferry_cost = measure_process(
            [*SPANFERRY_COMMAND, "project", source_path, target_path, "-o", output_path]
        )
        sentence_pairs = [
            (source_record.words, ensure_tokens(target_record).words)
            for source_record, target_record in pairs
        ]
        peer_cost = context.peers.run_aligner(peers.AWESOME, sentence_pairs)
        ratio = peer_cost.seconds / spanferry_cost.seconds
        rows.append(
            [
                name,
                len(pairs),
                peer_cost.seconds,
                spanferry_cost.seconds,
                ratio,
                round(spanferry_cost.peak_mb),
            ]
        )
    print_table(["set", "pairs", "awesome-align, s", "spanferry, s", "ratio", "peak MB"], rows)


def time_align(context: BenchmarkContext) -> None:
    """Print the time on each whole file, and the AER on its second half."""
    rows = []
    for path in sorted((context.data_directory / "word-links").glob("*.src-tgt")):
        sentence_pairs = [
            (source.text.split(), target.text.split())
            for source, target in spanferry.read_pairs(path)
        ]
        spanferry_cost = measure_process(
            [*SPANFERRY_COMMAND, "align", path, "-o", context.work_directory / "out.links"]
        )
        peer_cost = context.peers.run_aligner(peers.AWESOME, sentence_pairs)
        links_paths = (
            context.peers.get_links_file(peers.AWESOME, sentence_pairs),
            context.work_directory / "out.links",
        )
        half_paths = [context.work_directory / f"half{index}.links" for index in range(3)]
        for half_path, links_path in zip(
            half_paths, (path.with_suffix(".gold"), *links_paths), strict=True
        ):
            half_path.write_text(
                "".join(links_path.read_text().splitlines(True)[len(sentence_pairs) // 2 :])
            )
        scores = [
            spanferry.score(half_path, half_paths[0], links_base=1) for half_path in half_paths[1:]
        ]
        error_rates = [100 * require_type(score, LinkScore).aer for score in scores]
        rows.append(
            [
                path.stem,
                *error_rates,
                peer_cost.seconds,
                spanferry_cost.seconds,
                peer_cost.seconds / spanferry_cost.seconds,
            ]
        )
    headings = "awesome-align, AER", "spanferry, AER", "awesome-align, s", "spanferry, s", "ratio"
    print_table(["set", *headings], rows)
