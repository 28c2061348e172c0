"""Importing entries into a lexicon file, and exporting them to other formats."""

from itertools import zip_longest

from spanferry.core.diagnostics import CommandResult, Diagnostics
from spanferry.core.display import format_summary, pluralize
from spanferry.core.errors import UsageError, make_empty_input_error
from spanferry.io.input import InputFile, PathLike, get_format_extension
from spanferry.io.output import open_atomic_output
from spanferry.lexicon import exchange
from spanferry.lexicon.entries import PROPOSED, Lexicon, LexiconRow
from spanferry.lexicon.normalization import normalize_form
from spanferry.lexicon.table.reader import is_lexicon, read_lexicon
from spanferry.lexicon.table.storage import LexiconFile, LexiconSize, compute_lexicon_size
from spanferry.text.labels import validate_label


class LexiconExchangeResult(CommandResult, frozen=True):
    """The result of `import_lexicon` or `export_lexicon`."""

    summary: str
    lexicon: LexiconSize
    notes: list[str]

    def __str__(self) -> str:
        return format_summary([self.summary, str(self.lexicon)], self.notes)


def import_lexicon(
    path: PathLike,
    output: PathLike,
    *,
    label: str | None = None,
    language: str | None = None,
    encoding: str = "utf-8",
) -> LexiconExchangeResult:
    """Add the entries in `path` to the lexicon at `output`, creating it if necessary.

    `path` is a JSON mapping dictionary (Chukwuneke et al. 2023), a list of names, or a lexicon.
    `label` labels a list without a label column. `language` selects among the JSON's languages.
    """
    if label is not None:
        try:
            validate_label(label.strip())
        except ValueError as error:
            raise UsageError(f"`label`: {error}", code="invalid_label") from None
    lexicon_file, input_file = LexiconFile(output, [path], encoding), InputFile(path, encoding)
    diagnostics = Diagnostics()
    is_json = get_format_extension(path) != ".xlsx" and input_file.read_head().lstrip().startswith(
        "{"
    )
    is_table = not (is_json or label) and is_lexicon(input_file)
    if label if is_json else language:
        raise UsageError(
            f"`label` is only valid for a list of names, and `language` only for JSON; "
            f"{input_file.name} is {'JSON' if is_json else 'not JSON'}.",
            code="conflicting_parameters",
        )
    if is_table:
        imported_lexicon = read_lexicon(input_file)
    elif is_json:
        imported_lexicon = Lexicon(exchange.read_mapping(input_file, language))
    else:
        imported_lexicon = Lexicon(exchange.read_names(input_file, label, diagnostics))
    if not imported_lexicon.rows:
        raise make_empty_input_error("entries", input_file.name)
    with lexicon_file.lock():
        lexicon = lexicon_file.read()
        initial_row_count = len(lexicon.rows)
        for row in lexicon.adopt(imported_lexicon):
            _merge_imported_row(row, lexicon, diagnostics)
        added_rows_text = pluralize(len(lexicon.rows) - initial_row_count, "row")
        return LexiconExchangeResult(
            f"Added {added_rows_text}.", lexicon_file.write(lexicon), diagnostics.format_lines()
        )


def _merge_imported_row(row: LexiconRow, lexicon: Lexicon, diagnostics: Diagnostics) -> None:
    """Add `row`, or merge it into a matching row, even one that was edited since its import."""
    matching_rows = (
        existing_row
        for existing_row in lexicon.entry(row.source, row.proposed_label or row.label)
        + lexicon.entry(row.source, row.label)
        if normalize_form(row.target)
        in (normalize_form(existing_row.target), normalize_form(existing_row.proposed_target))
        and (row.label in (existing_row.label, existing_row.proposed_label) or row.is_relabelled)
    )
    if (existing_row := next(matching_rows, None)) is None:
        lexicon.add(row)
        return
    cell_pairs = list(zip_longest(existing_row.own_cells, row.own_cells, fillvalue=""))
    existing_row.own_cells = tuple(
        existing_cell or imported_cell for existing_cell, imported_cell in cell_pairs
    )
    conflict_count = sum(
        bool(existing_cell and imported_cell and existing_cell != imported_cell)
        for existing_cell, imported_cell in cell_pairs
    )
    diagnostics.increment_counter(
        "conflicting cells in user columns (the existing value is kept)", conflict_count
    )
    if row.is_relabelled and not existing_row.is_relabelled:
        existing_row.label = row.label
        diagnostics.increment_counter("label corrections imported")
    if existing_row.status == PROPOSED != row.status:
        existing_row.status = row.status
        diagnostics.increment_counter(f"proposed forms that are now {row.status}")
    else:
        diagnostics.increment_counter("rows already in the lexicon")


def export_lexicon(
    path: PathLike, output: PathLike, *, language: str = "target", encoding: str = "utf-8"
) -> LexiconExchangeResult:
    """Export the lexicon at `path` in the format that the extension of `output` selects.

    .json is the mapping dictionary of Chukwuneke et al. (2023), with the target forms under the key
    `language`. .jsonl is spaCy EntityRuler patterns.
    """
    if get_format_extension(output) not in (".json", ".jsonl"):
        raise UsageError(
            f"`output` must end in .json (mapping dictionary) or .jsonl (spaCy patterns); "
            f"got {output}.",
            code="invalid_extension",
        )
    if language == "tag":
        raise UsageError(
            '`language` cannot be "tag", which is the key of the label.', code="invalid_value"
        )
    lexicon, diagnostics = read_lexicon(path, encoding), Diagnostics()
    with open_atomic_output(output, [path]) as stream:
        if get_format_extension(output) == ".json":
            stream.write(exchange.encode_mapping(lexicon, language, diagnostics))
        else:
            stream.write(exchange.encode_spacy_patterns(lexicon, diagnostics))
    return LexiconExchangeResult(
        f"Wrote {output}.", compute_lexicon_size(lexicon, path), diagnostics.format_lines()
    )
