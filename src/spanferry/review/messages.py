"""What the page and the server send each other. Offsets count code points, as everywhere."""

from typing import Annotated

from msgspec import Meta, Struct

from spanferry.core.records import Alternative, Range
from spanferry.evaluation.matching import LabeledRange
from spanferry.lexicon.entries import LexiconRow
from spanferry.review.decisions import Answer
from spanferry.review.lexicon_edits import LexiconEdit
from spanferry.review.worklist import ReviewProgress

NonBlankString = Annotated[str, Meta(pattern=r"\S", max_length=200)]
NonNegativeInteger = Annotated[int, Meta(ge=0, le=1 << 31)]


class ReviewerRequest(Struct, frozen=True, kw_only=True):
    """Every request but the first names its reviewer."""

    reviewer: NonBlankString


class ItemRequest(ReviewerRequest, frozen=True, kw_only=True):
    """Asks for one item, or without `key` for the next; `pair` is then the last one decided."""

    pair: str = ""
    key: str = ""


class ActionRequest(ReviewerRequest, frozen=True, kw_only=True):
    """Something to keep, and the time that it took."""

    token: NonBlankString
    seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0


class AnswerRequest(ActionRequest, frozen=True, kw_only=True):
    """An answer for an item. With `add`, its mark is a missed entity in that item's record."""

    pair: str
    key: str
    answer: Answer
    add: bool = False


class PropagationRequest(ActionRequest, frozen=True, kw_only=True):
    """Takes up the offer that followed the answer with this token."""

    left_out: frozenset[str] = frozenset()


class LexiconEditRequest(ActionRequest, frozen=True, kw_only=True):
    """A decision in the lexicon view."""

    lesson: LexiconEdit


class LabelRequest(ReviewerRequest, frozen=True, kw_only=True):
    """A label to validate before it is used in an answer."""

    label: str


class PageRequest(ReviewerRequest, frozen=True, kw_only=True):
    """Asks for more of the lexicon, or of the offer that followed the answer with this token."""

    start: NonNegativeInteger = 0
    token: str = ""


class SessionConfig(Struct, frozen=True):
    """What holds for as long as the server runs."""

    file: str
    lexicon: str
    queue: str
    reviewer: str | None  # None where the page is to ask
    labels: list[str]
    notes: list[str]


class EventRoleView(Struct, frozen=True):
    """What a span is to one event."""

    role: str
    type: str  # the event's
    event: str
    anchors: list[str]  # their keys


class SpanView(Struct, frozen=True):
    """Another span of the same record."""

    key: str
    name: str
    label: str
    source: Range | None
    mark: LabeledRange | None
    decided: bool
    parts: list[EventRoleView]


class ItemView(Struct, frozen=True):
    """One question."""

    pair: str
    source_text: str | None
    text: str
    tokens: tuple[Range, ...]
    flags: tuple[str, ...]
    span: SpanView
    alternatives: list[Alternative]
    others: list[SpanView]
    opinions: dict[str, Answer]  # only in the conflicts queue, so that reviewers stay independent


class ItemResponse(Struct, frozen=True):
    """The card, or none at the end of the queue."""

    card: ItemView | None
    progress: ReviewProgress
    trouble: str | None


class MentionView(Struct, frozen=True):
    """Another sentence in which an answer would apply, and how."""

    id: str
    source_text: str | None
    source: Range | None
    text: str
    before: LabeledRange | None
    after: LabeledRange | None


class PropagationPreview(Struct, frozen=True):
    """Some of the other mentions. `more` have not been looked at; they begin at `end`."""

    name: str
    mentions: list[MentionView]
    end: int
    more: int
    certain: bool  # whether the answer is sure to apply to those too


class LexiconPage(Struct, frozen=True):
    """Some of the lexicon's open entries."""

    entries: list[list[LexiconRow]]
    total: int
    trouble: str | None
