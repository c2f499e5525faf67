"""Cue sheets and WebVTT chapters, as other programs read them."""

import html
from dataclasses import replace

import av
import numpy as np
import pytest

from msaf_scluster import InputError, Level, Structure

SPECIAL_LABEL = 'Припев "2" --> <b>&\n'


def test_cue_sheet_of_an_array_has_a_default_file_name(demo_structure, tmp_path):
    demo_structure.save(tmp_path / ".partial", "cue")
    assert 'FILE "song.wav" WAVE' in (tmp_path / ".partial").read_text()


def test_cue_sheet_has_a_relative_path_and_times_in_frames(demo_structure, tmp_path):
    level = Level.from_names([0, 61.52, 96], ["A", SPECIAL_LABEL])
    (tmp_path / "results").mkdir()
    replace(demo_structure, audio=tmp_path / "a song.mp3").with_sections(level).save(tmp_path / "results/song.cue")
    assert (tmp_path / "results/song.cue").read_text("utf-8").splitlines() == [
        'TITLE "a song"',
        'FILE "../a song.mp3" MP3',
        "  TRACK 01 AUDIO",
        '    TITLE "A"',
        "    INDEX 01 00:00:00",
        "  TRACK 02 AUDIO",
        "    TITLE \"Припев '2' --> <b>&\ufffd\"",
        "    INDEX 01 01:01:39",
    ]


@pytest.mark.parametrize("name", ['12" mix.wav', '12"/mix.wav', "two\nlines.wav", "\udce9.wav"])
def test_cue_sheet_refuses_a_path_that_it_cannot_represent(demo_structure, tmp_path, name):
    with pytest.raises(InputError, match="a cue sheet cannot refer to"):
        replace(demo_structure, audio=tmp_path / name).save(tmp_path / "song.cue")
    assert not any(tmp_path.iterdir())


def test_cue_sheet_refuses_more_than_99_tracks(demo_structure, tmp_path):
    level = Level(np.linspace(0, 96, 101), np.arange(100))
    with pytest.raises(InputError, match="holds 99 tracks, and this level has 100"):
        replace(demo_structure, levels=(level,), best_index=0, named_levels={}).save(tmp_path / "song.cue")


def test_cue_sheet_of_a_loaded_structure_names_the_original_audio(demo_structure, tmp_path):
    replace(demo_structure, audio=tmp_path / "Été.mp3").save(tmp_path / "first.json")
    Structure.load(tmp_path / "first.json").save(tmp_path / "second.cue")
    assert 'FILE "Été.mp3" MP3' in (tmp_path / "second.cue").read_text("utf-8")


def test_ffmpeg_reads_the_chapters(demo_structure, tmp_path):
    demo_structure.with_sections(Level.from_names([0, 61.5204, 96], ["A", SPECIAL_LABEL])).save(tmp_path / "song.vtt")
    with av.open(tmp_path / "song.vtt") as file:
        cues = [(cue.pts, cue.duration, bytes(cue).decode()) for cue in file.demux() if cue.size]
    assert [cue[:2] for cue in cues] == [(0, 61520), (61520, 34480)]
    assert "<" not in cues[1][2]
    assert html.unescape(cues[1][2]) == SPECIAL_LABEL.replace("\n", "\ufffd")
