"""Synthetic beat features and audio with a known form."""

from functools import cache

import numpy as np
import pytest

from msaf_scluster import analyze, demo


@pytest.fixture(scope="session")
def make_features():
    """Make `(harmony, timbre, edges)` and the boundary times of a form, with 8 bars for each letter.

    A lower-case letter is that section two semitones up. Songs with different seeds share no material.
    """

    def make_features(form, *, seed=0, period=0.5, beats_per_bar=4, noise=0.05):
        harmony = []
        timbre = []
        for letter in form:
            section_rng = np.random.default_rng([seed, ord(letter.upper())])
            roots = np.repeat(section_rng.integers(12, size=8), beats_per_bar)
            chords = roots[:, None] + [0, 4, 7] + 2 * letter.islower()
            melody = section_rng.integers(12, size=len(roots)) + 2 * letter.islower()
            harmony.append(np.eye(12)[chords % 12].sum(axis=1) + 0.5 * np.eye(12)[melody % 12])
            timbre.append(section_rng.normal(size=13) + 0.3 * section_rng.normal(size=(len(roots), 13)))
        rng = np.random.default_rng(seed)
        harmony = rng.normal(np.vstack(harmony), noise)
        timbre = rng.normal(np.vstack(timbre), 4 * noise)
        edges = period * np.arange(len(harmony) + 1)
        return (harmony, timbre, edges), edges[:: 8 * beats_per_bar]

    return make_features


@pytest.fixture(scope="session")
def make_demo_audio():
    """Make the samples of the demo song, with seconds of silence before and after it."""
    samples, _ = demo.synthesise()
    rate = demo.SAMPLE_RATE
    return lambda before=0, after=0: np.pad(samples, (round(before * rate), round(after * rate)))


@pytest.fixture(scope="session")
def analyze_demo(make_demo_audio):
    """Analyze the output of `make_demo_audio`, with a cache."""
    return cache(lambda before=0, after=0: analyze(make_demo_audio(before, after), sr=demo.SAMPLE_RATE))
