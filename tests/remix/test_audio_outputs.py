"""Overwrite protection, speaker positions and write errors of audio outputs."""

import errno
import io
import os
import resource
import shutil
import threading
import zipfile
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile

from msaf_scluster import InputError
from msaf_scluster.audio.source import EncodedAudio
from msaf_scluster.files import check_destination

FORMATS = ["wav", "flac", "aiff", "mp3", "ogg"]
WRITERS = {
    "clicks": lambda song, path, **options: song.save(path, **options),
    "lab": lambda song, path, **options: song.save(path, "lab", **options),
    "highlight": lambda song, path, **options: song.save_highlight(path, 2, **options),
    "remix": lambda song, path, **options: song.remix(path, 20, **options),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_existing_recording_is_replaced_only_with_overwrite(song, tmp_path, writer):
    path = tmp_path / "master.wav"
    soundfile.write(path, song.audio[:9999], song.sr)
    original = path.read_bytes()
    with pytest.raises(InputError, match=r"master\.wav: is a recording.* --force or overwrite=True"):
        WRITERS[writer](song, path)
    assert path.read_bytes() == original
    WRITERS[writer](song, path, overwrite=True)
    assert path.read_bytes() != original
    WRITERS[writer](song, path)


@pytest.mark.parametrize("format", FORMATS)
def test_only_unmodified_output_of_same_song_is_replaced(song, tmp_path, format):
    path = tmp_path / f"preview.{format}"
    song.save_highlight(path, 2)
    song.save_highlight(path, 3)
    assert soundfile.info(path).duration == 3
    with pytest.raises(InputError, match="written from another recording"):
        replace(song, audio=song.audio / 2).save_highlight(path, 2)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="not an unmodified output"):
        song.save_highlight(path, 2)


def test_clips_of_another_song_are_replaced_only_with_overwrite(song, tmp_path):
    original = [path.read_bytes() for path in song.cut(tmp_path)]
    other_song = replace(song, audio=song.audio / 2)
    with pytest.raises(InputError, match=r"01-A-verse\.wav: is audio that was written from another recording"):
        other_song.cut(tmp_path)
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == original
    assert other_song.cut(tmp_path, overwrite=True)[0].read_bytes() != original[0]


def test_overwrite_deletes_stale_clips_but_no_user_file(song, tmp_path):
    song.cut(tmp_path)
    soundfile.write(tmp_path / "99-demo.wav", song.audio[:99], song.sr)
    paths = song.cut(tmp_path, level="phrases", overwrite=True)
    assert sorted(tmp_path.iterdir()) == [*paths, tmp_path / "99-demo.wav"]


def test_foreign_rekordbox_collection_is_replaced_only_with_overwrite(song, tmp_path):
    soundfile.write(tmp_path / "song.wav", song.audio[:99], song.sr)
    structure = replace(song, audio=tmp_path / "song.wav", sr=None)
    path = tmp_path / "rekordbox.xml"
    path.write_text('<DJ_PLAYLISTS Version="1.0.0"><PRODUCT Name="rekordbox"/></DJ_PLAYLISTS>')
    with pytest.raises(InputError, match="--force"):
        structure.save(path)
    structure.save(path, overwrite=True)
    structure.save(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("notes.mid", b"MThd\0\0\0\6\0\0\0\1\0`MTrk\0\0\0\x08\0\x90<@\0\xff/\0"),
        ("truncated.mid", b"MThd\0\0\0\6\0\0\0\1\0`MTrk\0\0\1\0"),
        ("rip.cue", b'REM DISCID 0A0B\r\nFILE "album.flac" WAVE\r\n  TRACK 01 AUDIO\r\n    INDEX 01 00:00:00\r\n'),
    ],
)
def test_foreign_midi_and_cue_sheet_are_replaced_only_with_overwrite(song, tmp_path, name, content):
    path = tmp_path / name
    path.write_bytes(content)
    with pytest.raises(InputError, match="--force"):
        song.save(path)
    assert path.read_bytes() == content
    song.save(path, overwrite=True)
    song.save(path, level="phrases")


def test_overwrite_never_replaces_input(tmp_path):
    soundfile.write(tmp_path / "song.wav", np.zeros(99), 8000)
    for source in (tmp_path / "song.wav", EncodedAudio((tmp_path / "song.wav").read_bytes())):
        with pytest.raises(InputError, match="is an input"):
            check_destination(tmp_path / "song.wav", [source], overwrite=True)


def test_headerless_audio_and_archives_are_protected(tmp_path):
    (tmp_path / "song.raw").write_bytes(bytes(range(100, 156)) * 99)
    with zipfile.ZipFile(tmp_path / "stems.zip", "w") as archive:
        archive.writestr("drums.wav", b"RIFF")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="--force"):
            check_destination(path)


def test_text_and_model_files_are_replaceable(tmp_path):
    (tmp_path / "song.lab").write_text("歌" * 9999, "utf-8")
    np.savez(tmp_path / "model.npz", **{"layer/weights": np.zeros(3)})
    for path in tmp_path.iterdir():
        assert check_destination(path) is None


def test_click_track_can_be_written_to_pipe(song, tmp_path):
    os.mkfifo(tmp_path / "pipe")

    def copy_pipe():
        with (tmp_path / "pipe").open("rb") as pipe, (tmp_path / "copy.wav").open("wb") as file:
            shutil.copyfileobj(pipe, file)

    thread = threading.Thread(target=copy_pipe, daemon=True)
    thread.start()
    song.save(tmp_path / "pipe", "wav")
    thread.join()
    assert soundfile.info(tmp_path / "copy.wav").duration == 96


def test_click_track_in_memory_equals_file(song, tmp_path):
    buffer = io.BytesIO()
    song.save(buffer, "wav")
    song.save(tmp_path / "clicks.wav")
    assert buffer.getvalue() == (tmp_path / "clicks.wav").read_bytes()


@pytest.mark.parametrize("format", FORMATS)
def test_write_error_names_file_and_cause(song, tmp_path, format):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(InputError, match=rf"01-A-verse\.{format}: {os.strerror(errno.EFBIG)}"):
            song.cut(tmp_path, format)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(tmp_path.iterdir())


def measure_speaker_levels(path):
    """The amplitude in each speaker that is not silent. A single pair of side speakers counts as back speakers."""
    with av.open(path) as container:
        resampler = av.AudioResampler("fltp")
        frames = [output for frame in container.decode(audio=0) for output in resampler.resample(frame)]
    speakers = [channel.name for channel in frames[0].layout.channels]
    if "BL" not in speakers:
        speakers = [{"SL": "BL", "SR": "BR"}.get(speaker, speaker) for speaker in speakers]
    samples = np.hstack([frame.to_ndarray() for frame in frames])
    levels = np.sqrt(2) * samples[:, 1000:7000].std(axis=1)
    return {speaker: level for speaker, level in zip(speakers, levels, strict=True) if level > 0.02}


@pytest.mark.parametrize("format", ["wav", "flac", "aiff", "ogg"])
@pytest.mark.parametrize("layout", ["2.1", "3.0", "4.0", "quad", "5.0", "5.1", "5.1(side)", "6.1", "7.1"])
@pytest.mark.slow
def test_each_channel_keeps_its_speaker(song, tmp_path, layout, format):
    amplitudes = np.arange(1, av.AudioLayout(layout).nb_channels + 1) / 10
    samples = np.outer(amplitudes, np.sin(2 * np.pi * 80 * np.arange(96 * 8000) / 8000))
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32), "fltp", layout)
    frame.sample_rate = 8000
    with av.open(tmp_path / "song.wav", "w") as container:
        container.mux(container.add_stream("pcm_s16le", 8000, layout=layout).encode(frame))
    replace(song, audio=tmp_path / "song.wav", sr=None).save_highlight(tmp_path / f"preview.{format}", 4)
    expected = measure_speaker_levels(tmp_path / "song.wav")
    assert measure_speaker_levels(tmp_path / f"preview.{format}") == pytest.approx(expected, abs=0.04)


def test_stereo_downmix_keeps_left_and_right_apart(song, tmp_path):
    samples = np.zeros((96 * 8000, 6))
    samples[:, 4] = 0.9 * np.sin(np.arange(len(samples)) / 4)  # The left surround channel.
    soundfile.write(tmp_path / "song.flac", samples, 8000)
    replace(song, audio=tmp_path / "song.flac", sr=None).save_highlight(tmp_path / "preview.mp3", 4)
    levels = measure_speaker_levels(tmp_path / "preview.mp3")
    assert levels == pytest.approx({"FL": 0.9 * 0.707 / 2.414}, abs=0.02)
