"""Audio without musical form gives a valid structure."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

from msaf_scluster import analyze
from msaf_scluster.audio import decode
from msaf_scluster.demo import SAMPLE_RATE as SR

TIME = np.arange(60 * SR) / SR


@pytest.fixture(params=["refined", "paper"])
def method(request):
    return request.param


def analyze_and_validate(samples, **settings):
    """Return the best level, after checking that every level is valid."""
    structure = analyze(samples, sr=SR, **settings)
    assert np.isfinite(structure.embedding).all()
    for level in structure.levels:
        assert (level.times[0], level.times[-1]) == (0, pytest.approx(len(samples) / SR))
        assert (np.diff(level.times) > 0).all()
        assert len(level.labels) == len(level.times) - 1
        assert list(dict.fromkeys(level.labels)) == list(range(level.labels.max() + 1))
    return structure.best


def synthesize_speech():
    """A sawtooth filtered by two formants, in syllables of random length and pitch, with pauses."""
    random = np.random.default_rng(0)
    syllables = []
    for length in random.integers(SR // 10, SR // 3, 200):
        phase = np.cumsum(np.linspace(*random.uniform(90, 160, 2), length)) / SR
        signal = phase % 1 - 0.5
        for formant in random.uniform([300, 900], [800, 2400]):
            signal = lfilter([0.05], [1, -1.94 * np.cos(2 * np.pi * formant / SR), 0.97**2], signal)
        syllables += [signal * np.hanning(length), np.zeros(SR // 2 * (random.random() < 0.15))]
    return np.concatenate(syllables)


STATIONARY_SIGNALS = {
    "silence": lambda: 0 * TIME,
    "offset": lambda: 0 * TIME + 0.25,
    "tone": lambda: 0.5 * np.sin(2 * np.pi * 440 * TIME),
    "noise": lambda: np.random.default_rng(0).normal(0, 0.1, len(TIME)),
}
IRREGULAR_SIGNALS = {"speech": synthesize_speech, "one click": lambda: 1.0 * (TIME == 30)}


@pytest.mark.parametrize("name", STATIONARY_SIGNALS | IRREGULAR_SIGNALS)
@pytest.mark.slow
def test_non_musical_input_gives_valid_levels(name, method):
    assert len(analyze_and_validate((STATIONARY_SIGNALS | IRREGULAR_SIGNALS)[name](), method=method).labels) <= 12


@pytest.mark.parametrize("name", STATIONARY_SIGNALS)
def test_stationary_signal_is_one_section(name):
    assert analyze_and_validate(STATIONARY_SIGNALS[name]()).labels.tolist() == [0]


@pytest.mark.parametrize("length", [1, 2, 100, 1000, SR // 4, SR])
def test_one_second_or_less_is_one_section(song, method, length):
    assert analyze_and_validate(song[1000 : 1000 + length], method=method).labels.tolist() == [0]


@pytest.mark.parametrize("count", [0, 1, 2, 11, 17])
@pytest.mark.slow
def test_any_count_of_given_beats_is_accepted(clip, method, count):
    boundaries = analyze_and_validate(clip, method=method, beats=0.5 * np.arange(1, count + 1)).times[1:-1]
    assert boundaries == pytest.approx(np.round(2 * boundaries) / 2, abs=0.02)  # Tracked beats follow the given ones.


@pytest.mark.parametrize("seconds", [0.5, 2, 8])
@pytest.mark.slow
def test_exact_loop_has_one_section_type(song, seconds):
    loop = np.tile(song[: round(seconds * SR)], round(64 / seconds))
    analyze_and_validate(loop, method="paper")
    assert set(analyze_and_validate(loop).labels) == {0}


@pytest.mark.slow
def test_long_silence_is_separate_section(song):
    samples = np.concatenate([song, 0 * TIME, song])
    analyze_and_validate(samples, method="paper")
    level = analyze_and_validate(samples)
    gap = np.searchsorted(level.times, 126) - 1
    assert level.times[gap : gap + 2] == pytest.approx([96, 156], abs=1)
    assert level.labels[:gap].tolist() == level.labels[gap + 1 :].tolist()
    assert level.labels[gap] not in level.labels[:gap]


@pytest.mark.slow
def test_decoding_memory_is_bounded(song, encode, write_file):
    path = write_file(encode(np.tile(song, 5), "wav", "pcm_s16le", rate=SR))
    tracemalloc.start()
    samples = sum(block.shape[1] for block in decode.read_checked_blocks(path, None, 480, rate=16000, channels=1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert samples == 480 * 16000
    assert peak < path.stat().st_size / 4


@pytest.mark.slow
def test_analysis_imports_neither_msaf_nor_librosa(encode_clip, write_file):
    script = "import sys, msaf_scluster; msaf_scluster.analyze(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", script, write_file(encode_clip("flac", "flac"))], text=True
    )
    assert not {"msaf", "librosa", "numba", "jams", "matplotlib"} & set(modules.split())
