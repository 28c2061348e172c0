"""The entry point that serves a projected file for review in the browser."""

import getpass
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path

import msgspec

from spanferry.core.arrays import BoolArray
from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import UsageError
from spanferry.core.progress import log
from spanferry.core.validation import check_choice
from spanferry.execution.options import ExecutionOptions
from spanferry.formats import ReadOptions, read
from spanferry.io.input import PathLike
from spanferry.io.output import check_output
from spanferry.lexicon.table.storage import LexiconFile
from spanferry.review.comparison_projection import (
    check_comparison_options,
    find_disagreements,
    project_with_method,
    read_comparison_projection,
)
from spanferry.review.decisions import DISAGREEMENT_QUEUE, GAIN_QUEUE, QUEUES
from spanferry.review.index import ReviewIndex, compute_file_fingerprint
from spanferry.review.lexicon_writer import LexiconWriter
from spanferry.review.messages import NonBlankString, SessionConfig
from spanferry.review.paths import ReviewPaths
from spanferry.review.queues import order_items, validate_budget_and_seed
from spanferry.review.server import ReviewServer
from spanferry.review.service import ReviewService
from spanferry.review.store import DecisionStore
from spanferry.review.unapplied import list_unapplied_answers, report_unapplied_answers
from spanferry.review.worklist import ReviewProgress, Worklist

_DEFAULT_READ_OPTIONS = ReadOptions()


class ReviewSessionResult(CommandResult, frozen=True):
    """The progress of each reviewer at the time that the server stopped."""

    store: str
    queue: str
    reviewers: dict[str, ReviewProgress]
    seconds: dict[str, float]  # by reviewer, in all queues
    notes: list[str]

    def __str__(self) -> str:
        lines = [
            f"The decisions are in {self.store}." if self.reviewers else "No decisions were saved."
        ]
        for name, progress in self.reviewers.items():
            lines.append(
                f"{name}: {pluralize(progress.answered, 'answer')} in the {self.queue} queue, "
                f"{progress.carried:,} propagated to other mentions, "
                f"{self.seconds[name] / 60:.1f} minutes in total. "
                f"About {pluralize(round(progress.errors_left), 'error')} left in "
                f"{pluralize(progress.unchecked, 'unreviewed span')}."
            )
            lines += [f"  {progress.precision}"] * bool(progress.precision)
        return format_summary(lines, self.notes)


def serve_review(
    projected: PathLike,
    *,
    queue: str = GAIN_QUEUE,
    budget: int | str | None = None,
    reviewer: str | None = None,
    store: PathLike | None = None,
    lexicon: PathLike | None = None,
    rival: PathLike | None = None,
    encoder: PathLike | None = None,
    threads: int | None = None,
    device: str = "auto",
    seed: int = 0,
    host: str = "127.0.0.1",
    port: int | None = None,
    browser: bool = True,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> ReviewSessionResult:
    """Serve the review page until the process is interrupted. The URL is logged.

    Args:
        queue: "gain", "disagreement", "random" or "conflicts".
        budget: the maximum number of answers per reviewer in this queue, as a count or as a
            percentage of the queue such as "10%".
        store: the review database; by default, `projected` plus ".review.sqlite".
        lexicon: the lexicon file that receives the decisions that apply to all mentions.
        rival: for the disagreement queue, another projection to compare with. If None, the
            pairs are projected once by the "links" and "nearest" methods with `encoder`.
    """
    check_choice(queue, QUEUES, "queue")
    validate_budget_and_seed(budget, seed)
    execution = ExecutionOptions(threads, device)
    check_comparison_options(queue == DISAGREEMENT_QUEUE, rival, encoder)
    _validate_reviewer_name(reviewer)
    paths = ReviewPaths(projected, store, lexicon)
    check_output(paths.store, [projected])
    lexicon_file = LexiconFile(paths.lexicon, [projected, paths.store])
    with ExitStack() as stack:
        server = stack.enter_context(closing(ReviewServer(host, port)))
        index = stack.enter_context(closing(ReviewIndex(projected, reading, paths.store)))
        decision_store = stack.enter_context(closing(DecisionStore(paths.store, create=True)))
        decision_store.update_snapshots(
            index.read_records(decision_store.read_answered_pair_keys())
        )
        disagreement_mask = None
        if queue == DISAGREEMENT_QUEUE:
            disagreement_mask = _compute_disagreement_mask(
                index, projected, rival, encoder, execution, reading
            )
        worklist = Worklist(
            index,
            decision_store,
            queue,
            order_items(index.item_table, queue, seed, disagreement_mask),
            budget,
        )
        notes = _collect_notes(index, worklist, decision_store)
        # A non-loopback server may have several users, so the page prompts for each name.
        reviewer = reviewer or (None if server.token else _get_login_name())
        session_config = SessionConfig(
            Path(projected).name, paths.lexicon.name, queue, reviewer, index.labels, notes
        )
        with (
            _flush_on_exit(LexiconWriter(paths.store, lexicon_file)) as lexicon_writer,
            suppress(KeyboardInterrupt),
        ):
            url_message = f"Open {server.url} to review. Ctrl+C stops the server."
            log.warning(
                format_summary([url_message, f"Decisions are saved in {paths.store}."], notes)
            )
            if browser:
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve(
                ReviewService(session_config, index, decision_store, worklist, lexicon_writer)
            )
        worklist.sync_with_store()
        seconds_by_reviewer = decision_store.read_seconds_by_reviewer()
        progress_by_reviewer = {
            name: worklist.compute_progress(name) for name in seconds_by_reviewer
        }
        notes = [
            *_collect_notes(index, worklist, decision_store),
            *filter(None, [lexicon_writer.last_error]),
        ]
        return ReviewSessionResult(
            str(paths.store), queue, progress_by_reviewer, seconds_by_reviewer, notes
        )


@contextmanager
def _flush_on_exit(lexicon_writer: LexiconWriter) -> Iterator[LexiconWriter]:
    lexicon_writer.schedule_write()  # write the edits that a killed process left pending
    try:
        yield lexicon_writer
    finally:
        lexicon_writer.flush()


def _validate_reviewer_name(reviewer: str | None) -> None:
    try:
        msgspec.convert(reviewer, NonBlankString | None)
    except msgspec.ValidationError:
        raise UsageError(
            f"`reviewer` must be a non-blank name of 1 to 200 characters; got {reviewer!r}.",
            code="invalid_value",
        ) from None


def _get_login_name() -> str | None:
    try:
        return getpass.getuser()
    except KeyError, OSError:
        return None


def _collect_notes(index: ReviewIndex, worklist: Worklist, store: DecisionStore) -> list[str]:
    notes, table = Diagnostics(), index.item_table
    if stale_decisions := list(chain.from_iterable(worklist.stale_decisions_by_pair.values())):
        record_numbers = index.get_record_numbers(
            {decision.pair_key for decision in stale_decisions}
        )
        report_unapplied_answers(
            list_unapplied_answers(stale_decisions, store.read_snapshots(), record_numbers), notes
        )
    unreviewable_count = int(table.duplicate_counts[~table.is_reviewable].sum())
    notes.increment_counter(
        "spans excluded from all queues (rejected, or in an empty or misaligned pair)",
        unreviewable_count,
    )
    return [*index.notes, *notes.format_lines()]


def _compute_disagreement_mask(
    index: ReviewIndex,
    projected: PathLike,
    rival: PathLike | None,
    encoder: PathLike | None,
    execution: ExecutionOptions,
    reading: ReadOptions,
) -> BoolArray:
    def find_disagreement_keys() -> set[tuple[str, str]]:
        records = list(read(projected, reading))
        if rival:
            return find_disagreements(records, read_comparison_projection(rival, records, reading))
        return find_disagreements(
            project_with_method("links", records, encoder, execution),
            project_with_method("nearest", records, encoder, execution),
        )

    return index.get_or_compute_mask(
        f"disputed {compute_file_fingerprint(rival, reading).hex() if rival else encoder}",
        find_disagreement_keys,
    )
