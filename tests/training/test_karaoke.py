"""Labelling songs from their lyrics, and the dataset that is made of them."""

import numpy as np
import pytest
from click.testing import CliRunner

from msaf_scluster import analyze, demo
from msaf_scluster.fine_tuning.tracks import read_track
from msaf_scluster.formats.datasets import find_tracks
from training.__main__ import main
from training.lyrics import find_repeated_syllables, label_sections

SECTION_SECONDS = 16


def make_lyrics(texts):
    """Two syllables a second. Sections with one letter have the same words, and a space has none."""
    times = []
    syllables = []
    for index, text in enumerate(texts):
        if text != " ":
            times += list(SECTION_SECONDS * index + np.arange(0, SECTION_SECONDS, 0.5))
            letters = np.random.default_rng(ord(text)).choice(list("abcdefghiklmnoprstu"), (2 * SECTION_SECONDS, 3))
            syllables += map("".join, letters)
    return np.array(times), syllables


def test_only_distant_repeats_of_words_count():
    times, syllables = make_lyrics("abcb")
    syllables[8:16] = syllables[:8]
    is_repeated = find_repeated_syllables(times, syllables).reshape(4, -1)
    assert is_repeated.mean(axis=1).tolist() == [0, 1, 0, 1]


def test_repeat_is_found_under_another_hyphenation():
    times, syllables = make_lyrics("ab")
    text = "".join(syllables[:16])
    syllables[32:56] = [text[offset : offset + 2] for offset in range(0, len(text), 2)]
    assert np.flatnonzero(find_repeated_syllables(times, syllables)).tolist() == [*range(16), *range(32, 56)]


@pytest.mark.slow
def test_lyrics_decide_which_sections_are_sung():
    structure = analyze(demo.synthesise()[0], sr=demo.SAMPLE_RATE)
    sung = label_sections(structure, *make_lyrics("abcbdb"))
    assert sung.functions == ["verse", "chorus", "verse", "chorus", "bridge", "chorus"]
    assert label_sections(structure, *make_lyrics("abcb b")).functions[4] == "instrumental"


def write_midi(path, texts):
    """Bars of 2 s, with a bass, drums, and a melody wherever there are lyrics."""
    mido = pytest.importorskip("mido")
    events = [(0, mido.Message("program_change", channel=1, program=33))]

    def add_note(time, channel, pitch):
        note_on = mido.Message("note_on", channel=channel, note=pitch, velocity=100)
        events.extend([(time, note_on), (time + 0.45, note_on.copy(velocity=0))])

    def get_root(time):
        roots = [41, 43, 36, 36] if texts[int(time // SECTION_SECONDS)] == "b" else [33, 38, 40, 33]
        return roots[int(time // 2) % 4]

    for beat, time in enumerate(np.arange(0, SECTION_SECONDS * len(texts), 0.5)):
        add_note(time, 9, 38 if beat % 2 else 36)
        add_note(time, 1, get_root(time))
    for index, (time, syllable) in enumerate(zip(*make_lyrics(texts), strict=True)):
        add_note(time, 3, get_root(time) + 24 + [0, 2, 4, 2][index % 4])
        events.append((time, mido.MetaMessage("lyrics", text=syllable)))
    events.sort(key=lambda event: event[0])
    ticks = np.diff([0, *(round(960 * time) for time, _ in events)])
    track = mido.MidiTrack(message.copy(time=int(tick)) for (_, message), tick in zip(events, ticks, strict=True))
    mido.MidiFile(tracks=[track]).save(path)


@pytest.mark.slow
def test_karaoke_command_keeps_only_songs_with_lyrics(tmp_path):
    pytest.importorskip("fluidsynth", exc_type=ImportError)
    directory = tmp_path / "midi" / "Some_Band"
    directory.mkdir(parents=True)
    write_midi(directory / "sung.mid", " abcbdb")
    write_midi(directory / "instrumental.mid", " " * 7)
    (directory / "damaged.mid").write_bytes(b"MThd")
    result = CliRunner().invoke(main, ["karaoke", str(directory.parent), str(tmp_path / "dataset"), "--jobs", "1"])
    assert result.output == "1 of 3 files have usable lyrics\n"
    [track] = map(read_track, find_tracks(tmp_path / "dataset"))
    assert (track.name, track.artist) == ("sung", "Some_Band")
    indices = track.sections.find_section_indices(SECTION_SECONDS * (np.arange(5) + 0.5))
    assert [track.sections.functions[index] for index in indices] == ["intro", "verse", "chorus", "verse", "chorus"]
    np.testing.assert_allclose(np.diff(track.downbeats), 2, atol=0.01)
