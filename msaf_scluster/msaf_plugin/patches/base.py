"""Patches of `msaf.base`: audio that is decoded and separated once, and a feature cache that is safe to rely on.

The cache keeps MSAF's format. It is tied to the audio's content, parsed once and replaced atomically.
"""

import json
import logging
import os
import warnings
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import librosa
import msaf
import numpy as np
from msaf.base import Features, FeatureTypes
from msaf.exceptions import FeatureParamsError, FeaturesNotFound

from ...errors import InputError
from ...files import compute_digest, write_atomically
from ..decoding import DURATION_TOLERANCE_SECONDS, get_file_version, has_audio_data, load_audio
from ..features import pool_on_beats
from . import Function, ModuleProxy, replace_imported_module, wrap_target
from .input_output import TIMESTAMP_FORMAT

MAX_BEATLESS_SECONDS = 5  # More than two beats at the slowest tempo.
EXCERPT_POSITIONS = (0.15, 0.45, 0.75)  # Fractions of the duration at which a cache without a digest is verified.
EXCERPT_FRAME_COUNT = 200  # About 9 s.
MIN_EXCERPT_CORRELATION = 0.6  # Another song gives about 0.1, and the same song with an MP3's delay about 0.75.

# The key of each array in the cache, and the attribute of a `Features` object that holds it.
TIME_ATTRIBUTES = {
    "est_beats": "_est_beats_times",
    "est_beatsync_times": "_est_beatsync_times",
    "ann_beats": "_ann_beats_times",
    "ann_beatsync_times": "_ann_beatsync_times",
}
MATRIX_ATTRIBUTES = {key: f"_{key}_features" for key in ("framesync", "est_beatsync", "ann_beatsync")}


def apply_patches() -> None:
    """Patch `msaf.base`."""
    # librosa loads its modules lazily, so `librosa.util.utils` exists only after other code has imported it.
    util = ModuleProxy(librosa.util, utils=librosa.util)
    replace_imported_module("msaf.base:librosa", load=load_samples, util=util)
    wrap_target("msaf.base:Features.select_features", _select_features)
    wrap_target("msaf.base:Features.compute_HPSS", _compute_hpss)
    wrap_target("msaf.base:Features.estimate_beats", _estimate_beats)
    wrap_target("msaf.base:Features._compute_all_features", _compute_all_features)
    # The reader and the writer are replaced entirely, so they depend on the names of MSAF's private attributes.
    required_attributes = {*TIME_ATTRIBUTES.values(), *MATRIX_ATTRIBUTES.values()}
    if required_attributes <= vars(Features(None, 1, 1, None)).keys():
        wrap_target("msaf.base:Features.read_features", _read_features)
        wrap_target("msaf.base:Features.write_features", _write_features)


def load_samples(path: str | os.PathLike[str], *, sr: int) -> tuple[np.ndarray, int]:
    """Replace `librosa.load`: return the mono samples of the file `path` at `sr` Hz, of shape (n,), and `sr`."""
    return load_audio(path, sr).samples.copy(), sr


def _select_features(
    original: Function, cls: type, features_id: Any, file_struct: Any, *args: Any, **kwargs: Any
) -> Features:
    """In a run with ``feature="laplacian"``, substitute those features for "pcp" and "mfcc"."""
    if features_id in ("pcp", "mfcc") and hasattr(file_struct, "laplacian_features"):
        return file_struct.laplacian_features.make_substitute(features_id)
    return original(cls, features_id, file_struct, *args, **kwargs)


def _compute_hpss(original: Function, self: Any) -> tuple[np.ndarray, np.ndarray]:
    """Separate each track once, with a faster median filter."""
    from .. import transforms

    samples = getattr(self, "_audio", None)
    audio_path = self.file_struct.audio_file
    if samples is None or samples.ndim != 1 or not has_audio_data(audio_path):
        return original(self)
    audio = load_audio(audio_path, self.sr)
    if not np.array_equal(samples, audio.samples):  # An excerpt, or a user's class with other samples.
        return transforms.separate_components(samples)
    harmonic, percussive = audio.hpss_components
    return harmonic.copy(), percussive.copy()


def _estimate_beats(original: Function, self: Any) -> tuple[np.ndarray, np.ndarray]:
    """Reuse the beats of the cache, which all its features share. A clip shorter than two beats has none."""
    cache = _load_valid_cache(self)
    if cache:
        times = np.array(cache["est_beats"])
        return times, _round_to_frames(self, times)
    try:
        return original(self)
    except ValueError:
        if self.dur is None or self.dur > MAX_BEATLESS_SECONDS:
            raise
        return np.zeros(0), np.zeros(0, dtype=int)


def _compute_all_features(original: Function, self: Any) -> None:
    """Suppress librosa's warnings about silence and short clips, which MSAF handles, and about MSAF's own calls."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"n_fft=\d+ is too large|Trying to estimate tuning from empty")
        warnings.filterwarnings("ignore", r"librosa\.core\.constantq\.(hybrid|pseudo)_cqt", FutureWarning)
        original(self)


def _read_features(_original: Function, self: Any, tol: float = 1e-3) -> None:
    """Set the arrays of `self` from the cache. `tol` is the tolerance in seconds for edited annotated beats."""
    cache_path = self.file_struct.features_file
    cache = _load_valid_cache(self)
    if not cache:
        raise FeaturesNotFound(f"{cache_path} has no features of {self.file_struct.audio_file}")
    entry = cache.get(self.get_id(), {})
    if "ann_beatsync" not in entry:  # The entry was computed while the reference had no beats.
        cache = {key: value for key, value in cache.items() if not key.startswith("ann_")}
    matrix_keys = MATRIX_ATTRIBUTES.keys() - (set() if "ann_beats" in cache else {"ann_beatsync"})
    if not (matrix_keys <= entry.keys() and _format_parameters(self).items() <= entry.get("params", {}).items()):
        raise FeatureParamsError(f"{cache_path} has no {self.get_id()} with these parameters")

    self.dur = float(cache["globals"]["dur"])
    vars(self).update({name: np.array(cache[key]) for key, name in TIME_ATTRIBUTES.items() if key in cache})
    vars(self).update({MATRIX_ATTRIBUTES[key]: np.array(entry[key]) for key in matrix_keys})
    self._est_beats_frames = _round_to_frames(self, self._est_beats_times)
    if "ann_beats" in cache:
        self._ann_beats_frames = librosa.time_to_frames(self._ann_beats_times, sr=self.sr, hop_length=self.hop_length)
    if self.feat_type is FeatureTypes.ann_beatsync:
        _update_annotated_beats(self, tol)


def _write_features(_original: Function, self: Any) -> None:
    """Add the arrays of `self` to the cache, and replace the file atomically."""

    def serialize_arrays(attributes: dict[str, str]) -> dict[str, list]:
        arrays = {key: getattr(self, name) for key, name in attributes.items()}
        return {key: array.tolist() for key, array in arrays.items() if array is not None}

    cache = _load_valid_cache(self) or {
        "metadata": {
            "versions": {library.__name__: library.__version__ for library in (librosa, msaf, np)},
            "timestamp": datetime.now().strftime(TIMESTAMP_FORMAT),
        },
        "globals": {
            "dur": self.dur,
            "sample_rate": self.sr,
            "hop_length": self.hop_length,
            "audio_file": self.file_struct.audio_file,
            "audio_digest": _compute_audio_digest(self.file_struct),
        },
    }
    entry = {"params": _format_parameters(self)} | serialize_arrays(MATRIX_ATTRIBUTES)
    cache = serialize_arrays(TIME_ATTRIBUTES) | cache | {self.get_id(): entry}
    try:
        with write_atomically(self.file_struct.features_file) as file:
            file.write(json.dumps(cache, separators=(",", ":")).encode())
    except InputError as error:
        logging.warning("The features are not cached: %s", error)


def _update_annotated_beats(features: Any, tolerance: float) -> None:
    """Synchronize the frames again if the reference's beats differ from the cached ones by over `tolerance` seconds."""
    times, frames = features.read_ann_beats()
    if times is None:
        return
    cached_times = features._ann_beats_times
    if np.shape(cached_times) == times.shape and np.allclose(cached_times, times, rtol=0, atol=tolerance):
        return
    features._ann_beats_times = times
    features._ann_beats_frames = frames
    pool_on_beats(features, "ann")


def _load_valid_cache(features: Any) -> dict[str, Any]:
    """Return the cache's content, or {} if it is missing, corrupt, or of other audio, sample rate or hop length."""
    file_struct = features.file_struct
    try:
        cache = _parse_cache(file_struct.features_file, get_file_version(file_struct.features_file))
        header = cache["globals"]
        is_compatible = (
            (int(header["sample_rate"]), int(header["hop_length"])) == (features.sr, features.hop_length)
            and Path(header["audio_file"]).name == Path(file_struct.audio_file).name
            and {"est_beats", "est_beatsync_times"} <= cache.keys()
        )
    except OSError, ValueError, KeyError, TypeError:
        return {}
    return cache if is_compatible and _is_cache_of_audio(header, file_struct) else {}


def _is_cache_of_audio(header: dict[str, Any], file_struct: Any) -> bool:
    """Check a cache's `header` against the audio. Only a dataset's cache may lack the digest or the audio."""
    has_audio = has_audio_data(file_struct.audio_file)
    if _has_temporary_cache(file_struct) or ("audio_digest" in header and has_audio):
        return header.get("audio_digest") == _compute_audio_digest(file_struct)
    if not has_audio:
        return True
    paths = (file_struct.features_file, file_struct.audio_file)
    return _verify_cache_content(*paths, tuple(map(get_file_version, paths)))


@lru_cache(maxsize=1)
def _verify_cache_content(cache_path: str, audio_path: str, _versions: object) -> bool:
    """Check a cache without a digest: it must have the audio's duration and, if the audio is newer, correlate with it.

    The audio may have been replaced, or stock MSAF may have decoded only part of it. Another encoding passes.
    """
    from ...audio import decode

    cache = _parse_cache(cache_path, get_file_version(cache_path))
    header = cache["globals"]
    if abs(float(header["dur"]) - decode.measure_packet_duration(audio_path)) > DURATION_TOLERANCE_SECONDS:
        return False
    features_id = next((name for name in ("mfcc", "pcp", "cqt", "tempogram") if name in cache), None)
    if features_id is None or Path(audio_path).stat().st_mtime <= Path(cache_path).stat().st_mtime:
        return True
    features = msaf.features_registry[features_id](
        msaf.io.FileStruct(audio_path), FeatureTypes.framesync, int(header["sample_rate"]), int(header["hop_length"])
    )
    frames = np.array(cache[features_id]["framesync"])
    return all(_verify_excerpt(frames, features, int(position * len(frames))) for position in EXCERPT_POSITIONS)


def _verify_excerpt(frames: np.ndarray, features: Any, start: int) -> bool:
    """Check that the cached `frames` from index `start` correlate with those that `features` computes there."""
    samples = load_audio(features.file_struct.audio_file, features.sr).samples
    stop = start + EXCERPT_FRAME_COUNT
    features._audio = samples[start * features.hop_length : stop * features.hop_length]
    cached = frames[start:stop]
    computed = features.compute_features()[: len(cached)]
    if computed.shape != cached.shape:  # The cache was computed with other parameters.
        return True
    cached = cached - cached.mean(axis=0)
    computed = computed - computed.mean(axis=0)
    return bool(
        np.vdot(cached, computed) >= MIN_EXCERPT_CORRELATION * np.linalg.norm(cached) * np.linalg.norm(computed)
    )


def _compute_audio_digest(file_struct: Any) -> str | None:
    """Return the audio's digest. The temporary cache adds the path, which determines the annotated beats."""
    audio_path = file_struct.audio_file
    if not has_audio_data(audio_path):
        return None
    content_digest = _compute_cached_digest(audio_path, get_file_version(audio_path))
    return f"{content_digest} {Path(audio_path).absolute()}" if _has_temporary_cache(file_struct) else content_digest


def _has_temporary_cache(file_struct: Any) -> bool:
    """Return whether the cache is the one that all single-file runs in a working directory share."""
    return file_struct.features_file == msaf.config.features_tmp_file


def _format_parameters(features: Any) -> dict[str, str]:
    """Return the parameters of `features` as the strings that MSAF stores."""
    values = {name: getattr(features, name) for name in features.get_param_names()}
    return {name: value.__name__ if callable(value) else str(value) for name, value in values.items()}


def _round_to_frames(features: Any, times: np.ndarray) -> np.ndarray:
    """Return the frame indices of estimated beats, whose `times` in seconds lie on frames."""
    return np.round(times * features.sr / features.hop_length).astype(int)


@lru_cache(maxsize=1)
def _parse_cache(path: str, _version: tuple[int, ...]) -> Any:
    return json.loads(Path(path).read_bytes())


@lru_cache(maxsize=1)
def _compute_cached_digest(path: str, _version: tuple[int, ...]) -> str:
    return compute_digest(path)
