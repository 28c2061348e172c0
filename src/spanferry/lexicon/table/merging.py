"""Matching and merging the rows of two versions of one lexicon."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from msgspec.structs import astuple, replace

from spanferry.lexicon.entries import PROPOSED, Lexicon, LexiconRow
from spanferry.lexicon.normalization import get_source_key, normalize_form

type RowKey = Callable[[LexiconRow], Hashable]  # a row whose key is None matches no other row
type ColumnKey = tuple[str, int]  # a heading and its occurrence index, as headings may repeat

_get_decision = attrgetter("target", "status")


def _get_proposal_key(row: LexiconRow) -> Hashable:
    if not row.proposed_label:
        return None
    return row.proposed_source or row.source, row.proposed_label, row.proposed_target


IDENTITY_KEYS: tuple[RowKey, ...] = (
    attrgetter("source", "label", "target", "status", "proposed_label", "proposed_target"),
    _get_proposal_key,
    lambda row: (get_source_key(row.source), row.label, normalize_form(row.target)),
)


def match_rows(
    old_rows: Sequence[LexiconRow],
    new_rows: Sequence[LexiconRow],
    keys: Sequence[RowKey] = IDENTITY_KEYS,
) -> dict[int, int]:
    """Map indices of `new_rows` to distinct indices of `old_rows`, trying `keys` in order."""
    old_index_by_new_index: dict[int, int] = {}
    for get_key in keys:
        matched_indices = set(old_index_by_new_index.values())
        indices_by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, row in enumerate(old_rows):
            if index not in matched_indices and (key := get_key(row)) is not None:
                indices_by_key[key].append(index)
        for index, row in enumerate(new_rows if indices_by_key else ()):
            if index not in old_index_by_new_index and (
                old_indices := indices_by_key.get(get_key(row))
            ):
                old_index_by_new_index[index] = old_indices.popleft()
    return old_index_by_new_index


def get_column_keys(headings: Sequence[str]) -> list[ColumnKey]:
    """Return a distinct key for each heading."""
    counts_by_heading: Counter[str] = Counter()
    keys = []
    for heading in map(str.strip, headings):
        keys.append((heading, counts_by_heading[heading]))
        counts_by_heading[heading] += 1
    return keys


def align_rows(lexicon: Lexicon, column_keys: Sequence[ColumnKey]) -> list[LexiconRow]:
    """Return copies of the rows whose `own_cells` correspond to `column_keys`."""
    lexicon_keys, rows = get_column_keys(lexicon.own_headings), []
    for row in lexicon.rows:
        cells_by_key = dict(zip(lexicon_keys, row.own_cells, strict=False))
        rows.append(
            replace(row, own_cells=tuple([cells_by_key.get(key, "") for key in column_keys]))
        )
    return rows


def merge_lexicons(base: Lexicon, local: Lexicon, stored: Lexicon) -> Lexicon:
    """Return the three-way merge of `local` and `stored`, which both derive from `base`.

    A row that one side deleted stays if the other side changed it. If both sides changed a cell,
    the value from `local` is used, but two different target forms are both kept.
    """
    column_keys = [
        *dict.fromkeys(
            key for lexicon in (stored, local) for key in get_column_keys(lexicon.own_headings)
        )
    ]
    base_rows, local_rows, stored_rows = (
        align_rows(lexicon, column_keys) for lexicon in (base, local, stored)
    )
    base_by_local_index, base_by_stored_index = (
        match_rows(base_rows, rows) for rows in (local_rows, stored_rows)
    )
    stored_rows_by_base_index = {
        base_index: stored_rows[stored_index]
        for stored_index, base_index in base_by_stored_index.items()
    }
    rows = []
    for index, base_index in base_by_local_index.items():
        base_row, local_row = base_rows[base_index], local_rows[index]
        if stored_row := stored_rows_by_base_index.pop(base_index, None):
            rows += _merge_row(base_row, local_row, stored_row)
        elif local_row != base_row:
            rows.append(local_row)
    rows += [
        row for base_index, row in stored_rows_by_base_index.items() if row != base_rows[base_index]
    ]

    local_added_rows = [
        row for index, row in enumerate(local_rows) if index not in base_by_local_index
    ]
    stored_added_rows = [
        row for index, row in enumerate(stored_rows) if index not in base_by_stored_index
    ]
    stored_by_local_index = match_rows(stored_added_rows, local_added_rows)
    for index, row in enumerate(local_added_rows):
        if index in stored_by_local_index:
            rows += _merge_added_row(row, stored_added_rows[stored_by_local_index[index]])
        else:
            rows.append(row)
    merged_indices = set(stored_by_local_index.values())
    rows += [row for index, row in enumerate(stored_added_rows) if index not in merged_indices]
    return Lexicon(rows, [heading for heading, _ in column_keys])


def _merge_added_row(local: LexiconRow, stored: LexiconRow) -> list[LexiconRow]:
    """Merge a row that both sides added. A decided row takes precedence over a proposed one."""
    preferred_row, fallback_row = (stored, local) if local.status == PROPOSED else (local, stored)
    empty_base = LexiconRow(
        "",
        preferred_row.proposed_label,
        preferred_row.proposed_target,
        own_cells=("",) * len(preferred_row.own_cells),
    )
    return _merge_row(empty_base, preferred_row, fallback_row)


def _merge_row(base: LexiconRow, local: LexiconRow, stored: LexiconRow) -> list[LexiconRow]:
    if base in (local, stored):
        return [stored if local == base else local]
    decisions = {_get_decision(row) for row in (base, local, stored)}
    if len(decisions) == 3 and normalize_form(local.target) != normalize_form(stored.target):
        return [stored, local]
    merged_row = LexiconRow(*_merge_values(astuple(base), astuple(local), astuple(stored)))
    merged_row.own_cells = tuple(_merge_values(base.own_cells, local.own_cells, stored.own_cells))
    return [merged_row]


def _merge_values[T](base: Sequence[T], local: Sequence[T], stored: Sequence[T]) -> list[T]:
    return [
        stored_value if local_value == base_value else local_value
        for base_value, local_value, stored_value in zip(base, local, stored, strict=True)
    ]
