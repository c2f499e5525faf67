"""Excerpts rearranged in the genres that a collection of pop arrangements lacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .arrangement import BASS_PROGRAMS, END, NUMBER, PITCH, PROGRAM, START, Arrangement, Part
from .synthesizer import VOLUME
from .timing import convert_to_triple_metre, humanize_notes, vary_tempo

KICK = 36
RIM = 37
SNARE = 38
CLAP = 39
HAT = 42
PEDAL = 44
OPEN_HAT = 46
CRASH = 49
RIDE = 51
EXCERPT_MARGIN_SECONDS = 3.0  # Keeps an excerpt long enough after its tempo changes.

# For each drum, the probability in ninths of a hit on each sixteenth note of a bar.
Groove = dict[int, str]
SWING: Groove = {
    RIDE: "9000907090009070",
    PEDAL: "0000900000009000",
    SNARE: "0020102000201020",
    KICK: "3010001020100020",
}
BRUSHES: Groove = {PEDAL: "0000900000009000", HAT: "7000704070007040"}
BOOM_BAP: Groove = {
    KICK: "9123012452620122",
    SNARE: "0000900101009001",
    HAT: "8181818181818181",
    CLAP: "0000300000003000",
}
DOUBLE_KICK: Groove = {KICK: "9797979797979797", SNARE: "0000900000009000", OPEN_HAT: "9040904090409040"}
HARD_ROCK: Groove = {KICK: "9040003080600030", SNARE: "0000900000009000", OPEN_HAT: "9060906090609060"}
THRASH: Groove = {KICK: "9002900290029002", SNARE: "0090009000900090", RIDE: "9040904090409040"}
ONE_DROP: Groove = {KICK: "0000900000009000", RIM: "0001900101019002", HAT: "7595759575957595"}
ROCKERS: Groove = {KICK: "9000500190005001", SNARE: "0000900000009001", HAT: "7494749474947494"}
FAST_DROP: Groove = {KICK: "2000000090000000", RIM: "0000001090000010", HAT: "7050905070509050"}


@dataclass(frozen=True)
class Genre:
    """The rearrangement and performance parameters of a genre.

    Attributes
    ----------
    weight : float
        Relative frequency among the excerpts.
    arrange : callable
        Returns the piece with new parts.
    tempi : (float, float) or None
        The tempo range in bpm. None stays near the original tempo.
    rubato : float
        Maximum relative deviation of beat durations.
    timing_jitter : float
        Maximum standard deviation of note times in seconds.
    swing, triple, sung, rapped : float
        The probability of each.
    """

    weight: float
    arrange: Callable[[Arrangement, np.random.Generator], Arrangement]
    tempi: tuple[float, float] | None = None
    rubato: float = 0.02
    timing_jitter: float = 0.016
    swing: float = 0.06
    triple: float = 0.04
    sung: float = 0.8
    rapped: float = 0.05


def rearrange_excerpt(piece: Arrangement, seconds: float, rng: np.random.Generator) -> tuple[Arrangement, Genre]:
    """Take a random excerpt, and arrange it in a random genre that suits its tempo and metre.

    Parameters
    ----------
    piece : Arrangement
    seconds : float
        Duration of the excerpt.
    rng : np.random.Generator

    Returns
    -------
    excerpt : Arrangement
    genre : Genre
    """
    original_tempo = 60 / np.median(np.diff(piece.beats))
    is_common_time = np.mean(piece.positions == 4) > 0.24 and piece.positions.max() == 4
    candidates = [
        genre
        for genre in GENRES
        if not genre.tempi or (is_common_time and genre.tempi[0] / 1.25 < original_tempo < genre.tempi[1] * 1.15)
    ]
    weights = np.array([genre.weight for genre in candidates])
    genre = candidates[rng.choice(len(candidates), p=weights / weights.sum())]
    tempo = np.clip(original_tempo * np.exp(rng.normal(0.02, 0.08)), 52, 225)
    if genre.tempi:
        low, high = genre.tempi
        tempo = rng.uniform(max(low, original_tempo / 1.15), min(high, original_tempo * 1.45))
    is_triple = is_common_time and rng.random() < genre.triple

    length = (seconds + 2 * EXCERPT_MARGIN_SECONDS) * tempo / original_tempo * (4 / 3 if is_triple else 1)
    start = rng.uniform(-0.05, 1) * max(piece.duration - length, 0)
    piece = genre.arrange(piece.extract_excerpt(max(start, 0) - EXCERPT_MARGIN_SECONDS, length), rng)
    if is_triple:
        piece = convert_to_triple_metre(piece, rng)
    swing = rng.uniform(0.57, 0.7) if rng.random() < genre.swing and _is_straight(piece) else 0.5
    piece = vary_tempo(piece, tempo / original_tempo, genre.rubato * rng.random(), swing, rng)
    return humanize_notes(
        piece.extract_excerpt(EXCERPT_MARGIN_SECONDS, seconds), genre.timing_jitter * rng.random(), rng
    ), genre


def _is_straight(piece: Arrangement) -> bool:
    """Test whether more notes start at half of a beat than at two thirds."""
    starts = np.concatenate([part.notes[:, START] for part in piece.parts])
    phase = np.interp(starts, piece.beats, np.arange(len(piece.beats))) % 1
    return bool((np.abs(phase - 1 / 2) < 0.06).sum() >= (np.abs(phase - 2 / 3) < 0.06).sum())


def _set_program(part: Part, programs: Sequence[int], rng: np.random.Generator) -> Part:
    """Return `part` played by one of `programs`."""
    others = part.controls[part.controls[:, NUMBER] != PROGRAM]
    return replace(part, controls=np.vstack([[-1e3, PROGRAM, rng.choice(programs)], others]))


def _make_part(notes: Sequence[Sequence[float]], program: int, volume: float, *, is_drum: bool = False) -> Part:
    """Make a part from rows of start, end, pitch and velocity."""
    controls = np.array([[-1e3, PROGRAM, program], [-1e3, VOLUME, volume]])
    return Part("", is_drum, np.array(sorted(map(tuple, notes)), float).reshape(-1, 4), controls)


def _compute_sixteenths(piece: Arrangement) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of the sixteenth notes, and their indices in a cycle of two bars."""
    steps = np.arange(4 * (len(piece.beats) - 1))
    beat = steps // 4
    bar = np.cumsum(piece.positions == 1)
    times = np.interp(steps / 4, np.arange(len(piece.beats)), piece.beats)
    return times, (4 * (piece.positions[beat] - 1) + steps % 4) % 16 + 16 * (bar[beat] % 2)


def _generate_drums(
    piece: Arrangement, grooves: Sequence[Groove], kits: Sequence[int], rng: np.random.Generator
) -> Part:
    """Draw a pattern of one or two bars from one of `grooves`, and repeat it with variations."""
    times, cycle_steps = _compute_sixteenths(piece)
    notes = []
    cycle = rng.choice([16, 32])
    variation = rng.uniform(0, 0.4)
    for drum, digits in grooves[int(rng.integers(len(grooves)))].items():
        probabilities = np.tile([int(digit) / 9 for digit in digits], 2)[cycle_steps]
        draws = np.where(
            rng.random(len(times)) < variation, rng.random(len(times)), rng.random(32)[cycle_steps % cycle]
        )
        velocities = rng.uniform(80, 120) * (0.6 + 0.4 * probabilities)
        notes += [(times[i], times[i] + 0.1, drum, velocities[i]) for i in np.flatnonzero(draws < probabilities)]
    notes += [(time, time + 0.1, CRASH, 100) for time in times[cycle_steps == 0] if rng.random() < 0.15]
    return _make_part(notes, int(rng.choice(kits)), 115, is_drum=True)


def _split_pitched_parts(piece: Arrangement) -> tuple[list[Part], list[Part]]:
    """Return the bass parts, and the other pitched parts of the accompaniment."""
    parts = [part for part in piece.parts if not part.is_drum and len(part.notes) and part.program < 112]
    return [part for part in parts if part.program in BASS_PROGRAMS], [
        part for part in parts if part.program not in BASS_PROGRAMS
    ]


def _sample_parts(parts: list[Part], max_count: int, rng: np.random.Generator) -> list[Part]:
    """Choose from 1 to `max_count` of `parts` at random."""
    return [parts[i] for i in rng.permutation(len(parts))[: rng.integers(1, max_count + 1)]]


def _find_pitch_classes(parts: list[Part], time: float) -> np.ndarray:
    """Return up to four pitch classes that are active at `time` seconds."""
    notes = np.vstack([np.zeros((0, 4)), *(part.notes for part in parts)])
    return np.unique(notes[(notes[:, START] < time + 0.1) & (notes[:, END] > time - 0.05), PITCH] % 12)[:4]


def _arrange_as_written(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Drop some parts, and give others another instrument of the same family."""
    parts = [part for part in piece.parts if part.is_drum or rng.random() > 0.12] or piece.parts
    family = [range(part.program // 8 * 8, part.program // 8 * 8 + 8) for part in parts]
    reassigned = [
        _set_program(p, f, rng) if not p.is_drum and rng.random() < 0.3 else p
        for p, f in zip(parts, family, strict=True)
    ]
    return replace(piece, parts=reassigned)


def _arrange_unplugged(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Keep the busiest parts, mostly on pianos and guitars, without drums."""
    basses, others = _split_pitched_parts(piece)
    busiest = sorted(others, key=lambda part: -len(part.notes))[: rng.integers(1, 4)]
    parts = [
        _set_program(part, (0, 4, 24, 25, 25, 26, 27, 105), rng) if rng.random() < 0.6 else part for part in busiest
    ]
    return replace(piece, parts=parts + basses * (rng.random() < 0.6) or piece.parts)


def _arrange_classical(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Assign the pitched parts to a keyboard, strings or an orchestra."""
    ensembles = [(0,), (0,), (6,), (40, 41, 42), (48, 49, 40), (48, 48, 45, 60, 68, 70, 71, 73), (0, 40, 42, 73), (19,)]
    programs = ensembles[rng.integers(len(ensembles))]
    basses, others = _split_pitched_parts(piece)
    parts = [_set_program(part, programs, rng) for part in basses + _sample_parts(others, 5, rng)]
    return replace(piece, parts=parts or piece.parts, lead=piece.lead and _set_program(piece.lead, programs, rng))


def _arrange_jazz(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Write a walking bass, syncopated chords and a ride cymbal."""
    basses, others = _split_pitched_parts(piece)
    bass_line = []
    chords = []
    for start, end, position in zip(piece.beats, piece.beats[1:], piece.positions, strict=False):
        root = _find_pitch_classes(basses, start)
        chord = _find_pitch_classes(others, start)
        choices = root if position == 1 and len(root) else [*chord, rng.integers(12)]
        bass_line.append((start, end - 0.04, 31 + (rng.choice(choices) - 31) % 12, rng.uniform(85, 110)))
        if rng.random() < (0.7 if position % 2 else 0.3):
            time = rng.choice([start, (start + end) / 2])
            length = rng.uniform(0.15, 0.6)
            chords += [(time, time + length, 55 + (pitch - 55) % 12, 80) for pitch in chord]
    parts = [_make_part(bass_line, 32, 115), _make_part(chords, int(rng.choice([0, 0, 11, 17, 26])), 100)]
    parts += [_set_program(part, (0, 26, 61, 66), rng) for part in _sample_parts(others, 2, rng) if rng.random() < 0.5]
    parts += [_generate_drums(piece, (SWING, SWING, BRUSHES), (0, 32, 40), rng)] * (rng.random() < 0.85)
    return replace(
        piece, parts=parts, lead=piece.lead and _set_program(piece.lead, (0, 26, 56, 57, 59, 65, 66, 71), rng)
    )


def _arrange_metal(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Double the bass line in distorted fifths, repeated on the eighth notes."""
    basses, others = _split_pitched_parts(piece)
    times, cycle_steps = _compute_sixteenths(piece)
    is_struck = (rng.random(16) < np.tile([0.95, 0.15, 0.7, 0.15], 4))[cycle_steps % 16]
    riff = [
        (start, end - 0.02, 38 + (root - 38) % 12 + interval, rng.uniform(90, 120))
        for start, end in zip(times[is_struck], times[is_struck][1:], strict=False)
        for root in _find_pitch_classes(basses or others, start + 0.06)[:1]
        for interval in (0, 7, 12)
    ]
    parts = [
        *basses,
        _make_part(riff, 30, 120),
        *(_set_program(part, (29, 30), rng) for part in _sample_parts(others, 2, rng)),
    ]
    original_drums = [part for part in piece.parts if part.is_drum and rng.random() < 0.4]
    grooves = (DOUBLE_KICK, HARD_ROCK, HARD_ROCK, THRASH)
    return replace(piece, parts=parts + (original_drums or [_generate_drums(piece, grooves, (0, 8, 16), rng)]))


def _arrange_hip_hop(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Keep a few parts over a drum loop, with a syllable on most sixteenth notes."""
    basses, others = _split_pitched_parts(piece)
    times, cycle_steps = _compute_sixteenths(piece)
    is_spoken = rng.random(len(times)) < np.where(cycle_steps % 16 > 12, 0.35, 0.8)
    rap = [(time, time + 0.2, 55, rng.uniform(60, 120)) for time in times[is_spoken]]
    parts = [*basses, *_sample_parts(others, 2, rng), _generate_drums(piece, (BOOM_BAP,), (0, 8, 16, 24, 25), rng)]
    return replace(piece, parts=parts, lead=_make_part(rap, 0, 0), syllables=[], syllable_times=np.zeros(0))


def _arrange_reggae(piece: Arrangement, rng: np.random.Generator) -> Arrangement:
    """Write short chords between the beats or, at a fast tempo, on the weak beats."""
    basses, others = _split_pitched_parts(piece)
    times, cycle_steps = _compute_sixteenths(piece)
    is_fast = np.median(np.diff(piece.beats)) < 60 / 115
    is_struck = (
        cycle_steps % 8 == 4 if is_fast else (cycle_steps % 4 == 2) | ((cycle_steps % 4 == 3) & (rng.random() < 0.3))
    )
    skank = [
        (time, time + 0.08, 60 + pitch, 105) for time in times[is_struck] for pitch in _find_pitch_classes(others, time)
    ]
    parts = [
        *basses,
        *_sample_parts(others, 2, rng),
        *(_make_part(skank, p, 115) for p in rng.choice([0, 17, 27, 27], 2)),
    ]
    grooves = (FAST_DROP,) if is_fast else (ONE_DROP, ROCKERS)
    return replace(piece, parts=[*parts, _generate_drums(piece, grooves, (0, 8), rng)])


GENRES = (
    Genre(0.46, _arrange_as_written),
    Genre(0.10, _arrange_unplugged, rubato=0.05, timing_jitter=0.025, swing=0.2, triple=0.12),
    Genre(0.12, _arrange_classical, rubato=0.11, timing_jitter=0.03, swing=0, triple=0.25, sung=0.1, rapped=0),
    Genre(0.10, _arrange_jazz, (85, 215), timing_jitter=0.025, swing=0.95, triple=0.06, sung=0.2, rapped=0),
    Genre(0.11, _arrange_metal, (95, 200), swing=0, triple=0.01, rapped=0.3),
    Genre(0.07, _arrange_hip_hop, (78, 112), rubato=0, timing_jitter=0.008, swing=0, triple=0, sung=1, rapped=1),
    Genre(0.09, _arrange_reggae, (68, 104), rubato=0.01, swing=0, triple=0, rapped=0.1),
    Genre(0.03, _arrange_reggae, (130, 170), rubato=0.01, swing=0.6, triple=0, rapped=0.1),
)
