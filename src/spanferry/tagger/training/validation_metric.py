"""The dev metric that selects the best epoch."""

from typing import NamedTuple

from spanferry.core.events import EVENT_LABELS
from spanferry.datasets.corpus import LabelledCorpus
from spanferry.evaluation.event_result import EventScore, ScoreWithEvents
from spanferry.evaluation.metrics import compute_ratio
from spanferry.evaluation.score_result import Score


class ValidationMetric(NamedTuple):
    """The mean of span F1 and combined event F1, weighted by the dev entity and event counts."""

    event_weight: float

    @classmethod
    def from_dev_set(
        cls, dev: LabelledCorpus, *, has_entities: bool, has_events: bool
    ) -> ValidationMetric:
        """Return the metric for a model that is trained on entities, events or both."""
        spans = (span for record in dev.records for span in record.spans)
        entity_count = sum(span.label not in EVENT_LABELS for span in spans) if has_entities else 0
        event_count = sum(len(record.events) for record in dev.records) if has_events else 0
        return cls(compute_ratio(event_count, event_count + entity_count))

    @property
    def name(self) -> str:
        """The metric's name in the training summary."""
        return {0.0: "F1", 1.0: "combined F1"}.get(
            self.event_weight, "mean of span and combined F1"
        )

    def compute_score(self, result: Score | EventScore) -> float:
        """Return a score in [0, 1]. `result` has no span F1 if no entity was predicted yet."""
        span_f1 = result.f1 if isinstance(result, Score) else 0.0
        combined_f1 = result.combined if isinstance(result, EventScore | ScoreWithEvents) else 0.0
        return (1 - self.event_weight) * span_f1 + self.event_weight * combined_f1
