"""The scores of a grid cell on a test set, for span and event tasks."""

from msgspec import Struct

ALL_LABELS = "(all)"  # the label key of the overall metrics
DEFAULT_METRICS = "f1", "precision", "recall"
METRIC_TITLES = {
    "f1": "F1",
    "precision": "precision",
    "recall": "recall",
    "combined": "combined F1",
    "event_f1": "event F1",
    "argument_f1": "argument F1",
}

MetricsByLabel = dict[str, dict[str, float]]  # label -> metric name -> value in [0, 1]


class CellScore(Struct, frozen=True):
    """The metrics of one trained model on one test set."""

    train: str
    model: str
    size: float
    reviewed: float | None
    seed: int
    test: str
    sentences: int  # the number of training records
    run: str  # the run directory, relative to the experiment's output directory
    figures: MetricsByLabel


class _Metrics(Struct, frozen=True):
    """One field for each key of `METRIC_TITLES`; None if the task has no such metric."""

    f1: float | None = None
    precision: float | None = None
    recall: float | None = None
    combined: float | None = None
    event_f1: float | None = None
    argument_f1: float | None = None

    def to_dict(self) -> dict[str, float]:
        return {name: value for name in METRIC_TITLES if (value := getattr(self, name)) is not None}


class ScoreStageResult(_Metrics, frozen=True):
    """The fields that the experiment reads from a stored span score or event score."""

    labels: dict[str, _Metrics] = {}
    notes: list[str] = []

    def get_metrics_by_label(self) -> MetricsByLabel:
        """Return the overall metrics under `ALL_LABELS`, followed by those of each label."""
        return {
            label: metrics.to_dict() for label, metrics in {ALL_LABELS: self, **self.labels}.items()
        }
