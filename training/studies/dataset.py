"""Writing an MSAF dataset of generated studies. Needs FluidSynth with a General MIDI sound font."""

from pathlib import Path

import numpy as np
import soundfile

from msaf_scluster.formats.jams import build_annotation, build_segment_observations, serialize_document
from msaf_scluster.level import format_label

from ..loops import Loops
from .composition import compose_piece
from .performance import RATE, generate_beat_times, render_piece, simulate_shellac
from .styles import STYLES
from .tones import synthesize_loops

Study = tuple[np.ndarray, dict[str, list[tuple[float, str]]]]  # Samples, and the starts and labels in each namespace.


def write_dataset(directory: Path, piece_count: int = 168, loop_count: int = 48) -> None:
    """Generate studies, and write their audio and references.

    Parameters
    ----------
    directory : Path
        The dataset's root.
    piece_count : int
        Number of composed pieces.
    loop_count : int
        Number of forms made of looped chords.
    """
    for name in ("audio", "references"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    for seed in range(piece_count):
        _write_study(directory, f"s{seed:03}", generate_piece_study(seed))
    for seed in range(loop_count):
        _write_study(directory, f"loop{seed:03}", generate_loop_study(seed))


def generate_piece_study(seed: int) -> Study:
    """Compose and render a piece.

    Parameters
    ----------
    seed : int
        It also selects the style.

    Returns
    -------
    Study
        With the flat reference first, then the sections and the phrases.
    """
    style = STYLES[seed % len(STYLES)]
    rng = np.random.default_rng(seed)
    piece = compose_piece(style, seed)
    times = generate_beat_times(piece, style, rng)
    samples = render_piece(piece, times, rng)
    if rng.random() < 0.5:
        samples = simulate_shellac(samples, rng)
    sections, phrases = (
        [(0.0, "silence"), *((times[beat], label) for beat, label in starts), (times[-1], "silence")]
        for starts in (piece.sections, piece.phrases)
    )
    return samples, {
        "segment_open": phrases if style.by_phrase else sections,
        "segment_salami_upper": sections,
        "segment_salami_lower": [(time, label.lower()) for time, label in phrases],
    }


def generate_loop_study(seed: int) -> Study:
    """Generate and synthesize a form made of looped chords.

    Parameters
    ----------
    seed : int

    Returns
    -------
    Study
    """
    rng = np.random.default_rng(seed)
    loops = Loops.draw_form(rng)
    starts = zip(loops.sections.times[:-1], map(format_label, loops.sections.labels), strict=True)
    return synthesize_loops(loops, RATE, rng), {"segment_open": list(starts)}


def _write_study(directory: Path, name: str, study: Study) -> None:
    """Write audio/`name`.wav and references/`name`.jams in `directory`."""
    samples, levels = study
    duration = len(samples) / RATE
    soundfile.write(directory / "audio" / f"{name}.wav", 0.9 * samples / np.abs(samples).max(), RATE)
    annotations = []
    for namespace, sections in levels.items():
        starts, labels = zip(*sections, strict=True)
        observations = build_segment_observations([*starts, duration], labels)
        annotations.append(build_annotation(namespace, observations, duration))
    (directory / "references" / f"{name}.jams").write_bytes(serialize_document(annotations, duration))
