"""The review operations, independent of HTTP. The server routes each request to one of them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from spanferry.core.arrays import IntArray
from spanferry.core.display import escape_control_characters
from spanferry.core.errors import InputError
from spanferry.core.records import Record
from spanferry.evaluation.character_offsets import trim_range
from spanferry.review import messages
from spanferry.review.decisions import BAD_PAIR, CONFLICTS_QUEUE, PLACED, VERDICTS, Answer, Decision
from spanferry.review.index import ReviewIndex
from spanferry.review.item_views import create_item_view, find_displaced_key, index_items_by_key
from spanferry.review.items import (
    ReviewItem,
    extract_items,
    format_added_key,
    get_item_form,
    get_target_form,
)
from spanferry.review.lexicon_edits import (
    LexiconEdit,
    find_undecided_entries,
    validate_lexicon_edit,
)
from spanferry.review.lexicon_writer import LexiconWriter
from spanferry.review.propagation import DecisionPropagator
from spanferry.review.queues import NO_GROUP
from spanferry.review.store import DecisionStore, ReviewAction
from spanferry.review.worklist import Worklist
from spanferry.text.labels import validate_label

_PAGE_SIZE = 40  # the number of mentions or lexicon entries per response
_TAG_PREFIX_PATTERN = re.compile("[BI]-(?=.)")
_MISSING_SPAN_MESSAGE = "This span is no longer in the projected file. Reload the page."


class _PropagationScope(NamedTuple):
    """An answer's propagator, and the indices of the similar items that are undecided."""

    propagator: DecisionPropagator
    undecided_indices: IntArray


class ReviewService:
    """The operations for any number of reviewers and browser tabs. Calls must be serialised."""

    def __init__(
        self,
        session_config: messages.SessionConfig,
        index: ReviewIndex,
        store: DecisionStore,
        worklist: Worklist,
        lexicon_writer: LexiconWriter,
    ) -> None:
        self.session_config = session_config
        self._index, self._store, self._worklist, self._lexicon_writer = (
            index,
            store,
            worklist,
            lexicon_writer,
        )

    def get_item(self, request: messages.ItemRequest) -> messages.ItemResponse:
        """Return the requested item, or else the next item of the reviewer's queue."""
        self._worklist.sync_with_store()
        reviewer = request.reviewer
        item_view = self._create_item_view(reviewer, request.pair_key, request.item_key)
        if item_view is None and not self._worklist.is_budget_exhausted(reviewer):
            next_keys = self._find_displaced_item(
                reviewer, request.pair_key
            ) or self._worklist.get_next_item(reviewer)
            item_view = next_keys and self._create_item_view(reviewer, *next_keys)
        return messages.ItemResponse(
            item_view, self._worklist.compute_progress(reviewer), self._lexicon_writer.last_error
        )

    def _get_visible_decisions(self, reviewer: str, pair_key: str) -> list[Decision]:
        is_conflicts_queue = self._worklist.queue == CONFLICTS_QUEUE
        return [
            decision
            for decision in self._store.read_pair_decisions(pair_key)
            if is_conflicts_queue or decision.reviewer == reviewer
        ]

    def _create_item_view(
        self, reviewer: str, pair_key: str, item_key: str
    ) -> messages.ItemView | None:
        if (record := self._index.read_record(pair_key, item_key)) is None:
            return None
        is_conflicts_queue = self._worklist.queue == CONFLICTS_QUEUE
        return create_item_view(
            pair_key,
            item_key,
            record,
            self._get_visible_decisions(reviewer, pair_key),
            is_conflicts_queue,
        )

    def _find_displaced_item(self, reviewer: str, pair_key: str) -> tuple[str, str] | None:
        record = self._index.read_record(pair_key, "")
        item_key = record and find_displaced_key(
            record, self._get_visible_decisions(reviewer, pair_key)
        )
        return (pair_key, item_key) if item_key else None

    def submit_answer(self, request: messages.AnswerRequest) -> messages.PropagationPreview | None:
        """Save an answer, and return a preview of the other mentions that it may apply to."""
        self._worklist.sync_with_store()
        record = self._index.read_record(request.pair_key, request.item_key)
        previous_decisions = self._get_visible_decisions(request.reviewer, request.pair_key)
        item = (
            index_items_by_key(record, previous_decisions).get(request.item_key) if record else None
        )
        if record is None or item is None:
            raise InputError(_MISSING_SPAN_MESSAGE, code="span_not_found")
        answer = _normalize_answer(request.answer, record, request.is_addition)
        if answer.labeled_range:
            self._check_label(answer.labeled_range[2])
        if request.is_addition and answer.labeled_range:
            form = get_target_form(record, answer.labeled_range)
            self._save_action(
                request,
                [Decision(request.pair_key, format_added_key(answer.labeled_range), answer, form)],
            )
            return None
        decisions = [
            Decision(request.pair_key, request.item_key, answer, get_item_form(record, item))
        ]
        if answer.verdict == BAD_PAIR:
            decisions += [
                Decision(
                    request.pair_key,
                    other_item.key,
                    answer,
                    get_item_form(record, other_item),
                    is_direct=False,
                )
                for other_item in extract_items(record)
                if other_item.key != request.item_key
            ]
        propagator, table = DecisionPropagator(record, item, answer), self._index.item_table
        entry = (self._index.get_entries(request.pair_key) or {}).get(request.item_key)
        # If there is no similar item to propagate to, the lexicon edit is saved immediately.
        is_grouped = (
            entry
            and table.form_group_ids[entry.item_index] != NO_GROUP
            and propagator.is_generalizable
        )
        is_sole_mention = (
            entry and is_grouped and not len(propagator.find_similar_items(table, entry.item_index))
        )
        self._save_action(
            request, decisions, propagator.create_lexicon_edit() if is_sole_mention else None
        )
        preview = self.preview_propagation(
            messages.PageRequest(reviewer=request.reviewer, action_token=request.action_token)
        )
        if (
            is_grouped
            and not (is_sole_mention or preview)
            and propagator.has_new_form
            and answer.labeled_range
        ):
            # No other mention contains the new form, so the old form may be correct in them.
            # Approve the new form without rejecting the old one.
            self._save_action(
                request,
                [],
                replace(propagator.create_lexicon_edit(), rejected_form="", new_label=""),
            )
        return preview

    def check_label(self, request: messages.LabelRequest) -> None:
        """Raise InputError if `request.label` is invalid in an answer or a lexicon edit."""
        self._check_label(request.label)

    def _check_label(self, label: str) -> None:
        try:
            validate_label(label)
        except ValueError as error:
            raise InputError(f"Invalid label: {error}", code="invalid_label") from None
        if label in self._index.labels:
            return
        # The following checks apply only to labels that do not occur in the projected file.
        if len(words := label.split()) > 1:
            raise InputError(
                f"Invalid label: {label!r} contains whitespace, which a CoNLL tag cannot hold. "
                f"Enter {'_'.join(words)!r}.",
                code="invalid_label",
            )
        if prefix_match := _TAG_PREFIX_PATTERN.match(label):
            raise InputError(
                f"Invalid label: {label!r} starts with the tag prefix {prefix_match[0]}. "
                f"Enter {label[prefix_match.end() :]!r}.",
                code="invalid_label",
            )
        if escape_control_characters(label) != label:
            raise InputError(
                f"Invalid label: {escape_control_characters(label)} contains an invisible "
                "character.",
                code="invalid_label",
            )

    def _save_action(
        self,
        request: messages.ActionRequest,
        decisions: Sequence[Decision],
        edit: LexiconEdit | None = None,
    ) -> None:
        action = ReviewAction(
            request.action_token, request.reviewer, self._worklist.queue, request.seconds
        )
        edit_json = msgspec.json.encode(edit).decode() if edit else None
        snapshots_by_pair = self._index.read_records({decision.pair_key for decision in decisions})
        self._store.save_action(action, decisions, edit_json, snapshots_by_pair)
        self._worklist.sync_with_store(decision.pair_key for decision in decisions)
        if edit:
            self._lexicon_writer.schedule_write()

    def _find_propagation_scope(self, action_token: str) -> _PropagationScope | None:
        """Return the scope of the answer saved under `action_token`.

        Return None if it was undone, if it adds a span (which has no source form), or in the
        conflicts queue, where each conflict is resolved individually.
        """
        first_decision = next(iter(self._store.read_action_decisions(action_token)), None)
        entry = first_decision and (self._index.get_entries(first_decision.pair_key) or {}).get(
            first_decision.item_key
        )
        if not first_decision or not entry or self._worklist.queue == CONFLICTS_QUEUE:
            return None
        _, record, item = self._read_item(entry.item_index)
        propagator = DecisionPropagator(record, item, first_decision.answer)
        similar_indices = propagator.find_similar_items(self._index.item_table, entry.item_index)
        return _PropagationScope(
            propagator, self._worklist.filter_undecided(first_decision.reviewer, similar_indices)
        )

    def _read_item(self, item_index: int) -> tuple[str, Record, ReviewItem]:
        pair_key, item_key, record = self._index.read_item(item_index)
        return (
            pair_key,
            record,
            next(item for item in extract_items(record) if item.key == item_key),
        )

    def _derive_answers(
        self, scope: _PropagationScope, item_indices: IntArray
    ) -> Iterator[tuple[str, Record, ReviewItem, Answer]]:
        for pair_key, record, item in map(self._read_item, item_indices.tolist()):
            if answer := scope.propagator.derive_answer(record, item):
                yield pair_key, record, item, answer

    def preview_propagation(
        self, request: messages.PageRequest
    ) -> messages.PropagationPreview | None:
        """Return a page of the mentions that an answer would apply to, without saving anything."""
        if (scope := self._find_propagation_scope(request.action_token)) is None:
            return None
        next_offset = min(request.offset + _PAGE_SIZE, len(scope.undecided_indices))
        mentions = [
            messages.MentionView(
                f"{pair_key} {item.key}",
                record.source.text if record.source else None,
                item.source_range if record.source else None,
                record.text,
                item.labeled_range,
                answer.labeled_range,
            )
            for pair_key, record, item, answer in self._derive_answers(
                scope, scope.undecided_indices[request.offset : next_offset]
            )
        ]
        remaining_count = len(scope.undecided_indices) - next_offset
        form = get_item_form(scope.propagator.record, scope.propagator.item)
        is_always_applicable = scope.propagator.is_always_applicable
        return (
            messages.PropagationPreview(
                form, mentions, next_offset, remaining_count, is_always_applicable
            )
            if mentions or remaining_count
            else None
        )

    def propagate_decision(self, request: messages.PropagationRequest) -> int:
        """Apply an answer to the other mentions, and return their count.

        The lexicon is edited only if `request.excluded_ids` is empty.
        """
        self._worklist.sync_with_store()
        if (scope := self._find_propagation_scope(request.action_token)) is None:
            raise InputError(
                "The answer has been undone, possibly in another tab.", code="answer_undone"
            )
        decisions = [
            Decision(pair_key, item.key, answer, get_item_form(record, item), is_direct=False)
            for pair_key, record, item, answer in self._derive_answers(
                scope, scope.undecided_indices
            )
            if f"{pair_key} {item.key}" not in request.excluded_ids
        ]
        self._save_action(
            request,
            decisions,
            None if request.excluded_ids else scope.propagator.create_lexicon_edit(),
        )
        return len(decisions)

    def undo_last_action(self, request: messages.ReviewerRequest) -> list[Decision] | None:
        """Undo the reviewer's last action.

        Return a list with the action's first decision, an empty list if the action is only a
        lexicon edit, or None if there is no action to undo.
        """
        undone_decisions = self._store.undo_last_action(request.reviewer)
        self._worklist.sync_with_store(decision.pair_key for decision in undone_decisions or ())
        self._lexicon_writer.schedule_write()
        return undone_decisions and undone_decisions[:1]

    def restore_skipped_items(self, request: messages.ReviewerRequest) -> None:
        """Return the reviewer's skipped items to the queue."""
        self._store.undo_skips(request.reviewer)

    def list_lexicon_entries(self, request: messages.PageRequest) -> messages.LexiconPage:
        """Return a page of the lexicon entries that have a row with the status "proposed"."""
        entries = list(find_undecided_entries(self._lexicon_writer.read_lexicon()))
        page = entries[request.offset : request.offset + _PAGE_SIZE]
        return messages.LexiconPage(page, len(entries), self._lexicon_writer.last_error)

    def submit_lexicon_edit(self, request: messages.LexiconEditRequest) -> None:
        """Validate and save an edit of a lexicon entry."""
        if not request.edit.source.strip():
            raise InputError(
                "A lexicon entry requires a source form and a label.", code="invalid_lexicon_row"
            )
        validate_lexicon_edit(request.edit)
        if request.edit.new_label:
            self._check_label(request.edit.new_label)
        self._save_action(request, [], request.edit)


def _normalize_answer(answer: Answer, record: Record, is_addition: bool) -> Answer:
    """Validate `answer`, and return it with its range trimmed of whitespace."""
    if answer.verdict not in VERDICTS or (answer.verdict == PLACED) != bool(answer.labeled_range):
        raise InputError(
            f"The verdict must be one of {', '.join(VERDICTS)}, with a range if and only if it is "
            f"{PLACED}; got {answer.verdict!r} with range {answer.labeled_range}.",
            code="invalid_answer",
        )
    if answer.labeled_range is None:
        if is_addition:
            raise InputError(
                "An added span requires a range. Select its words.", code="invalid_answer"
            )
        return answer
    start, end, label = answer.labeled_range
    if not (0 <= start < end <= len(record.text) and record.text[start:end].strip()):
        raise InputError(
            f"The range {start}-{end} is blank or outside the translation. Select some words.",
            code="invalid_answer",
        )
    return Answer(PLACED, (*trim_range(record.text, start, end), label))
