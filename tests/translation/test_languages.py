import pytest

import spanferry
from spanferry.core.errors import UsageError
from spanferry.translation.engines.language_codes import M2M100, NLLB
from spanferry.translation.languages import match_language_code, simplify_language_code
from support.errors import raises_error


@pytest.mark.parametrize(
    ("code", "expected_nllb", "expected_m2m100"),
    [
        ("fa", "pes_Arab", "fa"),
        ("fas", "pes_Arab", "fa"),
        ("fa-AF", "prs_Arab", "fa"),
        ("ig", "ibo_Latn", "ig"),
        ("IBO", "ibo_Latn", "ig"),
        ("ar", "arb_Arab", "ar"),
        ("zh", "zho_Hans", "zh"),
        ("zh-TW", "zho_Hant", None),
        ("pa-PK", None, None),
        ("zho_Hant", "zho_Hant", None),
        ("sw", "swh_Latn", "sw"),
        ("tw", "twi_Latn", None),
        ("ak", "aka_Latn", None),
        ("no", "nob_Latn", "no"),
        ("nso", "nso_Latn", "ns"),
        ("ps", "pbt_Arab", "ps"),
        ("pt-BR", "por_Latn", "pt"),
        ("sr-Latn", None, None),
        ("pcm", None, None),
    ],
)
def test_language_codes_map_to_model_specific_codes(code, expected_nllb, expected_m2m100):
    assert (match_language_code(code, NLLB.split()), match_language_code(code, M2M100.split())) == (
        expected_nllb,
        expected_m2m100,
    )


def test_simplify_language_code_returns_short_form():
    codes = ["tl", "tw", "bcl", "swc", "ibo", "ES", "pes_Arab"]
    assert [*map(simplify_language_code, codes)] == ["tl", "tw", "bcl", "swc", "ig", "es", "fa"]


def test_language_lists_match_transformers_tokenizers():
    from transformers.models.m2m_100 import tokenization_m2m_100 as m2m
    from transformers.models.nllb import tokenization_nllb as nllb

    assert set(NLLB.split()) == set(nllb.FAIRSEQ_LANGUAGE_CODES)
    assert set(M2M100.split()) == set(m2m.FAIRSEQ_LANGUAGE_CODES["m2m100"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "target", "engine", "code", "pattern"),
    [
        ("en", "pcm", "nllb", "unsupported_language", "'pcm'.* ace_Arab, .*ibo_Latn"),
        ("en", "es", "t5", "unsupported_language", "de, fr, ro"),
        ("de", "fr", "t5", "unsupported_language", "'de'"),
        ("en", "ig", "apertium", "unsupported_language", "Installed: .*eng-spa"),
        ("English", "es", "nllb", "invalid_language_code", "`source_language`.*'English'"),
        ("en", "eng", "nllb", "same_language", "'eng'"),
        ("en", "es", "deepl", "invalid_choice", "'deepl'.*nllb"),
    ],
)
def test_invalid_language_or_engine_is_rejected_before_download(
    source, target, engine, code, pattern
):
    with raises_error(code, UsageError, match=pattern):
        spanferry.Translator(source, target, engine)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "expected_engines", "recommendation"),
    [
        ("es", ["nllb", "m2m100", "apertium"], "'nllb'`; for commercial use, m2m100"),
        ("tw", ["nllb"], "'nllb'`; for commercial use, madlad"),
        ("pcm", [], "'madlad'`"),
    ],
)
def test_missing_engine_error_lists_supporting_engines(target, expected_engines, recommendation):
    with raises_error("missing_parameter", UsageError) as exception_info:
        spanferry.Translator("en", target, None)
    supported_section, _, remainder = str(exception_info.value).partition("These may")
    assert [
        line.split()[0] for line in supported_section.split("\n") if line.startswith("  ")
    ] == expected_engines
    assert remainder.endswith(f"Recommended: `engine={recommendation}.")


def test_inapplicable_engine_option_is_rejected():
    with raises_error("conflicting_parameters", UsageError, match="beam.*apertium"):
        spanferry.Translator("en", "es", "apertium", engine_options={"beam": 2})
