import pytest

import spanferry
from spanferry import Lexicon, Projector, read_lexicon, write_lexicon
from spanferry.core.errors import InputError, UsageError
from spanferry.lexicon.entries import LexiconRow
from support.cli import run_cli
from support.errors import raises_error
from support.inline_markup import get_mentions, parse_record

PAIRS = [
    ("[Sowore|ORG] lives in [Lagos|LOC].", "Sowore vive en Lagos."),
    ("[Sowore|ORG] flew to [Germany|LOC].", "Sowore voló a Alemania."),
    ("They love [Egypt|LOC] and [Germany|LOC].", "Aman Egipto y Alemania."),
    ("[Rosa|PER] bought a pink house.", "Rosa compró una casa rosa."),
    ("The teacher bought bread in [Uppsala|LOC].", "La maestra compró pan."),
]


@pytest.fixture
def run_build(tmp_path):
    spanferry.write([parse_record(source) for source, _ in PAIRS], tmp_path / "en.jsonl")
    (tmp_path / "es.txt").write_text("".join(f"{target}\n" for _, target in PAIRS), "utf-8")
    (tmp_path / "glossary.csv").write_text("English;Spanish\nEgypt;Egipto\n")

    def build_lexicon(**options):
        paths = (tmp_path / name for name in ("en.jsonl", "es.txt", "lexicon.tsv"))
        return spanferry.build_lexicon(*paths, glossary=tmp_path / "glossary.csv", **options)

    build_lexicon.path = tmp_path / "lexicon.tsv"
    return build_lexicon


@pytest.mark.model
def test_lookup_steps_resolve_expected_mentions(run_build):
    result = run_build()
    rows = read_lexicon(run_build.path).rows
    assert [(row.source, row.target, row.count, row.origin) for row in rows] == [
        ("Uppsala", "", 1, ""),
        ("Germany", "Alemania", 2, "projector"),
        ("Sowore", "Sowore", 2, "identical"),
        ("Egypt", "Egipto", 1, "translation"),
        ("Lagos", "Lagos", 1, "identical"),
        ("Rosa", "Rosa", 1, "identical"),
    ]
    assert (rows[1].example, rows[-1].unlabelled) == ("Sowore voló a [Alemania].", 1)
    assert [*result.steps.values()] == [0, 4, 1, 2, 0, 1]
    assert (result.lexicon.entries, result.lexicon.waiting) == (6, 1)


@pytest.mark.model
def test_rebuild_is_idempotent(run_build):
    run_build()
    original_content = run_build.path.read_bytes()
    assert run_build().steps["known"] == 7
    assert run_build.path.read_bytes() == original_content


@pytest.mark.model
def test_projector_resolves_entries_that_lookup_leaves_pending(run_build):
    assert run_build(projector=False).lexicon.waiting == 2
    assert run_build().lexicon.waiting == 1


@pytest.mark.model
def test_rebuild_preserves_manual_edits(run_build):
    run_build()
    lexicon = read_lexicon(run_build.path)
    uppsala, germany, sowore, egypt, *_ = lexicon.rows
    uppsala.status = germany.status = "rejected"
    sowore.label, egypt.target = "PER", "Misr"
    write_lexicon(lexicon, run_build.path)
    edited_rows = read_lexicon(run_build.path).rows
    assert run_build().steps["rejected"] == 3
    assert read_lexicon(run_build.path).rows == edited_rows


def make_row(source, label, target, status="approved", proposed_label=""):
    return LexiconRow(source, label, target, status, proposed_label=proposed_label)


@pytest.mark.model
def test_corrected_label_applies_to_every_mention():
    projector = Projector(
        lexicon=Lexicon([make_row("Sowore", "PER", "Soworee", "proposed", "ORG")])
    )
    projected = projector.project((parse_record(source), target) for source, target in PAIRS[:2])
    assert [get_mentions(record)[0] for record in projected] == [("Sowore", "PER")] * 2


def test_approved_forms_override_projector_and_rejected_forms_are_excluded(projector):
    pair = parse_record("He lives in [Germany|LOC] now."), "Ahora vive en la bella Alemania."
    assert get_mentions(projector(*pair)) == [("Alemania", "LOC")]
    approved = Projector(lexicon=Lexicon([make_row("Germany", "LOC", "la bella Alemania")]))(*pair)
    assert (get_mentions(approved), approved.spans[0].origin) == (
        [("la bella Alemania", "LOC")],
        "lexicon",
    )
    rejected = Projector(lexicon=Lexicon([make_row("Germany", "LOC", "Alemania", "rejected")]))(
        *pair
    )
    assert get_mentions(rejected) == []


@pytest.mark.model
def test_rejected_entity_is_unplaced_without_unknown_words():
    projector = Projector(lexicon=Lexicon([make_row("Sowore", "ORG", "", "rejected")]))
    projected = projector(parse_record(PAIRS[0][0]), PAIRS[0][1])
    assert (get_mentions(projected), projected.unknown) == ([("Lagos", "LOC")], ())
    assert [span.reason for span in projected.unplaced] == ["rejected"]


def test_lexicon_method_projects_by_lookup_only():
    lexicon = Lexicon(
        [make_row("Nigeria", "LOC", "Naijiria"), make_row("CBN", "ORG", "Ụlọakụ Naịjirịa")]
    )
    source = parse_record("[Nigeria|LOC], the [CBN|ORG], [Nigeria|LOC], [Aba|LOC] and [Egypt|LOC]")
    projected = Projector("lexicon", lexicon=lexicon)(
        source, "Ụlọakụ Naịjirịa, Naịjirịa, Naijiria, n'Aba na Ijipt"
    )
    forms = ["Ụlọakụ Naịjirịa", "Naịjirịa", "Naijiria", "n'Aba"]
    assert [form for form, _ in get_mentions(projected)] == forms
    assert [source.text_of(span.source) for span in projected.unplaced] == ["Egypt"]
    with raises_error("missing_parameter", UsageError, match="`lexicon`"):
        Projector("lexicon")


@pytest.mark.model
def test_cli_builds_lexicon_from_raw_text_and_labels_monolingual_text(tmp_path):

    (tmp_path / "en.txt").write_text("Angela Merkel flew to Sweden.\n")
    (tmp_path / "es.txt").write_text("Angela Merkel voló a Suecia.\n", "utf-8")
    (tmp_path / "news.txt").write_text("Hoy nieva en Suecia y en Noruega.\n")
    result = run_cli(
        "lexicon build en.txt es.txt -o lexicon.xlsx --map LOC=PLACE --json", cwd=tmp_path
    )
    assert result.json["pairs"] == 1
    summary = run_cli(
        "lexicon apply news.txt --lexicon lexicon.xlsx -o news.conll --json", cwd=tmp_path
    ).json
    assert (summary["labels"], summary["incomplete"]) == ({"PLACE": 1}, 1)
    [labelled] = spanferry.read(tmp_path / "news.conll")
    assert (get_mentions(labelled), labelled.unknown[-1]) == ([("Suecia", "PLACE")], (25, 32))


def test_engine_translates_only_unmatched_forms(run_build, tmp_path):
    engine_options = {"lines": tmp_path / "lines.txt"}
    options = {"source_language": "en", "target_language": "es", "projector": False}
    run_build(engine="file", engine_options=engine_options, **options)
    assert engine_options["lines"].read_text() == "Germany\nUppsala\n"
    (tmp_path / "translations.txt").write_text("Alemania.\nUpsala\n")
    engine_options["translations"] = tmp_path / "translations.txt"
    assert run_build(engine="file", engine_options=engine_options, **options).lexicon.waiting == 1
    rows = [(row.source, row.target, row.origin) for row in read_lexicon(run_build.path).rows]
    assert rows[:2] == [("Uppsala", "", ""), ("Germany", "Alemania", "translation")]


@pytest.mark.model
@pytest.mark.slow
def test_apertium_engine_translates_unmatched_forms(run_build, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANFERRY_CACHE", str(tmp_path))
    result = run_build(
        engine="apertium", source_language="en", target_language="es", projector=False
    )
    assert (result.steps["translation"], result.lexicon.waiting) == (3, 1)
    with raises_error(
        "missing_parameter", UsageError, match="`source_language` and `target_language`"
    ):
        run_build(engine="apertium")


def test_oversized_record_is_rejected_with_line_number(tmp_path):
    sources = [parse_record("[Ada|PER] came."), parse_record("[Ada|PER]" + " came" * 3001)]
    spanferry.write(sources, tmp_path / "en.jsonl")
    (tmp_path / "es.txt").write_text("Ada vino.\nAda vino.\n")
    with raises_error("limit", InputError, match=r"en\.jsonl:2: .*3,002"):
        spanferry.build_lexicon(tmp_path / "en.jsonl", tmp_path / "es.txt", tmp_path / "out.tsv")
