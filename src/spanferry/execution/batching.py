"""Size-bounded batching of consecutive items."""

from collections.abc import Callable, Iterable, Iterator, Sequence


def batch_items[Item](
    items: Iterable[Item],
    get_size: Callable[[Item], int],
    *,
    max_size: int,
    max_items: int | None = None,
    allow_overflow: bool = True,
) -> Iterator[list[Item]]:
    """Yield non-empty batches of consecutive items, consuming `items` lazily.

    Args:
        items: the items, in output order.
        get_size: returns an item's size, in the unit of `max_size`.
        max_size: the total size at which a batch is full.
        max_items: the item count at which a batch is full; None means no limit.
        allow_overflow: if True, the item that reaches `max_size` ends its batch. If False, an
            item that would exceed `max_size` starts the next batch.
    """
    batch: list[Item] = []
    batch_size = 0
    for item in items:
        item_size = get_size(item)
        if batch and not allow_overflow and batch_size + item_size > max_size:
            yield batch
            batch, batch_size = [], 0
        batch.append(item)
        batch_size += item_size
        if len(batch) == max_items or (allow_overflow and batch_size >= max_size):
            yield batch
            batch, batch_size = [], 0
    if batch:
        yield batch


def batch_indices(sizes: Sequence[int], max_size: int) -> list[range]:
    """Return the index range of each batch that `batch_items` forms from items of these `sizes`."""
    batches = batch_items(range(len(sizes)), sizes.__getitem__, max_size=max_size)
    return [range(batch[0], batch[-1] + 1) for batch in batches]
