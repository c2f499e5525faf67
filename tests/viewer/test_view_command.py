"""The ``view`` command and its page cache."""

import io
import os
import stat
import webbrowser
from pathlib import Path

import numpy as np
import platformdirs
import pytest
import soundfile

from msaf_scluster import cli
from msaf_scluster.viewer import page_cache


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """The directory of cached pages, redirected into the test's temporary directory."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name, **_: tmp_path / "cache" / name)
    return tmp_path / "cache" / "msaf-scluster" / "pages"


@pytest.fixture
def opened_paths(monkeypatch):
    """The files that the command asks the browser to open."""
    paths = []

    def record_path(uri):
        paths.append(Path.from_uri(uri))
        return True

    monkeypatch.setattr(webbrowser, "open", record_path)
    return paths


def write_tone(path, frequency=440):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, 0.5 * np.sin(2 * np.pi * frequency * np.arange(16000) / 8000), 8000)
    return str(path)


def test_view_keeps_one_private_page_per_recording(tmp_path, cache_directory, opened_paths):
    first = write_tone(tmp_path / "a" / "song.wav")
    second = write_tone(tmp_path / "b" / "song.wav", 330)
    for audio in (first, second, first):
        assert cli.run_command(["view", audio]) == 0
    assert opened_paths[0] == opened_paths[2] != opened_paths[1]
    assert set(cache_directory.iterdir()) == set(opened_paths)
    assert b"song.wav" in opened_paths[0].read_bytes()
    assert stat.S_IMODE(cache_directory.stat().st_mode) == 0o700
    assert stat.S_IMODE(opened_paths[0].stat().st_mode) == 0o600


@pytest.mark.parametrize(("max_bytes", "expected_names"), [(400, "abcd"), (250, "cd"), (10, "d")])
def test_cache_evicts_oldest_pages_and_never_the_new_one(cache_directory, monkeypatch, max_bytes, expected_names):
    monkeypatch.setattr(page_cache, "MAX_CACHE_BYTES", max_bytes)
    for timestamp, name in enumerate("abcd"):
        with page_cache.reserve_cached_page(name) as path:
            path.write_bytes(bytes(100))
            os.utime(path, (timestamp, timestamp))
    assert sorted(path.stem for path in cache_directory.iterdir()) == list(expected_names)


def test_view_of_standard_input_uses_the_page_of_the_same_file(tmp_path, cache_directory, opened_paths, monkeypatch):
    audio = write_tone(tmp_path / "song.wav")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path(audio).read_bytes())))
    assert cli.run_command(["view", "-"]) == cli.run_command(["view", audio]) == 0
    assert opened_paths == [*cache_directory.iterdir()] * 2


def test_view_replaces_a_recording_only_with_force(tmp_path):
    output = Path(write_tone(tmp_path / "other.wav", 330)).rename(tmp_path / "master")
    original = output.read_bytes()
    arguments = ["view", write_tone(tmp_path / "song.wav"), "-o", str(output)]
    assert cli.run_command(arguments) != 0
    assert output.read_bytes() == original
    assert cli.run_command([*arguments, "--force"]) == 0
    assert output.read_bytes().startswith(b"<!doctype html>")
