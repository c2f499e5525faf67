"""The Python entry points: `analyze` for audio, and `segment` for beat features."""

import os
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .audio.source import AudioInput, AudioSource, get_source_label, resolve_source, store_source
from .errors import InputError
from .progress import ProgressCallback, ProgressScope, start_stage
from .rhythm.constraints import RhythmConstraints, TempoOption
from .segmentation.methods import find_hierarchy, prepare_user_features
from .settings import DEFAULT_SETTINGS, MAX_DURATION_SECONDS, Method, Settings
from .structure import Structure, validate_seconds
from .threads import limit_blas_threads

MAX_BEATS_PER_SECOND = 20  # Sixteenth notes at 300 bpm.
MAX_BEAT_OVERRUN_SECONDS = 2.0  # A grid may continue to the end of its bar. Later beats are of another recording.


def analyze(
    source: AudioInput,
    *,
    sr: int | None = None,
    beats: ArrayLike | None = None,
    downbeats: ArrayLike | None = None,
    tempo: TempoOption = None,
    beats_per_bar: int | None = None,
    method: Method = DEFAULT_SETTINGS.method,
    types: int | None = DEFAULT_SETTINGS.types,
    levels: int = DEFAULT_SETTINGS.levels,
    model: str | os.PathLike[str] | None = DEFAULT_SETTINGS.model,
    neighbor_count: int | None = DEFAULT_SETTINGS.neighbor_count,
    vote_width: int = DEFAULT_SETTINGS.vote_width,
    balance: float | None = DEFAULT_SETTINGS.balance,
    progress: ProgressCallback | None = None,
    max_duration: float | None = None,
) -> Structure:
    """Find the structure of a recording. No file is written, and MSAF is not imported.

    Parameters
    ----------
    source : path-like, bytes-like, binary file object or ndarray
        A local audio or video file, its content, or samples of shape (n,), (channels, n) or (n, channels).
        A file object is read into memory, from its start if it is seekable, and is not closed.
    sr : int, optional
        Sample rate in Hz. Required for samples, and invalid for anything else.
    beats : array-like, shape (beats,), optional
        Increasing times in seconds that replace the tracked beats, at most 20 in any second.
    downbeats : array-like, shape (bars,), optional
        Increasing times in seconds at which bars start. No others are added between the first and the last.
    tempo : float or (float, float), optional
        Approximate tempo, or its minimum and maximum, in beats per minute. It selects the metrical level of the tracked
        beats, and is invalid together with `beats`.
    beats_per_bar : int, optional
        Number of beats in a bar, from 2 to 16. By default it is estimated.
    method : {"refined", "paper"}
        The fitted method, or that of McFee and Ellis (2014) as published.
    types : int, optional
        Number of section types in the best level. By default it is chosen automatically.
    levels : int
        Maximum number of levels in the hierarchy.
    model : path-like, optional
        A model file from `fit`, for the refined method.
    neighbor_count : int, optional
        For ``method="paper"``: k, the number of nearest neighbors of each beat. By default it grows with the length.
    vote_width : int
        For ``method="paper"``: the odd number of beats in the majority vote along diagonals.
    balance : float, optional
        For ``method="paper"``: mu, the weight of the repetition graph, from 0 to 1. By default it is optimized.
    progress : callable, optional
        Called as ``progress(seconds_done, seconds_total)`` in the calling thread. `seconds_total` is the recording's
        duration, or None while that is unknown, and `seconds_done` is the completed fraction of all work on the same
        scale. An exception from it cancels the analysis and propagates.
    max_duration : float, optional
        Limit in seconds. A longer recording raises `InputError`, before decoding unless its header is wrong.

    Returns
    -------
    Structure
        The levels, beats and bars. It keeps a reference to the audio, for the methods that write audio.

    Raises
    ------
    InputError
        If the source cannot be decoded or is too long, or an argument is invalid.

    Warns
    -----
    UserWarning
        If part of the file is damaged or missing.
    """
    # The decoder is slow to import, and `segment` does not need it.
    from .audio.container import check_packet_duration
    from .audio.decode import read_header_duration
    from .extraction import compute_beat_features
    from .features.frames import extract_frames

    settings = Settings(method, types, levels, model, neighbor_count, vote_width, balance)
    constraints = RhythmConstraints.from_options(tempo, beats_per_bar)
    if tempo is not None and beats is not None:
        raise InputError("tempo guides beat tracking, so it cannot be combined with beats")
    duration_limit: float = MAX_DURATION_SECONDS
    if max_duration is not None:
        duration_limit = min(validate_seconds("max_duration", max_duration), duration_limit)
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of (seconds_done, seconds_total); got {progress!r:.60}")
    arguments = {"beats": beats, "downbeats": downbeats}
    given_times = {name: validate_times(name, times) for name, times in arguments.items() if times is not None}

    # One thread limit for all steps saves the 1 to 2 ms that each would need to set it.
    with ProgressScope(progress), limit_blas_threads():
        check_file = partial(check_packet_duration, max_duration=duration_limit) if max_duration else None
        audio = resolve_source(source, check_file)
        if given_times:
            _check_times_in_recording(given_times, read_header_duration(audio, sr) or np.inf, audio)
        frames = extract_frames(audio, sr=sr, max_duration=duration_limit)
        duration = frames.duration
        _check_times_in_recording(given_times, duration, audio)
        start_stage("rhythm", duration)
        features = compute_beat_features(frames, given_times.get("beats"), given_times.get("downbeats"), constraints)
        del frames  # They take 25 MB per hour of audio.
        start_stage("segmentation", duration)
        hierarchy = find_hierarchy(features, settings)
        start_stage("done", duration)
    return Structure(**vars(hierarchy), audio=store_source(audio), sr=sr)


def segment(
    harmony: ArrayLike,
    timbre: ArrayLike | None,
    edges: ArrayLike,
    *,
    downbeats: ArrayLike | None = None,
    loudness: ArrayLike | None = None,
    method: Method = DEFAULT_SETTINGS.method,
    types: int | None = DEFAULT_SETTINGS.types,
    levels: int = DEFAULT_SETTINGS.levels,
    model: str | os.PathLike[str] | None = DEFAULT_SETTINGS.model,
    neighbor_count: int | None = DEFAULT_SETTINGS.neighbor_count,
    vote_width: int = DEFAULT_SETTINGS.vote_width,
    balance: float | None = DEFAULT_SETTINGS.balance,
) -> Structure:
    """Find the structure of a song from its beat features.

    Parameters
    ----------
    harmony : array-like, shape (n, a)
        Features that are similar between repeats, such as chroma, of any width and scale. With over 192 columns, or
        without `timbre`, it is treated as an embedding, and rotating it does not change the result.
    timbre : array-like, shape (n, b), or None
        Features that are similar within a section, such as MFCCs. None if `harmony` is one matrix of embeddings.
    edges : array-like, shape (n + 1,)
        Increasing times in seconds. Row i lasts from ``edges[i]`` to ``edges[i + 1]``.
    downbeats : array-like, shape (bars,), optional
        Increasing times in seconds at which bars start, each moved to the nearest edge. No others are added between
        the first and the last.
    loudness : array-like, shape (n,), optional
        Loudness of each row, on any scale. By default, the first column of `timbre`.
    method, types, levels, model, neighbor_count, vote_width, balance
        As for `analyze`.

    Returns
    -------
    Structure
        The levels, beats and bars, without audio.

    Raises
    ------
    InputError
        If an argument is invalid.
    """
    settings = Settings(method, types, levels, model, neighbor_count, vote_width, balance)
    downbeat_times = None if downbeats is None else validate_times("downbeats", downbeats)
    features = prepare_user_features(harmony, timbre, edges, downbeats=downbeat_times, loudness=loudness)
    return Structure(**vars(find_hierarchy(features, settings)))


def validate_times(name: str, values: ArrayLike) -> np.ndarray:
    """Return the argument `name` as an (n,) array of increasing, non-negative times in seconds."""
    try:
        times = np.asarray(values).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise InputError(f"{name} must be a list of times in seconds; got {values!r:.60}") from None
    if times.ndim != 1:
        raise InputError(f"{name} must be a list of times in seconds; got an array of shape {times.shape}")
    is_invalid = ~np.isfinite(times) | (times < 0)
    if is_invalid.any():
        index = is_invalid.argmax()
        raise InputError(f"{name} must be finite and not negative, but {name}[{index}] = {times[index]:g}")
    is_out_of_order = np.diff(times) <= 0
    if is_out_of_order.any():
        index = is_out_of_order.argmax() + 1
        raise InputError(f"{name} must increase, but {name}[{index}] = {times[index]:g} follows {times[index - 1]:g}")
    is_too_dense = times[MAX_BEATS_PER_SECOND:] - times[:-MAX_BEATS_PER_SECOND] < 1 - 1e-6
    if is_too_dense.any():
        time = times[is_too_dense.argmax()]
        raise InputError(f"{name} exceed the limit of {MAX_BEATS_PER_SECOND} per second, first at {time:g} s")
    return times


def _check_times_in_recording(given_times: dict[str, np.ndarray], duration: float, audio: AudioSource) -> None:
    """Raise if any of the named arrays of times continues well past `duration` seconds."""
    for name, times in given_times.items():
        if len(times) and times[-1] > duration + MAX_BEAT_OVERRUN_SECONDS:
            raise InputError(
                f"{get_source_label(audio)}: the {name} continue to {times[-1]:g} s, past the end of the recording at "
                f"{duration:.1f} s; they must be in seconds, and of this recording"
            )
