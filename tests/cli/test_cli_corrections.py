"""Files that replace a part of the analysis, and the selection of levels and labels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from msaf_scluster import Structure, analyze, api
from msaf_scluster.formats.reading import read_reference

CORRECTED_LAB = "0\t10\tIntro\n10\t30\tVerse\n30\t50\tChorus\n50\t64\tVerse\n"


@pytest.fixture(autouse=True)
def _song(add_song):
    add_song("song.wav", 64)
    Path("corrected.lab").write_text(CORRECTED_LAB)


def parse_labels(text):
    return [line.split("\t")[2] for line in text.splitlines()]


@pytest.mark.slow
def test_corrected_sections_are_used_in_every_output(run_cli):
    assert run_cli("segment song.wav --sections corrected.lab -o a.lab").status == 0
    level = read_reference("a.lab")
    assert level.times.tolist() == [0, 10, 30, 50, 64]
    assert level.names == ["Intro", "Verse", "Chorus", "Verse"]
    result = run_cli("segment song.wav --sections corrected.lab --labels functions -f lab")
    assert [label.split()[0].lower() for label in parse_labels(result.out)] == ["intro", "verse", "chorus", "verse"]
    run_cli("segment song.wav --sections corrected.lab --labels functions -f lab -o out/")
    assert Path("out/song.lab").read_text() == result.out
    assert run_cli("view song.wav --sections corrected.lab -o a.html").status == 0
    analyze("song.wav").with_sections("corrected.lab").save("expected.html")
    assert Path("a.html").read_bytes() == Path("expected.html").read_bytes()


@pytest.mark.slow
def test_directory_result_is_redone_when_labels_or_corrections_change(run_cli):
    line = "segment song.wav --sections corrected.lab -f lab -o out/"
    run_cli(line)
    assert run_cli(line).err.startswith("0 songs done")
    assert run_cli(f"{line} --labels functions").err.startswith("1 song done")
    Path("corrected.lab").write_text("0\t64\tChorus\n")
    run_cli(f"{line} --labels functions")
    assert parse_labels(Path("out/song.lab").read_text()) == ["chorus"]


@pytest.mark.slow
def test_saved_structure_replaces_the_analysis(run_cli, add_song, monkeypatch):
    structure = analyze("song.wav", method="paper")
    replace(structure, named_levels={"parts": 1, "sections": 2, "phrases": 5}).save("saved.json")
    structure.save("expected.lab", level=5)
    expected = Path("expected.lab").read_text()
    monkeypatch.setattr(api, "analyze", None)
    assert run_cli("segment song.wav --sections saved.json --level Phrases -f lab").out == expected
    assert run_cli("segment saved.json --level phrases -f lab").out == expected
    corrected = run_cli("segment saved.json --sections corrected.lab -f lab").out
    assert parse_labels(corrected) == parse_labels(CORRECTED_LAB)
    assert run_cli("view song.wav --sections saved.json -o a.html").status == 0
    expected_errors = {
        "segment song.wav --sections saved.json --types 3": "--types would have no effect",
        "segment song.wav --sections saved.json --beats-per-bar 3": "--beats-per-bar would have no effect",
        "segment saved.json --labels functions": "has no functions",
        "view saved.json": "--sections saved.json",
    }
    for line, message in expected_errors.items():
        assert message in run_cli(line).err


@pytest.mark.slow
@pytest.mark.parametrize(("extra_seconds", "expected_status"), [(1.5, 0), (3, 1)])
def test_all_outputs_share_one_duration_tolerance(run_cli, extra_seconds, expected_status):
    samples, sample_rate = soundfile.read("song.wav")
    analyze(samples[: 4 * sample_rate], sr=sample_rate).save("saved.json")
    soundfile.write("longer.wav", samples[: round((4 + extra_seconds) * sample_rate)], sample_rate)
    for line in ("segment -o a.lab", "view -o a.html"):
        result = run_cli(f"{line} longer.wav --sections saved.json")
        assert result.status == expected_status
        assert ("longer.wav lasts 7.0 s" in result.err) == bool(expected_status)


@pytest.mark.slow
def test_bar_positions_of_a_beat_file_are_kept(run_cli):
    times = np.arange(0.5, 64, 0.5)
    Path("beats.txt").write_text("".join(f"{time}\t{(index + 1) % 3 + 1}\n" for index, time in enumerate(times)))
    run_cli("segment song.wav --beats beats.txt -o a.json")
    assert Structure.load("a.json").downbeats.tolist() == pytest.approx(times[2::3])


def test_truncated_file_gives_one_warning(run_cli):
    content = Path("song.wav").read_bytes()
    Path("song.wav").write_bytes(content[: len(content) // 8])
    warning, status = run_cli("view song.wav -o a.html").err.splitlines()
    assert all(text in warning for text in ("warning: song.wav: ", "8.0 s", "64.0 s"))
    assert status == "Wrote a.html"
    result = run_cli("segment . -o all.jsonl")
    assert result.status == 0
    assert result.err.count("warning: ") == 1
    assert json.loads(Path("all.jsonl").read_text())["duration"] == pytest.approx(8, abs=0.01)
