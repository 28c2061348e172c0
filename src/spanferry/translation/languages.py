"""Mapping of language codes, such as "fa", to engine-specific codes, such as "pes_Arab"."""

from collections.abc import Collection

from langcodes import Language

from spanferry.core.errors import UsageError

# Codes that engines treat as equivalent, although the Unicode CLDR distinguishes them.
_EQUIVALENT_CODES = {"no": "nb", "quy": "qu", "pbt": "ps", "fuv": "ff", "ns": "nso"}


def _parse_language(code: str) -> Language | None:
    """Return the language of `code` with its likely script and region; None if it is invalid."""
    try:
        language = Language.get(code)
    except ValueError:
        return None
    if language.language in _EQUIVALENT_CODES:
        language = language.update_dict({"language": _EQUIVALENT_CODES[language.language]})
    if not (language.language and language.is_valid()):
        return None
    return language.prefer_macrolanguage().maximize()


def check_languages(source: str, target: str) -> None:
    """Raise UsageError if `source` or `target` is invalid, or both are the same language."""
    for parameter, code in (("source_language", source), ("target_language", target)):
        if _parse_language(code) is None:
            raise UsageError(
                f"`{parameter}` must be a language code, such as en, fa, ibo or zh-TW; "
                f"got {code!r}.",
                code="invalid_language_code",
            )
    if _parse_language(source) == _parse_language(target) and _get_language_subtag(
        source
    ) == _get_language_subtag(target):
        raise UsageError(
            f"`source_language={source!r}` and `target_language={target!r}` are the same language.",
            code="same_language",
        )


def _get_language_subtag(code: str) -> str | None:
    return Language.get(code).language


def simplify_language_code(code: str) -> str:
    """Return the short form of `code`, if it has one: "ig" for "ibo", "fa" for "pes_Arab"."""
    lowercase_code, subtag = code.lower(), _get_language_subtag(code)
    if not lowercase_code.isalpha():
        language = _parse_language(code)
        return (language and language.language) or code
    return (
        subtag if subtag and Language.get(subtag).to_alpha3() == lowercase_code else lowercase_code
    )


def match_language_code(code: str, supported_codes: Collection[str]) -> str | None:
    """Return the best of `supported_codes` for the same language as `code`, or None.

    A related language never matches.
    """
    if code in supported_codes:
        return code
    requested_language = _parse_language(code)
    if requested_language is None:
        return None
    # A region can imply a script other than the language's default, as in zh-TW.
    default_script = Language.make(requested_language.language).maximize().script
    requires_script = (
        Language.get(code).script is not None or requested_language.script != default_script
    )
    sort_key_by_code = {
        candidate_code: (
            candidate.script != requested_language.script,
            candidate.territory != requested_language.territory,
            _get_language_subtag(candidate_code) != _get_language_subtag(code),
            len(candidate_code),
            candidate_code,
        )
        for candidate_code in supported_codes
        if (candidate := _parse_language(candidate_code))
        and candidate.language == requested_language.language
        and (candidate.script == requested_language.script or not requires_script)
    }
    return min(sort_key_by_code, key=sort_key_by_code.__getitem__, default=None)


def resolve_engine_language_code(code: str, supported_codes: Collection[str], engine: str) -> str:
    """Return the code that `engine` uses for `code`; raise UsageError if it is unsupported."""
    engine_code = match_language_code(code, supported_codes)
    if engine_code is None:
        raise UsageError(
            f"{engine} does not support the language {code!r}. "
            f"Supported codes: {', '.join(sorted(supported_codes))}.",
            code="unsupported_language",
        )
    return engine_code
