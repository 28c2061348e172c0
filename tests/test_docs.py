"""The manual's commands run, its links resolve, and the reference is up to date."""

import re
import runpy
import shlex
import shutil
import signal
import subprocess
import threading
import urllib.request
from pathlib import Path

import pytest

from support.cli import start_cli

REPOSITORY_DIRECTORY = Path(__file__).parent.parent
PAGE_PATHS = [
    *REPOSITORY_DIRECTORY.glob("*.md"),
    *REPOSITORY_DIRECTORY.glob("examples/*.md"),
    *REPOSITORY_DIRECTORY.glob("docs/**/*.md"),
]
NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_guide_command(line, directory):
    """Run one line of a guide. A review server is stopped with SIGINT, as a user would stop it."""
    program, *arguments = shlex.split(line, comments=True)
    assert program == "spanferry"
    is_server = " review serve " in line
    arguments += ["--no-browser", "--port", "0"] * is_server
    with start_cli("", *arguments, cwd=directory, stderr=subprocess.STDOUT) as process:
        timeout_timer, output = threading.Timer(300, process.kill), ""
        timeout_timer.start()
        for output_line in process.stdout:
            output += output_line
            if is_server and output_line.startswith("Open "):
                # A background job ignores SIGINT until the server installs its handler, so
                # wait for a response first.
                NO_PROXY_OPENER.open(re.search(r"http://\S+/", output_line)[0]).close()
                process.send_signal(signal.SIGINT)
        timeout_timer.cancel()
    assert (process.returncode, "Traceback" in output) == (0, False), f"{line}\n{output}"


@pytest.mark.model
@pytest.mark.slow
@pytest.mark.parametrize(
    "guide", sorted(REPOSITORY_DIRECTORY.glob("docs/guides/*.md")), ids=lambda path: path.stem
)
def test_guide_commands_succeed(guide, examples_directory, tmp_path):
    shutil.copytree(examples_directory, tmp_path / "examples")
    blocks = [
        code
        for language, code in CODE_BLOCK_PATTERN.findall(guide.read_text("utf-8"))
        if language == "sh"
    ]
    lines = [line for block in blocks for line in block.splitlines()]
    assert len(lines) > 5
    for line in lines:
        run_guide_command(line, tmp_path)
    assert all((tmp_path / name).exists() for name in re.findall(r" -o (\S+)", " ".join(lines)))


@pytest.mark.parametrize("file_name", ["commands.md", "api.md", "errors.md"])
def test_reference_is_up_to_date(file_name):
    render_page = runpy.run_path(REPOSITORY_DIRECTORY / "scripts" / "reference.py")["PAGES"][
        file_name
    ]
    actual = (REPOSITORY_DIRECTORY / "docs" / "reference" / file_name).read_text("utf-8")
    assert actual == render_page(), "run: python scripts/reference.py"


def get_anchors(page_path):
    headings = re.findall(
        r"^#+ (.*)", CODE_BLOCK_PATTERN.sub("", page_path.read_text("utf-8")), re.MULTILINE
    )
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve():
    broken_links = []
    for page_path in PAGE_PATHS:
        prose = re.sub(r"`[^`\n]*`", "", CODE_BLOCK_PATTERN.sub("", page_path.read_text("utf-8")))
        for file_name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page_path.parent / file_name if file_name else page_path
            if not target.exists() or (anchor and anchor not in get_anchors(target)):
                broken_links.append(f"{page_path.name}: {file_name}#{anchor}")
    assert broken_links == []
