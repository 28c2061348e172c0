"""The engine interface: a profile, and a method that translates one batch."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from spanferry.execution.options import ExecutionOptions

TRUNCATED, UNKNOWN_TOKEN = "cut_short", "unknown_token"


class TranslationResponse(Struct, frozen=True, omit_defaults=True):
    """The translation of one text. `text` is empty if the engine returned none."""

    text: str
    flags: tuple[str, ...] = ()
    # Characters of the source that the model has no token for.
    unknown_characters: str = field(default="", name="unread")


class EngineContext(NamedTuple):
    """The language pair and the execution options of an engine."""

    source_language: str
    target_language: str
    execution: ExecutionOptions = ExecutionOptions(threads=1)


class EngineProfile(Struct, frozen=True, kw_only=True):
    """The properties of an engine that are available without loading or calling it."""

    name: str  # display name of the engine and its model
    identity: tuple[object, ...] | None  # part of the cache key; None disables caching
    licence: str | None = None  # licence terms to report with the output
    max_batch_texts: int
    max_batch_characters: int
    max_text_characters: int  # a longer text is split into segments
    requires_single_sentences: bool = False  # True if it may omit sentences of a longer text
    worker_count: int = 1  # number of concurrent batches


class TranslationEngine(Protocol):
    """A translation backend. It loads its model or API key on the first `translate` call."""

    profile: EngineProfile

    def translate(self, texts: Sequence[str]) -> list[TranslationResponse]:
        """Return one response per text, in order. `texts` is within the limits of `profile`."""
