"""The documentation: its examples run, its links resolve, and the API reference covers the public names.

The `python` and `sh` blocks of a page run in order, in a directory with song.mp3, music/, dataset/ and config.py.
"""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.relative_to(ROOT).as_posix(): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
CODE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def build_script(page):
    """Join a page's blocks into one script, so that a block can use the names and files of earlier ones."""
    return "\n".join(
        code if language == "python" else f"__import__('subprocess').run(['bash', '-euc', {code!r}], check=True)"
        for language, code in CODE_BLOCK.findall(page.read_text("utf-8"))
    )


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading).replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory, add_track):
    directory = tmp_path_factory.mktemp("example_inputs")
    (directory / "music" / "album").mkdir(parents=True)
    first_track = add_track(directory / "dataset", "first.mp3", "ABABCB")
    second_track = add_track(directory / "dataset", "second.mp3", "ABA")
    shutil.copy(first_track, directory / "song.mp3")
    for name in ("music/one.mp3", "music/album/two.mp3"):
        shutil.copy(second_track, directory / name)
    shutil.copy(ROOT / "config.py", directory)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if build_script(page)])
def test_examples_run(name, example_inputs, tmp_path):
    directory = shutil.copytree(example_inputs, tmp_path / "examples")
    search_path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    # A script passed with -c is not run again by worker processes that import the main module.
    command = [sys.executable, "-c", build_script(PAGES[name])]
    environment = os.environ | {"PATH": search_path}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", PAGES)
def test_relative_links_resolve(name):
    page = PAGES[name]
    for file_name, anchor in RELATIVE_LINK.findall(page.read_text("utf-8")):
        target = page.parent / (file_name or page.name)
        assert target.exists(), f"{name} links to {file_name}"
        if anchor:
            assert anchor in list_anchors(target), f"{name} links to {file_name}#{anchor}"


@pytest.mark.slow
def test_api_reference_matches_docstrings():
    build_reference = runpy.run_path(ROOT / "docs/build_api_reference.py")["build_reference"]
    assert PAGES["docs/api.md"].read_text("utf-8") == build_reference(), "run docs/build_api_reference.py"
