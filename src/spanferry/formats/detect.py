"""Detection of the input format, and selection of the output format."""

import re
from itertools import islice
from pathlib import Path

from spanferry.core.errors import UsageError
from spanferry.core.validation import check_choice
from spanferry.formats import hf, json_io, native, propbank
from spanferry.formats.conll.layout import detect_layout
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import ReadContext
from spanferry.formats.registry import BETTER_EXTENSION, FORMATS, NATIVE_FORMAT
from spanferry.io.input import STDIO_PATH, PathLike, get_format_extension

_FORMATS_BY_EXTENSION = {
    **dict.fromkeys((".conll", ".conll03", ".iob", ".iob1", ".iob2", ".bio"), "conll"),
    **dict.fromkeys((".bioes", ".bilou", ".bmes"), "conll"),
    **dict.fromkeys((".conllu", ".conllup"), "conllu"),
    ".parquet": "parquet",
    ".spacy": "spacy",
    ".tmx": "tmx",
}
# Extension -> (output format for unlabelled records, output format for labelled records).
_UNLABELLED_AND_LABELLED_FORMATS = {
    ".txt": ("text", "conll"),
    ".tsv": ("tsv", "conll"),
    ".csv": ("csv", "token-csv"),
}
_JSON_LINES_EXTENSIONS = (".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_SQUAD_PARAGRAPHS_KEY = re.compile(r'(?<!\\)"paragraphs"\s*:\s*\[')
_BETTER_ENTRIES_KEY = re.compile(r'(?<!\\)"entries"\s*:\s*\{')
_BETTER_ENTRY_KEY = re.compile(r'(?<!\\)"(segment-text|annotation-sets)"\s*:')
_TMX_START = re.compile(r"\s*(<[?!][^>]*>\s*)*<tmx\b")


def detect_input_format(context: ReadContext) -> str:
    """Return the format in the options, or else detect it from the file's name and content."""
    suffix = get_format_extension(context.file.name)
    if context.options.format:
        return context.options.format
    if suffix == ".ann":
        return "brat"
    if json_io.is_parquet(context):
        return {"hf": "parquet"}.get(json_format := _detect_json_format(context), json_format)
    if suffix in _FORMATS_BY_EXTENSION:
        return _detect_conll_format(context, _FORMATS_BY_EXTENSION[suffix])
    if next(context.file.iterate_chunks(), b"").startswith((b"PK\x03\x04", b"%PDF-")):
        raise context.create_error(
            "is an archive or an office document. Unpack it, or save it as text or CSV.",
            code="unsupported_format",
        )
    file_head = context.file.read_head()
    if suffix in (".json", *_JSON_LINES_EXTENSIONS) or _JSON_START.match(file_head):
        if _has_better_extension(context.file.name) or (
            _BETTER_ENTRIES_KEY.search(file_head) and _BETTER_ENTRY_KEY.search(file_head)
        ):
            return "better"
        return "squad" if _SQUAD_PARAGRAPHS_KEY.search(file_head) else _detect_json_format(context)
    if _TMX_START.match(file_head):
        return "tmx"
    if (layout := detect_layout(context)).is_unambiguous_conll:
        return (
            _detect_conll_format(context, "conll")
            if layout.delimiter in (None, "\t")
            else "token-csv"
        )
    return "csv" if suffix == ".csv" else _detect_text_format(context, suffix)


def _has_better_extension(path: PathLike) -> bool:
    return (
        get_format_extension(path) == ".json" and BETTER_EXTENSION in f".{Path(path).name.lower()}"
    )


def _detect_conll_format(context: ReadContext, default_format: str) -> str:
    """Return "propbank" if the file has predicates and no tag column; else `default_format`."""
    if FORMATS[default_format].is_token_per_line and propbank.has_predicate_row(
        next(context.file.iterate_line_blocks(), "")
    ):
        return default_format if detect_layout(context).tag_column_indices else "propbank"
    return default_format


def _detect_json_format(context: ReadContext) -> str:
    items = (item for item in json_io.read_objects(context) if isinstance(item, dict))
    item = next(items, None)
    if item is None or native.is_native_object(item):
        return NATIVE_FORMAT
    if "translation" in item and "text" not in item:
        return "translation"
    if isinstance(item.get("data"), dict):
        return "label-studio"
    if ("context" in item and "answers" in item) or isinstance(item.get("data"), list):
        return "squad"
    token_list = item.get("tokens", item.get("words"))
    has_string_tokens = isinstance(token_list, list) and all(
        isinstance(word, str) for word in token_list
    )
    has_tags = any("tags" in key or hf.is_tag_list(item[key]) for key in item if key != "tokens")
    if has_string_tokens and ("text" not in item or has_tags):
        return "hf"
    if item.keys() & {"label", "labels", "entities"}:
        return "doccano"
    return "prodigy"


def _detect_text_format(context: ReadContext, suffix: str) -> str:
    lines = [line for line in islice(context.file.iterate_lines(), 200) if line.strip()]
    if sum("|||" in line for line in lines) * 2 > len(lines):
        return "bars"
    # Occasional tabs also occur in plain text.
    tab_line_count = sum("\t" in line.strip() for line in lines)
    if (suffix == ".tsv" and tab_line_count) or (
        len(lines) > 1 and tab_line_count >= 0.9 * len(lines)
    ):
        return "tsv"
    # Spreadsheet programs keep the extension when they save with another delimiter.
    delimited_line_count = max(sum(delimiter in line for line in lines) for delimiter in ",;")
    return "csv" if suffix == ".tsv" and lines and delimited_line_count == len(lines) else "text"


def resolve_output_format(path: PathLike, options: WriteOptions) -> str:
    """Return `options.format`, or else the format implied by the extension of `path`."""
    check_choice(options.format, FORMATS, "WriteOptions.format")
    suffix = get_format_extension(path)
    if options.format:
        return options.format
    if suffix in _FORMATS_BY_EXTENSION:
        return _FORMATS_BY_EXTENSION[suffix]
    if _has_better_extension(path):
        return "better"
    if suffix in _JSON_LINES_EXTENSIONS or str(path) == STDIO_PATH or Path(path).is_char_device():
        return NATIVE_FORMAT
    if suffix in _UNLABELLED_AND_LABELLED_FORMATS:
        return _UNLABELLED_AND_LABELLED_FORMATS[suffix][options.labelled]
    raise UsageError(
        f"{path}: cannot infer the output format from the extension. Use .conll or .jsonl, or "
        f"set `WriteOptions.format` to one of: {', '.join(FORMATS)}.",
        code="unknown_output_format",
    )
