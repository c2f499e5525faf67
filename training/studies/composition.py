"""A random piece of tonal music with a known form."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .styles import POP, Style

# MIDI channels.
MELODY = 0
CHORDS = 1
BASS = 2
DRUMS = 9
MAJOR = (0, 2, 4, 5, 7, 9, 11)
MINOR = (0, 2, 3, 5, 7, 8, 11)
NEXT_DEGREES = ((0, 0, 1, 3, 3, 4, 4, 5, 2), (4, 4, 6, 1), (5, 3), (0, 1, 4, 4, 3), (0, 0, 0, 5, 4), (1, 3, 4), (0, 2))
KICK = 36
SNARE = 38
CYMBALS = (42, 42, 46, 51)


class Note(NamedTuple):
    """A note, with its start and length in beats, its MIDI channel and pitch, and its relative velocity."""

    beat: float
    length: float
    channel: int
    pitch: int
    force: float


@dataclass
class Piece:
    """A composed piece.

    Attributes
    ----------
    tempo : float
        In bpm.
    beats : int
        Length in beats.
    notes : list of Note
    programs : list of (int, tuple)
        A beat, and the General MIDI programs of the melody, chords and bass from then on.
    sections, phrases : list of (int, str)
        The first beat and the label of each.
    """

    tempo: float
    beats: int = 0
    notes: list[Note] = field(default_factory=list)
    programs: list[tuple[int, tuple[int, int, int]]] = field(default_factory=list)
    sections: list[tuple[int, str]] = field(default_factory=list)
    phrases: list[tuple[int, str]] = field(default_factory=list)


def compose_piece(style: Style, seed: int) -> Piece:
    """Compose a random piece. Each section, phrase and bar seeds its own generator, so repeats are alike.

    Parameters
    ----------
    style : Style
    seed : int

    Returns
    -------
    Piece
    """

    def make_rng(name: str) -> np.random.Generator:
        return np.random.default_rng([seed, *name.encode()])

    rng = make_rng("piece")
    piece = Piece(rng.uniform(*style.tempo))
    metre = _pick_option(rng, style.metres)
    home_key = rng.integers(-5, 6)
    ensemble = _pick_option(rng, style.ensembles)
    improvised = rng.uniform(0, style.improvised)
    pickup = _pick_option(rng, (0, 0, 0.5, 1))
    for letter in _pick_option(rng, style.forms):
        name = letter.upper()
        section_rng = make_rng(name)
        key = home_key + letter.islower() * _pick_option(section_rng, (1, 2) if style is POP else (-5, 5, 3))
        key += _pick_option(section_rng, (0, 0, 0, 5, -5)) * (name > "A" and style is not POP)
        scale = _pick_option(make_rng("mode") if style is POP else section_rng, (MAJOR, MAJOR, MAJOR, MINOR))
        texture = _pick_option(section_rng, style.textures)
        force = section_rng.uniform(0.65, 1)
        cymbal = _pick_option(section_rng, CYMBALS)
        lead = _pick_option(rng if style.improvised > 0.5 else section_rng, style.ensembles)[0]
        piece.programs.append((piece.beats, (lead if ensemble[0] > 50 else ensemble[0], *ensemble[1:])))
        piece.sections.append((piece.beats, name))
        for phrase in "a" if name in "IO" else _pick_option(section_rng, style.plans):
            piece.phrases.append((piece.beats, name + phrase))
            phrase_rng = make_rng(name + phrase)
            bars = _pick_option(phrase_rng, style.bars) * (1 + (metre == 2))
            harmony = _generate_harmony(
                phrase_rng if style is not POP or phrase_rng.random() < 0.5 else make_rng(name), bars, scale
            )
            for bar, (chord, second_chord) in enumerate(harmony):
                bar_rng = make_rng(f"{name}{phrase}{bar}") if rng.random() > improvised else rng
                notes = _generate_accompaniment(texture, metre, chord, second_chord)
                notes += _generate_melody(
                    bar_rng, metre, chord, second_chord, scale, 0.5 if piece.tempo > 110 else 0.25, bar == bars - 1
                )
                if bar == bars - 1 and pickup:
                    notes.append(Note(metre - pickup, pickup, MELODY, 67, 1))
                notes = [note._replace(pitch=note.pitch + key) for note in notes]
                if style is POP:
                    notes += [Note(beat, 0.2, DRUMS, (KICK, SNARE)[beat % 2], 1.1) for beat in range(metre)]
                    notes += [Note(half / 2, 0.2, DRUMS, cymbal, 0.7) for half in range(2 * metre)]
                piece.notes += [note._replace(beat=note.beat + piece.beats, force=note.force * force) for note in notes]
                piece.beats += metre
    return piece


def _pick_option(rng: np.random.Generator, options: tuple) -> Any:
    """Choose one of `options` uniformly."""
    return options[rng.integers(len(options))]


def _generate_harmony(rng: np.random.Generator, bars: int, scale: tuple[int, ...]) -> list[tuple[list[int], list[int]]]:
    """Return the chords of both halves of each bar: a random walk over scale degrees that ends in a cadence."""
    degrees = [_pick_option(rng, (0, 0, 0, 3, 4, 5))]
    change_probability = rng.random() * 0.6
    for half in range(1, 2 * bars):
        is_change = half % 2 == 0 or rng.random() < change_probability
        degrees.append(_pick_option(rng, NEXT_DEGREES[degrees[-1]]) if is_change else degrees[-1])
    degrees[-3:] = _pick_option(rng, ((4, 0, 0), (1, 4, 4), tuple(degrees[-3:])))
    is_dominant = rng.random(7) < 0.25
    chords = [
        [scale[d] + step for step in (0, 4, 7, 10)] if d and is_dominant[d] else [scale[(d + k) % 7] for k in (0, 2, 4)]
        for d in degrees
    ]
    return list(zip(chords[::2], chords[1::2], strict=True))


def _generate_accompaniment(texture: str, metre: int, chord: list[int], second_chord: list[int]) -> list[Note]:
    """Generate the bass and chord notes of one bar."""
    notes = []
    for beat in range(metre):
        current_chord = second_chord if beat >= metre / 2 else chord
        is_strong = beat == 0 or (metre, beat) == (4, 2)
        voiced = sorted(53 + (pitch - 53) % 12 for pitch in current_chord)
        if is_strong:
            notes.append(
                Note(beat, 0.9 if texture == "stride" else 2, BASS, 36 + current_chord[2 * (beat > 0)] % 12, 0.9)
            )
        if texture == "broken":
            notes += [Note(beat + k / 2, 0.6, CHORDS, voiced[(0, 2, 1, 2)[(2 * beat + k) % 4]], 0.7) for k in (0, 1)]
        elif texture == "block" or is_strong == (texture == "held"):
            notes += [Note(beat, 2 if texture == "held" else 0.7, CHORDS, pitch, 0.65) for pitch in voiced]
    return notes


def _generate_melody(
    rng: np.random.Generator,
    metre: int,
    chord: list[int],
    second_chord: list[int],
    scale: tuple[int, ...],
    step: float,
    is_last_bar: bool,
) -> list[Note]:
    """Generate one bar, with chord tones on the beats and scale tones between. A last bar may end early."""
    grid = np.arange(0, 1 if is_last_bar and rng.random() < 0.6 else metre, step)
    starts = grid[(rng.random(len(grid)) < rng.uniform(0.3, 0.95)) | (grid == 0)]
    pitch = rng.integers(66, 82)
    notes = []
    for start, stop in zip(starts, [*starts[1:], metre - 0.3 * is_last_bar], strict=False):
        allowed = np.array(scale if start % 1 else second_chord if start >= metre / 2 else chord) % 12
        options = np.array([p for p in range(60, 88) if p % 12 in allowed])
        pitch = options[np.abs(options - pitch - rng.normal(0, 3)).argmin()]
        notes.append(Note(start, max(stop - start, step), MELODY, pitch, 1))
    return notes
