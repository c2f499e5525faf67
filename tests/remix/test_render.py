"""The audio of clips, excerpts and remixes."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from msaf_scluster import InputError, Level
from msaf_scluster.audio import decode
from msaf_scluster.remix import render
from msaf_scluster.remix.route import Route

CLIP_STEMS = ["01-A-verse", "02-B-chorus", "03-A-verse", "04-B-chorus", "05-C-bridge", "06-B-chorus"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subtype", "channels", "format"), [("PCM_16", 2, "wav"), ("PCM_24", 6, "flac"), ("FLOAT", 1, "wav")]
)
def test_clips_concatenate_to_song_bit_exactly(song, tmp_path, subtype, channels, format):
    noise = np.random.default_rng(0).uniform(-1.2, 1.2, (96 * 8000, channels))
    soundfile.write(tmp_path / "song.wav", noise, 8000, subtype)
    clips = replace(song, audio=tmp_path / "song.wav", sr=None).cut(tmp_path / "clips", format)
    assert [clip.stem for clip in clips] == CLIP_STEMS
    assert sorted((tmp_path / "clips").iterdir()) == clips
    assert {(info.samplerate, info.subtype, info.frames) for info in map(soundfile.info, clips)} == {
        (8000, subtype, 16 * 8000)
    }
    concatenated = np.concatenate([soundfile.read(clip)[0] for clip in clips])
    assert np.array_equal(concatenated, soundfile.read(tmp_path / "song.wav")[0])


@pytest.mark.parametrize("format", ["mp3", "ogg", "aiff"])
def test_other_formats_keep_length(song, tmp_path, format):
    song.save_highlight(tmp_path / f"preview.{format}", 3)
    assert len(soundfile.read(tmp_path / f"preview.{format}")[0]) == 3 * song.sr


@pytest.mark.slow
def test_mp3_gets_supported_rate_and_channels(song, tmp_path):
    surround = np.broadcast_to(np.resize(song.audio, 96 * 50000), (3, 96 * 50000))
    replace(song, audio=surround, sr=50000).save_highlight(tmp_path / "preview.mp3", 2)
    samples, rate = soundfile.read(tmp_path / "preview.mp3")
    assert (samples.shape, rate) == ((2 * 48000, 2), 48000)


def test_label_cannot_escape_output_directory(song, tmp_path):
    clips = song.with_sections(Level.from_names([0, 16, 96], ["../../a:b", "Chorus 2"])).cut(tmp_path)
    assert [clip.name for clip in clips] == ["01-a-b-verse.wav", "02-Chorus-2.wav"]


def test_clip_name_keeps_combining_marks(song, tmp_path):
    labeled = song.with_sections(Level.from_names([0, 16, 96], ["पहला अंतरा", "ท่อนฮุก"]))
    assert [clip.name for clip in labeled.cut(tmp_path)] == ["01-पहला-अंतरा-verse.wav", "02-ท่อนฮุก-chorus.wav"]


def test_own_clips_are_replaced_and_those_in_another_format_are_kept(song, tmp_path):
    assert song.cut(tmp_path) == song.cut(tmp_path)
    paths = song.cut(tmp_path) + song.cut(tmp_path, "aiff")
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_clips_of_other_sections_are_deleted_only_with_overwrite(song, tmp_path):
    paths = song.cut(tmp_path)
    with pytest.raises(InputError, match=r"other sections of this recording, such as 01-A-verse\.wav"):
        song.cut(tmp_path, level="phrases")
    assert sorted(tmp_path.iterdir()) == paths
    paths = song.cut(tmp_path, level="phrases", overwrite=True)
    assert sorted(tmp_path.iterdir()) == paths


def test_directory_with_clips_of_another_song_is_rejected(song, tmp_path):
    paths = replace(song, audio=song.audio / 2).cut(tmp_path)
    with pytest.raises(InputError, match=r"contains clips of another recording, such as 01-A-verse\.wav"):
        song.cut(tmp_path, level="phrases")
    assert sorted(tmp_path.iterdir()) == paths
    paths += song.cut(tmp_path, level="phrases", overwrite=True)
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_edited_clips_and_numbered_album_tracks_are_kept(song, tmp_path):
    edited_clip, *_ = song.cut(tmp_path)
    edited_clip.write_bytes(edited_clip.read_bytes()[:-4])
    soundfile.write(tmp_path / "01-Opening.wav", song.audio[:99], song.sr)
    paths = song.cut(tmp_path, level="phrases", overwrite=True)
    assert set(tmp_path.iterdir()) == {*paths, edited_clip, tmp_path / "01-Opening.wav"}


def test_duration_mismatch_leaves_no_clips(song, tmp_path):
    with pytest.raises(InputError, match=r"lasts 50\.0 s, but the structure 96\.0 s"):
        replace(song, audio=song.audio[: 50 * song.sr]).cut(tmp_path)
    assert not any(tmp_path.iterdir())


def test_excerpt_is_highlight_with_fades(song, tmp_path):
    assert song.save_highlight(tmp_path / "preview.wav", 15) == (48, 63)
    preview = soundfile.read(tmp_path / "preview.wav")[0]
    original = song.audio[48 * song.sr : 63 * song.sr]
    assert np.array_equal(preview[song.sr // 10 : -song.sr], original[song.sr // 10 : -song.sr])
    assert np.abs(preview[np.r_[:10, -200:0]]).max() < 1e-3


@pytest.mark.parametrize("length", [32, 64, 192])
@pytest.mark.slow
def test_remix_keeps_start_and_ending(song, tmp_path, length):
    route = song.remix(tmp_path / "remix.wav", length)
    samples = soundfile.read(tmp_path / "remix.wav")[0]
    assert not route.fades
    assert len(samples) / song.sr == pytest.approx(length, abs=0.01)
    ends = np.r_[: 4 * song.sr, -4 * song.sr : 0]
    assert np.array_equal(samples[ends], song.audio[ends])


def test_crossfade_between_unrelated_signals_is_smooth(monkeypatch):
    monkeypatch.setattr(render, "MAX_IN_MEMORY_BYTES", 1000)
    time = np.arange(4 * 8000) / 8000
    tones = np.where(time < 2, 0.5 * np.cos(2 * np.pi * 100 * time), -0.5 * np.cos(2 * np.pi * 130 * time))
    route = Route(np.array([[0, 1], [3, 4.0]]), fades=False)
    [samples] = np.hstack(list(render.render_route(route, decode.open_native(tones, sr=8000))))
    assert len(samples) == 2 * 8000
    assert np.abs(np.diff(samples)).max() < 0.08  # The tones themselves step by 0.05, and a plain cut by 1.


def test_remix_fades_out_when_ending_is_unreachable(song, tmp_path):
    assert song.remix(tmp_path / "remix.wav", 20).fades
    samples = soundfile.read(tmp_path / "remix.wav")[0]
    assert len(samples) == 20 * song.sr
    assert np.abs(samples[-1000:]).max() < 1e-3
