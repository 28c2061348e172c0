"""The corpora on which the scorer is fitted or validated, each in several variants."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from corpora import (
    Pair,
    extract_linked_phrases,
    read_labelled_directory,
    read_xquad_first_half,
    swap_sides,
)
from pair_examples import (
    ExampleBuilder,
    PairExample,
    encipher_example,
    omit_one_answer,
    sample_small_corpora,
)
from phrases import build_phrase_examples

from spanferry.projection.features import SpanFeatures

PLAIN, ENCIPHERED = "plain", "enciphered"
_DIALECTS = ("xsid-gsw", "xsid-nap")  # held out, because no encoder covers these languages
# XQuAD's long answers and MultiNER's inconsistent labels would otherwise dominate the loss.
_WEIGHT_BY_FAMILY = {"xquad": 0.25, "multiner": 0.6}


@dataclass(frozen=True)
class TrainingSet:
    """One variant of a corpus, with the features of each example's spans."""

    name: str
    variant: str
    weight: float  # 0 for a corpus that is only used for validation
    examples: Sequence[PairExample]
    features: Sequence[Sequence[SpanFeatures]]

    @property
    def family(self) -> str:
        """The name's prefix. Corpora of one family share their annotation guidelines."""
        return self.name.partition("-")[0]


def build_training_sets(data_directory: Path, builder: ExampleBuilder) -> Iterator[TrainingSet]:
    """Yield every training and validation set. Report sets and second halves are not read."""
    fitting_pairs_by_name = {
        directory_path.name: read_labelled_directory(directory_path)
        for directory_path in sorted((data_directory / "projection/fit").iterdir())
    }
    validation_pairs_by_name = {
        f"dialect-{name[5:]}": fitting_pairs_by_name.pop(name) for name in _DIALECTS
    }
    validation_pairs_by_name["atis-fa"] = read_labelled_directory(
        data_directory / "projection/extra/atis-fa"
    )
    for path in sorted((data_directory / "word-links").glob("*.gold")):
        validation_pairs_by_name[f"links-{path.stem}"] = extract_linked_phrases(
            path.parent, path.stem
        )
    for language in ("es", "ar", "zh"):
        fitting_pairs_by_name[f"xquad-{language}"] = read_xquad_first_half(
            data_directory / "projection/extra/xquad", language
        )
    for seed, (name, pairs) in enumerate(fitting_pairs_by_name.items()):
        yield from _build_variants(name, pairs, builder, seed)
    for name, pairs in validation_pairs_by_name.items():
        examples = builder.match_spans(pairs)
        yield TrainingSet(name, PLAIN, 0, examples, builder.extract_features(examples))


def _build_variants(
    name: str, pairs: Sequence[Pair], builder: ExampleBuilder, seed: int
) -> Iterator[TrainingSet]:
    rng = random.Random(seed)
    weight = _WEIGHT_BY_FAMILY.get(name.partition("-")[0], 1)

    def build_set(
        variant: str, set_weight: float, *shards: Sequence[PairExample], name: str = name
    ) -> TrainingSet:
        examples = [example for shard in shards for example in shard]
        features = [
            span_features for shard in shards for span_features in builder.extract_features(shard)
        ]
        return TrainingSet(name, variant, set_weight, examples, features)

    plain_examples = builder.match_spans(pairs)
    yield build_set(PLAIN, weight, plain_examples)
    reversed_examples = zip(builder.match_spans([*map(swap_sides, pairs)]), pairs, strict=True)
    yield build_set(
        "reversed",
        weight / 2,
        [
            replace(reversed_example, original_pair=pair)
            for reversed_example, pair in reversed_examples
        ],
    )
    if name.startswith("xquad"):
        return
    yield build_set(
        ENCIPHERED, weight / 2, [encipher_example(example, seed) for example in plain_examples]
    )
    yield build_set("in small corpora", weight, *sample_small_corpora(plain_examples, rng))
    modified_examples = [
        omit_one_answer(original, rng) if rng.random() < 0.25 else original
        for original in plain_examples
    ]
    full_set = build_set("one answer omitted", weight / 2, modified_examples)
    changed_indices = [
        index
        for index, example in enumerate(modified_examples)
        if example is not plain_examples[index]
    ]
    yield replace(
        full_set,
        examples=[modified_examples[i] for i in changed_indices],
        features=[full_set.features[i] for i in changed_indices],
    )
    phrases = build_phrase_examples(pairs, builder.encoder, seed)
    yield build_set(PLAIN, 0.5, phrases, name=f"phrases-{name}")
    enciphered_phrases = [encipher_example(example, seed) for example in phrases]
    yield build_set(ENCIPHERED, 0.25, enciphered_phrases, name=f"phrases-{name}")
