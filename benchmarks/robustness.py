"""Misaligned corpora, languages unknown to the encoder, paragraphs and documents."""

import sys
import time
from pathlib import Path

from common import BenchmarkContext, Pairs, compute_f1, get_source, print_table, remove_target_spans

import spanferry
from spanferry import Projector, Record, Span
from spanferry.projection.summary import ProjectionResult
from spanferry.text.offsets import get_char_range, get_token_range
from spanferry.text.tokens import join_words

sys.path.append(str(Path(__file__).parent.parent / "fitting"))
from cipher import encipher
from command_inputs import group_by_word_count, join_records
from msgspec.structs import replace


def measure_pair_check(context: BenchmarkContext) -> None:
    """Print the percentage of flagged pairs among mismatched and among parallel pairs."""
    shifted_pairs = context.read_pairs("extra/pud-zh-out-of-order", "target.conll")
    # Indices 375 to 874 of the set's 1,000 pairs are mismatched.
    mismatched_indices = range(3 * len(shifted_pairs) // 8, 7 * len(shifted_pairs) // 8)
    summary = ProjectionResult()
    records = list(summary.count_records(Projector().project(remove_target_spans(shifted_pairs))))
    twi_directory = context.data_directory / "bitext/en-twi"
    twi_pairs = spanferry.read_pairs(twi_directory / "all.en", twi_directory / "all.twi")
    records_by_group = {
        "pud-zh-out-of-order, wrong pairs with a span": [
            records[index] for index in mismatched_indices if shifted_pairs[index][0].spans
        ],
        "pud-zh-out-of-order, parallel pairs": [
            record for index, record in enumerate(records) if index not in mismatched_indices
        ],
        **{name: context.project_set(name) for name in context.report_sets if "europarl" in name},
        "en-twi": list(Projector().project(twi_pairs)),
    }
    rows = [
        [name, len(group), 100 * sum("misaligned" in record.flags for record in group) / len(group)]
        for name, group in records_by_group.items()
    ]
    print_table(["pairs", "count", "flagged, %"], rows)
    print(f"\nReported drift ranges, as 1-based pair numbers: {summary.drift}")


def _encipher_pairs(pairs: Pairs) -> Pairs:
    enciphered_pairs = []
    for source, gold in pairs:
        text, tokens = join_words(encipher(tuple(source.words), tuple(gold.words)))
        spans = tuple(
            Span(
                *get_char_range(tokens, *get_token_range(gold.tokens, span.start, span.end)),
                span.label,
            )
            for span in gold.spans
        )
        enciphered_pairs.append((source, Record(text, tokens, spans)))
    return enciphered_pairs


def score_unknown_languages(context: BenchmarkContext) -> None:
    """Print F1 when pairs are projected one by one, and as a corpus with shared statistics."""
    pairs_by_set = {name: context.read_pairs(f"fit/{name}") for name in ("xsid-gsw", "xsid-nap")}
    for name in ("europarl-de", "xsid-ar", "xsid-kk"):
        pairs_by_set[f"{name}, enciphered"] = _encipher_pairs(context.read_pairs(f"report/{name}"))
    projector = Projector()
    rows = [
        [
            name,
            compute_f1((projector(*pair) for pair in remove_target_spans(pairs)), pairs),
            compute_f1(projector.project(remove_target_spans(pairs)), pairs),
        ]
        for name, pairs in pairs_by_set.items()
    ]
    print_table(["set", "pair by pair", "as a corpus"], rows)


def score_paragraphs(context: BenchmarkContext) -> None:
    """Print the exact-offset recall on the second half of XQuAD's articles, from raw text."""

    def read_second_half(language: str) -> list[Record]:
        records = list(
            spanferry.read(context.data_directory / f"projection/extra/xquad/xquad.{language}.json")
        )
        articles = list(dict.fromkeys(record.doc for record in records))
        return [record for record in records if record.doc in articles[len(articles) // 2 :]]

    projector, sources, rows = Projector(), read_second_half("en"), []
    projector(sources[0], sources[0].text)  # loads the model
    for language in ("es", "ar", "zh"):
        pairs = list(zip(sources, read_second_half(language), strict=True))
        start_time = time.perf_counter()
        projected = list(projector.project(remove_target_spans(pairs)))
        seconds = time.perf_counter() - start_time
        exact_recall = 100 * spanferry.score(projected, [gold for _, gold in pairs]).recall
        rows.append(
            [
                language,
                len(pairs),
                sum(len(source.spans) for source in sources),
                exact_recall,
                seconds,
            ]
        )
    print_table(["target", "paragraphs", "answers", "exact offsets, %", "seconds"], rows)


def score_documents(context: BenchmarkContext) -> None:
    """Print F1 when a set's sentences are joined into records of increasing length."""
    projector, rows = Projector(), []
    for name in ("europarl-es", "multiner-si", "pud-zh", "xsid-ar"):
        records = [
            replace(gold, source=source) for source, gold in context.read_pairs(f"report/{name}")
        ]
        row: list[object] = [name]
        for word_count in (1, 250, 2000):
            pairs = [
                (get_source(record), record)
                for record in map(join_records, group_by_word_count(records, word_count))
            ]
            row.append(compute_f1(projector.project(remove_target_spans(pairs)), pairs))
        rows.append(row)
    print_table(["set", "sentences", "250 words", "2,000 words"], rows)
