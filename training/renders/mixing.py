"""Rendering an arrangement: synthesis, vocals, mixing and mastering."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soxr

from . import effects, voice
from .arrangement import PITCH, Arrangement
from .effects import measure_level, to_amplitude
from .synthesizer import BASS, DRUMS, GUITARS, OTHERS, synthesize_stems

RELEASE_SECONDS = 2.0  # Appended after the last note.
UNPROCESSED_FRACTION = 0.1  # Of the renders, that get no effects.


class Render(NamedTuple):
    """Rendered audio.

    Attributes
    ----------
    samples : np.ndarray of float32, shape (n,)
    rate : int
        Sample rate in Hz.
    is_sung : np.ndarray of bool
        Whether a voice is active, at `voice.CONTROL_RATE` values a second.
    """

    samples: np.ndarray
    rate: int
    is_sung: np.ndarray


def render_arrangement(
    piece: Arrangement,
    rng: np.random.Generator,
    *,
    rate: int = 16000,
    sing: bool = True,
    rap: float = 0.1,
    codec: float = 0.25,
    ring: float = RELEASE_SECONDS,
) -> Render:
    """Synthesize, mix and master a piece, with its timing unchanged.

    Parameters
    ----------
    piece : Arrangement
    rng : np.random.Generator
    rate : int
        Sample rate in Hz.
    sing : bool
        Whether a voice takes the lead part, if there is one.
    rap : float
        Probability that the voice speaks that part.
    codec : float
        Probability of lossy encoding, which adds half to the running time.
    ring : float
        Seconds appended for the last notes to decay.

    Returns
    -------
    Render
    """
    length = round((piece.duration + ring) * rate)
    is_sung = np.zeros(int((piece.duration + ring) * voice.CONTROL_RATE), bool)
    sing = sing and piece.lead is not None and len(piece.lead.notes) > 0
    stems = synthesize_stems([*piece.parts, *([piece.lead] if piece.lead and not sing else [])], length, rate, rng)
    is_unprocessed = rng.random() < UNPROCESSED_FRACTION
    mix = stems.sum(axis=0) if is_unprocessed else _mix_stems(stems, rate, rng)
    if sing:
        vocals, is_voiced = _render_vocals(piece, length, rate, rap, rng)
        is_sung = is_voiced[: len(is_sung)]
        mix += vocals * (max(measure_level(mix), 1e-3) * to_amplitude(rng.uniform(-5, 5)))
    if not is_unprocessed:
        mix = _master_mix(mix, rate, rng)
    mix *= 0.9 / max(float(np.abs(mix).max()), 1e-9)
    return Render(effects.apply_codec(mix, rate, rng) if rng.random() < codec else mix, rate, is_sung)


def _mix_stems(stems: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Sum (stems, n) samples with random saturation, equalization and gain."""
    mix = np.zeros(stems.shape[1], np.float32)
    drives = {DRUMS: (0.3, 1.2), BASS: (0.3, 2.0), GUITARS: (0.8, 12.0), OTHERS: (0.1, 1.5)}  # Probability, maximum.
    for index, stem in enumerate(stems):
        if measure_level(stem) > 1e-5:
            probability, max_drive = drives[index]
            if rng.random() < probability:
                stem = effects.apply_saturation(stem, max_drive * rng.uniform(0.2, 1))
            band = (80, rng.uniform(3500, 6000)) if index == GUITARS else (25, 1e5)
            stem = effects.apply_filter(stem, effects.make_equalizer(rate, 3, rng, band))
        mix += stem * to_amplitude(rng.normal(1 if index == GUITARS else 0, 4 if index == DRUMS else 3))
    return mix


def _render_vocals(
    piece: Arrangement, length: int, rate: int, rap: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `length` samples of the voice at about unit level, sometimes doubled, and its activity mask."""
    assert piece.lead is not None
    line = voice.extract_top_line(piece.lead.notes)
    text = voice.assign_syllables(line, piece.syllable_times, piece.syllables, rng)
    singer = voice.Singer.from_rng(rng)
    spoken = rng.random() < rap
    sample_count = length * voice.RATE // rate + 2
    samples, is_voiced = voice.synthesize_voice(line, text, singer, sample_count, rng, spoken=spoken)
    if rng.random() < 0.25:
        line[:, PITCH] += rng.choice([0, 0, -5])
        second_singer = replace(voice.Singer.from_rng(rng), accent=singer.accent)
        samples += (
            rng.uniform(0.3, 0.8)
            * voice.synthesize_voice(line, text, second_singer, sample_count, rng, spoken=spoken)[0]
        )
    if rate != voice.RATE:
        samples = soxr.resample(samples, voice.RATE, rate)
    samples = effects.apply_filter(samples[:length], effects.make_equalizer(rate, 3, rng, (rng.uniform(60, 200), 1e5)))
    if rng.random() < 0.3:
        samples = effects.add_echo(samples, int(rng.uniform(0.08, 0.4) * rate), rng)
    if rng.random() < 0.5:
        samples += effects.compute_reverb(samples, rate, rng.uniform(0.6, 2), rng) * to_amplitude(rng.uniform(-16, -5))
    return samples, is_voiced


def _master_mix(mix: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Apply random reverberation, band limiting, compression, saturation and noise."""
    if rng.random() < 0.85:
        seconds = np.exp(rng.uniform(np.log(0.3), np.log(2.5)))
        mix = mix + effects.compute_reverb(mix, rate, seconds, rng) * to_amplitude(rng.uniform(-18, 0))
    is_old = rng.random() < 0.12
    if is_old:
        mix = effects.apply_filter(
            mix, effects.make_equalizer(rate, 4, rng, (rng.uniform(80, 300), rng.uniform(2500, 6000)))
        )
    if rng.random() < 0.6:
        mix = effects.compress_dynamics(mix, rate, rng)
    if rng.random() < 0.5:
        mix = effects.apply_saturation(mix, rng.uniform(0.2, 0.9))
    if is_old or rng.random() < 0.3:
        mix = mix + effects.make_noise(len(mix), rate, rng) * (
            measure_level(mix) * to_amplitude(rng.uniform(-45, -22) + 10 * is_old)
        )
    return mix
