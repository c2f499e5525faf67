"""Patches of `msaf.run`: validation before any work, and results with this algorithm's own boundary times."""

import copy
import inspect
import logging
import os
from pathlib import Path
from typing import Any

import msaf
import numpy as np
from msaf.base import Features, FeatureTypes

from ...errors import InputError
from ..configuration import ALGORITHM_ID, MODEL_PATH_KEY, has_function_labels, prepare_run_config
from ..decoding import has_audio_data, release_audio
from ..features import LaplacianFeatures, align_to_rows, transpose_frames_if_needed
from . import Function, replace_imported_module, wrap_target
from .base import load_samples

FEATURE_KEYS = ("feature", "annot_beats", "framesync")

type Segmentation = tuple[np.ndarray, list]  # Boundaries in seconds, of shape (s + 1,), and s labels.


def apply_patches() -> None:
    """Patch `msaf.run`."""
    replace_imported_module("msaf.run:librosa", load=load_samples)
    wrap_target("msaf.run:process", _process_path, alias="msaf:process")
    wrap_target("msaf.run:run_algorithms", _run_algorithms)
    wrap_target("msaf.run:run_flat", _run_flat)
    wrap_worker_function("msaf.run", _process_track)


def wrap_worker_function(module_name: str, wrapper: Function) -> None:
    """Wrap `process_track` of the module `module_name`, the function that joblib sends to workers, with `wrapper`.

    It is pickled by way of this module, so a worker loads the hook even if its Python reads no start-up files.
    """
    wrap_target(f"{module_name}:process_track", wrapper)
    function = getattr(msaf, module_name.removeprefix("msaf.")).process_track
    function.__module__ = __name__
    function.__qualname__ = f"{module_name}.process_track"


def resolve_arguments(function: Function, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Bind and validate the arguments of `msaf.process` or `msaf.eval.process`.

    Stock MSAF reads `FEATURE_KEYS` from the arguments for one file, and from `config` for a collection. In a run with
    this algorithm, an explicit argument takes precedence over `config` in both cases. Paths are made absolute, because
    joblib reuses its workers, which keep the working directory that they started in.

    Parameters
    ----------
    function : callable
        The original function.
    *args, **kwargs
        The arguments of the call.

    Returns
    -------
    arguments : dict
        Every argument by name.
    caller_config : dict or None
        The `config` that the caller passed.
    """
    call = inspect.signature(function).bind(*args, **kwargs)
    explicit_choices = {key: call.arguments[key] for key in FEATURE_KEYS if key in call.arguments}
    call.apply_defaults()
    arguments = call.arguments | {"in_path": os.fspath(call.arguments["in_path"])}
    if Path(arguments["in_path"]).is_dir():
        arguments["in_path"] = str(Path(arguments["in_path"]).absolute())
    caller_config = arguments["config"]
    algorithm_ids = (arguments["boundaries_id"], arguments["labels_id"])
    if ALGORITHM_ID not in algorithm_ids or caller_config is None:
        return arguments, caller_config
    choices = {key: caller_config.get(key, arguments[key]) for key in FEATURE_KEYS} | explicit_choices
    prepare_run_config(caller_config | choices | {"hier": arguments["hier"]}, *algorithm_ids)
    config = caller_config | choices
    if config.get("lap_model") is not None:
        config[MODEL_PATH_KEY] = str(Path(config["lap_model"]).absolute())
    return arguments | choices | {"config": config}, caller_config


def _process_path(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Validate the settings, and set "hier" and "features" in the caller's `config`, as stock MSAF does."""
    arguments, caller_config = resolve_arguments(original, *args, **kwargs)
    result = original(**arguments)
    if caller_config is not None:
        caller_config.update({key: value for key, value in arguments["config"].items() if key in ("hier", "features")})
    return result


def _process_track(original: Function, file_struct: Any, *args: Any, **kwargs: Any) -> Any:
    """Return MSAF's empty result for a track whose audio cannot be decoded, so that the collection continues."""
    try:
        return original(file_struct, *args, **kwargs)
    except InputError as error:
        if error.path != file_struct.audio_file:
            raise
        logging.warning("Skipped %s", error)
        return [], []


def _run_algorithms(
    original: Function,
    file_struct: Any,
    boundaries_id: str,
    labels_id: str | None,
    config: dict[str, Any],
    annotator_id: int = 0,
) -> tuple[Any, Any]:
    """Segment one track. Every run passes through here before its features are computed."""
    features = config["features"]
    includes_laplacian = ALGORITHM_ID in (boundaries_id, labels_id)
    if includes_laplacian:
        config = prepare_run_config(config, boundaries_id, labels_id)
    if isinstance(features, LaplacianFeatures):
        # Stock scluster and olda select "pcp" and "mfcc" themselves, and must get matrices with the same rows.
        file_struct = copy.copy(file_struct)
        file_struct.laplacian_features = features

    levels: list[Segmentation]
    try:
        if includes_laplacian:
            _fill_dataset_cache(features)
        if boundaries_id == ALGORITHM_ID and labels_id in (ALGORITHM_ID, None):
            segmenter = msaf.run.get_boundaries_module(ALGORITHM_ID).Segmenter(file_struct, **config)
            levels = [(level.times, list(level.labels)) for level in segmenter.find_levels(hier=config["hier"])]
        else:
            levels = _run_on_msaf_rows(original, file_struct, boundaries_id, labels_id, config, annotator_id)
    finally:
        release_audio()
    if config.get("hier"):
        return [times for times, _ in levels], [labels for _, labels in levels]
    return levels[0]


def _run_on_msaf_rows(
    original: Function,
    file_struct: Any,
    boundaries_id: str,
    labels_id: str | None,
    config: dict[str, Any],
    annotator_id: int,
) -> list[Segmentation]:
    """Run on MSAF's rows, and return a list of levels. Only stock boundaries keep MSAF's edge segments."""
    features = config["features"]
    if ALGORITHM_ID in (boundaries_id, labels_id):
        transpose_frames_if_needed(features)
    times, labels = original(file_struct, boundaries_id, labels_id, config, annotator_id)
    if not len(times):  # "gt" without a reference.
        return [(times, labels)]
    # For a very short clip, MSAF returns a flat result even if `hier` is set.
    levels = list(zip(times, labels, strict=True)) if np.ndim(times[0]) else [(times, labels)]
    if boundaries_id == ALGORITHM_ID:
        return [_merge_edge_segments(times, labels, features) for times, labels in levels]
    if labels_id == ALGORITHM_ID and has_function_labels(config):
        # MSAF gives the edge segments, a short clip and a single segment labels of its own, which are not functions.
        labeller = msaf.run.get_labels_module(ALGORITHM_ID).Segmenter(file_struct, **config)
        return [(times, list(labeller.classify_functions(times))) for times, _ in levels]
    return levels


def _merge_edge_segments(times: np.ndarray, labels: list, features: Features) -> Segmentation:
    """Merge the segments that MSAF adds before its first row and after its last into their neighbors."""
    row_times = features.frame_times[: len(features.features)]
    if len(times) > 2 and times[1] == row_times[0]:
        times = np.delete(times, 1)
        labels = labels[1:]
    if len(times) > 2 and times[-2] == row_times[-1]:
        times = np.delete(times, -2)
        labels = labels[:-1]
    return times, labels


def _run_flat(
    original: Function,
    file_struct: Any,
    bounds_module: Any,
    labels_module: Any,
    frame_times: np.ndarray,
    config: dict[str, Any],
    annotator_id: int,
) -> Any:
    """Label the reference's boundaries on the rows of `align_to_rows`. MSAF fails if they stop before the audio."""
    if bounds_module is not None or labels_module is None or not os.path.isfile(file_struct.ref_file):  # noqa: PTH113
        return original(file_struct, bounds_module, labels_module, frame_times, config, annotator_id)
    features = config["features"]
    reference_times, _ = msaf.io.read_references(file_struct.audio_file, annotator_id=annotator_id)
    indices = align_to_rows(features, reference_times)
    labels = np.array([0])
    if len(indices) > 2:
        _, labels = labels_module.Segmenter(file_struct, in_bound_idxs=indices, **config).processFlat()
    return msaf.utils.process_segmentation_level(indices, labels, len(features.features), frame_times, features.dur)


def _fill_dataset_cache(features: Features) -> None:
    """Cache `features` and MSAF's MFCCs for a dataset's track, so that the analysis can later run without its audio."""
    file_struct = features.file_struct
    is_dataset_track = file_struct.features_file != msaf.config.features_tmp_file
    if is_dataset_track and not isinstance(features, LaplacianFeatures) and has_audio_data(file_struct.audio_file):
        mfcc = msaf.features.MFCC(file_struct, FeatureTypes.framesync, sr=features.sr, hop_length=features.hop_length)
        _ = features.features
        _ = mfcc.features
