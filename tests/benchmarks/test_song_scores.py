"""The metrics of `python -m benchmarks songs`."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from benchmarks import songs
from msaf_scluster import FUNCTIONS, Level


def test_stanza_scores_ignore_unsung_time():
    spans = [(10, 20, "verse"), (20, 30, "chorus"), (50, 60, "verse"), (60, 70, "chorus")]
    stanzas = [dict(zip(("start", "end", "function"), span, strict=True)) for span in spans]
    functions = np.array([FUNCTIONS.index(name) for name in ("pre-chorus", "chorus", "verse")])
    estimate = replace(Level.from_names([0, 19.95, 40, 80], "ABA"), function_indices=functions)
    expected = {"starts": 1 / 3, "chorus": 2 / 3, "functions": 3 / 4, "highlight": 1}
    assert songs.compute_stanza_scores(stanzas, estimate, estimate, (25, 52)) == pytest.approx(expected)


def test_shift_equivariant_result_has_full_stability(tmp_path):
    clicks = np.zeros(130_000)
    clicks[[50_000, 90_000]] = 0.5
    song = tmp_path / "song.wav"
    soundfile.write(song, clicks, 1000)

    def segment_at_clicks(path):
        samples, rate = soundfile.read(path)
        return Level.from_names(np.array([0, *np.flatnonzero(samples), len(samples)]) / rate, "ABA")

    scores = songs.compute_stability_scores(song, segment_at_clicks(song), segment_at_clicks)
    assert scores == pytest.approx({"steady": 1, "worst": 1, "excerpt": 1}, abs=0.005)
