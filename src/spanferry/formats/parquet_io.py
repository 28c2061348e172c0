"""Opening Parquet files and reading their rows. Import this module lazily: it loads pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spanferry.formats.read_context import ReadContext

ROWS_PER_BATCH = 2000


@contextmanager
def open_file(context: ReadContext) -> Iterator[Any]:
    """Yield the `ParquetFile` of `context`; convert pyarrow's errors to InputError."""
    try:
        with pq.ParquetFile(context.file.path) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise context.create_error(
            f"cannot be read as Parquet ({error}). Export it again.", code="corrupt_file"
        ) from None


def iterate_rows(context: ReadContext) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict, and set the line number of `context` to its 1-based index."""
    with open_file(context) as file:
        rows = (row for batch in file.iter_batches(ROWS_PER_BATCH) for row in batch.to_pylist())
        for row_number, row in enumerate(rows, 1):
            context.line_number = row_number
            yield row
