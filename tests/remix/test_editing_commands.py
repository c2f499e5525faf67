"""The commands `cut` and `remix`."""

import io
import sys
from pathlib import Path

import pytest
import soundfile

from msaf_scluster import cli


@pytest.fixture
def run_editing(song, tmp_path, monkeypatch):
    """Run a command on song.wav with its saved structure, in a temporary directory."""
    monkeypatch.chdir(tmp_path)
    soundfile.write("song.wav", song.audio, song.sr)
    song.save("song.json")
    return lambda name, *options: cli.run_command([name, "song.wav", "--sections", "song.json", *options])


def test_commands_write_and_describe_outputs(run_editing, tmp_path, capsys):
    assert run_editing("cut", "-o", "clips/") == 0
    assert sorted(clip.name for clip in (tmp_path / "clips").iterdir())[-2:] == ["05-C-bridge.wav", "06-B-chorus.wav"]
    assert run_editing("cut", "--highlight", "15", "-o", "preview.flac") == 0
    assert "from 0:48.00 to 1:03.00" in capsys.readouterr().err
    assert run_editing("remix", "--length", "64", "-o", "short.wav") == 0
    assert capsys.readouterr().out == "0:16.00  skips from 0:16.00 (chorus) to 0:48.00 (chorus)\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["cut", "-o", "clips.wav"], "-o must name a directory"),
        (["cut", "--highlight", "9", "-o", "-"], "not written to standard output"),
        (["cut", "-o", "clips", "-f", "lab"], "format must be one of wav"),
        (["cut", "--highlight", "9", "-o", "preview.m4a"], "must end in one of .wav"),
        (["remix", "--length", "60", "-o", "song.wav"], "is an input"),
        (["remix", "--length", "1e9", "-o", "long.wav"], "up to 43200"),
    ],
)
def test_invalid_command_writes_nothing(run_editing, tmp_path, capsys, arguments, cause):
    assert run_editing(*arguments) == 1
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["song.json", "song.wav"]


@pytest.mark.slow
def test_cut_mirrors_directory_and_resumes(song, tmp_path, capsys):
    (tmp_path / "music/album").mkdir(parents=True)
    soundfile.write(tmp_path / "music/album/one.flac", song.audio[: 40 * song.sr], song.sr)
    arguments = ["cut", str(tmp_path / "music"), "-o", str(tmp_path / "out"), "-j", "1"]
    for options in ([], ["--highlight", "5"], []):
        assert cli.run_command([*arguments, *options]) == 0
    assert "1 already up to date" in capsys.readouterr().err
    assert sum(soundfile.info(clip).frames for clip in (tmp_path / "out/album/one").iterdir()) == 40 * song.sr
    assert soundfile.info(tmp_path / "out/album/one.highlight.wav").duration == 5


@pytest.mark.parametrize(
    "arguments", [["cut", "--highlight", "5", "-o", "master.wav"], ["remix", "--length", "20", "-o", "master.wav"]]
)
def test_existing_recording_requires_force(run_editing, song, capsys, arguments):
    soundfile.write("master.wav", song.audio[:99], song.sr)
    assert run_editing(*arguments) == 1
    assert "--force" in capsys.readouterr().err
    assert soundfile.info("master.wav").frames == 99
    assert run_editing(*arguments, "--force") == 0
    assert run_editing(*arguments) == 0


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["cut", "--highlight", "5"], ["remix", "--length", "20"]])
def test_standard_input_can_be_processed_twice(run_editing, monkeypatch, arguments):
    for _ in range(2):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("song.wav").read_bytes())))
        assert cli.run_command([*arguments, "-", "--sections", "song.json", "-o", "output.flac"]) == 0
    assert soundfile.info("output.flac").duration == pytest.approx(float(arguments[-1]))
