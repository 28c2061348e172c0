"""A reader for word vectors in the text format of GloVe, fastText and word2vec."""

import re
from collections.abc import Collection

import numpy as np

from spanferry.core.arrays import FloatArray
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.io.input import InputFile, PathLike, get_format_extension
from spanferry.text.normalization import normalize_nfc

_MAX_FREQUENT_WORDS = 200_000  # these files list words by frequency, and some list millions
_HEADER_PATTERN = re.compile(r"\d{1,12} +\d{1,6}")  # word count and dimension
_FORMAT_HINT = "Each line must contain a word and its vector, as in GloVe .txt or fastText .vec."


def read_word_vectors(
    path: PathLike,
    required_words: Collection[str],
    diagnostics: Diagnostics,
    encoding: str = "utf-8",
) -> tuple[list[str], FloatArray]:
    """Return the first `_MAX_FREQUENT_WORDS` words and any later `required_words`, with vectors.

    Row 0 of the matrix is the zero vector for out-of-vocabulary words; word i has row i + 1.
    """
    if get_format_extension(path) in (".bin", ".zip"):
        raise InputError(
            f"is not a text file of word vectors. {_FORMAT_HINT}", path, code="invalid_word_vectors"
        )
    file = InputFile(path, encoding)
    vector_by_word: dict[str, FloatArray] = {}
    dimension = entry_count = 0
    declared_count = None
    for line_number, line in enumerate(file.iterate_lines(), 1):
        if not (line := line.replace("\t", " ").strip(" ")):
            continue
        if not dimension:
            fields = line.split()
            if _HEADER_PATTERN.fullmatch(line):
                declared_count, dimension = map(int, fields)
                continue
            dimension = len(fields) - 1
        entry_count += 1
        if (
            len(vector_by_word) >= _MAX_FREQUENT_WORDS
            and normalize_nfc(line.partition(" ")[0]) not in required_words
        ):
            diagnostics.increment_counter(
                "word vectors skipped because they are neither in the first "
                f"{_MAX_FREQUENT_WORDS:,} nor in the data"
            )
            continue
        try:
            word, vector = _parse_vector_line(line, dimension)
        except ValueError:
            message = f"expected a word and {dimension or 'one or more'} numbers. {_FORMAT_HINT}"
            raise InputError(message, file.name, line_number, code="invalid_word_vectors") from None
        vector_by_word.setdefault(normalize_nfc(word), vector)
    if not vector_by_word:
        raise InputError(f"contains no word vectors. {_FORMAT_HINT}", file.name, code="empty_input")
    if declared_count not in (None, entry_count):
        diagnostics.add_message(
            f"{file.name} declares {declared_count:,} word vectors, but has {entry_count:,}"
        )
    return list(vector_by_word), np.stack(
        [np.zeros(dimension, np.float16), *vector_by_word.values()]
    )


def _parse_vector_line(line: str, dimension: int) -> tuple[str, FloatArray]:
    fields = [field for field in line.split(" ") if field]
    # Some GloVe words contain spaces, so extra fields before the vector are part of the word. If
    # the last of them is a decimal fraction, the vector has too many values instead.
    extra_fields = fields[1 : len(fields) - dimension]
    if not 0 < dimension < len(fields) or any(
        _is_decimal_fraction(field) for field in extra_fields[-1:]
    ):
        raise ValueError(line)
    vector = np.array(fields[-dimension:], np.float32)
    if not (np.abs(vector) <= np.finfo(np.float16).max).all():
        raise ValueError(line)
    return " ".join(fields[:-dimension]), vector.astype(np.float16)


def _is_decimal_fraction(field: str) -> bool:
    return "." in field and field.lstrip("-").replace(".", "", 1).isdecimal()
