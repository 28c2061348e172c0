"""User edits to the lexicon table persist across later builds and imports."""

import csv
import random
from pathlib import Path

import pytest

import spanferry
from spanferry import Labeller, Projector, Record, Span, read_lexicon
from spanferry.lexicon.extension import extend_lexicon
from spanferry.lexicon.table.storage import LexiconFile
from spanferry.text.tokens import split_at_spaces
from support.inline_markup import get_mentions, parse_record

pytestmark = pytest.mark.usefixtures("working_directory")


def build_lexicon_rows(*pairs, **options):
    spanferry.write([parse_record(source) for source, _ in pairs], "en.jsonl")
    Path("ig.txt").write_text("".join(f"{target}\n" for _, target in pairs), "utf-8")
    spanferry.build_lexicon("en.jsonl", "ig.txt", "lexicon.tsv", projector=False, **options)
    return sorted(
        (row.source, row.label, row.target, row.status) for row in read_lexicon("lexicon.tsv").rows
    )


def edit_rows(target_form, **cells):
    with Path("lexicon.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    rows = [row | cells if row["target"] == target_form else row for row in rows]
    with Path("lexicon.tsv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)


def label_text(text):
    return get_mentions(Labeller(read_lexicon("lexicon.tsv"))(text))


def import_text(content, name="in.json"):
    Path(name).write_text(content, "utf-8")
    spanferry.import_lexicon(name, "lexicon.tsv")


BASE_PAIR = ("[Sowore|ORG] came.", "Sowore bịara.")
VARIANT_PAIR = ("[Sowore|ORG] left.", "Sọwọre lara.")
SECOND_VARIANT_PAIR = ("[Sowore|ORG] ran.", "Sowọre gbara ọsọ.")


def test_repeated_label_corrections_apply_to_whole_entry():
    build_lexicon_rows(BASE_PAIR, VARIANT_PAIR)
    for form, label, extra_pairs in (
        ("Sowore", "LOC", [SECOND_VARIANT_PAIR]),
        ("Sowọre", "PER", []),
        ("Sọwọre", "ORG", []),
    ):
        edit_rows(form, label=label)
        assert label_text("ha hụrụ Sowore") == [("Sowore", label)]
        assert {row[1] for row in build_lexicon_rows(BASE_PAIR, VARIANT_PAIR, *extra_pairs)} == {
            label
        }


def test_reimport_preserves_label_correction():
    mapping = '{"Sowore": {"ig": "Sowore", "tag": "ORG"}}'
    import_text(mapping)
    build_lexicon_rows(BASE_PAIR, VARIANT_PAIR)
    edit_rows("Sowore", label="PER")
    import_text(mapping)
    assert [row[1] for row in build_lexicon_rows(BASE_PAIR, VARIANT_PAIR)] == ["PER", "PER"]
    projected = Projector("lexicon", lexicon="lexicon.tsv")(
        parse_record(BASE_PAIR[0]), BASE_PAIR[1]
    )
    assert get_mentions(projected) == [("Sowore", "PER")]


def test_editing_rejected_target_approves_it_and_resets_counts():
    pairs = [
        ("[Eze|LOC] is far.", "Eze dị anya."),
        *[(f"King {suffix}.", f"Ọ bụ Eze {suffix}.") for suffix in "abc"],
    ]
    build_lexicon_rows(*pairs)
    edit_rows("Eze", status="rejected")
    build_lexicon_rows(*pairs, BASE_PAIR)
    edit_rows("Eze", target="Jamanị")
    assert ("Eze", "LOC", "Jamanị", "approved") in build_lexicon_rows(*pairs)
    assert label_text("ọ gara Jamanị") == [("Jamanị", "LOC")]


def test_edited_span_boundaries_persist_after_rebuild():
    pair = ("[Mr Obi|PER] came.", "Mr Obi bịara.")
    build_lexicon_rows(pair)
    edit_rows("Mr Obi", source="Obi", target="Obi")
    assert build_lexicon_rows(pair) == [("Obi", "PER", "Obi", "approved")]


def test_build_with_label_filter_does_not_affect_other_labels():
    pairs = [
        (f"[Ada|PER] saw {index} in [Kano|LOC].", f"Ada hụrụ {index} na Kano.")
        for index in range(4)
    ]
    for labels in ((), ["PER"], ()):
        build_lexicon_rows(*pairs, labels=labels)
        assert label_text("ọ gara Kano") == [("Kano", "LOC")]


def test_lookup_requires_compatible_case():
    rows = build_lexicon_rows(
        ("Maybe [Ike|PER] came.", "O nwere ike na Ike bịara."), ("The [UN|ORG].", "Un plan.")
    )
    assert [row[2] for row in rows] == ["Ike", ""]


@pytest.mark.parametrize(
    ("entry_source", "mention_text"), [("McDonald's", "McDonald 's"), ("St. Luke", "St . Luke")]
)
def test_entry_lookup_ignores_source_tokenization(entry_source, mention_text):
    import_text(f"source,label,target\n{entry_source},ORG,Ụlọ Ahịa\n", "in.csv")
    projected = Projector("lexicon", lexicon="lexicon.tsv")(
        parse_record(f"[{mention_text}|PER]"), "na Ụlọ Ahịa"
    )
    assert get_mentions(projected) == [("Ụlọ Ahịa", "ORG")]


def test_import_merges_user_columns():
    build_lexicon_rows(BASE_PAIR)
    import_text("source,label,target,note\nSowore,ORG,Sowore,ask Ada\n", "in.csv")
    [row] = read_lexicon("lexicon.tsv").rows
    assert (row.status, row.own_cells) == ("approved", ("ask Ada",))


def make_projected_record(generator):
    """Return a record whose spans are projected onto random tokens."""
    names = generator.choices(["Aba", "Ike", "Aba Ike", "Kano"], k=generator.randint(1, 3))
    source = parse_record(" and ".join(f"[{name}|{generator.choice('AB')}]" for name in names))
    text = " ".join(generator.choices(["Aba", "Ịke", "ike", "n'Aba", "Kanọ", "na", "Eze"], k=4))
    tokens = split_at_spaces(text)
    assignments = zip(generator.sample(tokens, generator.randint(0, 3)), source.spans, strict=False)
    spans = tuple(
        Span(*char_range, source_span.label, None, 0.9, "model", source_span)
        for char_range, source_span in assignments
    )
    return Record(text, tokens, spans, source=source)


@pytest.mark.parametrize("seed", range(30))
def test_extension_is_idempotent_after_random_edits(seed):
    generator = random.Random(seed)
    records = [make_projected_record(generator) for _ in range(generator.randint(1, 5))]
    lexicon_file = LexiconFile("lexicon.tsv")

    def extend_and_read():
        lexicon = lexicon_file.read()
        extend_lexicon(lexicon, lambda: records)
        lexicon_file.write(lexicon)
        return Path("lexicon.tsv").read_bytes()

    changes = {"status": "rejected"}, {"status": "approved"}, {"label": "C"}, {"target": "Eze"}
    for _ in range(3):
        assert extend_and_read() == extend_and_read()
        edit_rows(generator.choice(lexicon_file.read().rows).target, **generator.choice(changes))
