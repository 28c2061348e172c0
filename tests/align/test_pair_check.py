import pytest

from spanferry import Projector
from spanferry.align.shards import split_pair_shards
from spanferry.projection.summary import ProjectionResult
from support.inline_markup import parse_record
from support.parallel_corpus import make_parallel_corpus


@pytest.fixture
def parallel_sides():
    pairs = make_parallel_corpus(120)
    return [source for source, _ in pairs], [gold.text for _, gold in pairs]


def test_drift_run_is_flagged_unplaced_and_reported(projector, parallel_sides):
    sources, targets = parallel_sides
    del targets[40]
    targets.insert(64, "Esta línea sobra.")
    summary = ProjectionResult()
    projected = list(summary.count_records(projector.project(zip(sources, targets, strict=True))))
    [(first_pair_number, last_pair_number)] = summary.drift
    assert abs(first_pair_number - 41) <= 2
    assert abs(last_pair_number - 65) <= 2
    assert f"Pairs {first_pair_number} to {last_pair_number} " in str(summary)
    for record in projected[first_pair_number - 1 : last_pair_number]:
        assert (record.flags, record.spans) == (("misaligned", "drift"), ())
        assert [span.reason for span in record.unplaced] == ["misaligned"] * 2
        assert record.unknown == ((0, len(record.text)),)
    assert summary.source_spans == 240 == summary.placed + summary.unplaced


def test_offset_from_first_line_flags_all_pairs(projector, parallel_sides):
    sources, targets = parallel_sides
    projected = list(projector.project(zip(sources, targets[1:], strict=False)))
    assert all("drift" in record.flags for record in projected)


def test_isolated_misaligned_pair_is_flagged_and_still_projected(projector, parallel_sides):
    sources, targets = parallel_sides
    sources[50] = parse_record("A young doctor bought fresh bread in [Lagos|LOC] last winter.")
    targets[50] = "Nadie sabe cuánto costará el puente nuevo."
    projected = list(projector.project(zip(sources, targets, strict=True)))
    assert {index: record.flags for index, record in enumerate(projected) if record.flags} == {
        50: ("misaligned",)
    }
    assert all(span.reason != "misaligned" for span in projected[50].unplaced)


@pytest.mark.model
def test_pair_check_can_be_disabled(parallel_sides):
    sources, targets = parallel_sides
    pairs = zip(sources[:30], targets[1:], strict=False)
    assert not any(record.flags for record in Projector(pair_check=False).project(pairs))


@pytest.mark.parametrize(
    ("pair_count", "word_count", "expected_sizes"),
    [(0, 1, []), (9000, 1, [9000]), (20_000, 1, [8192, 8192, 3616]), (10, 1000, [4, 4, 2])],
)
def test_shards_preserve_order_and_respect_size_limits(pair_count, word_count, expected_sizes):
    shards = list(split_pair_shards(range(pair_count), lambda _: (("w",) * word_count,) * 2))
    assert [len(shard) for shard in shards] == expected_sizes
    assert [item for shard in shards for item in shard] == [*range(pair_count)]


@pytest.mark.parametrize("pair_count", [12, 30, 100])
def test_reversed_corpus_is_flagged_as_drift(projector, parallel_sides, pair_count):
    sources, targets = (side[:pair_count] for side in parallel_sides)
    projected = list(projector.project(zip(sources, targets[::-1], strict=True)))
    assert sum("drift" in record.flags for record in projected) >= 0.75 * pair_count
