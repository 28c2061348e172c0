"""Opening a TSV, CSV or xlsx file as a sheet of text cells."""

from collections.abc import Callable

from spanferry.core.errors import UsageError
from spanferry.io.input import STDIO_PATH, InputFile, PathLike, get_format_extension
from spanferry.lexicon.sheets.delimited import DelimitedSheet
from spanferry.lexicon.sheets.workbook import WorkbookSheet

type Sheet = DelimitedSheet | WorkbookSheet

WORKBOOK_EXTENSION = ".xlsx"
_DELIMITERS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def check_sheet_extension(path: PathLike) -> None:
    """Raise UsageError unless `path` is stdout or has the extension of a table format."""
    if str(path) != STDIO_PATH and get_format_extension(path) not in (
        *_DELIMITERS,
        WORKBOOK_EXTENSION,
    ):
        raise UsageError(
            f"{path}: a lexicon file must end in .tsv, .csv or .xlsx.", code="invalid_extension"
        )


def read_sheet(
    file: InputFile, is_heading_row: Callable[[list[str]], bool] = lambda cells: False
) -> Sheet:
    """Parse `file`. `is_heading_row` selects a workbook's sheet and a text file's delimiter."""
    sheet_class = (
        WorkbookSheet if get_format_extension(file.name) == WORKBOOK_EXTENSION else DelimitedSheet
    )
    return sheet_class.read(file, is_heading_row)


def create_sheet(path: PathLike) -> Sheet:
    """Return an empty sheet in the format that the extension of `path` names."""
    if get_format_extension(path) == WORKBOOK_EXTENSION:
        return WorkbookSheet(str(path))
    return DelimitedSheet(_DELIMITERS.get(get_format_extension(path), "\t"))
