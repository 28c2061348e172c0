"""TMX translation memories."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.saxutils import escape, quoteattr
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser
from msgspec import Struct

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import parallel_sides
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.io import limits

# These contain the original document's formatting codes, not text.
_INLINE_CODE_ELEMENTS = {"bpt", "ept", "it", "ph", "ut"}
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _TranslationUnit(Struct):
    line_number: int
    id: str | None
    texts_by_language: dict[str, str]


class _TranslationUnitHandler(ContentHandler):
    """A SAX handler that collects translation units."""

    def __init__(self, context: ReadContext, parser: DefusedExpatParser) -> None:
        super().__init__()
        self.finished_units: list[_TranslationUnit] = []
        self.source_language = ""
        self._context, self._parser = context, parser
        self._current_unit = _TranslationUnit(0, None, {})
        self._current_language = ""
        self._open_elements: list[str] = []

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        line_number = self._parser.getLineNumber() or 1
        if not self._open_elements and name != "tmx":
            raise self._context.create_error(
                f"is XML, but not TMX: its root element is <{name}>.",
                line_number,
                code="invalid_structure",
            )
        if len(self._open_elements) > limits.MAX_JSON_DEPTH:
            raise self._context.create_error(
                f"is nested deeper than {limits.MAX_JSON_DEPTH} levels.", line_number, code="limit"
            )
        self._open_elements.append(name)
        if name == "header":
            self.source_language = attrs.get("srclang", "")
        elif name == "tu":
            self._current_unit = _TranslationUnit(line_number, attrs.get("tuid"), {})
        elif name == "tuv":
            self._current_language = attrs.get("xml:lang") or attrs.get("lang", "")
            if self._current_language in self._current_unit.texts_by_language:
                self._context.increment_counter(
                    "<tuv> elements replaced by a later one in the same <tu>",
                    line_number=line_number,
                )
            self._current_unit.texts_by_language[self._current_language] = ""

    def characters(self, content: str) -> None:
        if "seg" in self._open_elements and _INLINE_CODE_ELEMENTS.isdisjoint(self._open_elements):
            texts_by_language = self._current_unit.texts_by_language
            texts_by_language[self._current_language] = (
                texts_by_language.get(self._current_language, "") + content
            )

    def endElement(self, name: str) -> None:
        self._open_elements.pop()
        if name == "tu":
            self.finished_units.append(self._current_unit)


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per translation unit. The header's `srclang` selects the source."""
    # TMX files reference a DTD, which is never fetched. Entity declarations are rejected.
    parser = DefusedExpatParser(forbid_external=False)
    handler = _TranslationUnitHandler(context, parser)
    parser.setContentHandler(handler)
    languages = context.languages
    for unit in _parse_units(context, parser, handler):
        context.line_number = unit.line_number
        if not languages:
            source_language = parallel_sides.get_base_language(handler.source_language)
            available_languages = sorted(
                unit.texts_by_language,
                key=lambda language: parallel_sides.get_base_language(language) != source_language,
            )
            languages += [
                available_languages[i]
                for i in parallel_sides.select_side_indices(
                    context, available_languages, range(len(available_languages))
                )
            ]
        texts_by_base_language = {
            parallel_sides.get_base_language(code): text
            for code, text in unit.texts_by_language.items()
        }
        if len(set(map(parallel_sides.get_base_language, languages))) < len(languages):
            texts_by_base_language = {}
        side_texts = [
            unit.texts_by_language.get(
                code, texts_by_base_language.get(parallel_sides.get_base_language(code))
            )
            for code in languages
        ]
        context.increment_counter(
            "units with a missing source or target segment, read as empty", None in side_texts
        )
        yield parallel_sides.build_record([text or "" for text in side_texts], unit.id)


def _parse_units(
    context: ReadContext, parser: DefusedExpatParser, handler: _TranslationUnitHandler
) -> Iterator[_TranslationUnit]:
    try:
        # Bytes, because XML declares its own encoding.
        for chunk in chain(context.file.iterate_chunks(), [b""]):
            if chunk:
                parser.feed(chunk)
            else:
                parser.close()
            yield from handler.finished_units
            handler.finished_units.clear()
    except SAXParseException as error:
        message = f"this is not well-formed XML ({error.getMessage()}). Export it again."
        raise context.create_error(message, error.getLineNumber(), code="invalid_xml") from None
    except DefusedXmlException:
        raise context.create_error(
            "declares XML entities, which are not supported. Remove them.", code="invalid_xml"
        ) from None
    except (LookupError, ValueError) as error:
        raise context.create_error(
            f"cannot be decoded ({error}). Save it as UTF-8.", 1, code="invalid_encoding"
        ) from None


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield a TMX 1.4 document."""
    languages = [quoteattr(code) for code in parallel_sides.require_languages(options, "TMX")]
    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
        '<header creationtool="spanferry" creationtoolversion="1" segtype="sentence" '
        f'o-tmf="spanferry" adminlang="en" srclang={languages[0]} datatype="plaintext"/>\n<body>\n'
    ).encode()
    for record, *side_texts in parallel_sides.iterate_text_pairs(records):
        variants = "".join(
            f"<tuv xml:lang={code}><seg>{escape(text, {chr(13): '&#13;'})}</seg></tuv>"
            for code, text in zip(languages, side_texts, strict=True)
        )
        id_attribute = "" if record.id is None else f" tuid={quoteattr(record.id)}"
        unit, replacement_count = _INVALID_XML_CHARACTER.subn(
            " ", f"<tu{id_attribute}>{variants}</tu>\n"
        )
        diagnostics.increment_counter(
            "control characters that XML forbids, written as spaces", replacement_count
        )
        yield unit.encode()
    yield b"</body>\n</tmx>\n"
