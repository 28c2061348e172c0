"""Creation of an engine by name, and the recommendation shown if no engine is specified."""

from collections.abc import Mapping
from typing import Any

from spanferry.core.errors import UsageError
from spanferry.execution.options import ExecutionOptions
from spanferry.translation.engines.apertium import ApertiumEngine, find_pair, list_installed_pairs
from spanferry.translation.engines.base import EngineContext, TranslationEngine
from spanferry.translation.engines.chat import ChatEngine
from spanferry.translation.engines.families import MODEL_FAMILIES
from spanferry.translation.engines.files import FileEngine
from spanferry.translation.engines.google import GoogleEngine
from spanferry.translation.engines.local import LocalEngine
from spanferry.translation.languages import check_languages
from spanferry.translation.settings import parse_engine_options

_DEFAULT_EXECUTION = ExecutionOptions()
_EXTERNAL_ENGINE_DESCRIPTIONS = {
    "google": "billed per character; sends the text to Google; languages are checked online",
    "openai": "sends the text to any OpenAI-compatible server, self-hosted or paid",
    "file": "writes the lines for a person or any tool to translate, and reads them back",
}


def open_engine(
    name: str | None,
    raw_options: Mapping[str, Any] | None,
    source: str,
    target: str,
    execution: ExecutionOptions = _DEFAULT_EXECUTION,
) -> TranslationEngine:
    """Return the engine `name`, without loading a model or sending a request."""
    check_languages(source, target)
    if name is None:
        raise UsageError(format_engine_recommendation(source, target), code="missing_parameter")
    options, context = (
        parse_engine_options(name, raw_options),
        EngineContext(source, target, execution),
    )
    if name in MODEL_FAMILIES:
        return LocalEngine(MODEL_FAMILIES[name], options, context)
    if name == "apertium":
        return ApertiumEngine(context)
    if name == "file":
        return FileEngine(options)
    return GoogleEngine(options, context) if name == "google" else ChatEngine(options, context)


def format_engine_recommendation(source: str, target: str) -> str:
    """Return a message that lists the engines for `source` to `target` and recommends one."""
    supported_descriptions_by_engine = {
        name: family.description
        for name, family in MODEL_FAMILIES.items()
        if family.languages and family.supports_pair(source, target)
    }
    if find_pair(source, target, list_installed_pairs()):
        supported_descriptions_by_engine["apertium"] = "local, rule-based, fast, low quality; GPL"
    unverified_descriptions_by_engine = {
        name: family.description for name, family in MODEL_FAMILIES.items() if not family.languages
    } | _EXTERNAL_ENGINE_DESCRIPTIONS
    recommended_engine = next(iter(supported_descriptions_by_engine), "madlad")
    commercial_hint = ""
    if recommended_engine == "nllb":
        commercial_engine = "m2m100" if "m2m100" in supported_descriptions_by_engine else "madlad"
        commercial_hint = f"; for commercial use, {commercial_engine}"

    def format_section(heading: str, descriptions_by_engine: Mapping[str, str]) -> list[str]:
        rows = [
            f"  {engine_name:9}{description}"
            for engine_name, description in descriptions_by_engine.items()
        ]
        return [heading, *rows] if rows else []

    return "\n".join(
        [
            "`engine` is required. Engines differ in licence, cost and privacy.",
            *format_section(
                f"These translate from {source} to {target}:", supported_descriptions_by_engine
            ),
            *format_section(
                "These may support the pair, which is checked on first use:",
                unverified_descriptions_by_engine,
            ),
            f"Recommended: `engine={recommended_engine!r}`{commercial_hint}.",
        ]
    )
