"""Functions shared by the parallel text formats.

A side is the text in one language. A pair is a target record with a `source`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Record
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import ReadContext

_SIDE_NAME_PATTERNS = [
    re.compile(rf"({names})([ _-]?(text|sentence))?", re.IGNORECASE)
    for names in ("source|src|original", "target|tgt|trg|translation")
]


def select_side_indices(
    context: ReadContext, names: Sequence[str], candidate_indices: Sequence[int]
) -> list[int]:
    """Return the indices in `names` of the two sides, or the single side, to read.

    `ReadOptions.sides` selects them if it is set; otherwise they are among `candidate_indices`.
    """
    formatted_names = ", ".join(names)
    if not context.options.sides:
        indices_by_role = [
            [i for i in candidate_indices if pattern.fullmatch(names[i])]
            for pattern in _SIDE_NAME_PATTERNS
        ]
        if all(len(indices) == 1 for indices in indices_by_role):
            ignored_names = [names[i] for i in candidate_indices if [i] not in indices_by_role]
            if ignored_names:
                context.diagnostics.add_message(
                    f"sides other than source and target skipped: {', '.join(ignored_names)}"
                )
            return [indices[0] for indices in indices_by_role]
        if len(candidate_indices) != 2:
            example = ",".join(names[index] for index in candidate_indices[:2])
            raise context.create_error(
                f"has the sides {formatted_names}, but exactly two are required. Select the "
                f'source and the target, or a single side: `ReadOptions.sides="{example}"`',
                code="ambiguous_sides",
            )
        context.diagnostics.add_message(
            f'the source is side "{names[candidate_indices[0]]}", '
            f'the target "{names[candidate_indices[1]]}"'
        )
        return list(candidate_indices)
    selected_indices = []
    for side in context.options.sides:
        requested_name = side.lower()
        matching_indices = [i for i, name in enumerate(names) if name.lower() == requested_name]
        matching_indices = matching_indices or [
            i for i, name in enumerate(names) if get_base_language(name) == requested_name
        ]
        matching_indices = matching_indices or [
            i for i in range(len(names)) if str(i + 1) == requested_name
        ]
        if len(matching_indices) != 1:
            raise context.create_error(
                f"has no side {side!r}. Set `ReadOptions.sides` to one or two of: "
                f"{formatted_names}.",
                code="unknown_side",
            )
        selected_indices += matching_indices
    return selected_indices


def get_base_language(code: str) -> str:
    """Return a language code without its region or script: `en` for `en-GB`."""
    return code.lower().replace("_", "-").partition("-")[0]


def build_record(texts: Sequence[str], record_id: str | None = None) -> Record:
    """Return the record of a single text, or of the second text with the first as `source`."""
    return Record(texts[-1], id=record_id, source=Record(texts[0]) if len(texts) == 2 else None)


def iterate_text_pairs(records: Iterable[Record]) -> Iterator[tuple[Record, str, str]]:
    """Yield (record, source text, target text); raise InputError if a source is missing."""
    for record_number, record in enumerate(records, 1):
        if record.source is None:
            raise InputError(
                f"record {record_number} has only one side, so it cannot be written as "
                "parallel text. Choose another `WriteOptions.format`, or provide both sides.",
                code="missing_side",
            )
        yield record, record.source.text, record.text


def require_languages(options: WriteOptions, format_name: str) -> tuple[str, ...]:
    """Return `options.languages`; raise UsageError if it is empty."""
    if not options.languages:
        raise UsageError(
            f'{format_name} requires language codes, such as `WriteOptions.languages="en,ig"`.',
            code="missing_parameter",
        )
    return options.languages
