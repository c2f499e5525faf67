"""Patches of `msaf.eval`: scores are never stale, never overwritten, and not stopped by one unusable track."""

import hashlib
import logging
import os
import re
from pathlib import Path
from typing import Any

import msaf

from ...files import write_atomically
from ..configuration import DEFAULT_CONFIG, OPTIONAL_KEYS, get_stored_config
from ..decoding import has_audio_data
from . import Function, replace_imported_module, wrap_target
from .run import resolve_arguments, wrap_worker_function

MAX_NAME_LENGTH = 255  # MSAF truncates the name of a results file to this many characters.
DIGEST_LENGTH = 12
RESERVED_CHARACTERS = re.compile(r'[\\:*?"<>|]')  # Invalid in file names on Windows. MSAF replaces only "/".


def apply_patches() -> None:
    """Patch `msaf.eval`."""
    replace_imported_module("msaf.eval:io", get_dataset_files=_list_tracks_to_score)
    wrap_target("msaf.eval:get_results_file_name", _get_results_file_name)
    wrap_target("msaf.eval:process", _score_path)
    wrap_worker_function("msaf.eval", _score_track)


def _score_path(original: Function, *args: Any, **kwargs: Any) -> Any:
    """Always compute the scores. MSAF returns any file saved with the same settings, whichever dataset it scored."""
    arguments, _ = resolve_arguments(original, *args, **kwargs)
    algorithm_ids = (arguments["boundaries_id"], arguments["labels_id"])
    if arguments["config"] is None:
        feature_choices = (arguments["feature"], arguments["annot_beats"], arguments["framesync"])
        arguments["config"] = msaf.io.get_configuration(*feature_choices, *algorithm_ids)
    scores = original(**arguments | {"save": False, "out_file": ""})  # No file has the empty name.
    if not arguments["save"]:
        return scores

    content = scores.to_csv().encode()
    path = arguments["out_file"]
    if path is None:
        path = msaf.eval.get_results_file_name(*algorithm_ids, arguments["config"], arguments["annotator_id"])
        if Path(path).exists() and Path(path).read_bytes() != content:
            path = _append_digest(path, (path, str(Path(arguments["in_path"]).resolve())))
            logging.warning("The default results file contains other scores, so these are saved as %s", path)
    with write_atomically(path) as file:
        file.write(content)
    return scores


def _score_track(original: Function, file_struct: Any, *args: Any, **kwargs: Any) -> Any:
    """Return a row without scores for a track of a collection that `msaf.process` has skipped as undecodable."""
    from ...audio import container

    if isinstance(file_struct, str) or Path(file_struct.est_file).exists():
        return original(file_struct, *args, **kwargs)
    audio_path = file_struct.audio_file
    is_usable = (
        container.has_decodable_audio(audio_path)
        if has_audio_data(audio_path)
        else Path(file_struct.features_file).exists()
    )
    if is_usable:
        return original(file_struct, *args, **kwargs)
    logging.warning("Skipped %s: it contains no decodable audio", audio_path)
    return {"track_id": Path(audio_path).stem}


def _list_tracks_to_score(in_path: str | os.PathLike[str]) -> list:
    """List a dataset's tracks. One that stock MSAF ignores is skipped if it lacks its reference or its estimation."""
    tracks = msaf.io.get_dataset_files(in_path)
    default_suffixes = tuple(msaf.config.dataset.audio_exts)
    added_tracks = [track for track in tracks if not track.audio_file.endswith(default_suffixes)]
    if len(added_tracks) == len(tracks):
        return tracks
    for track in added_tracks:
        missing_paths = [path for path in (track.ref_file, track.est_file) if not Path(path).exists()]
        if missing_paths:
            logging.warning("Skipped %s: %s does not exist", track.audio_file, missing_paths[0])
            tracks.remove(track)
    return tracks


def _get_results_file_name(
    original: Function, boundaries_id: str, labels_id: str | None, config: dict[str, Any], annotator_id: int
) -> str:
    """Omit optional keys that are at their defaults, and end a truncated name in a digest of all the settings."""
    settings = {
        key: value
        for key, value in get_stored_config(config).items()
        if key not in OPTIONAL_KEYS or str(value) != str(DEFAULT_CONFIG[key])
    }
    escaped_settings = {key: RESERVED_CHARACTERS.sub("_", str(value)) for key, value in settings.items()}
    name = original(boundaries_id, labels_id, escaped_settings, annotator_id)
    return name if len(name) < MAX_NAME_LENGTH else _append_digest(name, sorted(settings.items()))


def _append_digest(name: str, content: object) -> str:
    """Insert a digest of `content` before the extension of `name`, within `MAX_NAME_LENGTH` characters."""
    extension = msaf.config.results_ext
    suffix = hashlib.sha256(repr(content).encode()).hexdigest()[:DIGEST_LENGTH] + extension
    return f"{name.removesuffix(extension)}_"[: MAX_NAME_LENGTH - len(suffix)] + suffix
