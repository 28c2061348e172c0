"""The Apertium rule-based engine, called through its command line and stream format."""

import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence

from spanferry.core.errors import ModelError, UsageError
from spanferry.translation.detokenization import collapse_whitespace
from spanferry.translation.engines.base import EngineContext, EngineProfile, TranslationResponse
from spanferry.translation.languages import match_language_code

_INSTALL_HINT = "On Debian: apt install apertium, and a pair such as apertium-eng-spa."
_RESERVED_CHARACTER_PATTERN = re.compile(r"[\\\[\]^$/@<>{}]")
_TAGGED_SPAN_PATTERN = re.compile(r"<x(\d+)>(.*?)</x\1>")
_LONG_WORD_OR_DIGIT_PATTERN = re.compile(r"\w{4}|\d")
_FLUSH_SUFFIX = ".[]"  # a sentence terminator, without which the last words are not flushed
# In Apertium's stream format, a blank is markup that is not translated: `[...]`, or `[[...]]` if it
# is bound to words. The groups match an escaped character, a word-bound blank, a blank, or text.
_STREAM_TOKEN_PATTERN = re.compile(r"\\(.)|\[\[(.*?)\]\]|\[([^\]]*)\]|([^\\\[]+)")


def _run_apertium(*arguments: str, text: str = "") -> str:
    executable_path = shutil.which("apertium")
    if executable_path is None:
        raise ModelError(f"Apertium is not installed. {_INSTALL_HINT}", code="engine_not_installed")
    process = subprocess.run(
        [executable_path, *arguments], input=text.encode(), capture_output=True
    )
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip()[-300:]
        raise ModelError(
            f"Apertium failed ({cause}). Check that the language pair is fully installed.",
            code="engine_failed",
        )
    return process.stdout.decode(errors="replace")


def list_installed_pairs() -> list[str]:
    """Return the installed language pairs, such as "eng-spa"; empty without Apertium."""
    mode_names = _run_apertium("-l").split() if shutil.which("apertium") else []
    return [pair for pair in mode_names if pair.count("-") == 1]


def find_pair(source: str, target: str, pairs: Sequence[str]) -> str | None:
    """Return the member of `pairs` that translates `source` to `target`, or None."""
    code_pairs = [pair.split("-") for pair in pairs]
    source_code = match_language_code(source, {left for left, _ in code_pairs})
    target_code = match_language_code(
        target, {right for left, right in code_pairs if left == source_code}
    )
    return target_code and f"{source_code}-{target_code}"


class ApertiumEngine:
    """The Apertium engine.

    Tags are sent as word-bound blanks, which the grammar ignores and reorders with their words.
    """

    def __init__(self, context: EngineContext) -> None:
        version, pairs = _run_apertium("-V").strip(), list_installed_pairs()
        pair = find_pair(context.source_language, context.target_language, pairs)
        if pair is None:
            raise UsageError(
                f"No Apertium pair from {context.source_language} to {context.target_language} is "
                f"installed. Installed: {', '.join(pairs) or 'none'}. {_INSTALL_HINT}",
                code="unsupported_language",
            )
        self._pair = pair
        self.profile = EngineProfile(
            name=f"{version} ({pair})",
            identity=("apertium", version, pair),
            max_batch_texts=2_000,
            max_batch_characters=100_000,
            max_text_characters=100_000,
            worker_count=context.execution.thread_count,
        )

    def translate(self, texts: Sequence[str]) -> list[TranslationResponse]:
        """Translate `texts`, separated by NUL: Apertium reorders words across line breaks."""
        stream = "".join(f"{_encode_stream(text)}{_FLUSH_SUFFIX}\0" for text in texts)
        output_streams = _run_apertium("-u", "-z", "-f", "none", self._pair, text=stream).split(
            "\0"
        )
        if len(output_streams) <= len(texts) or any(output_streams[len(texts) :]):
            raise ModelError(
                f"Apertium's {self._pair} did not return one translation for each of "
                f"{len(texts):,} texts. Version 3.7 or later is required.",
                code="translation_count_mismatch",
            )
        return [
            TranslationResponse(_decode_stream(output_stream.removesuffix(_FLUSH_SUFFIX)))
            for output_stream in output_streams[: len(texts)]
        ]


def _encode_stream(text: str) -> str:
    def escape_text(segment: str) -> str:
        # A bare tilde is a control character for Apertium's post-generator.
        return _RESERVED_CHARACTER_PATTERN.sub(r"\\\g<0>", segment).replace("~", "[~]")

    segments = _TAGGED_SPAN_PATTERN.split(text)
    encoded_spans = [
        f"[[t:x:{tag_number}]]{escape_text(span_text)}[[/]]{escape_text(following_text)}"
        for tag_number, span_text, following_text in zip(
            segments[1::3], segments[2::3], segments[3::3], strict=True
        )
    ]
    return escape_text(segments[0]) + "".join(encoded_spans)


def _decode_stream(stream: str) -> str:
    """Return the text of `stream`, with a tag around each run of words bound to that tag.

    A run extends over short function words that the grammar inserts. If other words interrupt
    it, the tag occurs twice, which signals that the span is discontinuous.
    """
    text = ""
    ranges_by_tag: defaultdict[str, list[list[int]]] = defaultdict(list)
    active_tag_numbers: list[str] = []
    for escaped_character, bound_blank, blank, plain_text in _STREAM_TOKEN_PATTERN.findall(stream):
        start, text = len(text), text + escaped_character + blank + plain_text
        active_tag_numbers = (
            re.findall(r"t:x:(\d+)", bound_blank) if bound_blank else active_tag_numbers
        )
        for tag_number in active_tag_numbers:
            tag_ranges = ranges_by_tag[tag_number]
            if not tag_ranges or _LONG_WORD_OR_DIGIT_PATTERN.search(text, tag_ranges[-1][1], start):
                tag_ranges.append([start, start])
            tag_ranges[-1][1] = len(text)
    tag_insertions = [
        tag
        for tag_number, tag_ranges in ranges_by_tag.items()
        for start, end in tag_ranges
        for tag in ((start, 1, f"<x{tag_number}>"), (end, 0, f"</x{tag_number}>"))
    ]
    for offset, _, tag in sorted(tag_insertions, reverse=True):
        text = text[:offset] + tag + text[offset:]
    return collapse_whitespace(text)
