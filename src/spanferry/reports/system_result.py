"""The error analysis result of one system."""

from collections import Counter
from collections.abc import Sequence

from spanferry.core.diagnostics import CommandResult
from spanferry.evaluation.consistency import LabelInconsistency
from spanferry.evaluation.event_result import EventScore
from spanferry.evaluation.metrics import MatchCounts
from spanferry.evaluation.score_result import Score
from spanferry.reports.confusion import ConfusionCell, count_tag_matches
from spanferry.reports.examples import ExampleSampler
from spanferry.reports.name_swap import NameSwapResult
from spanferry.reports.patterns import ErrorPattern, count_errors_by_type
from spanferry.reports.slice_attributes import BUILT_IN_FACETS, TRAINING_FACET
from spanferry.reports.slices import SliceScore
from spanferry.reports.suspect_gold import GoldDisagreement


class ErrorAnalysis(CommandResult, frozen=True, kw_only=True):
    """The scores, error patterns, confusion matrices and slices of one system."""

    LEADING_KEYS = ("name", "gold", "score", "events", "tags", "labels", "kinds", "slices", "swaps")
    EXCLUDED_FIELDS = ("sampler",)

    name: str
    gold: str
    score: Score
    events: EventScore | None
    labels: dict[str, SliceScore]
    patterns: list[ErrorPattern]
    span_confusion: list[ConfusionCell]
    tag_confusion: list[ConfusionCell]
    slices: list[SliceScore]
    swaps: NameSwapResult | None
    inconsistent: list[LabelInconsistency]
    disagreements: list[GoldDisagreement]
    notes: list[str]
    sampler: ExampleSampler

    @property
    def kinds(self) -> dict[str, int]:
        """The number of errors of each error type."""
        return count_errors_by_type(self.patterns)

    @property
    def tags(self) -> MatchCounts:
        """The token-level counts of BIOES tags other than O."""
        return count_tag_matches(self.tag_confusion)

    def group_slices_by_facet(self) -> dict[str, list[SliceScore]]:
        """Return the slices of the training-data facet and each metadata facet, worst first."""
        slices_by_facet: dict[str, list[SliceScore]] = {}
        for slice_score in self.slices:
            if slice_score.facet == TRAINING_FACET or slice_score.facet not in BUILT_IN_FACETS:
                slices_by_facet.setdefault(slice_score.facet, []).append(slice_score)
        return slices_by_facet


def rank_labels_by_frequency(systems: Sequence[ErrorAnalysis]) -> list[str]:
    """Return the labels of all `systems`, by descending gold span count."""
    gold_counts: Counter[str] = Counter()
    for system in systems:
        gold_counts.update({label: score.gold for label, score in system.labels.items()})
    return [label for label, _ in gold_counts.most_common()]
