"""Singing, rap and speech from a source and a filter (Fant, 1960; Klatt, 1980)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, rfft
from scipy.ndimage import gaussian_filter1d

from msaf_scluster.features.beat_features import find_nearest_indices

from .arrangement import END, PITCH, START, SYLLABLE_TOLERANCE_SECONDS, VELOCITY

RATE = 16000  # Hz.
CONTROL_RATE = 250  # Values a second of pitch, loudness and formants.
HOP = 256  # Samples between the filter's changes.
BANDWIDTHS = (90, 110, 170)  # Hz, of the three formants that move.
UPPER_FORMANTS = ((3400, 280), (4300, 400), (5300, 600), (6400, 800), (7500, 1000))  # Hz, and their bandwidths.
LEGATO_SECONDS = 0.15  # Notes with a shorter gap are joined.


class Phone(NamedTuple):
    """A speech sound.

    Attributes
    ----------
    formants : (float, float, float)
        In Hz, for a male voice.
    voicing, friction : float
        Amplitudes of the glottal source and of the noise.
    centre : float
        Center frequency of the noise in Hz.
    seconds : float
        Typical duration of a consonant.
    """

    formants: tuple[float, float, float]
    voicing: float = 1.0
    friction: float = 0.0
    centre: float = 3000.0
    seconds: float = 0.0


VOWELS = [
    Phone(formants)
    for formants in [
        (290, 2250, 2950),
        (400, 1950, 2550),
        (450, 2050, 2650),
        (540, 1800, 2480),
        (680, 1680, 2420),
        (750, 1250, 2500),
        (720, 1080, 2450),
        (570, 860, 2420),
        (460, 820, 2450),
        (320, 900, 2250),
        (620, 1200, 2400),
        (490, 1360, 1750),
    ]
]
CONSONANTS = [
    Phone((260, 1000, 2200), 0.45, seconds=0.08),  # m
    Phone((260, 1600, 2600), 0.45, seconds=0.07),  # n
    Phone((340, 1100, 2800), 0.6, seconds=0.07),  # l
    Phone((330, 1100, 1450), 0.6, seconds=0.07),  # r
    Phone((300, 650, 2200), 0.6, seconds=0.08),  # w
    Phone((270, 2200, 3000), 0.6, seconds=0.07),  # y
    Phone((220, 900, 2100), 0.12, 0.05, 900, 0.06),  # b
    Phone((220, 1700, 2600), 0.12, 0.12, 3800, 0.05),  # d
    Phone((220, 1900, 2400), 0.12, 0.1, 2200, 0.06),  # g
    Phone((350, 900, 2100), 0, 0.1, 1100, 0.08),  # p
    Phone((350, 1700, 2600), 0, 0.3, 4800, 0.07),  # t
    Phone((300, 1900, 2500), 0, 0.2, 2200, 0.08),  # k
    Phone((320, 1500, 2600), 0, 0.45, 6500, 0.11),  # s
    Phone((260, 1500, 2600), 0.25, 0.25, 6000, 0.08),  # z
    Phone((300, 1850, 2700), 0, 0.45, 3400, 0.11),  # sh
    Phone((340, 1100, 2100), 0, 0.1, 5000, 0.09),  # f
    Phone((260, 1300, 2400), 0.3, 0.06, 4500, 0.05),  # v
    Phone((550, 1500, 2500), 0.05, 0.12, 1600, 0.07),  # h
]
REST = Phone((500, 1500, 2500), 0)


@dataclass(frozen=True)
class Singer:
    """The parameters of a voice.

    Attributes
    ----------
    register : float
        The central MIDI pitch.
    tract : float
        Ratio of its formants to those of a male voice.
    brightness : float
        Frequency in Hz above which the source falls by 6 dB an octave.
    breath : float
        Amplitude of the noise in vowels.
    vibrato, scoop : float
        Depths in semitones.
    glide, timing_jitter : float
        Duration of a pitch change, and standard deviation of note times, in seconds.
    accent : int
        Seed of the pronunciation.
    """

    register: float
    tract: float
    brightness: float
    breath: float
    vibrato: float
    scoop: float
    glide: float
    timing_jitter: float
    accent: int

    @classmethod
    def from_rng(cls, rng: np.random.Generator) -> Self:
        """Draw a random voice.

        Parameters
        ----------
        rng : np.random.Generator

        Returns
        -------
        Singer
        """
        relative_pitch = rng.random()
        return cls(
            register=54 + 15 * relative_pitch,
            tract=0.95 + 0.22 * relative_pitch + rng.normal(0, 0.03),
            brightness=np.exp(rng.uniform(np.log(150), np.log(1500))),
            breath=np.exp(rng.uniform(np.log(0.04), np.log(0.4))),
            vibrato=0.8 * rng.random() ** 2,
            scoop=rng.uniform(0.2, 2),
            glide=rng.uniform(0.012, 0.04),
            timing_jitter=rng.uniform(0.01, 0.04),
            accent=int(rng.integers(2**31)),
        )


def extract_top_line(notes: np.ndarray) -> np.ndarray:
    """Keep the highest note of each chord, ending where the next starts.

    Parameters
    ----------
    notes : np.ndarray, shape (n, 4)
        As in `Part.notes`.

    Returns
    -------
    np.ndarray, shape (k, 4)
    """
    chords = np.split(notes, 1 + np.flatnonzero(np.diff(notes[:, START]) > 0.07))
    line = np.array([chord[chord[:, PITCH].argmax()] for chord in chords])
    line[:-1, END] = np.minimum(line[:-1, END], line[1:, START])
    return line


def match_syllables(notes: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the syllable that is nearest to the start of each note.

    Parameters
    ----------
    notes : np.ndarray, shape (k, 4)
    times : np.ndarray
        Start of each syllable in seconds.

    Returns
    -------
    indices : np.ndarray of int, shape (k,)
        Into `times`.
    is_matched : np.ndarray of bool, shape (k,)
        Whether that syllable starts within `SYLLABLE_TOLERANCE_SECONDS` of the note.
    """
    indices = find_nearest_indices(times, notes[:, START])
    return indices, np.abs(times[indices] - notes[:, START]) < SYLLABLE_TOLERANCE_SECONDS


def assign_syllables(
    line: np.ndarray, times: np.ndarray, syllables: Sequence[str], rng: np.random.Generator
) -> list[str]:
    """Give each note a syllable from the lyrics, or a random one if they do not match the melody.

    Parameters
    ----------
    line : np.ndarray, shape (k, 4)
    times : np.ndarray
        Start of each syllable in seconds.
    syllables : sequence of str
    rng : np.random.Generator

    Returns
    -------
    list of str
        An empty syllable continues the previous vowel.
    """
    if len(syllables) > 1:
        nearest, has_text = match_syllables(line, times)
        if has_text.mean() > 0.4:
            return [syllables[i] if is_matched else "" for i, is_matched in zip(nearest, has_text, strict=True)]
    return [str(rng.integers(10**6)) if rng.random() < 0.85 else "" for _ in line]


def synthesize_voice(
    line: np.ndarray,
    text: Sequence[str],
    singer: Singer,
    length: int,
    rng: np.random.Generator,
    *,
    spoken: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Synthesize a sung or spoken line.

    Parameters
    ----------
    line : np.ndarray, shape (k, 4)
        Monophonic notes.
    text : sequence of str
        One syllable for each note.
    singer : Singer
    length : int
        In samples at `RATE`.
    rng : np.random.Generator
    spoken : bool
        Whether to ignore the pitches.

    Returns
    -------
    samples : np.ndarray, shape (length,)
    is_voiced : np.ndarray of bool
        At `CONTROL_RATE` values a second.
    """
    line = line.copy()
    offsets = singer.timing_jitter * (rng.standard_normal(len(line)) + 1.5 * make_smooth_noise(len(line), 3, rng))
    line[:, START] = np.maximum.accumulate(line[:, START] + offsets)
    following = np.append(line[1:, START], np.inf)
    line[:, END] = np.where(
        following - line[:, END] < LEGATO_SECONDS, following, line[:, END].clip(line[:, START] + 0.08)
    )
    if spoken:
        line[:, END] = np.minimum(line[:, END], line[:, START] + rng.uniform(0.2, 0.4, len(line)))
        line[:, PITCH] = (
            singer.register - 8 + 1.5 * rng.standard_normal(len(line)) + 2 * make_smooth_noise(len(line), 3, rng)
        )
    else:
        line[:, PITCH] += 12 * np.rint((singer.register - np.median(line[:, PITCH])) / 12)

    control_times = np.arange((length // HOP + 2) * HOP * CONTROL_RATE // RATE) / CONTROL_RATE
    *formants, voicing, friction, centre = _compute_articulation(line, text, singer, control_times, rng)
    pitch = _compute_intonation(line, singer, control_times, rng, spoken)
    voicing *= np.exp(
        0.15 * make_smooth_noise(len(control_times), 20, rng) + 0.04 * make_smooth_noise(len(control_times), 1, rng)
    )
    samples = _apply_vocal_tract(pitch, singer.tract * np.array(formants), voicing, friction, centre, singer, rng)
    return samples[:length], voicing + friction > 0.05


def make_smooth_noise(n: int, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Make low-pass Gaussian noise of unit variance.

    Parameters
    ----------
    n : int
        Number of values.
    sigma : float
        Standard deviation of the smoothing kernel, in values.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (n,)
    """
    return gaussian_filter1d(rng.standard_normal(n), sigma) * np.sqrt(2 * np.sqrt(np.pi) * sigma)


def _pronounce_syllable(syllable: str, accent: int) -> tuple[Phone | None, Phone, Phone, Phone | None]:
    """Return the initial consonant, the initial and the final vowel, and the final consonant."""
    rng = np.random.default_rng([crc32(syllable.encode()), accent])
    onset, coda = (CONSONANTS[rng.integers(len(CONSONANTS))] if rng.random() < p else None for p in (0.85, 0.4))
    vowel, final_vowel = (VOWELS[i] for i in rng.integers(len(VOWELS), size=2))
    return onset, vowel, final_vowel if rng.random() < 0.35 else vowel, coda


def _compute_articulation(
    line: np.ndarray, text: Sequence[str], singer: Singer, control_times: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Compute the fields of a `Phone` at `control_times`. The vowel starts with the note, after its consonant."""
    points: list[tuple[float, ...]] = []

    def add_point(time: float, phone: Phone, level: float) -> None:
        while points and points[-1][0] >= time:  # The next syllable cuts the last one short.
            points.pop()
        points.append((time, *phone.formants, level * phone.voicing, level * phone.friction, phone.centre))

    final_vowel = VOWELS[5]
    last_end = -np.inf
    for i, (start, end, velocity) in enumerate(line[:, [START, END, VELOCITY]]):
        onset, vowel, final_vowel, coda = (
            _pronounce_syllable(text[i], singer.accent) if text[i] else (None, final_vowel, final_vowel, None)
        )
        level = np.sqrt(velocity / 100) * np.exp(rng.normal(0, 0.2))
        seconds = end - start
        lead_in = min(onset.seconds, 0.4 * (start - line[i - 1, START]) if i else 1) if onset else 0
        if start > last_end:
            add_point(start - lead_in - 0.03, REST, 0)
        if onset:
            add_point(start - lead_in, onset, level * (1 if onset.voicing else 0.2))
            add_point(start - 0.01, onset, level)
        add_point(start + min(0.03, 0.2 * seconds), vowel, level)
        is_joined = i + 1 < len(line) and line[i + 1, START] <= end
        vowel_end = start + max(seconds - 0.1 * is_joined - 0.07 * bool(coda), 0.45 * seconds)
        final_level = level * rng.uniform(0.55, 1.1)
        add_point(start + 0.7 * (vowel_end - start), vowel, (level + final_level) / 2)
        add_point(vowel_end, final_vowel, final_level)
        if coda and seconds > 0.2:
            add_point(vowel_end + 0.03, coda, final_level)
            add_point(vowel_end + 0.06, coda, final_level)
        if not is_joined:
            add_point(end + 0.05, final_vowel, 0)
        last_end = end
    times, *tracks = np.array(points).T
    return [
        gaussian_filter1d(np.interp(control_times, times, track), 3 if i < 3 else 1) for i, track in enumerate(tracks)
    ]


def _compute_intonation(
    line: np.ndarray, singer: Singer, control_times: np.ndarray, rng: np.random.Generator, spoken: bool
) -> np.ndarray:
    """Compute the pitch in Hz at `control_times`, with scoops, falls, glides, vibrato and drift."""
    note = (np.searchsorted(line[:, START], control_times + 0.02) - 1).clip(0)
    elapsed = (control_times - line[note, START]).clip(0)
    remaining = (line[note, END] - control_times).clip(0)
    scoops, falls = singer.scoop * rng.random((2, len(line))) ** 2
    pitch = (line[:, PITCH] + rng.normal(0, 0.15, len(line)))[note]
    pitch -= 1.5 * scoops[note] * np.exp(-elapsed / 0.07) + falls[note] * np.exp(-remaining / 0.06)
    if spoken:
        pitch += rng.normal(-6, 10, len(line))[note] * elapsed.clip(0, 0.4)
    pitch = gaussian_filter1d(pitch, singer.glide * CONTROL_RATE)
    phase = (
        np.cumsum(rng.uniform(4.8, 6.5) + 0.3 * make_smooth_noise(len(control_times), 60, rng))
        * 2
        * np.pi
        / CONTROL_RATE
    )
    pitch += singer.vibrato * gaussian_filter1d(((elapsed - 0.15) / 0.3).clip(0, 1), 5) * np.sin(phase)
    pitch += 0.15 * make_smooth_noise(len(control_times), 15, rng) + 0.06 * make_smooth_noise(
        len(control_times), 1, rng
    )
    return 440 * 2 ** ((pitch.clip(36, 90) - 69) / 12)


def _apply_vocal_tract(
    pitch: np.ndarray,
    formants: np.ndarray,
    voicing: np.ndarray,
    friction: np.ndarray,
    centre: np.ndarray,
    singer: Singer,
    rng: np.random.Generator,
) -> np.ndarray:
    """Filter glottal pulses and breath by the formants, and add friction. Only active frames are computed."""
    step = RATE // CONTROL_RATE
    controls_per_hop = HOP * CONTROL_RATE // RATE
    frequencies = np.repeat(pitch, step)
    half_phase = (np.pi * (np.cumsum(frequencies / RATE) % 1)).clip(1e-3, np.pi - 1e-3).astype(np.float32)
    harmonics = np.repeat(np.floor(0.48 * RATE / pitch).astype(np.float32), step)
    # The sum of that many cosines in closed form, at unit power.
    pulses = (np.sin((2 * harmonics + 1) * half_phase) / np.sin(half_phase) - 1) / np.sqrt(2 * harmonics)
    noise = rng.standard_normal(len(frequencies), np.float32)

    active = np.flatnonzero(
        gaussian_filter1d(voicing + friction, controls_per_hop / 2)[controls_per_hop:-controls_per_hop:controls_per_hop]
        > 1e-3
    )
    control_indices = (active + 1) * controls_per_hop
    window = np.hanning(2 * HOP + 1)[:-1].astype(np.float32)

    def compute_spectra(source: np.ndarray, level: np.ndarray) -> np.ndarray:
        shaped = source * np.repeat(level.astype(np.float32), step)
        return rfft(sliding_window_view(shaped, 2 * HOP)[::HOP][active] * window)

    bins = np.fft.rfftfreq(2 * HOP, 1 / RATE)
    formants[0] = np.maximum(formants[0], 1.05 * pitch)  # Singers open the jaw for high notes.
    power = 1 / (1 + (bins / singer.brightness) ** 2) / (1 + (bins / 5000) ** 4)
    for frequency, width in UPPER_FORMANTS:
        power = power * _compute_resonance(np.array([min(frequency * singer.tract**0.5, 7700)]), width, bins)
    for track, width in zip(formants, BANDWIDTHS, strict=True):
        power = power * _compute_resonance(track[control_indices], width, bins)
    vowels = compute_spectra(pulses + singer.breath * noise, voicing) * _normalize_gain(power)
    hiss = 1 / (1 + (np.log2((bins + 50) / centre[control_indices, None]).astype(np.float32) / 0.45) ** 2) ** 2
    frames = irfft(vowels + compute_spectra(noise, 0.6 * friction) * _normalize_gain(hiss))
    samples = np.zeros((len(frequencies) // HOP, HOP), np.float32)
    samples[active] += frames[:, :HOP]
    samples[active + 1] += frames[:, HOP:]
    return samples.ravel()


def _compute_resonance(frequencies: np.ndarray, width: float, bins: np.ndarray) -> np.ndarray:
    """Compute the (frequencies, bins) power response of a pair of poles at each frequency in Hz."""
    radius = np.exp(-np.pi * width / RATE)
    a = -2 * radius * np.cos(2 * np.pi * frequencies[:, None] / RATE)
    b = radius**2
    angles = 2 * np.pi * bins / RATE
    return 1 / (1 + a**2 + b**2 + 2 * a * (1 + b) * np.cos(angles) + 2 * b * np.cos(2 * angles))


def _normalize_gain(power: np.ndarray) -> np.ndarray:
    """Convert (frames, bins) power responses to amplitude responses of unit mean power."""
    return np.sqrt((power / power.mean(axis=1, keepdims=True)).astype(np.float32))
