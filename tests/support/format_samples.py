"""Small helpers and generated records for the tests of file formats."""

import json

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from spanferry import Record, Span
from spanferry.text.tokens import join_words

quick_settings = settings(
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

EDGE_CASE_WORDS = [
    *("#", "#MeToo", "O", "B-day", "=1+1", "<script>", "'; DROP", '"', "1", "2.5", "_", "-"),
    *(
        "Ada",
        "Legọs",
        "Lego\u0323s",
        "می\u200cرود",
        "北京",
        "😀",
        "a\u2028b",
        "a\u0085b",
        "x\ufeffy",
    ),
]
LABELS = ["PER", "creative-work", "weather/attribute", "O"]
LABEL_STUDIO_CONFIG = """<View><Labels name="label" toName="text">
<Label value="PER"/><Label value="LOC"/>
</Labels><Text name="text" value="$text"/></View>"""


def write_file(directory, name, content):
    """Write `content` (text, bytes or a list of JSON objects), and return the path."""
    if isinstance(content, list):
        content = "".join(json.dumps(item) + "\n" for item in content)
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def get_mentions_by_record(records):
    """Return each record's spans as (text, label)."""
    return [[(record.text_of(span), span.label) for span in record.spans] for record in records]


def make_tokenized_record(text, *spans, **fields):
    """Return a record tokenized at spaces; each span is (start token, stop token, label)."""
    text, tokens = join_words(text.split(" ") if isinstance(text, str) else text)
    char_spans = tuple(
        Span(tokens[start][0], tokens[stop - 1][1], label) for start, stop, label in spans
    )
    return Record(text, tokens, char_spans, **fields)


@st.composite
def flat_records(draw):
    """Draw a record of edge-case words whose spans cover whole tokens and do not overlap."""
    words = draw(st.lists(st.sampled_from(EDGE_CASE_WORDS), min_size=1, max_size=8))
    spans, start = [], 0
    while start < len(words):
        stop = min(len(words), start + draw(st.integers(1, 3)))
        if label := draw(st.sampled_from([None, None, *LABELS])):
            spans.append((start, stop, label))
        start = stop
    return make_tokenized_record(words, *spans)


@st.composite
def arbitrary_records(draw):
    """Draw a record of any text, whose spans may nest, overlap and split words."""
    letters = st.sampled_from('ab \n\r\t😀𝒜ọ\u0323\u2028"\\<&=') | st.characters(codec="utf-8")
    text = draw(st.text(letters, min_size=1, max_size=20))
    boundaries = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(
        sorted
    )
    spans = [
        Span(*pair, draw(st.sampled_from(LABELS)))
        for pair in draw(st.lists(boundaries, max_size=4))
    ]
    return Record(text, spans=tuple(spans))
