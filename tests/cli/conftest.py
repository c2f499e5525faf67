"""Fixtures for running commands on generated recordings."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import soundfile

from msaf_scluster import cli, demo


@pytest.fixture(scope="session")
def recording_directory(tmp_path_factory):
    """A directory with 64.wav (the form ABAB) and its first seconds as 4.wav, 5.wav and 6.wav."""
    directory = tmp_path_factory.mktemp("recordings")
    samples, _ = demo.synthesise("ABAB")
    for seconds in (4, 5, 6, 64):
        soundfile.write(directory / f"{seconds}.wav", samples[: seconds * demo.SAMPLE_RATE], demo.SAMPLE_RATE)
    return directory


@pytest.fixture
def add_song(recording_directory, tmp_path, monkeypatch):
    """Change to an empty directory. The function copies the recording of a duration in seconds to a path in it."""
    monkeypatch.chdir(tmp_path)

    def copy_recording(path, seconds):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(recording_directory / f"{seconds}.wav", path))

    return copy_recording


@pytest.fixture
def run_cli(capsys, in_process_workers):
    """Run a command line and its jobs in this process. test_cli_processes.py covers real workers."""

    def run_command_line(line, *arguments):
        status = cli.run_command([*line.split(), *arguments])
        output = capsys.readouterr()
        return SimpleNamespace(status=status, out=output.out, err=output.err)

    return run_command_line
