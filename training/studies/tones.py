"""Synthesizing chord loops from oscillators and clicks."""

import numpy as np

from ..loops import Loops


def synthesize_loops(loops: Loops, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Synthesize loops. Section types may differ in brightness, register, loudness and percussion.

    Parameters
    ----------
    loops : Loops
    rate : int
        Sample rate in Hz.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray
        Mono samples.
    """
    brightness, register, loudness, click = (
        np.resize(rng.uniform(low, high, 5 if rng.random() < probability else 1), 5)
        for low, high, probability in ((0, 0.8, 0.7), (45, 66, 0.5), (0.5, 1, 0.4), (0.1, 2, 0.3))
    )
    decay = rng.choice([0, 0, 1, 3, 6])
    has_bass, has_melody, is_noisy = rng.random(3) < (0.5, 0.3, 0.6)
    melody = rng.integers(3, size=(5, 64))
    accent = rng.choice([1, 1, 1.6])
    sample_bounds = np.round(np.arange(len(loops.types) + 1) * loops.period * rate).astype(int)
    beats = []
    for beat, (section_type, loop_index, chord) in enumerate(
        zip(loops.types, loops.loop_indices, loops.chords, strict=True)
    ):
        global_time = np.arange(sample_bounds[beat], sample_bounds[beat + 1]) / rate
        time = global_time - global_time[0]
        notes = list(round(register[section_type]) + (chord - round(register[section_type])) % 12)
        notes += [36 + chord[0] % 12] * int(has_bass) + [72 + chord[melody[section_type, loop_index]] % 12] * int(
            has_melody
        )
        partials = np.arange(1, 6)
        phases = 2 * np.pi * np.outer(440 * 2 ** ((np.array(notes) - 69) / 12), time if decay else global_time)
        tones = np.sin(partials[:, None, None] * phases).sum(axis=1).T @ brightness[section_type] ** (partials - 1)
        hit = rng.standard_normal(len(time)) if is_noisy else np.sin(2 * np.pi * 1500 * time)
        hit *= 2 * click[section_type] * np.exp(-80 * time) * (accent if beat % loops.metre == 0 else 1)
        beats.append(loudness[section_type] * tones * np.exp(-decay * time) + hit)
    samples = np.concatenate(beats)
    return samples + rng.standard_normal(len(samples)) * rng.choice([0, 0.003, 0.03])
