"""The inputs of the speed benchmark: MP3s, beat features, and a dataset of annotations."""

import json
import shutil
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

import av
import numpy as np
import soundfile

from msaf_scluster import FUNCTIONS, demo
from msaf_scluster.formats.annotations import (
    FUNCTION_NAMESPACE,
    LOWER_NAMESPACE,
    MULTI_NAMESPACE,
    OPEN_NAMESPACE,
    UPPER_NAMESPACE,
)
from msaf_scluster.level import format_label

from .jobs import COLLECTION_SIZE

SAMPLE_RATE = 44100  # Hz. In stereo, this is the most common kind of MP3.
SONGS = [("ABABCBABABCBCBb", 126), ("BCBCACbcbcACC", 104), ("CACAbCACAbaBCAAC", 138)]  # Form, and tempo in bpm.
BEATS_PER_SECTION = 32
FEATURE_NOISE = 0.02  # In standard deviations. It keeps the repeats of a song from being exact.

SECTION_COUNT = 12
PHRASE_COUNT = 36
LEVEL_SIZES = (1, 3, 5, 8, SECTION_COUNT, 16, 21, 28, PHRASE_COUNT, 48)
BEAT_SECONDS = 0.5

type Annotation = tuple[str, list[dict]]  # A JAMS namespace and its observations.


def write_inputs(
    directory: Path, input_names: set[str], song_path: Path | None, durations: dict[str, int], track_count: int
) -> None:
    """Create the inputs that the selected cases read.

    Parameters
    ----------
    directory : Path
        The output directory.
    input_names : set of str
        The files and directories to create.
    song_path : Path or None
        An MP3 that replaces the generated music. As "song.mp3" it keeps its full length.
    durations : dict
        The duration in seconds of each MP3, by stem.
    track_count : int
        The number of tracks in "dataset". "library" has a tenth as many clips.
    """
    if "dataset" in input_names:
        _write_dataset(directory / "dataset", track_count, durations["song"])
        _write_dataset(directory / "short", 1, durations["warm-up"])
    if input_names <= {"dataset", "short"}:
        return
    song_paths = [song_path] if song_path else _generate_songs(directory, durations["song"])
    for stem, duration in durations.items():
        if stem in ("song", "clip") or f"{stem}.mp3" in input_names:
            _concatenate_mp3s(song_paths, duration, directory / f"{stem}.mp3")
    if song_path:
        shutil.copyfile(song_path, directory / "song.mp3")
    for repeat_count in (1, 10):
        if f"{repeat_count}.npz" in input_names:
            _save_features(directory / "song.mp3", repeat_count, directory / f"{repeat_count}.npz")
    if "library" in input_names:
        _copy_songs([directory / "clip.mp3"], track_count // 10, directory / "library")
    if "collection" in input_names:
        _copy_songs(song_paths, COLLECTION_SIZE, directory / "collection" / "audio")


def _generate_songs(directory: Path, duration: float) -> list[Path]:
    """Write the `SONGS` as MP3s of `duration` seconds, which must be at most about 240."""
    paths = [directory / f"generated-{index}.mp3" for index in range(len(SONGS))]
    for seed, (path, (form, tempo)) in enumerate(zip(paths, SONGS, strict=True)):
        section_count = int(np.ceil(duration * tempo / 60 / BEATS_PER_SECTION))
        samples, _ = demo.synthesise((2 * form)[:section_count], tempo=tempo, sr=SAMPLE_RATE, seed=seed)
        samples = samples[: round(duration * SAMPLE_RATE)]
        with soundfile.SoundFile(path, "w", SAMPLE_RATE, 2, bitrate_mode="CONSTANT", compression_level=0.45) as file:
            for block in np.array_split(samples, len(samples) // SAMPLE_RATE + 1):
                file.write(np.column_stack([block, 0.8 * block]))
    return paths


def _concatenate_mp3s(paths: list[Path], duration: float, output_path: Path) -> None:
    """Copy the packets of the MP3s at `paths`, cyclically, until the output lasts `duration` seconds."""
    with av.open(output_path, "w") as output:
        with av.open(paths[0]) as template:
            stream = output.add_stream_from_template(template.streams.audio[0])
        timestamp = 0
        for path in cycle(paths):
            with av.open(path) as source:
                for packet in source.demux(audio=0):
                    if not (packet.duration and packet.time_base):
                        continue
                    if timestamp * packet.time_base >= duration:
                        return
                    packet.pts = timestamp
                    packet.dts = timestamp
                    packet.stream = stream
                    timestamp += packet.duration
                    output.mux(packet)


def _copy_songs(paths: list[Path], count: int, directory: Path) -> None:
    """Fill a new `directory` with `count` copies, taken cyclically from `paths`."""
    directory.mkdir(parents=True)
    for index in range(count):
        shutil.copyfile(paths[index % len(paths)], directory / f"{index}.mp3")


def _save_features(song_path: Path, repeat_count: int, output_path: Path) -> None:
    """Save the beat features that `msaf.process` analyzes, for a song that is played `repeat_count` times."""
    import msaf

    from msaf_scluster.msaf_plugin.conversion import build_beat_features

    file_struct = msaf.io.FileStruct(song_path)
    file_struct.features_file = str(output_path.with_name("features.json"))
    beats = build_beat_features(msaf.features.Features.select_features("pcp", file_struct, False, False))
    rng = np.random.default_rng(0)

    def repeat_rows(rows: np.ndarray) -> np.ndarray:
        repeated = np.tile(rows, (repeat_count, 1))
        return repeated + FEATURE_NOISE * rows.std(axis=0) * rng.normal(size=repeated.shape)

    edges = np.cumsum([0, *np.tile(np.diff(beats.edges), repeat_count)])
    np.savez(output_path, harmony=repeat_rows(beats.harmony), timbre=repeat_rows(beats.timbre), edges=edges)


def _write_dataset(directory: Path, track_count: int, duration: float) -> None:
    """Write NNNN.jams into references/ and estimates/, with as much to score as a real dataset can have.

    A reference has sections, phrases and functions by two annotators. An estimate has ten levels, functions and
    confidences. Both have beats.
    """
    rng = np.random.default_rng(0)
    for kind in ("references", "estimates"):
        (directory / kind).mkdir(parents=True)
    for index in range(track_count):
        # All annotations draw on the same candidate times, so that the scores are neither 0 nor 1.
        candidates = rng.uniform(0.02, 0.98, max(LEVEL_SIZES)) * duration
        documents = {
            "references": _make_reference(rng, candidates, duration) + _make_reference(rng, candidates, duration),
            "estimates": _make_estimate(rng, candidates, duration),
        }
        for kind, annotations in documents.items():
            annotations.append(("beat", _make_beats(rng, duration)))
            document = {"annotations": [{"namespace": namespace, "data": data} for namespace, data in annotations]}
            (directory / kind / f"{index:04}.jams").write_text(json.dumps(document))


def _make_reference(rng: np.random.Generator, candidates: np.ndarray, duration: float) -> list[Annotation]:
    times = candidates + rng.normal(0, 0.3, len(candidates))
    return [
        (UPPER_NAMESPACE, _make_segments(times, duration, _draw_labels(rng, SECTION_COUNT))),
        (LOWER_NAMESPACE, _make_segments(times, duration, _draw_labels(rng, PHRASE_COUNT))),
        (FUNCTION_NAMESPACE, _make_segments(times, duration, rng.choice(FUNCTIONS, SECTION_COUNT).tolist())),
    ]


def _make_estimate(rng: np.random.Generator, candidates: np.ndarray, duration: float) -> list[Annotation]:
    times = rng.permutation(candidates)
    hierarchy = []
    for level, size in enumerate(LEVEL_SIZES):
        values = [{"label": label, "level": level} for label in _draw_labels(rng, size)]
        hierarchy += _make_segments(times, duration, values)
    sections = _make_segments(times, duration, rng.choice(FUNCTIONS, SECTION_COUNT).tolist())
    return [
        (OPEN_NAMESPACE, [section | {"confidence": rng.random()} for section in sections]),
        (MULTI_NAMESPACE, hierarchy),
    ]


def _draw_labels(rng: np.random.Generator, count: int) -> list[str]:
    return [format_label(label) for label in rng.integers(0, count // 2 + 1, count).tolist()]


def _make_segments(candidates: np.ndarray, duration: float, values: list) -> list[dict]:
    times = np.sort([0, *candidates[: len(values) - 1].clip(0, duration), duration])
    return _make_observations(times[:-1], np.diff(times), values)


def _make_beats(rng: np.random.Generator, duration: float) -> list[dict]:
    times = np.arange(BEAT_SECONDS, duration, BEAT_SECONDS)
    positions = (index % 4 + 1 for index in range(len(times)))
    return _make_observations(times + rng.normal(0, 0.02, len(times)), np.zeros(len(times)), positions)


def _make_observations(times: np.ndarray, durations: np.ndarray, values: Iterable[object]) -> list[dict]:
    rows = zip(times.tolist(), durations.tolist(), values, strict=True)
    return [{"time": time, "duration": duration, "value": value} for time, duration, value in rows]
