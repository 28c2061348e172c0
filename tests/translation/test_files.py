import pytest

from spanferry.core.errors import InputError, OutputError, UsageError
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record
from support.parallel_corpus import make_parallel_corpus

SOURCES = [
    parse_record("We love [Germany|LOC]."),
    parse_record("It rained."),
    parse_record("We love [Germany|LOC]."),
]


@pytest.fixture
def translate_by_file(translate, tmp_path):
    """Return a function that runs the file engine; `translations` is the content of that file."""
    lines_path, translations_path = tmp_path / "lines.txt", tmp_path / "translations.txt"

    def run_file_engine(translations=None, sources=SOURCES, **options):
        engine_options = {"lines": lines_path}
        if translations is not None:
            translations_path.write_bytes(translations)
            engine_options["translations"] = translations_path
        return translate(sources, engine="file", engine_options=engine_options, **options)

    run_file_engine.lines_path = lines_path
    return run_file_engine


@pytest.mark.model
@pytest.mark.parametrize(
    "translations",
    [
        "Amamos Alemania.\nLlovió.\n".encode(),
        "Amamos Alemania. \r\nLlovió.".encode("utf-8-sig"),
        "Amamos Alemania.\r\nLlovió.\r\n\r\n".encode("utf-16"),
    ],
)
def test_unique_lines_are_exported_and_translations_imported(translate_by_file, translations):
    assert "Wrote 2 texts of 26 characters" in str(translate_by_file())
    assert translate_by_file.lines_path.read_text() == "We love Germany.\nIt rained.\n"
    records = translate_by_file(translations).records
    assert [record.text for record in records] == [
        "Amamos Alemania.",
        "Llovió.",
        "Amamos Alemania.",
    ]
    assert get_mentions(records[2]) == [("Alemania", "LOC")]


@pytest.mark.model
def test_markers_strategy_also_exports_unmarked_fallback_lines(translate_by_file):
    translate_by_file(strategy="markers")
    assert (
        translate_by_file.lines_path.read_text()
        == "We love [Germany].\nWe love Germany.\nIt rained.\n"
    )
    records = translate_by_file(
        b"Amamos [Alemania.\nAmamos Alemania.\n\n", strategy="markers"
    ).records
    assert [record.flags for record in records[:2]] == [("markers_damaged",), ("empty",)]
    assert get_mentions(records[0]) == [("Alemania", "LOC")]


@pytest.mark.model
def test_shifted_translation_lines_are_flagged_as_drift(translate_by_file):
    sources = [source for source, _ in make_parallel_corpus(80)]
    translate_by_file(sources=sources)
    lines = [gold.text for _, gold in make_parallel_corpus(80)]
    shifted_lines = [*lines[:30], *lines[31:], "The end."]
    result = translate_by_file("\n".join(shifted_lines).encode(), sources)
    assert not any(record.flags for record in result.records[:25])
    assert result.projection.flags["drift"] > 30


@pytest.mark.model
def test_mismatched_files_are_rejected(translate_by_file, translate, tmp_path):
    translate_by_file()
    with raises_error(
        "translation_count_mismatch", InputError, match=r"translations.txt: has 1 .*lines.txt has 2"
    ):
        translate_by_file(b"Amamos Alemania.\n")
    with raises_error("stale_lines_file", InputError, match=r"'We love \[\*1\*\].'"):
        translate_by_file(b"a\nb\n", strategy="placeholders")
    with raises_error("output_is_input", OutputError):
        translate_by_file(b"a\nb\n", output=tmp_path / "translations.txt")
    with raises_error("missing_parameter", UsageError, match='"lines"'):
        translate(SOURCES, engine="file")


def test_lines_file_with_other_content_is_not_overwritten(translate_by_file):
    translate_by_file(dry_run=True)
    assert not translate_by_file.lines_path.exists()
    translate_by_file.lines_path.write_text("Amamos Alemania.\n")
    with raises_error("lines_file_conflict", OutputError):
        translate_by_file()
    assert translate_by_file.lines_path.read_text() == "Amamos Alemania.\n"


@pytest.mark.model
def test_first_line_with_leading_byte_order_mark_is_matched(translate_by_file):
    sources = [parse_record("\ufeffIt rained.")]
    translate_by_file(sources=sources)
    assert translate_by_file("Llovió.".encode(), sources).records[0].text == "Llovió."
