import pytest
from msgspec.structs import replace

import spanferry
from spanferry.core.errors import InputError
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.pipelines.build.data_filter import TrainingDataFilter
from spanferry.text.tokens import ensure_tokens
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record


def make_projected_record(target, source=None, origin="model", confidence=0.9, **fields):
    """Return a record like those of `project`, whose source spans have `origin`."""
    source_record = parse_record(source or target)
    source_record = replace(
        source_record, spans=tuple(replace(span, origin=origin) for span in source_record.spans)
    )
    target_record = ensure_tokens(parse_record(target, source=source_record, **fields))
    span_pairs = zip(target_record.spans, source_record.spans, strict=True)
    spans = (
        replace(target_span, source=source_span, origin="model", confidence=confidence)
        for target_span, source_span in span_pairs
    )
    return replace(target_record, spans=tuple(spans))


@pytest.fixture
def partition_records(working_directory):
    def run_filter(records, held_out_texts=(), labels=()):
        spanferry.write(records, "projected.jsonl")
        paths = [
            working_directory / f"{name}.jsonl" for name in ("complete", "partial", "excluded")
        ]
        data_filter = TrainingDataFilter(
            [LabelledCorpus("gold", [*map(parse_record, held_out_texts)])], labels, 0.5
        )
        result = data_filter.partition_records(working_directory / "projected.jsonl", *paths)
        return result, *(list(spanferry.read(path)) for path in paths)

    return run_filter


def make_kano_records(origin="model"):
    return [
        make_projected_record(f"ụlọ {index} dị na [Kano|LOC]", origin=origin) for index in range(6)
    ]


def get_unknown_texts(record):
    return [record.text[start:end] for start, end in record.unknown]


def test_records_are_partitioned_with_exclusion_reasons(partition_records):
    low_confidence = make_projected_record("[Obi|PER] bịara", confidence=0.2)
    flagged = make_projected_record("[Ada|PER] gara", flags=("misaligned",))
    result, complete, partial, excluded = partition_records(
        [*make_kano_records(), low_confidence, flagged], ["Ụlọ 0 dị na  Kano"]
    )
    assert (result.complete, len(complete), partial) == (5, 5, [])
    expected_reasons = ["held_out", "nothing_known", "misaligned"]
    assert (
        [record.flags[0] for record in excluded]
        == list(result.to_dict()["set_aside"])
        == expected_reasons
    )
    assert "Excluded 1: the sentence occurs in the test or dev file." in str(result)


def test_held_out_matching_ignores_punctuation(partition_records):
    leaked = make_projected_record("ndị ọchịchị nọ [n'Abuja|LOC] kwuru, taa.")
    _, _, _, [excluded] = partition_records(
        [*make_kano_records(), leaked], ['Ndị ọchịchị nọ n " Abuja kwuru taa']
    )
    assert excluded.text == leaked.text


def test_name_gets_majority_label_and_untagged_mention_is_masked(partition_records):
    minority_label, untagged = (
        make_projected_record("ọ nọ [n'Kano|PER]"),
        make_projected_record("[Ada|PER] si Kano"),
    )
    _, complete, [partial], _ = partition_records([*make_kano_records(), minority_label, untagged])
    assert get_mentions(complete[-1]) == [("n'Kano", "LOC")]
    assert (get_mentions(partial), get_unknown_texts(partial)) == ([("Ada", "PER")], ["Kano"])


def test_gold_source_labels_are_not_reconciled(partition_records):
    minority_label, untagged = (
        make_projected_record("ọ nọ [Kano|PER]", origin=None),
        make_projected_record("si Kano", origin=None),
    )
    _, complete, partial, _ = partition_records(
        [*make_kano_records(origin=None), minority_label, untagged]
    )
    assert (complete[-2:], partial) == ([minority_label, untagged], [])


def test_lowercase_span_is_masked_only_for_capitalized_labels(partition_records):
    common_noun = make_projected_record(
        "[Ada|PER] nọ [ugwu|LOC]", "[Ada|PER] is in the [North|LOC]"
    )
    date = make_projected_record("ọ bịara [mọnde|DATE]", "she came on [Monday|DATE]")
    _, complete, [partial], _ = partition_records([*make_kano_records(), common_noun, date])
    assert complete[-1] == date
    assert (get_unknown_texts(partial), partial.unplaced[0].reason) == (["ugwu"], "common_words")


def test_label_filter_applies_after_reconciliation(partition_records):
    records = [
        *make_kano_records(),
        make_projected_record("onye [Kano|MISC]"),
        make_projected_record("asụsụ [Igbo|MISC]"),
    ]
    result, complete, _, _ = partition_records(records, labels=["LOC"])
    assert (result.labels, get_mentions(complete[-1])) == ({"LOC": 7}, [])


def test_insufficient_data_is_rejected_without_output(partition_records, working_directory):
    with raises_error("insufficient_training_data", InputError, match="Excluded 6"):
        partition_records(
            [replace(record, flags=("misaligned",)) for record in make_kano_records()]
        )
    assert [path.name for path in working_directory.iterdir()] == ["projected.jsonl"]
