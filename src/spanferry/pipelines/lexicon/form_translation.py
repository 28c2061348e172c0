"""The translation step of lexicon building, which translates entity forms in isolation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.execution.options import ExecutionOptions
from spanferry.io.input import PathLike
from spanferry.lexicon.normalization import get_source_key
from spanferry.translation.client import CachingTranslationClient
from spanferry.translation.engines.files import get_file_engine
from spanferry.translation.engines.registry import open_engine
from spanferry.translation.markers import strip_added_punctuation


def create_translation_client(
    engine: str | None,
    options: Mapping[str, Any],
    source_language: str | None,
    target_language: str | None,
    execution: ExecutionOptions,
) -> CachingTranslationClient | None:
    """Return a client for `engine`; None if no translation parameter is set."""
    if all(
        value is None for value in (engine, source_language, target_language, *options.values())
    ):
        return None
    if source_language is None or target_language is None:
        raise UsageError(
            "Translating entities requires `engine`, `source_language` and `target_language`.",
            code="missing_parameter",
        )
    return CachingTranslationClient(
        open_engine(engine, options, source_language, target_language, execution)
    )


def translate_forms(
    client: CachingTranslationClient,
    forms: Sequence[str],
    input_paths: Sequence[PathLike],
    diagnostics: Diagnostics,
) -> Iterator[tuple[str, str]]:
    """Yield (glossary key, translation) for each of `forms`, except unreliable translations.

    If the file engine has no translations file, write its lines file and yield nothing.
    """
    file_engine = get_file_engine(client.engine)
    if file_engine and file_engine.translations_path is None:
        file_engine.write_lines(client.find_uncached_segments(forms), input_paths)
        diagnostics.add_message(
            f"translate {file_engine.lines_path} line by line, "
            "then run again with --translations FILE"
        )
        return
    if client.profile.licence:
        diagnostics.add_message(client.profile.licence)
    for form, response in client.translate(forms, diagnostics).items():
        if response.text and not (response.flags or response.unknown_characters):
            yield get_source_key(form), strip_added_punctuation(response.text, form)
        else:
            diagnostics.increment_counter("entities that the engine could not translate")
