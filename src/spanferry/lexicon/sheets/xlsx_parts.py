"""Changing cells in the XML parts of an xlsx file.

Saving with openpyxl would drop shapes, threaded comments, cached formula results and extensions,
and needs temporary files. Here every part but the edited worksheet is copied, in memory.
"""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZipFile

from spanferry.lexicon.sheets.cells import CellUpdates, CellValue, encode_cell

SHEET_TITLE = "lexicon"
NEW_SHEET_PART = "xl/worksheets/sheet1.xml"

_WORKBOOK_PART = "xl/workbook.xml"
_STYLES_PART = "xl/styles.xml"
_SCHEMA_BASE_URL = "http://schemas.openxmlformats.org"
_MAIN_NAMESPACE = f"{_SCHEMA_BASE_URL}/spreadsheetml/2006/main"
_RELATIONSHIP_TYPES = f"{_SCHEMA_BASE_URL}/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_COLUMN_WIDTHS = (30, 10, 30, 10, 7, 11, 70, 70, *[12] * 7)
_COUNT_COLUMN_NUMBERS = (5, 9, 10)  # all other columns of a new worksheet have the text format
_MAX_ROW_NUMBER = 1_048_576


def create_workbook() -> bytes:
    """Return a workbook with one empty worksheet whose first row is frozen."""
    columns_xml = "".join(
        f'<col min="{column_number}" max="{column_number}" width="{width}" customWidth="1" '
        f'style="{int(column_number not in _COUNT_COLUMN_NUMBERS)}"/>'
        for column_number, width in enumerate(_COLUMN_WIDTHS, 1)
    )
    cell_format = 'fontId="0" fillId="0" borderId="0"'
    xml_by_part_name = {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMA_BASE_URL}/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/{_WORKBOOK_PART}" ContentType="{_CONTENT_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/{NEW_SHEET_PART}" ContentType="{_CONTENT_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_CONTENT_TYPE}.styles+xml"/></Types>',
        "_rels/.rels": _format_relationships({"officeDocument": _WORKBOOK_PART}),
        "xl/_rels/workbook.xml.rels": _format_relationships(
            {"worksheet": "worksheets/sheet1.xml", "styles": "styles.xml"}
        ),
        _WORKBOOK_PART: f'<workbook xmlns="{_MAIN_NAMESPACE}" xmlns:r="{_RELATIONSHIP_TYPES}">'
        f'<bookViews><workbookView/></bookViews><sheets><sheet name="{SHEET_TITLE}" sheetId="1" '
        'r:id="rId1"/></sheets></workbook>',
        _STYLES_PART: f'<styleSheet xmlns="{_MAIN_NAMESPACE}">'
        '<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills><borders><border/></borders>'
        f'<cellStyleXfs><xf numFmtId="0" {cell_format}/></cellStyleXfs>'
        f'<cellXfs><xf numFmtId="0" {cell_format} xfId="0"/>'
        f'<xf numFmtId="49" {cell_format} xfId="0" applyNumberFormat="1"/></cellXfs>'
        '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>',
        NEW_SHEET_PART: f'<worksheet xmlns="{_MAIN_NAMESPACE}"><dimension ref="A1"/><sheetViews>'
        '<sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" '
        f'state="frozen"/></sheetView></sheetViews><cols>{columns_xml}</cols><sheetData/></worksheet>',
    }
    return _zip_parts({name: text.encode() for name, text in xml_by_part_name.items()})


def _format_relationships(targets_by_type: Mapping[str, str]) -> str:
    elements = "".join(
        f'<Relationship Id="rId{relationship_number}" '
        f'Type="{_RELATIONSHIP_TYPES}/{relationship_type}" Target="{target}"/>'
        for relationship_number, (relationship_type, target) in enumerate(
            targets_by_type.items(), 1
        )
    )
    namespace = f"{_SCHEMA_BASE_URL}/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{elements}</Relationships>'


def _zip_parts(parts: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _unzip_parts(content: bytes) -> dict[str, bytes]:
    with ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def update_cells(
    content: bytes, part_name: str, updates: CellUpdates, ordered_row_numbers: Sequence[int]
) -> bytes:
    """Return the workbook `content` with `updates` applied to the worksheet `part_name`.

    Rows are sorted as in `ordered_row_numbers` only if no other program has saved the workbook,
    because comments, formulas and formats refer to row numbers.

    Raises ValueError if an update would replace a formula or exceed the worksheet's size.
    """
    if (last_row_number := max(updates, default=0)) > _MAX_ROW_NUMBER:
        raise ValueError(
            f"a worksheet is limited to {_MAX_ROW_NUMBER:,} rows; got {last_row_number:,}. "
            "Use .tsv."
        )
    parts, empty_workbook_parts = _unzip_parts(content), _unzip_parts(create_workbook())
    is_sortable = (
        parts.keys() == empty_workbook_parts.keys()
        and parts[_STYLES_PART] == empty_workbook_parts[_STYLES_PART]
    )
    worksheet = _parse_xml(parts[part_name])
    _WorksheetEditor(worksheet).apply_updates(updates, ordered_row_numbers if is_sortable else ())
    parts[part_name] = _serialize_xml(worksheet)
    if _WORKBOOK_PART in parts:  # the cached results of formulas may be stale now
        workbook = _parse_xml(parts[_WORKBOOK_PART])
        for properties in _find_children(workbook, "calcPr"):
            properties.set("fullCalcOnLoad", "1")
        parts[_WORKBOOK_PART] = _serialize_xml(workbook)
    return _zip_parts(parts)


def _parse_xml(content: bytes) -> Element:
    """Parse without namespace processing: `mc:Ignorable` needs every prefix to stay declared."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(content, True)
    return builder.close()


def _serialize_xml(root: Element) -> bytes:
    text = tostring(root, encoding="unicode").replace("\r", "&#13;")
    return f'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n{text}'.encode()


def _find_children(parent: Element, name: str) -> list[Element]:
    return [child for child in parent if child.tag.rpartition(":")[2] == name]


class _WorksheetEditor:
    def __init__(self, worksheet: Element) -> None:
        from openpyxl.utils import column_index_from_string, get_column_letter

        self._parse_column_letters, self._format_column_letters = (
            column_index_from_string,
            get_column_letter,
        )
        self._worksheet = worksheet
        self._prefix = worksheet.tag.removesuffix("worksheet")
        [self._sheet_data] = _find_children(worksheet, "sheetData")
        self._rows_by_number: dict[int, Element] = {}
        style_counts_by_column: defaultdict[int, Counter[str]] = defaultdict(Counter)
        row_number = 0
        for row in self._sheet_data:
            row_number = int(row.get("r", row_number + 1))
            self._rows_by_number[row_number] = row
            for column_index, cell in self._index_cells(row).items():
                style_counts_by_column[column_index][cell.get("s", "0")] += 1
        # A new cell gets its column's default style, or else the most frequent style among that
        # column's cells. In a tie, the style whose first use is latest takes precedence.
        self._styles_by_column = {
            column_index: max(reversed(counts), key=counts.__getitem__)
            for column_index, counts in style_counts_by_column.items()
            if counts.total() > 1
        }
        for group in _find_children(worksheet, "cols"):
            for element in group:
                if (style := element.get("style", "0")) != "0":
                    column_indices = range(
                        int(element.attrib["min"]) - 1, int(element.attrib["max"])
                    )
                    self._styles_by_column.update(dict.fromkeys(column_indices, style))
        self._column_count = max(style_counts_by_column, default=0) + 1

    def _index_cells(self, row: Element) -> dict[int, Element]:
        """Return the cells by column index. A cell without a reference follows the previous one."""
        cells_by_column, column_index = {}, -1
        for cell in _find_children(row, "c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column_index = self._parse_column_letters(letters) - 1 if letters else column_index + 1
            cells_by_column[column_index] = cell
        return cells_by_column

    def apply_updates(self, updates: CellUpdates, ordered_row_numbers: Sequence[int]) -> None:
        last_row_number = max(self._rows_by_number, default=0)
        for row_number, values_by_column in updates.items():
            row = self._rows_by_number.setdefault(row_number, Element(f"{self._prefix}row"))
            self._update_row(row, row_number, values_by_column)
        moved_rows = [self._rows_by_number[row_number] for row_number in ordered_row_numbers]
        for row_number, row in zip(sorted(ordered_row_numbers), moved_rows, strict=True):
            if self._rows_by_number[row_number] is not row:
                self._rows_by_number[row_number] = row
                self._update_row(row, row_number, {})
        for row_number, row in self._rows_by_number.items():
            row.set("r", str(row_number))
        self._sheet_data[:] = [
            self._rows_by_number[row_number] for row_number in sorted(self._rows_by_number)
        ]
        row_count = max(self._rows_by_number, default=1)
        for dimension in _find_children(self._worksheet, "dimension"):
            dimension.set("ref", f"A1:{self._format_column_letters(self._column_count)}{row_count}")
        for auto_filter in _find_children(self._worksheet, "autoFilter"):
            if reference := auto_filter.get("ref"):
                pattern = rf"(:[A-Z]+){last_row_number}$"
                auto_filter.set("ref", re.sub(pattern, rf"\g<1>{row_count}", reference))

    def _update_row(
        self, row: Element, row_number: int, values_by_column: Mapping[int, CellValue]
    ) -> None:
        cells_by_column = self._index_cells(row)
        extensions = _find_children(row, "extLst")
        for column_index in values_by_column.keys() - cells_by_column.keys():
            cells_by_column[column_index] = Element(
                f"{self._prefix}c", s=self._styles_by_column.get(column_index, "0")
            )
        for column_index, cell in cells_by_column.items():
            cell.set("r", f"{self._format_column_letters(column_index + 1)}{row_number}")
        for column_index, value in values_by_column.items():
            self._set_value(cells_by_column[column_index], value)
        row[:] = [
            *(cells_by_column[column_index] for column_index in sorted(cells_by_column)),
            *extensions,
        ]
        row.attrib.pop("spans", None)
        self._column_count = max(self._column_count, max(cells_by_column) + 1)

    def _set_value(self, cell: Element, value: CellValue) -> None:
        if _find_children(cell, "f"):
            raise ValueError(
                f"the cell {cell.get('r')} has a formula and must be set to {value!r}. Move the "
                "formula to a user-defined column."
            )
        del cell[:]
        cell.attrib.pop("t", None)
        if not isinstance(value, str):
            SubElement(cell, f"{self._prefix}v").text = str(value)
        elif text := encode_cell(value):
            cell.set("t", "inlineStr")
            SubElement(SubElement(cell, f"{self._prefix}is"), f"{self._prefix}t").text = text
