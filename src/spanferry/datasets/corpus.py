"""Training corpora: reading, label mapping, leak detection and the held-out dev set."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.core.events import EVENT_LABELS
from spanferry.core.progress import log
from spanferry.core.records import Record
from spanferry.datasets.inputs import PathOrRecords, open_inputs
from spanferry.datasets.label_map import LabelMap
from spanferry.datasets.splitter import GroupSplitter
from spanferry.formats import ReadOptions
from spanferry.text.normalization import make_sentence_key
from spanferry.text.tokens import ensure_tokens

_MAX_HELD_OUT_RATIO, _MAX_HELD_OUT_RECORDS = 0.1, 500  # the smaller limit applies
_MIN_LEAK_KEY_CHARACTERS = 20  # shorter keys keep punctuation, to avoid chance matches


def compute_leak_key(text: str) -> str:
    """Return a key that is equal for duplicate sentences, even if their punctuation differs."""
    key = make_sentence_key(text)
    unpunctuated = "".join(char for char in key if not unicodedata.category(char).startswith("P"))
    return unpunctuated if len(unpunctuated) >= _MIN_LEAK_KEY_CHARACTERS else key


class LabelledCorpus(NamedTuple):
    """Tokenised, labelled records, with the name of their input."""

    name: str
    records: list[Record]

    @property
    def labels(self) -> set[str]:
        """The span labels. With events, the event types replace "anchor" and "argument"."""
        labels = {span.label for record in self.records for span in record.spans}
        event_types = {event.type for record in self.records for event in record.events}
        return labels - EVENT_LABELS | event_types if event_types else labels

    @property
    def has_events(self) -> bool:
        """Whether any record has an event."""
        return any(record.events for record in self.records)

    def compute_leak_keys(self) -> set[str]:
        """Return the leak key of every non-empty sentence."""
        return {compute_leak_key(record.text) for record in self.records} - {""}


def read_corpus(
    data: PathOrRecords,
    default_name: str,
    reading: ReadOptions,
    label_map: LabelMap,
    diagnostics: Diagnostics,
) -> LabelledCorpus:
    """Read a path or records, and apply `label_map`; raise InputError if no span remains.

    `default_name` identifies in-memory records in messages.
    """
    [record_input] = open_inputs([(default_name, data)], reading)
    record_input.require_labels()
    records = [
        ensure_tokens(record)
        for record in record_input.iterate_with_skipped()
        if record is not None
    ]
    corpus = LabelledCorpus(record_input.name, [*map(label_map, records)] if label_map else records)
    for note in record_input.get_notes():
        diagnostics.add_message(note)
    if not corpus.labels:
        label_map.check_observed(corpus.name)
        qualifier = " after label mapping" if label_map else ""
        raise InputError(
            f"contains no spans{qualifier}. Pass a labelled file.", corpus.name, code="no_spans"
        )
    return corpus


def drop_flagged_records(records: Iterable[Record], diagnostics: Diagnostics) -> list[Record]:
    """Return the records that have no flag, and count the others in `diagnostics`."""
    kept_records = []
    for record in records:
        if record.flags:
            diagnostics.increment_counter(
                f"records excluded because they are flagged {record.flags[0]}"
            )
        else:
            kept_records.append(record)
    return kept_records


def filter_leaked_records(
    records: list[Record],
    held_out: LabelledCorpus,
    drop_leaked: bool,
    diagnostics: Diagnostics,
    *,
    drop_option: str = "--drop-leaked",
) -> list[Record]:
    """Report the training `records` that also occur in a dev or test set; optionally drop them.

    `drop_option` is the option that the warning suggests for dropping them.
    """
    leak_keys = [compute_leak_key(record.text) for record in records]
    leaked_keys = held_out.compute_leak_keys().intersection(leak_keys)
    if drop_leaked:
        kept_records = [
            record for record, key in zip(records, leak_keys, strict=True) if key not in leaked_keys
        ]
        diagnostics.increment_counter(
            f"records excluded because they are also in {held_out.name}",
            len(records) - len(kept_records),
        )
        return kept_records
    if leaked_count := sum(
        compute_leak_key(record.text) in leaked_keys for record in held_out.records
    ):
        warning = (
            f"{leaked_count:,} of the {len(held_out.records):,} sentences of {held_out.name} "
            "are also in the training data, which inflates its score; "
            f"{drop_option} excludes them from training"
        )
        log.warning(f"warning: {warning}")
        diagnostics.add_message(warning)
    return records


def report_missing_labels(corpora: Sequence[LabelledCorpus], diagnostics: Diagnostics) -> None:
    """Report each corpus that lacks a label of another, so its entities are trained as O."""
    labels = set[str]().union(*(corpus.labels for corpus in corpora))
    for corpus in corpora:
        if missing_labels := ", ".join(sorted(labels - corpus.labels)):
            diagnostics.add_message(
                f"{corpus.name} never uses {missing_labels}; "
                "use --map or --labels to unify the labels"
            )


def compute_held_out_ratio(record_count: int) -> float:
    """Return the fraction of `record_count` training records to hold out as the dev set."""
    return min(_MAX_HELD_OUT_RATIO, _MAX_HELD_OUT_RECORDS / max(record_count, 1))


def split_off_dev_set(
    records: list[Record], name: str, seed: int
) -> tuple[list[Record], LabelledCorpus]:
    """Split `records` into training records and a dev set with no sentence in common."""
    dev_ratio = compute_held_out_ratio(len(records))
    split_names = GroupSplitter(records, by_document=False).assign_splits(
        {"train": 1 - dev_ratio, "dev": dev_ratio}, seed, name
    )
    train_records, dev_records = (
        [
            record
            for record, split_name in zip(records, split_names, strict=True)
            if split_name == requested_name
        ]
        for requested_name in ("train", "dev")
    )
    return train_records, LabelledCorpus("a held-out slice", dev_records)
