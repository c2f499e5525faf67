"""Generation of short training clips with known beats, or with no pulse."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zlib import crc32

import numpy as np
import soxr
from scipy.ndimage import maximum_filter1d

from msaf_scluster import InputError
from msaf_scluster.audio import decode
from msaf_scluster.features.frames import TIMBRE_FLOOR, Frames, extract_frames
from msaf_scluster.features.spectra import BAND_FPS, SAMPLE_RATE, merge_bands

from ..renders import effects, read_arrangement, render_arrangement, voice
from ..renders.arrangement import PROGRAM, Arrangement, Part
from ..renders.genres import EXCERPT_MARGIN_SECONDS, rearrange_excerpt
from ..renders.timing import humanize_notes, vary_tempo
from ..studies.composition import compose_piece
from ..studies.styles import CLASSICAL, DANCE, JAZZ, RAG

CLIP_SECONDS = 20
CLIP_SAMPLES = CLIP_SECONDS * SAMPLE_RATE
MIN_NOTE_COUNT = 25  # In a clip.
SPEECH_OVERLAY_PROBABILITY = 0.3  # For clips without singing.
NO_VOICE = np.zeros(1, dtype=bool)


@dataclass(frozen=True, eq=False)
class Clip:
    """Frame features with their labels.

    Attributes
    ----------
    kind : str
        The generator or genre.
    frames : Frames
    is_sung : np.ndarray of bool or None
        For each row of `frames.bands`, or None if unknown.
    beats : np.ndarray, shape (n,)
        Times in seconds. Empty if there is no pulse.
    positions : np.ndarray of int, shape (n,)
        Bar positions from 1, or 0 where unknown.
    """

    kind: str
    frames: Frames
    is_sung: np.ndarray | None
    beats: np.ndarray = field(default_factory=lambda: np.zeros(0))
    positions: np.ndarray = field(default_factory=lambda: np.zeros(0, int))


def render_midi_clips(path: Path, clip_count: int, speech_paths: Sequence[Path], seed: int) -> list[Clip]:
    """Render excerpts of a MIDI file in random genres.

    Parameters
    ----------
    path : Path
    clip_count : int
        Number of attempts. Excerpts with too few notes are dropped.
    speech_paths : sequence of Path
        Recordings to mix over some clips without singing.
    seed : int

    Returns
    -------
    list of Clip
        Empty if the file is unreadable or too short, or its tempo is out of range.
    """
    rng = np.random.default_rng([seed, crc32(path.name.encode())])
    try:
        arrangement = read_arrangement(path)
    except InputError:
        return []
    if arrangement.duration < 2 * CLIP_SECONDS or not 45 < 60 / np.median(np.diff(arrangement.beats)) < 240:
        return []
    clips = []
    for _ in range(clip_count):
        excerpt, genre = rearrange_excerpt(arrangement, CLIP_SECONDS, rng)
        if sum(len(part.notes) for part in excerpt.parts) < MIN_NOTE_COUNT or len(excerpt.beats) < 8:
            continue
        samples, _, is_sung = render_arrangement(
            excerpt, rng, sing=rng.random() < genre.sung, rap=genre.rapped, codec=0.05, ring=0
        )
        if speech_paths and genre.sung > 0.5 and not is_sung.any() and rng.random() < SPEECH_OVERLAY_PROBABILITY:
            speech, is_sung = _concatenate_speech(speech_paths, 2.0, rng)
            samples = samples + speech * (effects.measure_level(samples) * effects.to_amplitude(rng.uniform(-6, 2)))
        genre_name = genre.arrange.__name__.removeprefix("_arrange_")
        clips.append(_make_clip(genre_name, samples, is_sung, excerpt.beats, excerpt.positions))
    return clips


def make_study_clip(rng: np.random.Generator) -> Clip:
    """Render an excerpt of a generated classical piece, dance, rag or early jazz, whose textures pop songs lack.

    Parameters
    ----------
    rng : np.random.Generator

    Returns
    -------
    Clip
    """
    style = (CLASSICAL, CLASSICAL, CLASSICAL, DANCE, DANCE, RAG, JAZZ)[int(rng.integers(7))]
    metre = int(rng.choice(style.metres))
    study = compose_piece(replace(style, metres=(metre,), forms=("ABC",)), int(rng.integers(2**31)))
    period = 60 / study.tempo
    notes = np.array(sorted(study.notes))
    parts = []
    for channel, program in enumerate(study.programs[0][1]):
        onsets, lengths, _, pitches, velocities = notes[notes[:, 2] == channel].T
        part_notes = np.column_stack([period * onsets, period * (onsets + lengths), pitches, 95 * velocities])
        parts.append(Part("", False, part_notes, np.array([[-1e3, PROGRAM, program]])))
    indices = np.arange(study.beats)
    piece = Arrangement(parts, None, period * indices, indices % metre + 1, np.zeros(0), [], period * study.beats)
    piece = vary_tempo(
        piece, 1, 0.8 * style.rubato * rng.random(), rng.uniform(0.5, 0.67) if style is JAZZ else 0.5, rng
    )
    start = rng.uniform(0, max(piece.duration - CLIP_SECONDS - EXCERPT_MARGIN_SECONDS, 0))
    piece = humanize_notes(piece.extract_excerpt(start, min(CLIP_SECONDS, piece.duration)), 0.03 * rng.random(), rng)
    samples = render_arrangement(piece, rng, codec=0, ring=0).samples
    return _make_clip("study", samples, NO_VOICE, piece.beats, piece.positions)


def make_speech_clip(speech_paths: Sequence[Path], rng: np.random.Generator) -> Clip:
    """Make a clip of recorded or synthetic speech, with reverberation and noise.

    Parameters
    ----------
    speech_paths : sequence of Path
        Recordings of speech. If empty, the speech is always synthetic.
    rng : np.random.Generator

    Returns
    -------
    Clip
    """
    if speech_paths and rng.random() < 0.75:
        samples, is_spoken = _concatenate_speech(speech_paths, 0.4, rng)
    else:
        syllable_lengths = rng.lognormal(np.log(rng.uniform(0.15, 0.28)), 0.4, 200)
        pauses = (rng.random(200) < 0.1) * rng.random(200)
        starts = np.cumsum(syllable_lengths + pauses)
        starts = starts[starts < CLIP_SECONDS]
        notes = np.column_stack([starts, starts + 0.2, np.zeros(len(starts)), rng.uniform(40, 120, len(starts))])
        text = voice.assign_syllables(notes, np.zeros(0), [], rng)
        samples, is_spoken = voice.synthesize_voice(
            notes, text, voice.Singer.from_rng(rng), CLIP_SAMPLES, rng, spoken=True
        )
    return _make_clip("speech", _add_ambience(samples, rng), is_spoken)


def make_noise_clip(rng: np.random.Generator) -> Clip:
    """Make a clip of stationary noise, amplitude-modulated noise such as wind or applause, or hum.

    Parameters
    ----------
    rng : np.random.Generator

    Returns
    -------
    Clip
    """
    samples = effects.make_noise(CLIP_SAMPLES, SAMPLE_RATE, rng)
    kind = ("white", "modulated", "hum", "coloured", "coloured")[int(rng.integers(5))]
    if kind == "white":
        samples = rng.standard_normal(CLIP_SAMPLES, np.float32)
    elif kind == "modulated":
        log_envelope = rng.uniform(0.2, 1) * voice.make_smooth_noise(CLIP_SAMPLES // 80, np.exp(rng.uniform(0, 5)), rng)
        samples = samples * np.repeat(np.exp(log_envelope), 80)
    elif kind == "hum":
        frequency = np.exp(rng.uniform(np.log(50), np.log(1200)))
        phase = 2 * np.pi * frequency * np.arange(CLIP_SAMPLES) / SAMPLE_RATE
        hum = sum(np.sin(harmonic * phase) * rng.random() ** harmonic for harmonic in range(1, rng.integers(2, 7)))
        samples = hum + samples * effects.to_amplitude(rng.uniform(-90, -10))
    return _make_clip("noise", samples, NO_VOICE)


def make_metronome_clip(rng: np.random.Generator) -> Clip:
    """Make a clip of clicks, plain chords or both, which is what users first try a tracker on.

    Parameters
    ----------
    rng : np.random.Generator

    Returns
    -------
    Clip
    """
    period = 60 / rng.uniform(55, 200)
    metre = rng.choice([3, 4, 4])
    beats = np.arange(rng.uniform(0, period), CLIP_SECONDS, period)
    positions = (np.arange(len(beats)) + rng.integers(metre)) % metre + 1
    times = np.arange(int(period * SAMPLE_RATE)) / SAMPLE_RATE
    has_clicks, has_chords = [(True, False), (True, True), (True, True), (False, True)][rng.integers(4)]
    downbeat_gain = rng.uniform(1, 3)
    click_frequency = np.exp(rng.uniform(np.log(60), np.log(2500)))
    is_noise_click = rng.random() < 0.4
    click_envelope = has_clicks * np.exp(-times / np.exp(rng.uniform(-6, -2.5)))
    chord_envelope = np.exp(-times * rng.uniform(2 - 2 * has_clicks, 9))
    chord_gain = rng.uniform(0.05, 0.5)
    downbeat_frequency_ratio = rng.choice([1, 1, 1.5])
    harmonics = np.arange(1, rng.integers(2, 5))

    samples = np.zeros(CLIP_SAMPLES + 2 * SAMPLE_RATE)
    chord = np.array([60, 64, 67])
    for beat, is_downbeat in zip(beats, positions == 1, strict=True):
        if is_downbeat:
            chord = rng.integers(45, 66) + np.array([0, rng.integers(3, 5), 7])
        tone = np.sin(2 * np.pi * click_frequency * downbeat_frequency_ratio**is_downbeat * times)
        click = rng.standard_normal(len(times)) if is_noise_click else tone
        sound = downbeat_gain**is_downbeat * click_envelope * click
        for frequency in 440 * 2 ** ((chord - 69) / 12) if has_chords else ():
            note = np.sin(2 * np.pi * frequency * np.outer(times, harmonics)) @ (1 / harmonics)
            sound += chord_gain * chord_envelope * note
        samples[int(beat * SAMPLE_RATE) :][: len(times)] += sound
    samples = samples[:CLIP_SAMPLES].astype(np.float32)
    if rng.random() < 0.3:
        samples = _add_ambience(samples, rng)
    return _make_clip("metronome", samples, NO_VOICE, beats, positions)


def augment_gain(clip: Clip, rng: np.random.Generator) -> Clip:
    """Attenuate a clip as if it were a quiet passage of a louder recording: 10% of those with beats, 60% of others.

    Parameters
    ----------
    clip : Clip
    rng : np.random.Generator

    Returns
    -------
    Clip
    """
    has_beats = len(clip.beats) > 0
    if rng.random() > (0.1 if has_beats else 0.6):
        return clip
    frames = clip.frames
    gain = effects.to_amplitude(rng.uniform(-30 if has_beats else -45, 0))
    bands = (np.exp(frames.bands.astype(np.float32)) - TIMBRE_FLOOR).clip(0)
    flux = frames.flux * gain * merge_bands(bands + TIMBRE_FLOOR) / merge_bands(gain * bands + TIMBRE_FLOOR)
    harmony = frames.harmony * (gain**0.5 * (1 if has_beats else rng.uniform(0.1, 1)))  # Noise has few partials.
    return replace(clip, frames=replace(frames, harmony=harmony, bands=np.log(gain * bands + TIMBRE_FLOOR), flux=flux))


def _concatenate_speech(
    paths: Sequence[Path], max_pause_seconds: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `CLIP_SAMPLES` of neighbouring files, mostly of one speaker, and their activity at the control rate."""
    speed = np.exp(rng.uniform(-0.3, 0.12))
    index = int(rng.integers(len(paths)))
    phrases: list[np.ndarray] = []
    while sum(map(len, phrases)) < speed * CLIP_SAMPLES + SAMPLE_RATE:
        phrases.append(decode.load_mono(paths[index % len(paths)], rate=SAMPLE_RATE)[: 8 * SAMPLE_RATE])
        phrases.append(np.zeros(int(max_pause_seconds * rng.random() ** 2 * SAMPLE_RATE), np.float32))
        index += int(rng.integers(1, 4))
    samples = soxr.resample(np.concatenate(phrases), speed * SAMPLE_RATE, SAMPLE_RATE, "LQ")[:CLIP_SAMPLES]
    samples = effects.apply_filter(samples, effects.make_equalizer(SAMPLE_RATE, 3, rng))
    samples /= effects.measure_level(samples)
    peaks = np.abs(samples).reshape(-1, SAMPLE_RATE // voice.CONTROL_RATE).max(axis=1)
    return samples, maximum_filter1d(peaks, 5) > 0.15


def _add_ambience(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add reverberation and noise at random levels to (CLIP_SAMPLES,) samples."""
    reverberation = effects.compute_reverb(samples, SAMPLE_RATE, rng.uniform(0.2, 1.2), rng)
    samples = samples + reverberation * effects.to_amplitude(rng.uniform(-35, -3))
    noise = effects.make_noise(CLIP_SAMPLES, SAMPLE_RATE, rng)
    return samples + noise * (effects.measure_level(samples) * effects.to_amplitude(rng.uniform(-70, -12)))


def _make_clip(kind: str, samples: np.ndarray, is_sung: np.ndarray, *beats_and_positions: np.ndarray) -> Clip:
    """Extract the frames of `samples`, and resample `is_sung` from the voice's control rate to them."""
    frames = extract_frames(samples, sr=SAMPLE_RATE)
    control_indices = (frames.start + np.arange(len(frames.bands)) / BAND_FPS) * voice.CONTROL_RATE
    return Clip(kind, frames, is_sung.take(control_indices.astype(int), mode="clip"), *beats_and_positions)
