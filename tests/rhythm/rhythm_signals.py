"""Generated audio whose beats are known."""

from itertools import pairwise

import numpy as np

SAMPLE_RATE = 16000
TIMES = np.arange(SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).standard_normal(SAMPLE_RATE)
KICK = np.sin(2 * np.pi * (55 * TIMES + 3 * (1 - np.exp(-40 * TIMES)))) * np.exp(-18 * TIMES)
SNARE = (0.4 * NOISE + 0.5 * np.sin(2 * np.pi * 190 * TIMES)) * np.exp(-25 * TIMES)
HAT = 0.08 * np.diff(NOISE, prepend=0) * np.exp(-70 * TIMES)
CLICK = np.sin(2 * np.pi * 1500 * TIMES) * np.exp(-300 * TIMES)
ROOTS = 110 * 2 ** (np.array([0, 5, 3, 7]) / 12)  # Hz, of the chords of successive bars.


def make_chord(bar_index, decay=7):
    root = ROOTS[bar_index % len(ROOTS)]
    return 0.08 * np.exp(-decay * TIMES) * sum(np.sin(2 * np.pi * root * ratio * TIMES) for ratio in (1, 2, 2.52, 3, 4))


def mix_events(events, duration):
    """Each event is a time in seconds and one second of samples."""
    samples = np.zeros(round(duration * SAMPLE_RATE) + SAMPLE_RATE)
    for time, sound in events:
        samples[round(time * SAMPLE_RATE) :][:SAMPLE_RATE] += sound
    return samples[:-SAMPLE_RATE]


def make_beats(*runs):
    """Each run is a number of periods and their tempo. The result starts at 0 and includes the end."""
    return np.append(0, np.cumsum(np.concatenate([np.full(count, 60 / tempo) for count, tempo in runs])))


def render_rock(beats):
    """Alternating kick and snare, a hi-hat on the eighths, and a chord for each four beats. It ends at `beats[-1]`."""
    chords = [make_chord(bar_index) for bar_index in range(len(ROOTS))]
    events = []
    for index, (beat, next_beat) in enumerate(pairwise(beats)):
        chord = chords[index // 4 % len(chords)]
        events.append((beat, (SNARE if index % 2 else KICK) + HAT + chord))
        events.append(((beat + next_beat) / 2, HAT + 0.6 * chord))
    return mix_events(events, beats[-1])


def render_pattern(pattern, step_seconds, bar_count):
    """Repeat one bar of steps, each a string of k (kick), s (snare), h (hi-hat), c (chord) and x (short chord)."""
    events = []
    for bar_index in range(bar_count):
        sounds = {"k": KICK, "s": SNARE, "h": HAT, "c": make_chord(bar_index, 3), "x": 3 * make_chord(bar_index, 25)}
        for step_index, step in enumerate(pattern, bar_index * len(pattern)):
            events += [(step_index * step_seconds, sounds[name]) for name in step]
    return mix_events(events, bar_count * len(pattern) * step_seconds)


def render_pad(duration, frequencies=(220, 277.2, 329.6)):
    """A sustained chord of detuned harmonic tones, whose beating makes the level fluctuate."""
    rng = np.random.default_rng(1)
    times = np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
    samples = np.zeros(len(times))
    for frequency in np.outer(frequencies, [0.996, 1, 1.005]).ravel():
        for harmonic in range(1, 5):
            samples += np.sin(2 * np.pi * (frequency * harmonic * times + rng.random())) / harmonic
    return 0.03 * samples
