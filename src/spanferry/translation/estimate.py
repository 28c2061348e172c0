"""Counting the texts that a translation would send, and exporting them for the file engine."""

from spanferry.core.diagnostics import Diagnostics
from spanferry.formats import Reader
from spanferry.translation import marker_probe
from spanferry.translation.detokenization import detokenize_record
from spanferry.translation.engines.files import get_file_engine
from spanferry.translation.settings import MARKER_STYLES, MARKERS
from spanferry.translation.summary import Estimate
from spanferry.translation.translator import Translator


def estimate_translation(
    translator: Translator, records: Reader, diagnostics: Diagnostics, *, write_lines: bool
) -> Estimate:
    """Count the uncached texts that translating `records` would send, without sending any.

    With `write_lines` and the file engine, also write them to the engine's lines file.
    """
    client = translator.client
    required_texts: list[str] = []
    possible_texts: list[str] = []
    if translator.strategy == MARKERS and translator.marker_style is None:
        probe_sentences = marker_probe.select_probe_sentences(map(detokenize_record, records))
        translator.marker_style = marker_probe.select_marker_style(
            client, probe_sentences, Diagnostics(), send=False
        )
        if translator.marker_style is None:
            possible_texts += [
                text
                for style_name in MARKER_STYLES
                for text in marker_probe.create_probe_texts(probe_sentences, style_name)
            ]
            diagnostics.add_message(
                "the character count assumes tags; it is lower if the probe selects brackets"
            )
    for initial_texts, fallback_texts in translator.texts(records):
        required_texts += initial_texts
        possible_texts += initial_texts + fallback_texts
    texts, worst_case_texts = (
        client.find_uncached_segments(required_texts),
        client.find_uncached_segments(possible_texts),
    )
    file_engine = get_file_engine(client.engine)
    if file_engine:  # the lines are exported only once, so they must include the fallback texts
        texts = worst_case_texts
    if file_engine and write_lines:
        file_engine.write_lines(texts, [records.name])
    return Estimate(
        client.profile.name,
        len(texts),
        sum(map(len, texts)),
        sum(map(len, worst_case_texts)),
        file_engine.lines_path if file_engine and write_lines else None,
        [*records.notes(), *diagnostics.format_lines()],
    )
