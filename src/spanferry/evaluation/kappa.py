"""Chance-corrected agreement.

`rating_counts` maps a tuple of ratings, one per labeller, to the number of items rated that way.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping


def recode_ratings[Rating: Hashable, RecodedRating: Hashable](
    rating_counts: Mapping[tuple[Rating, ...], int],
    recode_row: Callable[[tuple[Rating, ...]], tuple[RecodedRating, ...]],
) -> Counter[tuple[RecodedRating, ...]]:
    """Return the counts after `recode_row`, which merges ratings or selects labellers."""
    recoded_counts: Counter[tuple[RecodedRating, ...]] = Counter()
    for row, frequency in rating_counts.items():
        recoded_counts[recode_row(row)] += frequency
    return recoded_counts


def compute_kappa[Rating: Hashable](
    rating_counts: Mapping[tuple[Rating, ...], int],
) -> float | None:
    """Return Cohen's kappa for two labellers, Fleiss' for more; None if all ratings are equal."""
    if len({rating for row in rating_counts for rating in row}) < 2:
        return None
    item_count, labeller_count = sum(rating_counts.values()), len(next(iter(rating_counts)))
    marginals: list[Counter[Rating]] = [Counter() for _ in range(labeller_count)]
    agreeing_pair_count = 0
    for row, frequency in rating_counts.items():
        agreeing_pair_count += frequency * sum(
            vote_count * (vote_count - 1) for vote_count in Counter(row).values()
        )
        for counts, rating in zip(marginals, row, strict=True):
            counts[rating] += frequency
    observed_agreement = agreeing_pair_count / (item_count * labeller_count * (labeller_count - 1))
    if labeller_count == 2:
        chance_agreement = (
            sum(frequency * marginals[1][rating] for rating, frequency in marginals[0].items())
            / item_count**2
        )
    else:
        pooled_counts: Counter[Rating] = sum(marginals, Counter())
        chance_agreement = (
            sum(frequency**2 for frequency in pooled_counts.values())
            / (item_count * labeller_count) ** 2
        )
    return (observed_agreement - chance_agreement) / (1 - chance_agreement)


def compute_disagreement_ratio[Rating: Hashable](
    rating_counts: Mapping[tuple[Rating, ...], int],
) -> float:
    """Return the ratio of items whose ratings are not all equal."""
    return sum(frequency for row, frequency in rating_counts.items() if len(set(row)) > 1) / (
        sum(rating_counts.values()) or 1
    )
