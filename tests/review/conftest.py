"""Clients for the review service, in-process and through a real server process."""

import json
import re
import signal
import threading
import urllib.request
import uuid
from contextlib import ExitStack, closing

import msgspec
import pytest

from spanferry.formats import ReadOptions
from spanferry.lexicon.table.storage import LexiconFile
from spanferry.review import messages
from spanferry.review.index import ReviewIndex
from spanferry.review.lexicon_writer import LexiconWriter
from spanferry.review.paths import ReviewPaths
from spanferry.review.queues import order_items
from spanferry.review.service import ReviewService
from spanferry.review.store import DecisionStore
from spanferry.review.worklist import Worklist
from support.cli import start_cli

NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
STARTUP_TIMEOUT_SECONDS = 300


class ReviewServerProcess:
    """A running `spanferry review serve` process, and an HTTP client for it."""

    def __init__(self, process):
        self.process = process
        watchdog = threading.Timer(STARTUP_TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        self.log = ""
        while "Open " not in self.log and (line := process.stderr.readline()):
            self.log += line
        watchdog.cancel()
        url_match = re.search(r"http://\S+:(\d+)/(\S*)", self.log)
        assert url_match, self.log
        self.port, self.query = int(url_match[1]), url_match[2]
        self.url = f"http://127.0.0.1:{self.port}/"

    def call_api(self, endpoint, **fields):
        body = json.dumps({"reviewer": "A", **fields}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}api/{endpoint}", body, headers)
        with NO_PROXY_OPENER.open(request) as response:
            return json.load(response)

    def stop(self):
        """Interrupt the server, and return its parsed `--json` result."""
        self.process.send_signal(signal.SIGINT)
        stdout, stderr = self.process.communicate()
        assert self.process.returncode == 0, stderr
        return json.loads(stdout)

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def start_review_server():
    with ExitStack() as stack:

        def start_server(path, *options):
            command = start_cli("review serve --no-browser --json --port 0", path, *options)
            return ReviewServerProcess(stack.enter_context(command))

        yield start_server


class ReviewClient:
    """One reviewer's client, which calls a `ReviewService` directly instead of over HTTP."""

    def __init__(
        self, service: ReviewService, lexicon_writer: LexiconWriter, reviewer: str
    ) -> None:
        self.service, self.lexicon_writer, self.reviewer = service, lexicon_writer, reviewer

    def _create_request(self, request_type, **fields):
        return msgspec.convert({"reviewer": self.reviewer, **fields}, request_type)

    def get_item_response(self, **fields):
        return self.service.get_item(self._create_request(messages.ItemRequest, **fields))

    def submit_answer(
        self,
        verdict="placed",
        phrase=None,
        label=None,
        *,
        item=None,
        action_token=None,
        is_addition=False,
    ):
        """Answer `item`, by default the next one, and return the propagation preview.

        A "placed" answer selects the first occurrence of `phrase`, or else the proposed range.
        """
        item = item or self.get_item_response().item
        labeled_range = None
        if verdict == "placed":
            start = item.text.index(phrase) if phrase else item.span.labeled_range[0]
            end = start + len(phrase) if phrase else item.span.labeled_range[1]
            labeled_range = start, end, label or item.span.label
        self.action_token = action_token or uuid.uuid4().hex
        request = self._create_request(
            messages.AnswerRequest,
            action_token=self.action_token,
            pair_key=item.pair_key,
            item_key=item.span.key,
            answer={"verdict": verdict, "labeled_range": labeled_range},
            is_addition=is_addition,
        )
        return self.service.submit_answer(request)

    def propagate_decision(self, *excluded_ids):
        request = self._create_request(
            messages.PropagationRequest, action_token=self.action_token, excluded_ids=excluded_ids
        )
        return self.service.propagate_decision(request)

    def undo_last_action(self):
        return self.service.undo_last_action(self._create_request(messages.ReviewerRequest))

    def preview_propagation(self, offset):
        return self.service.preview_propagation(
            self._create_request(
                messages.PageRequest, action_token=self.action_token, offset=offset
            )
        )

    def count_undecided_entries(self):
        request = self._create_request(messages.PageRequest)
        return self.service.list_lexicon_entries(request).total_count

    def submit_lexicon_edit(self, edit):
        self.service.submit_lexicon_edit(
            messages.LexiconEditRequest(
                reviewer=self.reviewer, action_token=uuid.uuid4().hex, edit=edit
            )
        )

    def flush_lexicon(self):
        self.lexicon_writer.flush()

    def read_lexicon(self):
        return self.lexicon_writer.read_lexicon()


@pytest.fixture
def create_reviewer():
    with ExitStack() as stack:

        def create_client(path, reviewer="A", queue="gain", budget=None):
            paths = ReviewPaths(path, None)
            index = stack.enter_context(closing(ReviewIndex(path, ReadOptions(), paths.store)))
            store = stack.enter_context(closing(DecisionStore(paths.store, create=True)))
            worklist = Worklist(index, store, queue, order_items(index.item_table, queue), budget)
            lexicon_writer = LexiconWriter(paths.store, LexiconFile(paths.lexicon))
            stack.callback(lexicon_writer.flush)
            config = messages.SessionConfig(
                path.name, paths.lexicon.name, queue, reviewer, index.labels, []
            )
            service = ReviewService(config, index, store, worklist, lexicon_writer)
            return ReviewClient(service, lexicon_writer, reviewer)

        yield create_client
