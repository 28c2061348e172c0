"""Splitting of a stream of pairs into deterministic shards that share corpus statistics."""

from collections.abc import Callable, Iterable, Iterator

from spanferry.align.similarity import SentencePair

MAX_SHARD_PAIRS = 8192
# The total cell count of a shard's [source words, target words] matrices. It bounds memory use.
_MAX_SHARD_CELLS = 4_000_000
_MIN_LAST_SHARD_RATIO = 0.25


def split_pair_shards[Item](
    items: Iterable[Item], get_sentence_pair: Callable[[Item], SentencePair]
) -> Iterator[list[Item]]:
    """Yield shards of consecutive `items`.

    A short last shard would have poor statistics, so it is merged into the previous one.
    """
    full_shard: list[Item] = []
    current_shard: list[Item] = []
    cell_count = 0
    for item in items:
        current_shard.append(item)
        cell_count += sum(map(len, get_sentence_pair(item))) ** 2 // 4
        fill_ratio = max(len(current_shard) / MAX_SHARD_PAIRS, cell_count / _MAX_SHARD_CELLS)
        if full_shard and fill_ratio > _MIN_LAST_SHARD_RATIO:
            yield full_shard
            full_shard = []
        if fill_ratio >= 1:
            full_shard, current_shard, cell_count = current_shard, [], 0
    if full_shard or current_shard:
        yield full_shard + current_shard
