"""The result of `agree`."""

from collections.abc import Iterator

from msgspec import Struct

from spanferry.core.diagnostics import CommandResult
from spanferry.core.display import (
    DEFAULT_EXAMPLE_COUNT,
    format_omitted_count,
    format_percentage,
    format_summary,
    format_table,
    pluralize,
)


class AgreementMetrics(CommandResult, frozen=True):
    """Agreement between labellers. `kappa` is None if all tokens have the same rating."""

    kappa: float | None  # computed over token labels
    disagreement: float  # the ratio of tokens with differing labels, in [0, 1]
    f1: float  # the exact-match span F1, with counts summed over all pairs of labellers


class PairwiseAgreement(AgreementMetrics, frozen=True):
    """Agreement between two labellers. `first` and `second` are indices into `labellers`."""

    first: int
    second: int


class DisputedSpan(Struct, frozen=True):
    """One labeller's span, with character offsets into the first labeller's text."""

    start: int
    end: int
    label: str
    text: str


class LabellerDisagreement(Struct, frozen=True):
    """A range of a sentence where labellers disagree, with each labeller's spans in it."""

    sentence: int  # 0-based index
    place: str  # the file location
    example: str
    spans: list[list[DisputedSpan]]


class Agreement(AgreementMetrics, frozen=True, kw_only=True):
    """Agreement metrics overall, per label and per pair of labellers."""

    EXCLUDED_FIELDS = ("examples",)

    statistic: str  # "cohen" or "fleiss"
    tag_kappa: float | None  # computed over BIO tags, so boundaries of adjacent spans count
    labellers: list[str]
    sentences: int
    tokens: int
    # A label's disagreement ratio is over the tokens to which any labeller assigned that label.
    labels: dict[str, AgreementMetrics]
    pairs: list[PairwiseAgreement]
    disagreements: list[LabellerDisagreement]
    notes: tuple[str, ...] = ()
    examples: int = DEFAULT_EXAMPLE_COUNT

    def __str__(self) -> str:
        pairs = self.pairs if len(self.pairs) > 1 else []
        named_metrics = [*self.labels.items(), ("all", self)]
        named_metrics += [(f"{pair.first + 1} with {pair.second + 1}", pair) for pair in pairs]
        headings = "label", "kappa", "tokens disputed %", "span F1"
        table_rows = [
            (
                row_name,
                _format_kappa(metrics.kappa),
                format_percentage(metrics.disagreement),
                format_percentage(metrics.f1),
            )
            for row_name, metrics in named_metrics
        ]
        statistic = "Cohen's" if self.statistic == "cohen" else "Fleiss'"
        lines = [
            *(
                f"labeller {labeller_number}: {name}"
                for labeller_number, name in enumerate(self.labellers, 1)
            ),
            "",
            *format_table([headings, *table_rows]),
            "",
            f"{statistic} kappa {_format_kappa(self.kappa)} on the labels of "
            f"{pluralize(self.tokens, 'token')} ({_format_kappa(self.tag_kappa)} on BIO tags)",
            f"{pluralize(len(self.disagreements), 'disagreement')} in "
            f"{pluralize(self.sentences, 'sentence')}",
            *self._format_disagreements(),
        ]
        return format_summary(lines, self.notes)

    def _format_disagreements(self) -> Iterator[str]:
        for disagreement in self.disagreements[: self.examples]:
            yield f"  {disagreement.place}: {disagreement.example}"
            for labeller_number, spans in enumerate(disagreement.spans, 1):
                span_list = ", ".join(f"[{span.text}] {span.label}" for span in spans)
                yield f"    {labeller_number}: {span_list or 'none'}"
        yield from format_omitted_count(len(self.disagreements), self.examples)


def _format_kappa(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"
