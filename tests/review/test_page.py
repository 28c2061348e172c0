"""The review page, in headless Chromium against a real server."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

import spanferry
from spanferry.lexicon.entries import Lexicon, LexiconRow
from spanferry.review.paths import get_store_path
from support.event_projections import GERMAN_RECORD, make_german_projection, summarize_events
from support.inline_markup import get_mentions
from support.projected_records import (
    export_reviewed_records,
    make_projected_record,
    write_projected_file,
)

expect.set_options(timeout=60_000)

PERSIAN_TEXT = "BBC گفت که دانشگاه صنعتی شریف دانشجو می‌پذیرد."
SCRIPT_MARKUP = "<script>window.injected=1</script>"
IMAGE_MARKUP = "<img src=x onerror=window.injected=1>"

# Returns the centre of `phrase` in viewport coordinates, without using the page's own code.
GET_COORDINATES_SCRIPT = """phrase => {
  const nodes = [...document.querySelectorAll('#target span')].map(span => span.firstChild);
  let offset = nodes.map(node => node.data).join('').indexOf(phrase);
  const node = nodes.find(node => offset < node.length || ((offset -= node.length), false));
  const range = new Range();
  range.setStart(node, offset);
  range.setEnd(node, Math.min(node.length, offset + phrase.length));
  const rect = range.getBoundingClientRect();
  return [rect.x + rect.width / 2, rect.y + rect.height / 2];
}"""


class BrowserTab:
    def __init__(self, page):
        self.page, self.requests, self.errors = page, [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error))

    def wait_until_ready(self):
        self.page.locator('body[aria-busy="false"], dialog[open]').first.wait_for()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait_until_ready()

    def get_highlighted_text(self, element_id="target"):
        return "".join(self.page.locator(f"#{element_id} .highlighted").all_text_contents())

    def get_coordinates(self, phrase):
        return self.page.evaluate(GET_COORDINATES_SCRIPT, phrase)

    def drag_over(self, first_phrase, last_phrase):
        self.page.mouse.move(*self.get_coordinates(first_phrase))
        self.page.mouse.down()
        self.page.mouse.move(*self.get_coordinates(last_phrase), steps=4)
        self.page.mouse.up()


@pytest.fixture
def open_tab(browser):
    tabs = []

    def create_tab(server, **options):
        tab = BrowserTab(browser.new_page(**options))
        tabs.append(tab)
        tab.page.set_default_timeout(60_000)
        tab.page.goto(server.url + server.query)
        tab.wait_until_ready()
        return tab

    yield create_tab
    for tab in tabs:
        tab.page.context.close()
        assert not tab.errors
        assert all(url.startswith("http://127.0.0.1:") for url in tab.requests)


def test_keyboard_shortcuts_complete_a_review(tmp_path, start_review_server, open_tab):
    path = write_projected_file(
        tmp_path,
        make_projected_record("[Rome|LOC] is old", "Roma es antigua", ("Roma", 0.1)),
        make_projected_record(
            "the [Red Sea|LOC]", "el mar Rojo", ("Rojo", 0.15, "el mar", "mar Rojo")
        ),
        make_projected_record(
            "the [World Bank|ORG] lends", "el Banco Mundial presta", ("el Banco", 0.2)
        ),
        make_projected_record("[Kenya|PER] grows", "Kenia crece", ("Kenia", 0.25)),
        make_projected_record("[Ada|PER] left", "Ella se fue", ("Ella", 0.3)),
        make_projected_record("[May|PER] I go", "Puedo ir", ("Puedo", 0.35)),
        make_projected_record("[Oslo|LOC] is cold", "Me gusta el pan", ("pan", 0.4)),
        make_projected_record("[Lima|LOC] and Quito", "Lima y Quito", ("Lima", 0.45)),
        make_projected_record("[Cairo|LOC] sleeps", "El Cairo duerme", ("Cairo", 0.5)),
    )
    original_bytes, server = path.read_bytes(), start_review_server(path, "--reviewer", "A")
    tab = open_tab(server)
    assert (tab.get_highlighted_text("source"), tab.get_highlighted_text()) == ("Rome", "Roma")
    tab.press_keys("?")
    expect(tab.page.locator("#help")).to_be_visible()
    tab.press_keys("n", "Escape", "n", "u")  # N has no effect while the help dialog is open
    assert tab.get_highlighted_text() == "Roma"
    tab.press_keys("Enter", "2", "ArrowRight", "Shift+ArrowRight")
    assert tab.get_highlighted_text() == "Banco Mundial"
    tab.press_keys("Enter", "l", "p", "l", "Enter", "Enter", "n", "x", "b")
    tab.press_keys("a", "ArrowDown", "ArrowDown", "ArrowDown", "Enter", "1")
    expect(tab.page.locator("#other-spans")).to_contain_text("Quito")
    tab.press_keys("Enter", "s")
    expect(tab.page.locator("#counts")).to_have_text("8 answered · 1 skipped · 0 to go")
    tab.press_keys("Tab", "Enter", "Shift+ArrowLeft", "Enter")
    expect(tab.page.locator("#completion")).to_be_visible()

    assert server.stop()["reviewers"]["A"]["answered"] == 9
    records = export_reviewed_records(path)
    assert list(map(get_mentions, records)) == [
        [("Roma", "LOC")],
        [("mar Rojo", "LOC")],
        [("Banco Mundial", "ORG")],
        [("Kenia", "LOC")],
        [],
        [],
        [("pan", "LOC")],
        [("Lima", "LOC"), ("Quito", "LOC")],
        [("El Cairo", "LOC")],
    ]
    assert [record.unplaced[0].reason for record in records[4:6]] == ["absent", "rejected"]
    assert [record.flags for record in records if not record.complete] == [("bad_pair",)]
    assert path.read_bytes() == original_bytes
    with closing(sqlite3.connect(get_store_path(path))) as db:
        assert db.execute("SELECT DISTINCT reviewer, seconds > 0 FROM actions").fetchall() == [
            ("A", 1)
        ]


def test_drag_and_arrow_keys_follow_right_to_left_text(tmp_path, start_review_server, open_tab):
    source = "BBC said that [Sharif University of Technology|ORG] admits students."
    path = write_projected_file(
        tmp_path, make_projected_record(source, PERSIAN_TEXT, ("شریف", 0.4))
    )
    tab = open_tab(start_review_server(path))
    assert (
        tab.get_coordinates("BBC")[0]
        > tab.get_coordinates("دانشگاه")[0]
        > tab.get_coordinates("شریف")[0]
    )
    tab.drag_over("پذیرد", "دانشجو")
    assert tab.get_highlighted_text() == "دانشجو می‌پذیرد"
    tab.drag_over("دانشگاه", "صنعتی")
    tab.press_keys("ArrowLeft")
    assert tab.get_highlighted_text() == "دانشگاه صنعتی شریف"
    tab.press_keys("Enter")
    assert get_mentions(export_reviewed_records(path)[0]) == [("دانشگاه صنعتی شریف", "ORG")]

    tab.press_keys("u")  # undo, then send N as a Persian keyboard layout does
    tab.page.dispatch_event("#item", "keydown", {"key": "د", "code": "KeyN"})
    tab.wait_until_ready()
    assert export_reviewed_records(path)[0].unplaced[0].reason == "absent"


def test_selection_handles_emoji_combining_marks_and_unspaced_text(
    tmp_path, start_review_server, open_tab
):
    toponym = "O\u0323\u0300yo\u0323\u0301"
    path = write_projected_file(
        tmp_path,
        make_projected_record(
            "We 🎉 love [New York|LOC]", "👩‍👩‍👧 🎉 amamos Nueva York 🇺🇸", ("York", 0.1)
        ),
        make_projected_record("in [Oyo|LOC]", f"ní{toponym}lá", (f"ní{toponym}lá", 0.2)),
        make_projected_record(
            "I study at [Peking University|ORG]", "𠮷田在北京大学读书", ("北京", 0.3)
        ),
    )
    tab = open_tab(start_review_server(path))
    assert (tab.get_highlighted_text("source"), tab.get_highlighted_text()) == ("New York", "York")
    tab.page.mouse.click(*tab.get_coordinates("Nueva"))
    tab.page.mouse.click(*tab.get_coordinates("York"))
    tab.press_keys("Enter", "c", "Shift+ArrowRight", "Shift+ArrowRight", "ArrowLeft", "ArrowLeft")
    tab.press_keys("Enter")
    tab.drag_over("北", "学")
    tab.press_keys("Enter")
    assert list(map(get_mentions, export_reviewed_records(path))) == [
        [("Nueva York", "LOC")],
        [(toponym, "LOC")],
        [("北京大学", "ORG")],
    ]


def test_html_is_escaped_in_every_view(tmp_path, start_review_server, open_tab):
    records = [
        make_projected_record(
            f"{index} [{SCRIPT_MARKUP}|{IMAGE_MARKUP}]",
            f"{index} {SCRIPT_MARKUP} {IMAGE_MARKUP}",
            (SCRIPT_MARKUP, 0.5, IMAGE_MARKUP),
        )
        for index in range(3)
    ]
    path, lexicon_path = write_projected_file(tmp_path, *records), tmp_path / "names.tsv"
    row = LexiconRow(
        IMAGE_MARKUP,
        "X",
        SCRIPT_MARKUP,
        example=f"a [{SCRIPT_MARKUP}]",
        proposed_label="X",
        proposed_target=SCRIPT_MARKUP,
    )
    spanferry.write_lexicon(Lexicon([row]), lexicon_path)
    server = start_review_server(path, "--reviewer", IMAGE_MARKUP, "--lexicon", lexicon_path)
    tab = open_tab(server)
    page = tab.page
    assert (tab.get_highlighted_text("source"), tab.get_highlighted_text()) == (
        SCRIPT_MARKUP,
        SCRIPT_MARKUP,
    )
    tab.press_keys("Enter")
    expect(page.locator("#mentions mark")).to_have_text([SCRIPT_MARKUP] * 4)
    assert [span.origin for record in export_reviewed_records(path) for span in record.spans].count(
        "person"
    ) == 1
    tab.press_keys("Enter", "v")
    expect(page.locator("#status")).to_contain_text("in 2 other places")
    expect(page.locator(".entry h3")).to_have_text([IMAGE_MARKUP])
    expect(page.locator(".entry mark")).to_have_text([SCRIPT_MARKUP])
    assert page.locator("body script, img").count() == 0
    assert page.evaluate("window.injected") is None

    page.get_by_role("button", name="Right", exact=True).click()
    expect(page.locator("#lexicon-title")).to_contain_text("0 open entries")
    assert {span.origin for record in export_reviewed_records(path) for span in record.spans} == {
        "person"
    }
    assert {
        (row.source, row.target, row.status) for row in spanferry.read_lexicon(lexicon_path).rows
    } == {
        (SCRIPT_MARKUP, SCRIPT_MARKUP, "approved"),
        (IMAGE_MARKUP, SCRIPT_MARKUP, "approved"),
    }


def test_killed_server_loses_no_acknowledged_decision(tmp_path, start_review_server, open_tab):
    records = [
        make_projected_record(f"[A{index}|PER] came", f"vino A{index}", (f"A{index}", index / 10))
        for index in range(6)
    ]
    path = write_projected_file(tmp_path, *records)
    server = start_review_server(path)
    tab, second_tab = open_tab(server), open_tab(server)
    tab.press_keys("Enter", "Enter", "n")
    server.kill()
    tab.press_keys("Enter")
    expect(tab.page.locator("#alert")).to_contain_text("not saved")
    assert tab.get_highlighted_text() == "A3"

    assert "Indexing" not in start_review_server(path, "--port", server.port).log
    tab.press_keys("Enter")
    second_tab.press_keys("Enter")  # it still shows the first item
    assert (tab.get_highlighted_text(), second_tab.get_highlighted_text()) == ("A4", "A4")
    expect(second_tab.page.locator("#counts")).to_have_text("4 answered · 2 to go")
    origins = [[span.origin for span in record.spans] for record in export_reviewed_records(path)]
    assert origins == [["person"], ["person"], [], ["person"], ["model"], ["model"]]


def test_touch_selection_works_on_mobile_viewport_with_access_token(
    tmp_path, start_review_server, open_tab
):
    text = "La Organización Mundial de la Salud " + "tiene su sede allí, " * 4 + "x" * 80
    path = write_projected_file(
        tmp_path, make_projected_record("The [WHO|ORG] is there", text, ("Salud", 0.5, text[3:35]))
    )
    mobile_options = {
        "viewport": {"width": 340, "height": 640},
        "has_touch": True,
        "is_mobile": True,
    }
    tab = open_tab(start_review_server(path, "--host", "0.0.0.0"), **mobile_options)
    tab.page.fill("#name-input", "B")
    tab.press_keys("Enter")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 340
    style_expression = (
        "getComputedStyle(document.querySelector('#target .highlighted')).textDecorationLine"
    )
    assert tab.page.evaluate(style_expression) == "underline"
    cdp_session = tab.page.context.new_cdp_session(tab.page)
    for event_type, word in [
        ("touchStart", "La"),
        ("touchMove", "Organización"),
        ("touchEnd", None),
    ]:
        points = [dict(zip("xy", tab.get_coordinates(word), strict=True))] if word else []
        cdp_session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    expect(tab.page.locator("#selection-announcement")).to_have_text("Marked: La Organización")
    for word in ("Salud", "Organización"):
        tab.page.touchscreen.tap(*tab.get_coordinates(word))
    tab.page.tap("#accept")
    expect(tab.page.locator("#completion")).to_be_visible()
    assert get_mentions(export_reviewed_records(path, reviewer="B")[0]) == [(text[3:35], "ORG")]


def test_event_item_shows_roles_and_anchor(tmp_path, start_review_server, open_tab):
    path = write_projected_file(
        tmp_path,
        make_german_projection(
            {"sold": None, "the rights": "Rechte"}, low_confidence=["the rights"]
        ),
    )
    tab = open_tab(start_review_server(path, "--reviewer", "A"))
    role_list = tab.page.locator("#event-roles")
    expect(role_list).to_contain_text(
        "The anchor of an event with agent “Ada”, patient “the rights”"
    )
    expect(tab.page.locator("#relabel")).to_be_hidden()
    tab.drag_over("verkaufte", "verkaufte")
    tab.press_keys("Enter")
    expect(role_list).to_have_text("The patient of sold, here verkaufte (type: act)")
    for element_id, phrase in ("source", "sold"), ("target", "verkaufte"):
        expect(tab.page.locator(f"#{element_id} .anchor")).to_have_text(phrase)
    tab.press_keys("Shift+ArrowLeft", "Enter")
    expect(tab.page.locator("#status")).to_contain_text("“die Rechte” as patient")
    assert summarize_events(export_reviewed_records(path)[0]) == summarize_events(GERMAN_RECORD)


def test_invalid_label_shows_alert(tmp_path, start_review_server, open_tab):
    path = write_projected_file(
        tmp_path, make_projected_record("[Ada|PER] came", "vino Ada", ("Ada", 0.5))
    )
    server = start_review_server(path)
    tab = open_tab(server)
    for label, message in [("O", "reserved"), ("B-PER", "tag prefix"), ("a b", "whitespace")]:
        tab.press_keys("l")
        tab.page.locator("#label-filter").fill(label)
        tab.page.get_by_role("button", name=f"New label: {label}").click()
        expect(tab.page.locator("#alert")).to_contain_text(message)
        tab.wait_until_ready()
    tab.press_keys("Enter")
    expect(tab.page.locator("#completion")).to_be_visible()
    server.stop()
    assert get_mentions(export_reviewed_records(path)[0]) == [("Ada", "PER")]
    assert "\tPER\t" in path.with_name(f"{path.name}.lexicon.tsv").read_text()
