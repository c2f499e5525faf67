"""Results that earlier releases wrote.

Each directory in data/ is the output of that release for the songs of `write_sawtooth`:

    segment music -o results -f lab
    segment music -o all.csv                       (from 0.2.0)
    cut music -o clips -f flac                     (from 0.2.0)
    cut music -o clips -f flac --highlight 0.5     (from 0.2.0)
"""

import json
import shutil
import wave
from pathlib import Path

import pytest

from msaf_scluster.batch.job_config import JobConfig

DATA_DIRECTORY = Path(__file__).parent / "data"
COMMANDS = [
    ("0.1.0", "segment music -o results -f lab", "results/a.lab"),
    ("0.2.0", "segment music -o results -f lab", "results/a.lab"),
    ("0.2.0", "cut music -o clips -f flac", "clips/a/01-A.flac"),
    ("0.2.0", "cut music -o clips -f flac --highlight 0.5", "clips/a.highlight.flac"),
    ("0.2.0", "segment music -o all.csv", "all.csv"),
]


def write_sawtooth(path, seconds):
    """Write a recording whose bytes, and so whose digest, depend on no library."""
    with wave.open(path, "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(bytes(8 * index % 256 for index in range(8000 * seconds)))


def list_names():
    """Return the visible names in the working directory and in its subdirectories, but not those of clips."""
    return {path for path in [*Path().glob("*"), *Path().glob("*/*")] if ".msaf-scluster" not in path.parts}


@pytest.fixture
def restore_release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("music").mkdir()
    write_sawtooth("music/a.wav", 1)
    write_sawtooth("music/b.wav", 2)
    return lambda version: shutil.copytree(DATA_DIRECTORY / f"v{version}", ".", dirs_exist_ok=True)


@pytest.mark.parametrize(("version", "line", "result_path"), COMMANDS)
def test_unedited_results_are_redone_under_their_names(restore_release, run_cli, version, line, result_path):
    restore_release(version)
    expected_names = list_names()
    assert run_cli(line).err.startswith("2 songs done, 0 already up to date, 0 failed")
    assert list_names() == expected_names
    assert run_cli(line).err.startswith("0 songs done, 2 already")


@pytest.mark.parametrize(("version", "line", "result_path"), COMMANDS)
def test_edited_results_are_kept(restore_release, run_cli, version, line, result_path):
    restore_release(version)
    Path(result_path).write_text("edited")
    run_cli(line)
    assert Path(result_path).read_text() == "edited"


@pytest.mark.parametrize("line", [line for version, line, _ in COMMANDS if version == "0.2.0"])
def test_stored_keys_and_writer_names_still_match(restore_release, run_cli, monkeypatch, line):
    restore_release("0.2.0")
    stored_entry = json.loads(Path(".msaf-scluster/all_csv-rows").read_text().splitlines()[0])
    monkeypatch.setattr(JobConfig, "compute_fingerprint", lambda _: stored_entry["recipe"])
    assert run_cli(line).err.startswith("0 songs done, 2 already")


def test_stored_clips_are_not_treated_as_songs(restore_release, run_cli):
    restore_release("0.2.0")
    assert "no audio files found" in run_cli("segment clips").err


@pytest.mark.parametrize("is_begun", [False, True], ids=["reserved", "failed during the write"])
def test_incomplete_record_of_0_1_protects_an_existing_file(restore_release, run_cli, is_begun):
    restore_release("0.1.0")
    record_path = Path("results/.msaf-scluster/a_lab")
    record = dict.fromkeys(json.loads(record_path.read_text()), "") | {"song": "../music/a.wav", "begun": is_begun}
    record_path.write_text(json.dumps(record))
    if not is_begun:
        Path("results/a.lab").unlink()
    assert run_cli("segment music -o results -f lab").status == 0
    assert Path("results/a.lab").exists()
    assert Path("results/a.wav.lab").exists() == is_begun
