"""Rekordbox XML, read back with pyrekordbox."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pyrekordbox.rbxml import RekordboxXml

from msaf_scluster import InputError, Level
from msaf_scluster.formats.reading import read_beat_grid
from msaf_scluster.formats.rekordbox import build_track, serialize_library


@pytest.fixture
def tempo_change(demo_structure):
    """A pickup beat and 4/4 at 127.3 bpm, and then 3/4 at 90 bpm."""
    first = 0.25 + np.arange(81) * 60 / 127.3
    second = np.arange(first[-1] + 60 / 127.3, 95.7, 60 / 90)
    return replace(demo_structure, beats=np.append(first, second), downbeats=np.append(first[1::4], second[::3]))


def test_track_has_its_location_grid_and_named_cues(tempo_change, tmp_path):
    audio_path = tmp_path / '12" <mix> & é #1.mp3'
    replace(tempo_change, audio=audio_path).save(tmp_path / "song.xml")
    (track,) = RekordboxXml(tmp_path / "song.xml").get_tracks()
    assert (track.Name, track.TotalTime) == (audio_path.stem, 96)
    assert track.Location.lstrip("/") == str(audio_path).lstrip("/")
    grid = [(tempo.Inizio, tempo.Bpm, tempo.Metro, tempo.Battito) for tempo in track.tempos]
    assert grid == [(0.25, 127.3, "4/4", 4), (38.428, 90, "3/4", 1)]
    assert [mark.Name for mark in track.marks] == ["Verse 1", "Chorus 1", "Verse 2", "Chorus 2", "Bridge", "Chorus 3"]
    assert [(mark.Start, mark.Type, mark.Num) for mark in track.marks] == [(16 * i, "cue", -1) for i in range(6)]


def test_typed_labels_name_the_cues(demo_structure, tmp_path):
    demo_structure.with_sections(Level.from_names([0, 16, 96], ["A", '<Drop> & "x"\0'])).save(tmp_path / "song.xml")
    (track,) = RekordboxXml(tmp_path / "song.xml").get_tracks()
    assert [mark.Name for mark in track.marks] == ["Verse", '<Drop> & "x"\ufffd']


def test_library_lists_every_track_in_a_playlist(demo_structure, paper_structure, tmp_path):
    structures = [replace(demo_structure, audio=tmp_path / "a.mp3"), replace(paper_structure, audio=tmp_path / "b.mp3")]
    tracks = json.loads(json.dumps([build_track(structure) for structure in structures]))
    (tmp_path / "library.xml").write_bytes(serialize_library(tracks))
    library = RekordboxXml(tmp_path / "library.xml")
    assert [(track.Name, len(track.marks)) for track in library.get_tracks()] == [("a", 6), ("b", 5)]
    assert library.get_playlist("msaf-scluster").get_tracks() == [1, 2]
    with pytest.raises(InputError, match="one track, but has 2"):
        read_beat_grid(tmp_path / "library.xml")


@pytest.mark.parametrize("name", ["song.xml", "song.beats", "song.jams", "song.json"])
def test_beats_and_downbeats_read_back(tempo_change, tmp_path, name):
    tempo_change.save(tmp_path / name)
    grid = read_beat_grid(tmp_path / name)
    np.testing.assert_allclose(grid.times, tempo_change.beats, atol=1e-3)
    np.testing.assert_allclose(grid.downbeats, tempo_change.downbeats, atol=1e-3)
