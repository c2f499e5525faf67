"""Patches of `msaf.input_output`: any file name, and estimations that are saved atomically and matched exactly."""

import json
import logging
import os
from datetime import datetime
from pathlib import Path
from typing import Any

import jams
import msaf
import numpy as np

from ...audio.discovery import is_audio, is_hidden
from ...errors import InputError
from ...files import write_atomically
from .. import configuration
from ..decoding import DURATION_TOLERANCE_SECONDS
from . import Function, wrap_target

DEFAULT_AUDIO_SUFFIXES = (".wav", ".mp3", ".aif")  # The default of MSAF's `dataset.audio_exts`.
TIMESTAMP_FORMAT = "%Y/%m/%d %H:%M:%S"


def apply_patches() -> None:
    """Patch `msaf.input_output`."""
    wrap_target("msaf.input_output:FileStruct.__init__", _initialize_file_struct)
    wrap_target("msaf.input_output:read_references", _read_references)
    wrap_target("msaf.input_output:get_dataset_files", _get_dataset_files)
    wrap_target("msaf.input_output:find_estimation", _find_estimation)
    wrap_target("msaf.input_output:save_estimations", _save_estimations)


def _initialize_file_struct(original: Function, self: Any, audio_file: str | os.PathLike[str]) -> None:
    """Accept a `Path`, replace only the last extension, and select the track's own estimations file."""
    original(self, os.fspath(audio_file))
    layout = msaf.config.dataset
    stem = Path(audio_file).stem
    self.est_file = str(Path(self.ds_path, layout.estimations_dir, stem + layout.estimations_ext))
    self.features_file = str(Path(self.ds_path, layout.features_dir, stem + layout.features_ext))
    self.ref_file = str(Path(self.ds_path, layout.references_dir, stem + layout.references_ext))
    alternative_path = _get_alternative_estimations_path(self)
    if os.path.isfile(alternative_path):  # noqa: PTH113 (pathlib raises on a name that is too long)
        self.est_file = str(alternative_path)


def _get_audio_name(file_struct: Any) -> Path:
    """Return the audio's directory and name, such as b/01.mp3, which identify it among tracks with one `est_file`."""
    return Path(*Path(file_struct.audio_file).parts[-2:])


def _get_alternative_estimations_path(file_struct: Any) -> Path:
    """Return estimations/b-mp3/01.jams for b/01.mp3. `msaf.eval` requires the same file name as the reference's."""
    audio_name = _get_audio_name(file_struct)
    default_path = Path(file_struct.est_file)
    directory_name = "-".join(filter(None, [audio_name.parent.name, audio_name.suffix[1:]]))
    return default_path.parent / directory_name / default_path.name


def _read_references(original: Function, audio_path: str | os.PathLike[str], annotator_id: int = 0) -> Any:
    """Pass a path with a three-letter extension, as MSAF assumes."""
    return original(os.fspath(audio_path).removesuffix(Path(audio_path).suffix) + ".wav", annotator_id)


def _get_dataset_files(original: Function, in_path: str | os.PathLike[str]) -> list:
    """List the tracks that MSAF finds and, unless `dataset.audio_exts` is changed, other audio with a new stem."""
    original(in_path)  # Creates the dataset's directories. Its result is wrong if `in_path` contains glob characters.
    suffixes = tuple(msaf.config.dataset.audio_exts)
    paths = sorted(Path(in_path, msaf.config.dataset.audio_dir).glob("*"), key=str)
    tracks = [path for path in paths if path.name.endswith(suffixes) and not is_hidden(path)]
    if suffixes == DEFAULT_AUDIO_SUFFIXES:
        stems = {path.stem for path in tracks}
        for path in paths:
            if path.stem not in stems and is_audio(path):
                tracks.append(path)
                stems.add(path.stem)
    return [msaf.io.FileStruct(str(path)) for path in sorted(tracks, key=str)]


def _find_estimation(
    _original: Function, jam: jams.JAMS, boundaries_id: str, labels_id: str | None, params: dict[str, Any]
) -> jams.Annotation | None:
    """Match ids and settings by equality. MSAF matches strings as patterns, and any labeller with no labeller."""
    defaults = {}
    if configuration.ALGORITHM_ID in (boundaries_id, labels_id):
        defaults = dict.fromkeys(configuration.SCLUSTER_KEYS.values()) | configuration.DEFAULT_CONFIG
    expected = defaults | _to_json_values(params) | {"boundaries_id": boundaries_id, "labels_id": labels_id}
    for annotation in jam.annotations:
        stored = defaults | dict(vars(annotation.sandbox))
        if all(key in stored and stored[key] == value for key, value in expected.items()):
            return annotation
    return None


def _save_estimations(
    _original: Function,
    file_struct: Any,
    times: Any,
    labels: Any,
    boundaries_id: str,
    labels_id: str | None,
    **params: Any,
) -> None:
    """Write MSAF's format atomically, without reading the duration from a cache that may be another track's."""
    is_hierarchy = len(times) and np.ndim(times[0])
    levels = list(zip(times, labels, strict=False)) if is_hierarchy else [(times, labels)]
    for level_times, level_labels in levels:
        if len(level_times[1:]) != len(level_labels):  # MSAF's callers expect this exception type.
            raise AssertionError(f"{len(level_times[1:])} segments have {len(level_labels)} labels")
    annotation = _build_annotation(levels, boundaries_id, labels_id, params)
    duration = float(max(levels[0][0], default=0))  # With "gt" and no reference, there are no times.
    try:
        if not _add_estimation(file_struct, annotation, duration):
            file_struct.est_file = str(_get_alternative_estimations_path(file_struct))
            _add_estimation(file_struct, annotation, duration)
    except (OSError, InputError) as error:
        logging.warning("The estimation is not saved: %s", error)


def _build_annotation(
    levels: list[tuple[Any, Any]], boundaries_id: str, labels_id: str | None, params: dict[str, Any]
) -> jams.Annotation:
    """Convert (times, labels) pairs to a JAMS annotation with the ids and settings in its sandbox."""
    from ...formats.jams import quantize_times

    includes_laplacian = configuration.ALGORITHM_ID in (boundaries_id, labels_id)
    annotation = jams.Annotation("multi_segment" if params["hier"] else "segment_open")
    annotation.annotation_metadata.update(version=msaf.__version__, data_source="MSAF")
    timestamp = datetime.now().strftime(TIMESTAMP_FORMAT)
    annotation.sandbox.update(boundaries_id=boundaries_id, labels_id=labels_id, timestamp=timestamp)
    annotation.sandbox.update(**_to_json_values(params))
    if params["hier"] and (includes_laplacian or params.get("feature") == configuration.ALGORITHM_ID):
        # `msaf.eval` requires that start plus duration gives every level exactly the same end.
        levels = [(quantize_times(times), labels) for times, labels in levels]
    for level_index, (times, labels) in enumerate(levels):
        for start, end, label in zip(times[:-1], times[1:], labels, strict=True):
            name = (
                _format_label(int(label), params) if includes_laplacian and label >= 0 else chr(ord("A") + int(label))
            )
            value = {"label": name, "level": level_index} if params["hier"] else name
            annotation.append(time=start, duration=end - start, value=value)
    return annotation


def _format_label(label: int, params: dict[str, Any]) -> str:
    """Return a function's name, or A to Z, AA and so on. MSAF continues in lower case, which mir_eval ignores."""
    from ... import level

    if configuration.has_function_labels(params):
        return configuration.FUNCTION_LABEL_NAMES[label]
    return level.format_label(label)


def _add_estimation(file_struct: Any, annotation: jams.Annotation, duration: float) -> bool:
    """Add `annotation` to `est_file`, replacing one with the same settings. Return False if that is another track's.

    Concurrent runs of different algorithms update the same file, so they hold a lock.
    """
    from filelock import FileLock

    path = Path(file_struct.est_file)
    audio_name = _get_audio_name(file_struct)
    lock_directory = path.with_name(".locks")
    lock_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_directory / path.stem):
        try:
            jam = jams.load(str(path), validate=False) if path.exists() else jams.JAMS()
        except (ValueError, TypeError, jams.JamsError) as error:
            raise InputError(f"{path} is not a valid JAMS file; repair or delete it ({error})") from None
        if _is_of_other_track(jam, Path(file_struct.ds_path), audio_name, duration):
            return False
        jam.sandbox.update(audio_file=audio_name.as_posix())
        jam.file_metadata.duration = duration or jam.file_metadata.duration or 0.0

        settings = {key: value for key, value in vars(annotation.sandbox).items() if key != "timestamp"}
        previous = msaf.io.find_estimation(jam, settings.pop("boundaries_id"), settings.pop("labels_id"), settings)
        index = next((i for i, other in enumerate(jam.annotations) if other is previous), len(jam.annotations))
        jam.annotations[index : index + 1] = [annotation]
        with write_atomically(path) as file:
            file.write(json.dumps(jam.__json__).encode())
    return True


def _is_of_other_track(jam: jams.JAMS, dataset_path: Path, audio_name: Path, duration: float) -> bool:
    """Compare the audio's name or, if `jam` does not record it, the duration. Names within a dataset are unique.

    Audio that has been replaced by a file with another extension was converted, and counts as the same track.
    """
    if "audio_file" in jam.sandbox:
        stored_name = Path(jam.sandbox.audio_file)
        has_same_stem = stored_name.with_suffix("") == audio_name.with_suffix("")
        is_converted = has_same_stem and not (dataset_path / stored_name).exists()
        return not (stored_name == audio_name or is_converted)
    if audio_name.parent.name == msaf.config.dataset.audio_dir or not (duration and jam.file_metadata.duration):
        return False
    return abs(jam.file_metadata.duration - duration) > DURATION_TOLERANCE_SECONDS


def _to_json_values(params: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of a run as they are read back from JSON, with lists for tuples and strings for paths."""

    def encode_value(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)

    return json.loads(json.dumps(configuration.get_stored_config(params), default=encode_value))
