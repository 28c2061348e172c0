"""Refit the span scorer that ships in the package, or cross-validate it.

python fitting/fit.py --data DIRECTORY [--output FILE | --folds N | --without FAMILY]
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from pair_examples import ExampleBuilder, PairExample
from safetensors.numpy import save_file
from training import SpanExample, train_network
from training_sets import ENCIPHERED, PLAIN, TrainingSet, build_training_sets

from spanferry.core.arrays import FloatArray
from spanferry.projection.consistency import apply_corpus_consistency
from spanferry.projection.decoder import decode_jointly
from spanferry.projection.methods.spans import compute_distributions
from spanferry.projection.scorer import DEFAULT_WEIGHTS_PATH, SpanScorer

HeldOutPredicate = Callable[[TrainingSet, PairExample], bool]


def fit_scorer(
    training_sets: Sequence[TrainingSet], is_held_out: HeldOutPredicate, network_count: int
) -> dict[str, FloatArray]:
    """Return scorer weights fitted on the examples that are not held out."""
    span_examples = [
        SpanExample(span, answer, training_set.weight)
        for training_set in training_sets
        for example, spans in zip(training_set.examples, training_set.features, strict=True)
        if training_set.weight and not is_held_out(training_set, example)
        for span, answer in zip(spans, example.answers, strict=True)
    ]
    return {
        f"{seed}/{name}": values.astype(np.float16)
        for seed in range(network_count)
        for name, values in train_network(span_examples, seed).items()
    }


def count_matches(
    training_set: TrainingSet, scorer: SpanScorer, is_held_out: HeldOutPredicate
) -> Counter[str]:
    """Count correct, placed and gold spans among the examples that were not fitted on."""
    counts: Counter[str] = Counter()
    inputs = [example.projection_input for example in training_set.examples if example.answers]
    distributions = iter(
        apply_corpus_consistency(
            inputs, compute_distributions([*filter(None, training_set.features)], scorer)
        )
    )
    for example in training_set.examples:
        assignments = (
            decode_jointly(example.projection_input[1], next(distributions))
            if example.answers
            else []
        )
        if not training_set.weight or is_held_out(training_set, example):
            labelled = zip(assignments, example.pair.source_spans, strict=True)
            predicted = {
                (*assignment.word_range, span[2])
                for assignment, span in labelled
                if assignment.word_range
            }
            gold = set(example.pair.target_spans)
            counts.update(correct=len(predicted & gold), placed=len(predicted), gold=len(gold))
    return counts


def cross_validate(
    training_sets: Sequence[TrainingSet], splits: Sequence[HeldOutPredicate], network_count: int
) -> None:
    """Print the F1 of each family of corpora over all splits."""
    counts_by_family_and_variant: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for is_held_out in splits:
        scorer = SpanScorer(fit_scorer(training_sets, is_held_out, network_count))
        for training_set in training_sets:
            if training_set.variant in (PLAIN, ENCIPHERED) and training_set.family != "phrases":
                counts_by_family_and_variant[training_set.family, training_set.variant] += (
                    count_matches(training_set, scorer, is_held_out)
                )
    for (family, variant), counts in counts_by_family_and_variant.items():
        if counts:
            f1 = 200 * counts["correct"] / (counts["placed"] + counts["gold"])
            print(f"{family:10}{variant:12}{f1:.1f}")


def _create_fold_predicate(fold_index: int, fold_count: int) -> HeldOutPredicate:
    return lambda _, example: example.original_pair.get_fold(fold_count) == fold_index


def main() -> None:
    """Fit and write the scorer, or cross-validate with --folds or --without."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks")
    parser.add_argument("--folds", type=int, help="cross-validate, by source sentence")
    parser.add_argument("--without", help="hold out and score one corpus family, such as pud")
    parser.add_argument("--networks", type=int, default=3)
    parser.add_argument(
        "--output", type=Path, default=DEFAULT_WEIGHTS_PATH, help="[default: the shipped file]"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # the networks are too small to benefit from more threads
    training_sets = list(build_training_sets(arguments.data, ExampleBuilder()))
    if fold_count := arguments.folds:
        cross_validate(
            training_sets,
            [_create_fold_predicate(fold_index, fold_count) for fold_index in range(fold_count)],
            arguments.networks,
        )
    elif family := arguments.without:
        cross_validate(
            training_sets, [lambda training_set, _: family in training_set.name], arguments.networks
        )
    else:
        save_file(fit_scorer(training_sets, lambda *_: False, arguments.networks), arguments.output)


if __name__ == "__main__":
    main()
