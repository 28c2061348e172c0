"""Tokenisation of a corpus into pretraining examples."""

import math
from collections.abc import Iterator

import numpy as np

from spanferry.align.aligner import Aligner
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.progress import iterate_with_progress
from spanferry.pretraining.corpus import Passage, PretrainingCorpus
from spanferry.pretraining.examples import ExampleStore, PretrainingExample
from spanferry.training.huggingface import SequenceTokenizer

_ROMANIZED_WARNING_RATIO = 0.01  # romanised words are reported if they exceed this ratio of words


def tokenize_corpus(
    corpus: PretrainingCorpus,
    tokenizer: SequenceTokenizer,
    examples: ExampleStore,
    diagnostics: Diagnostics,
) -> None:
    """Tokenise every passage of `corpus` and add it to `examples`."""
    for passage, example in _iterate_examples(corpus, tokenizer, diagnostics):
        examples.add_example(example, "".join(passage.sides[-1]))


def add_aligner_links(
    corpus: PretrainingCorpus,
    tokenizer: SequenceTokenizer,
    examples: ExampleStore,
    aligner: Aligner,
) -> None:
    """Add the links that `aligner` predicts to every pair in `examples`.

    The aligner also uses string similarity and co-occurrence counts, so its links are a training
    signal for its own encoder.
    """
    pairs = (
        (passage.sides[0], passage.sides[1])
        for passage, _ in _iterate_examples(corpus, tokenizer, Diagnostics())
    )
    examples.add_links(iterate_with_progress(aligner.align(pairs), "Links", len(examples)))


def _iterate_examples(
    corpus: PretrainingCorpus, tokenizer: SequenceTokenizer, diagnostics: Diagnostics
) -> Iterator[tuple[Passage, PretrainingExample]]:
    """Yield the examples. Long monolingual passages are split; long pairs are skipped."""
    max_side_subwords = (tokenizer.max_positions - len(tokenizer.prefix_ids)) // 2 - len(
        tokenizer.suffix_ids
    )
    word_count = unknown_word_count = 0
    for passage in corpus:
        tokenized_sides = [tokenizer.tokenize_words(side) for side in passage.sides]
        word_count += sum(map(len, passage.sides))
        unknown_word_count += sum(side.unknown_word_count for side in tokenized_sides)
        if not corpus.is_parallel:
            ids = tokenized_sides[0].ids
            for window_ids in np.array_split(ids, math.ceil(len(ids) / tokenizer.window_size)):
                yield passage, PretrainingExample((window_ids.tolist(),))
        elif max(len(side.ids) for side in tokenized_sides) > max_side_subwords:
            message = f"pairs skipped because a side has over {max_side_subwords} subwords"
            diagnostics.increment_counter(message, location=passage.file_location)
        else:
            subword_ids = tuple(side.ids.tolist() for side in tokenized_sides)
            subword_counts = tuple(side.subword_counts.tolist() for side in tokenized_sides)
            yield passage, PretrainingExample(subword_ids, subword_counts, passage.links)
    if unknown_word_count > _ROMANIZED_WARNING_RATIO * word_count:
        diagnostics.increment_counter(
            f"words (of {word_count:,}) romanised because the encoder lacks their characters",
            unknown_word_count,
        )
