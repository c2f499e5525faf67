"""A recording decodes to the same samples and form in every container, codec and array type."""

import struct

import numpy as np
import pytest
import soundfile
from scipy.signal import correlate

from msaf_scluster import analyze
from msaf_scluster.audio import container, decode
from msaf_scluster.audio.source import EncodedAudio
from msaf_scluster.demo import SAMPLE_RATE as SR

NOISE = np.random.default_rng(1).bytes(200_000)
ID3V1 = b"TAG" + "Café".encode("latin-1").ljust(125, b"\0")


def make_id3v2_tag(picture=b"\xff\xd8\xff\xe0" + NOISE):
    """A tag with a cover image, and a title that is declared as UTF-8 but is Shift JIS."""
    frames = {b"TIT2": b"\3" + "夜の歌".encode("shift_jis"), b"APIC": b"\0image/jpeg\0\3\0" + picture}
    body = b"".join(name + struct.pack(">IH", len(data), 0) + data for name, data in frames.items())
    return b"ID3\3\0\0" + bytes(len(body) >> shift & 127 for shift in (21, 14, 7, 0)) + body


def make_ape_tag(cover=NOISE):
    item = struct.pack("<II", len(cover), 2) + b"Cover Art (Front)\0" + cover
    header, footer = (b"APETAGEX" + struct.pack("<4I8x", 2000, len(item) + 32, 1, flags << 29) for flags in (5, 4))
    return header + item + footer


def assert_same_audio(path, samples, tolerance=0.1):
    """Assert the same length, and the same waveform near both ends, up to a codec delay of `tolerance` seconds."""
    decoded = decode.load_mono(path, rate=SR)
    assert abs(len(decoded) - len(samples)) <= tolerance * SR
    for start in (SR, len(samples) - 2 * SR):
        expected = samples[start : start + SR]
        radius = round(tolerance * SR)
        match = correlate(decoded[start - radius : start + SR + radius], expected, "valid").max()
        assert match > 0.9 * np.linalg.norm(expected) * np.linalg.norm(decoded[start : start + SR]) > 0


@pytest.mark.parametrize(
    ("format", "codec", "options"),
    [
        *(
            ("wav", f"pcm_{sample_type}", {})
            for sample_type in ("u8", "s16le", "s24le", "s32le", "s64le", "f32le", "f64le", "mulaw")
        ),
        *(("wav", "pcm_s16le", {"rate": rate}) for rate in (8000, 11025, 16000, 48000, 192_000)),
        *(("flac", "flac", {"layout": layout}) for layout in ("mono", "quad", "5.1", "7.1")),
        *((format, "pcm_s16le", {}) for format in ("w64", "caf", "avi")),
        *((format, "flac", {"piped": True}) for format in ("flac", "matroska")),
        ("wav", "pcm_s16le", {"options": {"rf64": "always"}}),
        ("wav", "adpcm_ms", {}),
        ("aiff", "pcm_s24be", {}),
        ("flac", "flac", {"sample_format": "s32", "rate": 96000}),
        ("mp3", "libmp3lame", {}),
        ("mp3", "libmp3lame", {"rate": 22050, "layout": "mono"}),
        ("mp2", "mp2", {}),
        ("ogg", "vorbis", {}),
        ("ogg", "libopus", {"rate": 48000}),
        ("webm", "libopus", {"rate": 48000, "piped": True}),
        ("ipod", "aac", {"layout": "7.1", "rate": 16000, "bit_rate": 256_000}),
        ("ipod", "alac", {}),
        ("adts", "aac", {}),
        ("ac3", "ac3", {"layout": "5.1", "bit_rate": 384_000}),
        ("asf", "wmav2", {}),
        ("wv", "wavpack", {}),
        *((format, "ac3", {"video_seconds": 8}) for format in ("mp4", "matroska", "mpegts")),
    ],
    ids=str,
)
def test_every_format_decodes_completely(song, encode, write_file, format, codec, options):
    assert_same_audio(write_file(encode(song[: 4 * SR], format, codec, **options)), song[: 4 * SR])


@pytest.mark.parametrize(
    ("name", "format", "codec", "options"),
    [
        ("My Song [live] v1.2.MP3", "mp3", "libmp3lame", {"rate": 22050, "layout": "mono", "bit_rate": 64000}),
        ("песня 夜 %d.flac", "flac", "flac", {"rate": 48000, "layout": "5.1"}),
        ("misnamed.mp3", "wav", "pcm_u8", {"rate": 8000}),
        ("film.mp4", "mp4", "ac3", {"video_seconds": 100}),
    ],
)
@pytest.mark.slow
def test_file_has_same_form_as_samples(song, encode, write_file, assert_same_form, name, format, codec, options):
    path = write_file(encode(song, format, codec, **options), name)
    assert_same_form(analyze(path))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "degrade",
    [
        pytest.param(lambda y: y * 1e-4, id="quiet"),
        pytest.param(lambda y: (3 * y).clip(-1, 1), id="clipped"),
        pytest.param(lambda y: 0.1 * y + 0.5, id="offset"),
        pytest.param(lambda y: np.c_[y, -y], id="opposite phase"),
        pytest.param(lambda y: np.c_[0 * y, y], id="one side"),
    ],
)
@pytest.mark.slow
def test_degraded_copy_has_same_form(song, tmp_path, assert_same_form, degrade):
    soundfile.write(tmp_path / "song.wav", degrade(song), SR, "PCM_24")
    assert_same_form(analyze(tmp_path / "song.wav"))


@pytest.mark.parametrize("header", ["1", "0"])
@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda mp3: make_id3v2_tag() + mp3 + ID3V1, id="ID3"),
        pytest.param(lambda mp3: mp3 + make_ape_tag() + ID3V1, id="APE"),
        pytest.param(lambda mp3: mp3[:-100] + make_ape_tag(), id="cut, then APE"),
        pytest.param(lambda mp3: make_id3v2_tag(b"") + bytes(3000) + mp3 + bytes(3000), id="padding"),
        pytest.param(lambda mp3: NOISE[:20_000] + mp3 + NOISE[-20_000:], id="garbage"),
        pytest.param(lambda mp3: mp3[:-100], id="last frame cut"),
        pytest.param(lambda mp3: mp3[700:], id="first frame cut"),
    ],
)
def test_mp3_tags_and_garbage_are_ignored(clip, encode_clip, write_file, header, wrap):
    mp3 = encode_clip("mp3", "libmp3lame", write_xing=header, id3v2_version="0")
    assert_same_audio(write_file(wrap(mp3), "song.mp3"), clip)
    assert_same_audio(EncodedAudio(wrap(mp3)), clip)  # Without an extension as a hint.


@pytest.mark.parametrize(("format", "codec"), [("flac", "flac"), ("adts", "aac")])
def test_id3_tags_are_ignored_in_other_formats(clip, encode_clip, write_file, format, codec):
    assert_same_audio(write_file(make_id3v2_tag() + encode_clip(format, codec) + ID3V1), clip)


@pytest.mark.parametrize("rates", [(64_000, 24_000), (24_000, 64_000)])
def test_headerless_vbr_mp3_decodes_completely(clip, encode, write_file, rates):
    options = {"rate": SR, "layout": "mono", "options": {"write_xing": "0", "id3v2_version": "0"}}
    mp3 = b"".join(encode(clip[: 6 * SR], "mp3", "libmp3lame", bit_rate=rate, **options) for rate in rates)
    assert_same_audio(write_file(mp3, "song.mp3"), np.tile(clip[: 6 * SR], 2), tolerance=0.2)


@pytest.mark.parametrize("second", [{}, {"rate": 22050, "layout": "mono"}])
def test_concatenated_mp3s_decode_across_tags(clip, encode_clip, encode, write_file, second):
    joined = encode_clip("mp3", "libmp3lame") + ID3V1 + make_id3v2_tag() + encode(clip, "mp3", "libmp3lame", **second)
    assert_same_audio(write_file(joined, "song.mp3"), np.tile(clip, 2), tolerance=0.2)


@pytest.mark.parametrize("size", [0, 0x7FFF_F000, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_wav_with_placeholder_size_decodes_completely(clip, encode_clip, write_file, size):
    wav = bytearray(encode_clip("wav", "pcm_s16le"))
    for chunk_name in (b"RIFF", b"data"):
        struct.pack_into("<I", wav, wav.index(chunk_name) + 4, size)
    assert_same_audio(write_file(wav), clip)


@pytest.mark.parametrize("format", ["mp4", "matroska"])
def test_delayed_audio_keeps_video_times(clip, encode, write_file, format):
    path = write_file(encode(clip, format, "ac3", video_seconds=15, delay=2))
    decoded = decode.load_mono(path, rate=SR)
    assert correlate(decoded, clip[:SR], "valid").argmax() / SR == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda y: (y * 2**15).astype(np.int16), id="int16"),
        pytest.param(lambda y: (y * 2**31).astype(">i4"), id="big-endian int32"),
        pytest.param(lambda y: (y * 2**7 + 2**7).astype(np.uint8), id="uint8"),
        pytest.param(lambda y: (y * 2**15).astype(int).tolist(), id="list of 16-bit values"),
        pytest.param(lambda y: y.astype(np.float16), id="float16"),
        pytest.param(lambda y: np.array([y, y / 2]), id="channels first"),
        pytest.param(lambda y: np.c_[y, -y, y], id="channels last"),
    ],
)
@pytest.mark.slow
def test_array_type_and_axis_order_do_not_change_form(song, assert_same_form, convert):
    assert_same_form(analyze(convert(song), sr=np.int64(SR)))


def test_given_beats_become_edges(clip):
    beats = np.arange(0, 13.5, 0.6)
    assert analyze(clip, sr=SR, beats=beats.tolist()).edges.tolist() == [*beats[beats < 11.9], 12]


@pytest.mark.parametrize("seed", range(4))
def test_gain_does_not_change_form(song, assert_same_form, seed):
    samples = song * np.float64(10) ** np.random.default_rng(seed).uniform(*[(-3, 1), (-60, 60)][seed % 2])
    original = samples.copy()
    assert_same_form(analyze(samples, sr=SR))
    assert np.array_equal(samples, original)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_block_size_does_not_change_result(song, encode_clip, write_file, assert_same_form, monkeypatch, seed):
    path = write_file(encode_clip("flac", "flac"))
    expected = decode.load_mono(path, rate=16000)
    monkeypatch.setattr(container, "BLOCK_SIZE", int(2 ** np.random.default_rng(seed).uniform(9, 20)))
    np.testing.assert_allclose(decode.load_mono(path, rate=16000), expected, atol=1e-5)
    assert_same_form(analyze(np.c_[song, song / 2], sr=SR))


@pytest.mark.parametrize(("subtype", "dtype"), [("PCM_16", np.int16), ("PCM_24", np.int32)])
def test_native_audio_is_bit_exact(tmp_path, subtype, dtype):
    soundfile.write(tmp_path / "a.flac", np.random.default_rng(0).uniform(-1, 1, (200_000, 3)), 48000, subtype)
    audio = decode.open_native(tmp_path / "a.flac")
    assert (audio.rate, audio.channels, audio.dtype) == (48000, 3, dtype)
    assert np.array_equal(np.hstack(list(audio.blocks)).T, soundfile.read(tmp_path / "a.flac")[0])


@pytest.mark.parametrize("sr", [22050, 44100, 48000, 96000, 44100.5])
def test_feature_resampling_has_no_delay_or_aliasing(sr):
    def synthesize_tones(rate, frequencies):
        return np.sin(2 * np.pi * np.outer(frequencies, np.arange(round(4 * rate)) / rate)).sum(axis=0)

    [decoded] = np.hstack(
        list(decode.AudioReader(synthesize_tones(sr, [50, 1000, 5000, 10500]), sr).read_feature_blocks(16000))
    )
    np.testing.assert_allclose(decoded[500:-500], synthesize_tones(16000, [50, 1000, 5000])[500:-500], atol=0.005)


def test_uncorrelated_channels_keep_polarity():
    channels = np.random.default_rng(0).normal(0, 0.1, (2, 20 * container.BLOCK_SIZE))
    np.testing.assert_allclose(decode.load_mono(channels, sr=SR, rate=SR), channels.mean(axis=0), atol=1e-6)


def test_polarity_is_corrected_per_song(song):
    mono = decode.load_mono(np.block([[song, song, song], [song, -song, song]]), sr=SR, rate=SR)
    for part in mono.reshape(3, -1):
        np.testing.assert_allclose(np.abs(part[len(song) // 2 : -6 * SR]), np.abs(song[len(song) // 2 : -6 * SR]))
