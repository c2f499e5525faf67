"""Scores on real songs of which only the stanzas are known, and the stability of results under changes to the file.

starts            fraction of the changes of function that have a boundary within 3 s
chorus            F-measure, over the sung time, of the label that best matches the choruses
functions         fraction of the sung time whose function is correct, with pre-chorus counted as verse
highlight         whether choruses fill at least half of the sung time in highlight(15)
beats, downbeats  F-measure within 70 ms
per minute        sections per minute, counting those longer than 1 s
steady, worst     mean and minimum pairwise F between the results for the song and for three copies: after 0.7 s and
                  2 s of silence, and 3% faster
excerpt           F3 between the boundaries of the 90 s from 0:30 and those of the whole song, except within 5 s of
                  the excerpt's ends
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import mir_eval
import numpy as np
import soundfile

from msaf_scluster import InputError, Level, analyze
from msaf_scluster.audio import decode
from msaf_scluster.audio.discovery import is_audio
from msaf_scluster.evaluation.algorithms import ANALYZE_ID, Algorithm, Runner
from msaf_scluster.evaluation.estimates import Estimate
from msaf_scluster.evaluation.scores import FRAME_SECONDS, Scores, compute_pairwise_scores
from msaf_scluster.files import prefix_errors_with_path
from msaf_scluster.formats.annotations import Annotations, BeatGrid
from msaf_scluster.formats.datasets import Track
from msaf_scluster.msaf_plugin.configuration import read_analyze_options

HIT_WINDOW_SECONDS = 3.0
HIGHLIGHT_SECONDS = 15.0
COPIES = ((0.7, 1.0), (2.0, 1.0), (0.0, 1.03))  # Leading silence in seconds, and playback speed.
EXCERPT_START_SECONDS = 30
EXCERPT_END_SECONDS = 120
EXCERPT_MARGIN_SECONDS = 5
ACCURACY_COLUMNS = ("starts", "chorus", "functions", "highlight", "beats", "downbeats", "per minute")
STABILITY_COLUMNS = ("steady", "worst", "excerpt")

type Interval = tuple[float, float]


def print_report(directory: Path, algorithm: Algorithm, *, with_stability: bool) -> None:
    """Print a Markdown table with a row for each song, and each metric's mean over the songs that have it.

    Parameters
    ----------
    directory : Path
        The songs, each with a .json file of stanzas.
    algorithm : Algorithm
    with_stability : bool
        Whether to add `STABILITY_COLUMNS`.
    """
    with prefix_errors_with_path(directory):
        song_paths = sorted(filter(is_audio, directory.absolute().iterdir()))
        if not song_paths:
            raise InputError("contains no audio files")
    columns = ACCURACY_COLUMNS + STABILITY_COLUMNS if with_stability else ACCURACY_COLUMNS

    def print_row(name: str, values: np.ndarray) -> None:
        cells = ["" if np.isnan(value) else f"{value:.3f}" for value in values]
        print("|", " | ".join([name, *cells]), "|", flush=True)

    print(f"| Song | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    table = np.empty((len(song_paths), len(columns)))
    for song_path, row in zip(song_paths, table, strict=True):
        scores = _score_song(algorithm, song_path, with_stability)
        row[:] = [scores.get(column, np.nan) for column in columns]
        print_row(song_path.stem, row)
    print_row("Mean", np.ma.masked_invalid(table).mean(axis=0).filled(np.nan))


def compute_stanza_scores(
    stanzas: list[dict[str, Any]], sections: Level, functions: Level | None, highlight: Interval | None
) -> Scores:
    """Score an estimate over the sung time only, which is all that stanzas cover.

    Parameters
    ----------
    stanzas : list of dict
        Each has "start" and "end" in seconds, and a "function".
    sections : Level
        The estimated sections.
    functions : Level or None
        The estimated sections with their functions, if the algorithm classifies them.
    highlight : tuple of float or None
        The estimated highlight in seconds.

    Returns
    -------
    dict
        "starts", "chorus", "functions" and "highlight", where they are defined.
    """
    stanza_times = [np.arange(stanza["start"], stanza["end"], FRAME_SECONDS) for stanza in stanzas]
    times = np.concatenate(stanza_times)
    expected = np.repeat([stanza["function"] for stanza in stanzas], list(map(len, stanza_times)))
    is_chorus = expected == "chorus"
    labels = sections.labels[sections.find_section_indices(times)]
    label_f_measures = 2 * np.bincount(labels, is_chorus) / np.maximum(np.bincount(labels) + is_chorus.sum(), 1)
    scores = {"chorus": label_f_measures.max()}

    changes = [after["start"] for before, after in pairwise(stanzas) if before["function"] != after["function"]]
    if changes:
        distances = np.abs(np.subtract.outer(changes, sections.times)).min(axis=1)
        scores["starts"] = np.mean(distances <= HIT_WINDOW_SECONDS)
    if functions is not None:
        estimated = np.array(functions.functions)[functions.find_section_indices(times)]
        is_correct = np.char.replace(estimated, "pre-chorus", "verse") == np.char.replace(
            expected, "pre-chorus", "verse"
        )
        scores["functions"] = np.mean(is_correct)
    if highlight:
        is_highlighted_chorus = is_chorus[(highlight[0] <= times) & (times < highlight[1])]
        scores["highlight"] = float(2 * is_highlighted_chorus.sum() >= len(is_highlighted_chorus) > 0)
    return scores


def compute_stability_scores(song_path: Path, sections: Level, find_sections: Callable[[Path], Level]) -> Scores:
    """Measure how a result changes when the file changes and the music does not.

    Parameters
    ----------
    song_path : Path
    sections : Level
        The result for the unmodified song.
    find_sections : callable
        Returns the result for an audio file.

    Returns
    -------
    dict
        "steady", "worst" and, if the song is long enough, "excerpt".
    """
    audio = decode.open_native(song_path)
    samples = np.concatenate(list(audio.blocks), axis=1).T

    def analyze_copy(copy_samples: np.ndarray, speed: float = 1.0) -> Level:
        with tempfile.TemporaryDirectory() as directory:
            copy_path = Path(directory, "copy.wav")
            soundfile.write(copy_path, copy_samples.clip(-1, 1), round(speed * audio.rate))
            return find_sections(copy_path)

    agreements = []
    for silence_seconds, speed in COPIES:
        result = analyze_copy(np.pad(samples, ((round(silence_seconds * audio.rate), 0), (0, 0))), speed)
        aligned_result = replace(result, times=result.times * speed - silence_seconds)
        agreements.append(compute_pairwise_scores(sections, aligned_result)[2])
    scores = {"steady": float(np.mean(agreements)), "worst": min(agreements)}

    start = EXCERPT_START_SECONDS + EXCERPT_MARGIN_SECONDS
    end = min(EXCERPT_END_SECONDS, sections.times[-1]) - EXCERPT_MARGIN_SECONDS
    if start < end:
        excerpt = analyze_copy(samples[EXCERPT_START_SECONDS * audio.rate : EXCERPT_END_SECONDS * audio.rate])
        boundary_sets = [sections.times, excerpt.times + EXCERPT_START_SECONDS]
        expected, estimated = [times[(start < times) & (times < end)] for times in boundary_sets]
        hit_count = len(mir_eval.util.match_events(expected, estimated, HIT_WINDOW_SECONDS))
        scores["excerpt"] = 2 * hit_count / max(len(expected) + len(estimated), 1)
    return scores


def _score_song(algorithm: Algorithm, song_path: Path, with_stability: bool) -> Scores:
    """Return every metric for which the song's .json file has a reference."""
    reference_path = song_path.with_suffix(".json")
    with prefix_errors_with_path(reference_path, json.JSONDecodeError):
        reference = json.loads(reference_path.read_bytes())
    sections, estimate, highlight = _run_algorithm(algorithm, song_path)
    scores = {"per minute": np.count_nonzero(np.diff(sections.times) > 1) / (sections.times[-1] / 60)}
    if reference.get("stanzas"):
        scores |= compute_stanza_scores(reference["stanzas"], sections, estimate.functions, highlight)
    if reference.get("beats") and estimate.beats:
        positions = np.array(reference["positions"]) if "positions" in reference else None
        scores |= _compute_beat_scores(BeatGrid(np.array(reference["beats"]), positions), estimate.beats)
    if with_stability:
        scores |= compute_stability_scores(song_path, sections, lambda path: _run_algorithm(algorithm, path)[0])
    return scores


def _run_algorithm(algorithm: Algorithm, song_path: Path) -> tuple[Level, Estimate, Interval | None]:
    """Return the flat sections, the whole estimate and, for `analyze`, the highlight. No features stay cached."""
    highlight = None
    if algorithm.boundaries_id == ANALYZE_ID:
        structure = analyze(song_path, **read_analyze_options(algorithm.config))
        structure = structure.at_level(algorithm.config["lap_flat"])
        estimate = Estimate.from_annotations(Annotations.from_hierarchy(structure))
        highlight = structure.highlight(HIGHLIGHT_SECONDS)
    else:
        with tempfile.TemporaryDirectory() as dataset:
            track = Track(song_path.name, Path(dataset), (song_path.stem,), song_path, None)
            estimate = Runner(track, hierarchies=False).run_algorithm(algorithm)
    assert estimate.sections is not None
    return estimate.sections, estimate, highlight


def _compute_beat_scores(reference: BeatGrid, estimate: BeatGrid) -> Scores:
    """Return the F-measures of beats and downbeats, without mir_eval's usual omission of the first 5 s."""
    pairs = {"beats": (reference.times, estimate.times), "downbeats": (reference.downbeats, estimate.downbeats)}
    return {
        name: 0.0 if estimated is None else mir_eval.beat.f_measure(expected, estimated)
        for name, (expected, estimated) in pairs.items()
        if expected is not None
    }
