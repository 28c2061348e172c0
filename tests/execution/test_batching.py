"""Batch boundaries."""

import pytest

from spanferry.execution.batching import batch_indices, batch_items


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[2, 3], [4, 9], [0, 1, 1]]),
        ({"max_items": 2}, [[2, 3], [4, 9], [0, 1], [1]]),
        ({"allow_overflow": False}, [[2, 3], [4], [9], [0, 1, 1]]),
    ],
)
def test_batch_items(options, expected):
    assert list(batch_items([2, 3, 4, 9, 0, 1, 1], int, max_size=5, **options)) == expected


def test_batch_indices():
    assert batch_indices([2, 3, 4], 5) == [range(2), range(2, 3)]
    assert batch_indices([], 5) == []
