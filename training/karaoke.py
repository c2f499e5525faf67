"""Converting MIDI files with lyrics into a dataset: audio with a synthetic singer, and model-labelled sections.

Few annotated corpora have audio in which a chorus repeats its words and a verse does not.
"""

from collections.abc import Sequence
from pathlib import Path
from zlib import crc32

import numpy as np
import soundfile
from joblib import Parallel, delayed

from msaf_scluster import InputError, analyze

from .lyrics import label_sections
from .references import write_reference
from .renders import read_arrangement, render_arrangement
from .renders.arrangement import Arrangement
from .renders.voice import match_syllables

MIN_SYLLABLE_COUNT = 100
MIN_ALIGNED_FRACTION = 0.5  # Of the lead's notes, that must start with a syllable.
DURATION_RANGE_SECONDS = (100, 400)
TEMPO_RANGE = (55, 200)  # Beats per minute. Outside it, a file's beats are seldom the ones that are heard.


def write_karaoke_dataset(paths: Sequence[Path], output_directory: Path, jobs: int) -> int:
    """Write audio/ and references/ for every readable MIDI file whose lyrics follow its melody.

    Parameters
    ----------
    paths : sequence of Path
        Files ARTIST/SONG.mid, with distinct names.
    output_directory : Path
    jobs : int
        Number of processes, on which the result does not depend.

    Returns
    -------
    int
        The number of tracks.
    """
    for name in ("audio", "references"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    return sum(Parallel(jobs)(delayed(_write_track)(path, output_directory) for path in paths))


def _write_track(path: Path, output_directory: Path) -> bool:
    """Render and label one file, and return whether it was usable."""
    try:
        arrangement = read_arrangement(path)
    except InputError:
        return False
    if not _is_usable(arrangement):
        return False
    audio_path = output_directory / "audio" / f"{path.stem}.wav"
    render = render_arrangement(arrangement, np.random.default_rng(crc32(path.name.encode())), codec=0)
    soundfile.write(audio_path, render.samples, render.rate)
    structure = analyze(audio_path, beats=arrangement.beats, downbeats=arrangement.beats[arrangement.positions == 1])
    sections = label_sections(structure, arrangement.syllable_times, arrangement.syllables)
    write_reference(output_directory / "references" / f"{path.stem}.jams", sections, structure, path.parent.name)
    return True


def _is_usable(arrangement: Arrangement) -> bool:
    """Test for the duration and tempo of a song, and for lyrics that are aligned with the lead part."""
    if arrangement.lead is None or len(arrangement.syllables) < MIN_SYLLABLE_COUNT:
        return False
    _, has_syllable = match_syllables(arrangement.lead.notes, arrangement.syllable_times)
    return bool(
        has_syllable.mean() > MIN_ALIGNED_FRACTION
        and DURATION_RANGE_SECONDS[0] < arrangement.duration < DURATION_RANGE_SECONDS[1]
        and TEMPO_RANGE[0] < 60 / np.median(np.diff(arrangement.beats)) < TEMPO_RANGE[1]
    )
