"""The lookup cascade of Chukwuneke et al. (2023): finding a source span in its translation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from spanferry.lexicon.entries import APPROVED, PROPOSED, REJECTED, Lexicon
from spanferry.lexicon.matching import FormMatch, SearchableSentence, get_longest_first_key
from spanferry.lexicon.normalization import get_source_key, normalize_form

KNOWN, IDENTICAL, TRANSLATION = "known", "identical", "translation"

Glossary = Mapping[str, Sequence[str]]  # translations, by `get_source_key`


def find_form_matches(
    sentence: SearchableSentence, forms: Iterable[str], excluded_forms: Iterable[str] = ()
) -> list[FormMatch]:
    """Return the matches of `forms`, longest first, except those in `excluded_forms`."""
    excluded_keys = set(map(normalize_form, excluded_forms))
    matches = {
        match
        for form in forms
        for match in sentence.find_form(form)
        if _has_compatible_case(sentence, match, form)
    }
    return sorted(
        (
            match
            for match in matches
            if normalize_form(sentence.text[match.start : match.end]) not in excluded_keys
        ),
        key=get_longest_first_key,
    )


def _has_compatible_case(sentence: SearchableSentence, match: FormMatch, form: str) -> bool:
    """Return False if the match lacks the capitals of `form`, unless all the text is lowercase.

    For example, Ike does not match ike, and UN does not match Un.
    """
    matched_text = sentence.text[match.start : match.end]
    lacks_capitals = matched_text.islower() > form.islower() or (
        form.isupper() and not matched_text.isupper()
    )
    return not lacks_capitals or sentence.text.islower()


def generate_lookup_steps(
    sentence: SearchableSentence, source: str, label: str, lexicon: Lexicon, glossary: Glossary
) -> Iterator[tuple[str, list[FormMatch]]]:
    """Yield each step's name and matches in priority order. Proposed forms come last."""
    rejected_forms = lexicon.forms(source, label, REJECTED)
    yield KNOWN, find_form_matches(sentence, lexicon.forms(source, label, APPROVED), rejected_forms)
    yield IDENTICAL, find_form_matches(sentence, [source], rejected_forms)
    yield (
        TRANSLATION,
        find_form_matches(sentence, glossary.get(get_source_key(source), ()), rejected_forms),
    )
    yield (
        PROPOSED,
        find_form_matches(sentence, lexicon.forms(source, label, PROPOSED), rejected_forms),
    )
