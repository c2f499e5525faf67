"""Decoding follows a media player's timeline: late timestamps, gaps, chained streams, truncation and damage."""

import struct

import pytest
from scipy.signal import correlate

from msaf_scluster import InputError, analyze
from msaf_scluster.audio import decode
from msaf_scluster.audio.source import EncodedAudio
from msaf_scluster.demo import SAMPLE_RATE as SR

OPUS = {"rate": 48000}


def measure_duration(path):
    decoded = len(decode.load_mono(path, rate=SR)) / SR
    assert decode.measure_packet_duration(path) == pytest.approx(decoded, abs=0.2)
    return decoded


def locate_excerpt(excerpt, path):
    return correlate(decode.load_mono(path, rate=SR), excerpt, "valid").argmax() / SR


@pytest.mark.parametrize("delay", [5, 600, 13 * 3600])
@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [("ogg", "vorbis", {}), ("ogg", "libopus", OPUS), ("webm", "libopus", OPUS), ("mpegts", "mp2", {})],
    ids=str,
)
def test_late_first_timestamp_becomes_zero(clip, encode, write_file, format, codec, options, delay):
    path = write_file(encode(clip[: 4 * SR], format, codec, delay=delay, **options))
    assert measure_duration(path) == pytest.approx(4, abs=0.05)
    assert locate_excerpt(clip[2 * SR : 3 * SR], path) == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize("gap", [0.15, 20])
@pytest.mark.parametrize(("format", "codec"), [("matroska", "pcm_u8"), ("matroska", "pcm_s16le"), ("nut", "pcm_f32le")])
def test_timestamp_gap_becomes_silence(clip, encode, write_file, format, codec, gap):
    path = write_file(encode(clip[: 4 * SR], format, codec, rate=SR, gap=gap))
    decoded = decode.load_mono(path, rate=SR)
    assert len(decoded) / SR == pytest.approx(4 + gap, abs=0.01)
    assert not decoded[round(2.01 * SR) : round((1.99 + gap) * SR)].any()
    assert locate_excerpt(clip[3 * SR : 4 * SR - 100], path) == pytest.approx(3 + gap, abs=0.01)


def test_gap_beyond_limit_is_rejected(clip, encode, write_file):
    with pytest.raises(InputError, match="longer than the limit"):
        measure_duration(write_file(encode(clip[: 3 * SR], "matroska", "pcm_s16le", gap=13 * 3600)))


@pytest.mark.parametrize("delays", [(0, 0), (0, 5000), (5000, 0)])
def test_concatenated_transport_streams_are_contiguous(clip, encode, write_file, delays):
    concatenated = b"".join(encode(clip[: 4 * SR], "mpegts", "mp2", delay=delay) for delay in delays)
    assert measure_duration(write_file(concatenated)) == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(
    ("codec", "options"),
    [("vorbis", {}), ("vorbis", {"rate": 48000}), ("libopus", OPUS), ("flac", {"layout": "mono", "rate": SR})],
    ids=str,
)
def test_chained_ogg_decodes_completely(clip, encode, write_file, codec, options):
    first, second, third = clip.reshape(3, -1)
    path = write_file(
        encode(first, "ogg", "vorbis") + encode(second, "ogg", codec, **options) + encode(third, "ogg", "vorbis")
    )
    assert measure_duration(path) == pytest.approx(12, abs=0.1)
    assert locate_excerpt(clip[10 * SR : 11 * SR], path) == pytest.approx(10, abs=0.1)
    audio = decode.open_native(EncodedAudio(path.read_bytes()))
    assert sum(block.shape[1] for block in audio.blocks) / audio.rate == pytest.approx(12, abs=0.1)


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("mp3", "libmp3lame"),
        ("flac", "flac"),
        ("matroska", "flac"),
        ("asf", "wmav2"),
        ("aiff", "pcm_s16be"),
        ("wav", "pcm_s16le"),
        ("avi", "libmp3lame"),
    ],
)
def test_truncated_file_warns_once_with_both_durations(encode_clip, write_file, tmp_path, format, codec):
    data = encode_clip(format, codec)
    assert measure_duration(write_file(data[: len(data) * 95 // 100])) == pytest.approx(11.4, abs=0.5)
    path = write_file(data[: len(data) // 2])
    with pytest.warns(UserWarning, match=r"song\.bin: .*only [56]\.\d s of the 12\.\d s in its header") as warnings:
        structure = analyze(path)
        structure.save(tmp_path / "clicks.wav")
    assert len(warnings) == 1
    assert structure.duration == pytest.approx(6, abs=0.4)


@pytest.mark.parametrize(("format", "codec"), [("ogg", "vorbis"), ("adts", "aac"), ("caf", "pcm_s16le")])
def test_truncated_file_without_header_duration_decodes(encode_clip, write_file, format, codec):
    data = encode_clip(format, codec)
    assert measure_duration(write_file(data[: len(data) // 2])) == pytest.approx(6, abs=1.1)


def test_header_duration_above_limit_is_ignored(encode_clip, write_file):
    flac = bytearray(encode_clip("flac", "flac"))
    struct.pack_into(">I", flac, 22, 13 * 3600 * 44100)
    with pytest.warns(UserWarning, match=r"only 12\.0 s of the 46800\.0 s"):
        assert measure_duration(write_file(flac)) == pytest.approx(12)


@pytest.mark.parametrize(("format", "codec"), [("flac", "flac"), ("ipod", "alac"), ("ogg", "vorbis")])
def test_damage_warns_and_preserves_later_times(clip, encode_clip, write_file, format, codec):
    data = bytearray(encode_clip(format, codec))
    data[len(data) * 4 // 10 : len(data) // 2] = bytes(len(data) // 2 - len(data) * 4 // 10)
    with pytest.warns(UserWarning, match=r"could not be decoded, first at [345]\.\d s"):
        assert locate_excerpt(clip[10 * SR : 11 * SR], write_file(data)) == pytest.approx(10, abs=0.05)


@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [("mp3", "libmp3lame", {}), ("mp3", "libmp3lame", {"write_xing": "0"}), ("adts", "aac", {}), ("ac3", "ac3", {})],
    ids=str,
)
def test_damage_without_timestamps_is_skipped_with_one_warning(clip, encode_clip, write_file, format, codec, options):
    data = bytearray(encode_clip(format, codec, **options))
    start = len(data) // 2
    data[start : start + len(data) // 20] = bytes(len(data) // 20)
    with pytest.warns(UserWarning, match=r"could not be decoded, first at [56]\.\d s") as warnings:
        assert locate_excerpt(clip[10 * SR : 11 * SR], write_file(data)) == pytest.approx(9.4, abs=0.1)
    assert len(warnings) == 1
