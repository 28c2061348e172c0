"""Markers, isolation from the user's caches, and the fixtures that several packages use."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import spanferry
from spanferry.execution.cache_directory import get_cache_directory
from support.isolation import format_missing_marker, isolate_test, link_default_models

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]
# A test that uses one of these fixtures, even indirectly, gets the marker.
MARKER_BY_FIXTURE = {
    "projector": "model",
    "browser": "browser",
    "ray_cluster": "ray",
    "start_review_server": "slow",
    "run_script": "slow",
    "fast_training_result": "slow",
    "finetune_training_result": "slow",
    "pretraining_result": "slow",
    "bilingual_encoder": "slow",
}
CACHE_ROOT_KEY = pytest.StashKey[Path]()


def pytest_configure(config):
    if config.getoption("numprocesses", None):
        # Workers inherit these. Competing torch threads can slow a test down twentyfold.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")
    directory = tempfile.TemporaryDirectory(prefix="spanferry-tests-")
    config.add_cleanup(directory.cleanup)
    config.stash[CACHE_ROOT_KEY] = Path(directory.name)


def pytest_itemcollected(item):
    for fixture_name in MARKER_BY_FIXTURE.keys() & item.fixturenames:
        item.add_marker(MARKER_BY_FIXTURE[fixture_name])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook, unlike an autouse fixture, also covers fixtures with a module or session scope."""
    markers = {marker.name for marker in item.iter_markers()}
    with isolate_test(markers, item.config.stash[CACHE_ROOT_KEY]):
        return (yield)


def pytest_runtest_setup(item):
    if item.get_closest_marker("model"):
        link_default_models(get_cache_directory())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Explain the failure of a subprocess that could not reach the hub."""
    report = yield
    is_offline = not item.get_closest_marker("model")
    if report.failed and is_offline and "Hugging Face" in report.longreprtext:
        report.sections.append(("marker", format_missing_marker("may use a hub model", "model")))
    return report


@pytest.fixture(scope="session")
def projector():
    """The projector with the default model. The first run on a machine downloads the model."""
    return spanferry.Projector()


@pytest.fixture(scope="session")
def examples_directory():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Make `tmp_path` the current directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "Install Chromium (scripts/setup does on Debian), or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGUMENTS)
