"""The page and the notebook display, in a real headless Chromium with no network."""

from itertools import combinations
from pathlib import Path

import pytest

import spanferry
from spanferry import Record, Span
from spanferry.reports import page as report_page
from support.event_projections import (
    ENGLISH_RECORD,
    GERMAN_RECORD,
    TARGET_PHRASES,
    make_event_projection,
    make_event_record,
)
from support.inline_markup import parse_record
from support.projected_records import make_projected_record

SCRIPT_MARKUP = "</template></script><script>window.hacked=1</script>"
IMAGE_MARKUP = '"><img src=x onerror=window.hacked=1>'
AXES = ("x", "width"), ("y", "height")

# Returns the text of a rendered sentence, and each annotation's side, caption and words.
READ_ANNOTATIONS_SCRIPT = """line => {
  const getTextWithoutCaptions = node => {
    const copy = node.cloneNode(true);
    copy.querySelectorAll('sub, sup').forEach(caption => caption.remove());
    return copy.textContent;
  };
  const annotations = [], annotationByRow = {};
  for (const element of line.querySelectorAll('span')) {
    const rowKey = element.className + element.style.getPropertyValue('--n');
    const caption = element.querySelector(':scope > :is(sub, sup)');
    if (caption) {
      annotationByRow[rowKey] = [element.className.slice(3), caption.textContent, ''];
      annotations.push(annotationByRow[rowKey]);
    }
    annotationByRow[rowKey][2] += getTextWithoutCaptions(element);
  }
  return [getTextWithoutCaptions(line), annotations];
}"""


@pytest.fixture
def open_page(browser):
    context, requests, errors = browser.new_context(offline=True), [], []
    context.on("request", lambda request: requests.append(request.url))
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("console", lambda message: errors.append(message.text))

    def open_html(html):
        Path("page.html").write_text(html, "utf-8")
        page = context.new_page()
        page.goto(Path("page.html").resolve().as_uri())
        return page

    yield open_html
    assert not any(page.evaluate("window.hacked") for page in context.pages)
    context.close()
    assert not errors
    assert all(url.endswith("/page.html") for url in requests)


def get_table_rows(page, table_selector):
    row_locator = page.locator(f"article:visible {table_selector} :is(tbody, tfoot) tr:visible")
    return [row.split("\t") for row in row_locator.all_inner_texts()]


def read_examples(page, title):
    """Click the count with `title`; return the text and annotations of each example shown."""
    page.get_by_title(title).locator("visible=true").first.click()
    lines = [
        line.evaluate(READ_ANNOTATIONS_SCRIPT)
        for line in page.locator("dialog[open] .sf-text").all()
    ]
    page.keyboard.press("Escape")
    return lines


def test_page_counts_match_score(open_page, predicted_records, gold_records):
    page, score = (
        open_page(spanferry.report(predicted_records, gold=gold_records).html()),
        spanferry.score(predicted_records, gold_records),
    )
    assert [row[:7] for row in get_table_rows(page, ".scores")] == [
        [name, *map(str, (label_counts.gold, label_counts.predicted, label_counts.correct))]
        + [
            f"{100 * ratio:.1f}"
            for ratio in (label_counts.precision, label_counts.recall, label_counts.f1)
        ]
        for name, label_counts in [*score.labels.items(), ("all", score)]
    ]
    cells = page.locator("table.spans tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.querySelectorAll('td')].map(cell => +cell.textContent))"
    )
    for label_index, counts in enumerate(score.labels.values()):
        sums = (
            sum(cells[label_index]),
            sum(row[label_index] for row in cells),
            cells[label_index][label_index],
        )
        assert sums == (counts.gold, counts.predicted, counts.correct)


def test_confusion_cell_opens_examples_with_gold_and_prediction(
    open_page, predicted_records, gold_records
):
    page = open_page(spanferry.report(predicted_records, gold=gold_records).html())
    assert read_examples(page, "Gold LOC, predicted ORG") == [
        ["Ezeiza is busy .", [["below", "ORG", "Ezeiza"], ["above", "LOC", "Ezeiza"]]]
    ]
    [(text, annotations)] = read_examples(page, "Gold I-PER, predicted O")
    assert sorted(annotations) == [
        ["above", "PER", "Huang Yu - sheng"],
        ["below", "PER", "Huang Yu"],
        ["below", "PER", "sheng"],
    ]
    assert (text, page.locator("dialog mark").all_text_contents()) == (gold_records[5].text, ["-"])
    page.get_by_role("button", name="spelling", exact=True).click()
    assert [row[0] for row in get_table_rows(page, ".slices")] == [
        "spelling: hyphenated",
        "spelling: no hyphen",
    ]


def test_markup_in_user_data_is_escaped(open_page):
    def make_markup_record(label, region):
        return Record(
            f"{SCRIPT_MARKUP} &amp; {IMAGE_MARKUP}",
            spans=(Span(0, 52, label),),
            meta={IMAGE_MARKUP: region},
        )

    gold = [
        make_markup_record(IMAGE_MARKUP, SCRIPT_MARKUP),
        make_markup_record(IMAGE_MARKUP, SCRIPT_MARKUP),
        make_markup_record(SCRIPT_MARKUP, ""),
    ]
    predicted = [make_markup_record(SCRIPT_MARKUP, "")] * 3
    result = spanferry.report(
        [predicted, gold], gold=gold, names=[SCRIPT_MARKUP, IMAGE_MARKUP], title=SCRIPT_MARKUP
    )
    page = open_page(result.html())
    assert page.title() == page.locator("h1").text_content() == SCRIPT_MARKUP
    assert read_examples(page, "Wrong label")[0] == [
        gold[0].text,
        [["below", SCRIPT_MARKUP, SCRIPT_MARKUP], ["above", IMAGE_MARKUP, SCRIPT_MARKUP]],
    ]
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    page.locator("[data-view=system2]").click()
    assert get_table_rows(page, ".scores")[-1][:4] == ["all", "3", "3", "3"]


def test_right_to_left_text_is_laid_out_from_the_right(open_page):
    pair = make_projected_record(
        "[BBC|ORG] praised [Sharif University|ORG]",
        "BBC از دانشگاه صنعتی شریف تقدیر می‌کند",
        ("BBC", 0.9),
        ("دانشگاه صنعتی شریف", 0.3),
    )
    page = open_page(spanferry.report([pair]).html())
    source, target = page.locator(".examples .sf-text").all()
    assert (source.get_attribute("dir"), target.get_attribute("dir")) == ("ltr", "rtl")
    first_box, second_box = (element.bounding_box() for element in target.locator("span").all())
    assert second_box["x"] + second_box["width"] < first_box["x"]
    caption_box = target.locator("sub").last.bounding_box()
    assert caption_box["x"] + caption_box["width"] == pytest.approx(
        second_box["x"] + second_box["width"], abs=1
    )
    assert read_examples(page, "Confidence 0.3–0.4")[1][0] == pair.text


def test_captions_of_overlapping_spans_do_not_overlap(open_page):
    text = "the man who sold the farm that fed the town left"
    event_record = make_event_record(
        text,
        sold={"agent": "the man", "patient": "the farm that fed the town"},
        fed={"agent": "the farm", "patient": "the town"},
        left={"agent": "the man who sold the farm that fed the town"},
    )
    page = open_page(f"<div style='width: 14em'>{event_record._repr_html_()}</div>")
    rendered_text, annotations = page.locator(".sf-text").evaluate(READ_ANNOTATIONS_SCRIPT)
    assert rendered_text == text
    assert {caption: words for _, caption, words in annotations} == {
        "act 1": "sold",
        "agent of 1": "the man",
        "patient of 1": "the farm that fed the town",
        "act 2": "fed",
        "agent of 2": "the farm",
        "patient of 2": "the town",
        "act 3": "left",
        "agent of 3": "the man who sold the farm that fed the town",
    }
    for first_box, second_box in combinations(
        [caption_element.bounding_box() for caption_element in page.locator("sub").all()], 2
    ):
        assert any(
            first_box[axis] + first_box[size] <= second_box[axis]
            or second_box[axis] + second_box[size] <= first_box[axis]
            for axis, size in AXES
        )


def test_events_appear_in_dataset_and_error_reports(open_page):
    target_phrases = {
        words: translation for words, translation in TARGET_PHRASES.items() if words != "sold"
    }
    projected = [make_event_projection(ENGLISH_RECORD, GERMAN_RECORD.text, target_phrases)]
    page = open_page(spanferry.report(projected).html())
    assert "1 unplaced" in page.locator("section:has(#dataset-events)").inner_text()
    assert [text for text, _ in read_examples(page, "Events unplaced")] == [
        ENGLISH_RECORD.text,
        GERMAN_RECORD.text,
    ]
    page = open_page(spanferry.report(projected, gold=[GERMAN_RECORD]).html())
    assert [row[:4] for row in get_table_rows(page, ".events")[:2]] == [
        ["events", "2", "1", "1"],
        ["arguments", "4", "2", "2"],
    ]


def test_scores_and_reports_render_in_notebook(open_page, predicted_records, gold_records):
    score, result = (
        spanferry.score(predicted_records, gold_records),
        spanferry.report(predicted_records, gold=gold_records),
    )
    unplaced = make_projected_record(f"[{IMAGE_MARKUP}|PER] came", SCRIPT_MARKUP, (None, 0))
    page = open_page(
        f"<meta charset=utf-8>{score._repr_html_()}{unplaced._repr_html_()}{result._repr_html_()}"
    )
    assert page.locator("tr").nth(4).inner_text().split("\t") == [
        *("all (micro)", "25.00", "25.00", "25.00", "8", "8", "2")
    ]
    assert (
        page.locator(".sf-aside").last.text_content()
        == f"unplaced: PER “{IMAGE_MARKUP}” (not_found)"
    )
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="Errors").click()
    frame.get_by_title("PER split").first.click()
    assert "sheng" in frame.locator("dialog[open] figure").inner_text()
    frame.get_by_role("button", name="Close").click()
    assert not frame.locator("dialog").is_visible()


def test_page_size_limit_omits_examples_but_not_counts(monkeypatch):
    filler = " ".join(["a long text"] * 500)
    gold = [parse_record(f"{filler} [N{index}|L{index % 3}] {filler}") for index in range(40)]
    result = spanferry.report([Record(record.text) for record in gold], gold=gold)
    full_html = result.html()
    assert full_html.count("<mark>N") == full_html.count("<figure>") > 30
    assert len(full_html) < 10 * len(filler) * 2  # 40 untruncated texts would be four times as long
    monkeypatch.setattr(report_page, "MAX_PAGE_BYTES", len(full_html) - 12_000)
    assert len(full_html) - 12_000 < len(result.html()) < len(full_html) - 6_000
    assert result.systems[0].kinds["missed"] == 40
