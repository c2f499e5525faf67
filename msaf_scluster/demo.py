"""A synthetic song with a known form, for examples and tests."""

from dataclasses import dataclass

import numpy as np

SAMPLE_RATE = 22050  # Hz.
MAJOR_TRIAD = (0, 4, 7)  # Semitones above the root.
MINOR_TRIAD = (0, 3, 7)
PITCH_CLASSES = ("C", "Db", "D", "Eb", "E", "F", "Gb", "G", "Ab", "A", "Bb", "B")
HARMONIC_COUNT = 5


@dataclass(frozen=True)
class _SectionStyle:
    chords: str  # One per bar.
    brightness: float  # Amplitude of each harmonic relative to the one below it.
    gain: float


_SECTION_STYLES = {
    "A": _SectionStyle("C Am F G C Em Dm G", 0.3, 0.6),
    "B": _SectionStyle("F Bb C D Gm F Bb A", 0.7, 1.0),
    "C": _SectionStyle("Ab Eb Db Fm Gb Ebm Ab B", 0.5, 0.4),
}


def synthesise(
    form: str = "ABABCB", *, tempo: float = 120.0, metre: int = 4, sr: int = SAMPLE_RATE, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Synthesize a song from eight-bar sections.

    Parameters
    ----------
    form : str
        A sequence of the sections A, B and C. A lower-case letter is that section two semitones higher.
    tempo : float
        Beats per minute.
    metre : int
        Beats per bar.
    sr : int
        Sample rate in Hz.
    seed : int
        Seed of the melodies and the drum noise.

    Returns
    -------
    samples : ndarray, shape (n,)
        Mono float32 audio.
    boundaries : ndarray, shape (len(form) + 1,)
        Section boundaries in seconds, from 0 to the duration.
    """
    noise_generator = np.random.default_rng(seed)
    time = np.arange(round(60 / tempo * sr)) / sr  # Of one beat.
    envelope = np.exp(-2 * time) * np.minimum(1, np.minimum(time, time[-1] - time) / 0.005)
    beats = []
    for letter in form:
        style = _SECTION_STYLES[letter.upper()]
        melody_generator = np.random.default_rng([seed, ord(letter.upper())])
        for chord_name in style.chords.split():
            root = PITCH_CLASSES.index(chord_name.removesuffix("m")) + 2 * letter.islower()
            triad = MINOR_TRIAD if chord_name.endswith("m") else MAJOR_TRIAD
            chord_notes = [_synthesize_note(48 + root + interval, style.brightness, time) for interval in triad]
            accompaniment = _synthesize_note(36 + root, 0.5, time) + sum(chord_notes) / 2
            for beat_index in range(metre):
                melody_pitch = 72 + root % 12 + int(melody_generator.choice(triad))
                melody = _synthesize_note(melody_pitch, style.brightness, time) * 0.6
                drum_gain = 1.2 if beat_index == 0 else 0.7
                drum = noise_generator.standard_normal(len(time)) * np.exp(-60 * time) * drum_gain
                beats.append(style.gain * (accompaniment + melody) * envelope + drum)
    samples = np.concatenate(beats)
    boundaries = np.linspace(0, len(samples) / sr, len(form) + 1)
    return (0.8 * samples / np.abs(samples).max()).astype(np.float32), boundaries


def _synthesize_note(pitch: int, brightness: float, time: np.ndarray) -> np.ndarray:
    """Synthesize a harmonic tone with MIDI number `pitch` at the (n,) sample times in seconds."""
    phase = 2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * time
    return np.sum([brightness**index * np.sin((index + 1) * phase) for index in range(HARMONIC_COUNT)], axis=0)
