"""The page's audio output, measured on the samples that the browser renders."""

import json
from base64 import b64decode
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy import signal
from synthetic_pages import make_structure

from msaf_scluster.demo import synthesise
from msaf_scluster.remix import jumps as jump_search
from msaf_scluster.remix.jumps import Circuit, Jukebox, Jump
from msaf_scluster.settings import MAX_DURATION_SECONDS
from msaf_scluster.viewer import audio_encoding, render_page

pytestmark = pytest.mark.slow

RATE = audio_encoding.QUALITIES[0].sample_rate


def render_playback(page, **options):
    script = """async ([code, options]) => {
        const { renderPlayback } = await import(`data:text/javascript,${encodeURIComponent(code)}`);
        return renderPlayback(options);
    }"""
    result = page.evaluate(script, [Path(__file__).with_name("render-playback.js").read_text(), options])
    return np.frombuffer(b64decode(result["samples"]), "<f4"), result["jumps"]


def read_samples(page, start, stop, step=1):
    """Decode a range of samples in the page, and return an array of shape (channels, samples)."""
    script = """async ([start, stop, step]) => {
        const channels = await (await import("#audio/audio-buffer")).readSamples(start, stop);
        return JSON.stringify(channels.map((samples) => [...samples].filter((_, index) => index % step === 0)));
    }"""
    return np.array(json.loads(page.evaluate(script, [start, stop, step])))


@pytest.fixture(scope="module")
def drone_html():
    """Two steady tones, on which any click or gap stands out. A jump that ignored its shift would cancel the lower."""
    time = np.arange(96 * RATE) / RATE
    shift = 0.5 / 220
    low, high = (cycles / (32 + shift) for cycles in (7041, 10603))
    samples = 0.3 * np.sin(2 * np.pi * low * time) + 0.2 * np.sin(2 * np.pi * high * time)
    structure = make_structure("ABABAB")
    jumps = [Jump(first, first + 64, shift, 1.0) for first in range(0, 128, 4)]
    with patch.object(jump_search, "build_jukebox", return_value=Jukebox(jumps, [Circuit(0, 188, 0)], "")):
        return render_page(structure, samples, sr=RATE)


@pytest.mark.parametrize("route", [{"start": 90}, {"start": 7, "loop": {"start": 6.1, "end": 9.433}}], ids=str)
def test_jumps_have_no_gap_and_no_click(open_page, drone_html, route):
    samples, jumps = render_playback(open_page(drone_html), seconds=10, **route)
    assert len(jumps) >= 2
    treble = signal.sosfilt(signal.butter(8, 2000, "highpass", fs=RATE, output="sos"), samples)
    assert np.abs(treble).max() < 0.001  # A plain cut reaches 0.1.
    window = round(RATE / 111.3)  # One period of the beating between the tones.
    level = np.sqrt(signal.fftconvolve(samples[RATE // 10 :] ** 2, np.ones(window) / window, "valid"))
    assert np.abs(20 * np.log10(level / np.median(level))).max() < 1.5


def test_beat_period_is_constant_across_jumps(open_page, demo_html):
    samples, jumps = render_playback(open_page(demo_html), seconds=16, start=10)
    assert len(jumps) >= 3
    drums = np.abs(signal.sosfilt(signal.butter(4, 9000, "highpass", fs=RATE, output="sos"), samples))
    beats = drums[: len(drums) // (RATE // 2) * (RATE // 2)].reshape(-1, RATE // 2)[1:]
    onsets = (beats > beats.max(axis=1, keepdims=True) / 2).argmax(axis=1) / RATE
    assert np.abs(np.diff(onsets)).max() < 0.015


@pytest.mark.parametrize("quality", audio_encoding.QUALITIES, ids=str)
def test_decoded_audio_is_sample_aligned_across_chunks(open_page, monkeypatch, quality):
    monkeypatch.setattr(audio_encoding, "choose_quality", lambda _: quality)
    monkeypatch.setattr(audio_encoding, "CHUNK_FRAME_COUNT", 20)
    time = np.arange(16 * quality.sample_rate) / quality.sample_rate
    samples = 0.5 * signal.chirp(time, 200, 16, 1500) * signal.windows.tukey(len(time), 0.01)
    page = open_page(render_page(make_structure("A"), samples, sr=quality.sample_rate))
    decoded = read_samples(page, 0, len(samples), step=37)[0]
    expected = samples[::37]
    # One sample of delay would make an error of 0.1 at the top of the sweep.
    assert np.abs(decoded * (expected @ expected) / (decoded @ expected) - expected).max() < 0.04
    assert np.std(decoded) == pytest.approx(np.std(expected), rel=0.1)


def test_channels_stay_separate(open_page):
    left = synthesise("A")[0]
    page = open_page(render_page(make_structure("A"), np.stack([left, 0 * left]), sr=22050))
    peaks = read_samples(page, 0, 32000).max(axis=1)
    assert peaks[0] > 0.3 and peaks[1] < 0.02


@pytest.mark.parametrize("scale", [1e-5, 32767])
def test_very_quiet_or_loud_samples_are_normalized(open_page, scale):
    page = open_page(render_page(make_structure("A"), scale * np.sin(np.arange(16 * 8000) / 3), sr=8000))
    peak = read_samples(page, 9000, 18000).max()
    assert 0.7 < peak < 1


def test_page_size_is_bounded(demo_html):
    assert len(demo_html) * 240 / 96 < 8e6
    for seconds in (3600, 2 * 3600, 5 * 3600, MAX_DURATION_SECONDS):
        assert audio_encoding.choose_quality(seconds).bit_rate / 8 * seconds < 90e6
