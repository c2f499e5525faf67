"""Rendering a composed piece with FluidSynth."""

import subprocess
import tempfile
from pathlib import Path

import mido
import numpy as np
import soundfile
from scipy import ndimage, signal

from .composition import Piece
from .styles import Style

RATE = 22050
TICKS_PER_SECOND = 960  # At MIDI's default tempo and resolution.


def generate_beat_times(piece: Piece, style: Style, rng: np.random.Generator) -> np.ndarray:
    """Generate a tempo curve that drifts, and slows before each phrase.

    Parameters
    ----------
    piece : Piece
    style : Style
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (piece.beats + 1,)
        The time of each beat and of the end, in seconds.
    """
    rubato = style.rubato * rng.uniform(0.2, 1)
    drift = ndimage.gaussian_filter1d(rng.standard_normal(piece.beats), 6) * 4
    stretch = rubato * (0.6 * drift + np.linspace(-1, 1, piece.beats) * rng.normal())
    for beat, _ in piece.phrases[1:]:
        stretch[beat - 2 : beat] += rubato * rng.uniform(0, 2)
    return rng.uniform(0.2, 1.2) + np.append(0, np.cumsum(60 / piece.tempo * np.exp(stretch)))


def render_piece(piece: Piece, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Render a piece with FluidSynth, with random timing and velocity errors.

    Parameters
    ----------
    piece : Piece
    times : np.ndarray
        From `generate_beat_times`.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray
        Mono samples at `RATE`.
    """

    def to_seconds(beat: float) -> float:
        return float(np.interp(beat, np.arange(len(times)), times))

    events = [
        (to_seconds(beat) - 0.05, mido.Message("program_change", channel=channel, program=program))
        for beat, programs in piece.programs
        for channel, program in enumerate(programs)
    ]
    dynamics = np.exp(ndimage.gaussian_filter1d(rng.standard_normal(piece.beats + 1), 4) * rng.uniform(0, 0.6))
    for note in piece.notes:
        velocity = int(np.clip(95 * note.force * dynamics[int(note.beat)] + rng.normal(0, 7), 20, 127))
        note_on = mido.Message("note_on", channel=note.channel, note=int(note.pitch), velocity=velocity)
        events.append((to_seconds(note.beat) + abs(rng.normal(0, 0.012)), note_on))
        events.append((to_seconds(note.beat + note.length) - 0.01, note_on.copy(velocity=0)))
    events.sort(key=lambda event: event[0])
    ticks = np.diff([0, *(round(time * TICKS_PER_SECOND) for time, _ in events)])
    track = mido.MidiTrack(message.copy(time=int(tick)) for (_, message), tick in zip(events, ticks, strict=True))
    with tempfile.TemporaryDirectory() as temporary_directory:
        midi_path = Path(temporary_directory, "study.mid")
        audio_path = Path(temporary_directory, "study.wav")
        mido.MidiFile(tracks=[track]).save(midi_path)
        subprocess.run(
            ["fluidsynth", "-niq", "-r", str(RATE), "-F", audio_path, midi_path], check=True, capture_output=True
        )
        samples = soundfile.read(audio_path)[0].mean(axis=1)
    length = round((times[-1] + rng.uniform(0.5, 3)) * RATE)
    return np.pad(samples[:length], (0, max(length - len(samples), 0)))


def simulate_shellac(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply the narrow band, distortion and hiss of a shellac record.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (n,)
    """
    band = signal.butter(2, (rng.uniform(100, 300), rng.uniform(2000, 5000)), "bandpass", fs=RATE, output="sos")
    samples = np.tanh(signal.sosfilt(band, samples / samples.std()) * 0.5)
    return samples + rng.standard_normal(len(samples)) * samples.std() * 10 ** -rng.uniform(0.6, 1.5)
