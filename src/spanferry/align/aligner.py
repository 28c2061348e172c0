"""The word aligner: an encoder and the steps that compute a shard's alignment matrices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike

from spanferry.align.limits import check_subword_count, check_word_count
from spanferry.align.links import create_link_extractor
from spanferry.align.matrices import AlignmentByPair, compute_alignment_matrices, tokenize_pairs
from spanferry.align.sections import PairSection, find_split_points, split_into_sections
from spanferry.align.shards import split_pair_shards
from spanferry.align.similarity import SentencePair, SubwordSequencePair
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.encoder.defaults import get_default_layer, resolve_encoder_name
from spanferry.encoder.model import Encoder
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import enable_intra_op_threads, limit_blas_to_one_thread
from spanferry.formats.links import Link

_MAX_UNKNOWN_WORD_RATIO = 0.2
_LOW_ENCODER_WEIGHT = 0.5
_MIN_WORDS_FOR_WARNING = 200  # the encoder weight of a smaller corpus is unreliable


class Aligner:
    """A word aligner that loads its encoder once and aligns any number of sentence pairs."""

    def __init__(
        self,
        encoder: str | PathLike[str] | None = None,
        *,
        layer: int | None = None,
        rule: str = "combined",
        threshold: float | None = None,
        threads: int | None = None,
        device: str = "auto",
        for_spans: bool = False,
    ) -> None:
        self.execution = ExecutionOptions(threads, device)
        self.extract_links = create_link_extractor(rule, threshold)
        self.encoder = Encoder(resolve_encoder_name(encoder), device)
        if layer is None:
            layer = get_default_layer(self.encoder.manifest, for_spans=for_spans)
        self.layer = layer
        self.encoder.load_layers(self.layer)

    def __call__(self, source: Sequence[str], target: Sequence[str]) -> list[Link]:
        """Return the 0-based (source index, target index) links of one pair of word lists."""
        with enable_intra_op_threads(self.execution.threads):
            return next(self.align([(source, target)]))

    def align(
        self, pairs: Iterable[tuple[Sequence[str], Sequence[str]]], notes: Diagnostics | None = None
    ) -> Iterator[list[Link]]:
        """Yield the links of each pair of word lists, in input order.

        The pairs of a shard share co-occurrence statistics, so one call with many pairs is more
        accurate than one call for each pair. `notes` receives warnings.
        """
        for shard in split_pair_shards(map(_validate_sentence_pair, pairs), lambda pair: pair):
            with limit_blas_to_one_thread():
                subwords = self.spell(shard, notes)
                for pair, subword_pair in subwords.items():
                    check_subword_count(pair, subword_pair)
                sections_by_pair = {
                    pair: split_into_sections(pair, find_split_points(pair, self.encoder))
                    for pair in subwords
                }
                section_words = [
                    section.words for sections in sections_by_pair.values() for section in sections
                ]
                section_subwords = (
                    subwords
                    if len(section_words) == len(sections_by_pair)
                    else self.spell(section_words, None)
                )
                alignments = self.study(section_subwords, section_subwords, notes)
            yield from (
                self._merge_section_links(sections_by_pair.get(pair, ()), alignments)
                for pair in shard
            )

    def _merge_section_links(
        self, sections: Iterable[PairSection], alignments: AlignmentByPair
    ) -> list[Link]:
        return [
            (source_start + source_index, target_start + target_index)
            for words, source_start, target_start in sections
            for source_index, target_index in self.extract_links(alignments[words])
        ]

    def spell(
        self, pairs: Sequence[SentencePair], notes: Diagnostics | None
    ) -> dict[SentencePair, SubwordSequencePair]:
        """Return the subwords of each distinct pair that has words on both sides.

        `notes` receives a warning if over 20% of a side's words are outside the vocabulary.
        """
        subwords = tokenize_pairs(pairs, self.encoder)
        for side_index, side_name in enumerate(("source", "target")):
            unknown_count = sum(pair[side_index].unknown_word_count for pair in subwords.values())
            if notes and unknown_count > _MAX_UNKNOWN_WORD_RATIO * sum(
                len(pair[side_index]) for pair in subwords
            ):
                notes.add_message(
                    f"the vocabulary of {self.encoder.name} lacks the {side_name}'s script or "
                    "some of its letters, so those words were romanised before encoding"
                )
        return subwords

    def study(
        self,
        subwords: Mapping[SentencePair, SubwordSequencePair],
        wanted: Iterable[SentencePair],
        notes: Diagnostics | None,
    ) -> AlignmentByPair:
        """Return the alignment matrices of the pairs in `wanted`.

        All pairs in `subwords` contribute to the co-occurrence statistics. `notes` receives a
        warning if the encoder covers the language poorly.
        """
        alignments = compute_alignment_matrices(
            subwords, wanted, self.encoder, self.layer, self.execution
        )
        has_enough_words = sum(len(target) for _, target in alignments) >= _MIN_WORDS_FOR_WARNING
        if (
            notes
            and has_enough_words
            and next(iter(alignments.values())).encoder_weight < _LOW_ENCODER_WEIGHT
        ):
            notes.add_message(
                f"{self.encoder.name} covers this language poorly, so the alignment relies mainly "
                "on string similarity and co-occurrence statistics, which improve with more pairs"
            )
        return alignments


def _validate_sentence_pair(pair: tuple[Sequence[str], Sequence[str]]) -> SentencePair:
    if isinstance(pair[0], str) or isinstance(pair[1], str):
        raise UsageError(
            "Each side of a pair must be a list of words; got a string. Tokenise each sentence.",
            code="invalid_type",
        )
    for words in pair:
        check_word_count(len(words))
    return tuple(pair[0]), tuple(pair[1])
