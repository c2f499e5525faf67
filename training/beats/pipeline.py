"""The rounds of training: on rendered clips first, and then also on recordings that the tracker labels."""

import json
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from msaf_scluster import InputError
from msaf_scluster.files import write_atomically
from msaf_scluster.rhythm.network import MANIFEST_KEY, Weights

from . import clips
from .self_training import label_recording, read_recordings
from .trainer import Example, train_network

CLIPS_PER_MIDI_FILE = 5
ROUNDS = (
    (2000, 4e-3),
    (5000, 4e-3),
    (16000, 3e-3),
)  # Step count and learning rate. Each relabels the recordings.
RECORDED_FRACTION = 0.14  # Of the examples, after the first round.

logger = logging.getLogger(__name__)


def train_tracker(
    midi_paths: list[Path], speech_paths: list[Path], music_paths: list[Path], seed: int, effort: float, jobs: int
) -> tuple[Weights, dict[str, float]]:
    """Train the beat network from random weights.

    Parameters
    ----------
    midi_paths, speech_paths, music_paths : list of Path
        MIDI arrangements, recordings of speech, and unlabelled recordings of music.
    seed : int
        Seed of all random choices.
    effort : float
        Factor on the step counts of `ROUNDS`.
    jobs : int
        Number of rendering processes.

    Returns
    -------
    weights : dict of str to np.ndarray
    manifest : dict
        The settings and the amounts of data.
    """
    recordings = list(read_recordings(music_paths))
    rendered = _render_examples(midi_paths, speech_paths, seed, jobs)
    rng = np.random.default_rng(seed)
    weights: Weights = {}
    recorded: list[Example] = []
    for round_index, (step_count, learning_rate) in enumerate(ROUNDS):
        if weights:
            recorded = [
                Example.from_clip(clip) for frames in recordings for clip in label_recording(frames, weights, rng)
            ]
        logger.info("round %d: %d rendered and %d recorded clips", round_index + 1, len(rendered), len(recorded))
        groups = [(1 - RECORDED_FRACTION, rendered), (RECORDED_FRACTION * bool(recorded), recorded)]
        weights = train_network(groups, max(round(effort * step_count), 1), learning_rate, seed + round_index, weights)
    counts = {"midi_files": len(midi_paths), "rendered_clips": len(rendered), "recorded_clips": len(recorded)}
    return weights, {"format": 1, "seed": seed, "effort": effort, **counts}


def save_weights(path: Path, weights: Weights, manifest: dict[str, float]) -> None:
    """Write a file that can replace msaf_scluster/rhythm/tracker.npz.

    Parameters
    ----------
    path : Path
    weights : dict of str to np.ndarray
        Stored as float16.
    manifest : dict
        Stored as JSON.
    """
    arrays = {name: array.astype(np.float16) for name, array in weights.items()}
    with write_atomically(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays, **{MANIFEST_KEY: np.array(json.dumps(manifest))})


def _render_examples(midi_paths: list[Path], speech_paths: list[Path], seed: int, jobs: int) -> list[Example]:
    """Render clips of the MIDI files, and generate a proportional number of studies, speech, noise and metronomes."""
    clips_by_file = Parallel(jobs, return_as="generator")(
        delayed(clips.render_midi_clips)(path, CLIPS_PER_MIDI_FILE, speech_paths, seed) for path in midi_paths
    )
    rng = np.random.default_rng(seed)

    def make_example(clip: clips.Clip) -> Example:
        return Example.from_clip(clips.augment_gain(clip, rng))

    examples = [make_example(clip) for file_clips in clips_by_file for clip in file_clips]
    if not examples:
        raise InputError(f"none of the {len(midi_paths)} MIDI files is readable and lasts {2 * clips.CLIP_SECONDS} s")
    generators: list[tuple[float, Callable[[np.random.Generator], clips.Clip]]] = [
        (0.2, clips.make_study_clip),
        (0.17, partial(clips.make_speech_clip, speech_paths)),
        (0.08, clips.make_noise_clip),
        (0.12, clips.make_metronome_clip),
    ]
    for clips_per_file, make_clip in generators:
        clip_count = int(np.ceil(clips_per_file * len(midi_paths)))
        examples += [make_example(make_clip(rng)) for _ in range(clip_count)]
    return examples
