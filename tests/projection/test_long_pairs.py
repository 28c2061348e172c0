"""Long pairs, which are split into sections where their sentences clearly correspond."""

import random
from itertools import accumulate, chain

import pytest

import spanferry
from spanferry import Record, Span
from spanferry.align.sections import MAX_UNSPLIT_WORDS, find_split_points, split_into_sections
from spanferry.lexicon.entries import APPROVED, LexiconRow
from spanferry.text.tokens import ensure_tokens
from support.inline_markup import get_mentions, parse_record
from support.parallel_corpus import encipher_text, make_parallel_corpus


def join_records(records):
    starts = accumulate((len(record.text) + 1 for record in records), initial=0)
    spans = [
        Span(span.start + start, span.end + start, span.label)
        for record, start in zip(records, starts, strict=False)
        for span in record.spans
    ]
    return Record(" ".join(record.text for record in records), spans=tuple(spans))


def list_sentence_words(records):
    return [tuple(ensure_tokens(record).words) for record in records]


def split_document(projector, sources, targets):
    pair = tuple(chain(*sources)), tuple(chain(*targets))
    sections = split_into_sections(pair, find_split_points(pair, projector.aligner.encoder))
    for side in (0, 1):
        assert tuple(chain(*(section.words[side] for section in sections))) == pair[side]
    return [section.words for section in sections]


def test_document_projection_matches_sentence_accuracy(projector):
    sources, gold_records = zip(*make_parallel_corpus(60), strict=True)
    projected = projector(join_records(sources), join_records(gold_records).text)
    assert spanferry.score([projected], [join_records(gold_records)]).f1 > 0.98
    start_pairs = [
        (alternative.start, span.start)
        for span in projected.spans
        for alternative in span.alternatives
    ]
    assert start_pairs and all(
        abs(alternative_start - span_start) < 300 for alternative_start, span_start in start_pairs
    )


def test_document_links_stay_within_sentences(projector):
    sides = [list_sentence_words(side) for side in zip(*make_parallel_corpus(40), strict=True)]
    sentence_indices = [
        [index for index, sentence in enumerate(side) for _ in sentence] for side in sides
    ]
    links = projector.aligner(*(tuple(chain(*side)) for side in sides))
    assert links == sorted(links) and len(links) > 0.7 * len(sentence_indices[0])
    assert sum(sentence_indices[0][i] == sentence_indices[1][j] for i, j in links) > 0.98 * len(
        links
    )


@pytest.mark.parametrize("seed", range(8))
def test_split_keeps_sentence_with_its_translation(projector, seed):
    """The translation omits three sentences and moves one."""
    sources, targets = (
        list_sentence_words(side) for side in zip(*make_parallel_corpus(30, seed), strict=True)
    )
    generator, kept_indices = random.Random(seed), list(range(30))
    for _ in range(3):
        kept_indices.pop(generator.randrange(len(kept_indices)))
    kept_indices.insert(10, kept_indices.pop(13))
    sections = split_document(projector, sources, [targets[index] for index in kept_indices])
    assert len(sections) > 4
    section_indices = [
        [
            index
            for index, section in enumerate(sections)
            if " ".join(sentences[sentence_index]) in " ".join(section[side])
        ]
        for side, sentences in enumerate((sources, targets))
        for sentence_index in kept_indices
    ]
    assert section_indices[: len(kept_indices)] == section_indices[len(kept_indices) :]


def test_short_or_ambiguous_pair_is_not_split(projector):
    pairs = make_parallel_corpus(30)
    sources, targets = (list_sentence_words(side) for side in zip(*pairs, strict=True))
    word_count = sum(map(len, sources))
    assert word_count > MAX_UNSPLIT_WORDS and len(split_document(projector, sources, targets)) > 15
    assert len(split_document(projector, sources[:6], targets[:6])) == 1
    assert (
        len(
            split_document(
                projector,
                sources,
                list_sentence_words(gold for _, gold in make_parallel_corpus(30, seed=1)),
            )
        )
        == 1
    )
    assert (
        len(
            split_document(
                projector,
                sources,
                list_sentence_words(
                    Record(encipher_text(gold.text.capitalize())) for _, gold in pairs
                ),
            )
        )
        == 1
    )


def embed_in_document(source, target):
    """Return `source` and `target`, each between seven preceding and seven following sentences."""
    sides = (
        [record.text for record in side] for side in zip(*make_parallel_corpus(14), strict=True)
    )
    side_texts = zip(sides, (source, target), strict=True)
    source, target = (" ".join([*side[:7], text, *side[7:]]) for side, text in side_texts)
    return parse_record(source), target


@pytest.mark.model
@pytest.mark.parametrize(("name", "is_approved"), [("Angela Merkel", False), ("Mutti", True)])
def test_name_moved_to_next_sentence_is_projected(name, is_approved):
    source, target = embed_in_document(
        "[Angela Merkel|PER] opened the new bridge over the river on Monday. "
        "She said that the bridge had cost far too much money.",
        "La canciller inauguró el lunes el nuevo puente sobre el río. "
        f"{name} dijo que el puente había costado demasiado dinero.",
    )
    lexicon = (
        spanferry.Lexicon([LexiconRow("Angela Merkel", "PER", name, APPROVED)])
        if is_approved
        else None
    )
    assert get_mentions(spanferry.Projector(lexicon=lexicon)(source, target)) == [(name, "PER")]


def test_multi_sentence_span_is_projected(projector):
    source, target = embed_in_document(
        "[The river was wide. The bridge had cost too much|ANSWER].",
        "El río era ancho. El puente había costado demasiado.",
    )
    [(text, _)] = get_mentions(projector(source, target))
    assert "río era ancho. El puente había" in text
