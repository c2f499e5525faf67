"""Beat-synchronous features, the input of every segmentation method, and operations on their rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..settings import MAX_DURATION_SECONDS

MIN_BEAT_SECONDS = 0.18  # Shorter rows are frames: no tracker reports over 330 bpm.
POOLED_BEAT_SECONDS = 0.4  # The row duration that frames are pooled to.
SUBBEAT_COUNT = 4
MIN_SILENCE_SECONDS = 1.9  # The 2 s between CD tracks are a section, and a shorter rest is part of the music.

RowTransform = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class BeatActivity:
    """The beat tracker's output for each of n rows.

    Attributes
    ----------
    is_beat : np.ndarray of bool, shape (n,)
        Whether the row starts on a beat. Silence, speech and noise are divided into rows too, but have no beats.
    downbeat_logits : np.ndarray, shape (n,)
        Logit that the row starts a bar. Infinite where the user gave the downbeats.
    is_silent : np.ndarray of bool, shape (n,)
    voice : np.ndarray, shape (n,), or None
        Probability of singing. None without audio.
    """

    is_beat: np.ndarray
    downbeat_logits: np.ndarray
    is_silent: np.ndarray
    voice: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class BeatFeatures:
    """Features of n rows. Row i lasts from ``edges[i]`` to ``edges[i + 1]``.

    Attributes
    ----------
    harmony : np.ndarray, shape (n, a)
        Features in which repeated passages are similar.
    timbre : np.ndarray, shape (n, b)
        Features in which the beats of one section are similar.
    edges : np.ndarray, shape (n + 1,)
        Increasing times in seconds.
    detail : np.ndarray, shape (n, SUBBEAT_COUNT, c), or None
        The timbre of each quarter of a row.
    pulse : BeatActivity or None
        None if the rows did not come from this package's beat tracker.
    named : Mapping[str, np.ndarray], shape (n, ...)
        Further features by name, such as "loudness". Every row operation carries them along.
    beats_per_bar : int or None
        The metre, if the user gave it.
    """

    harmony: np.ndarray
    timbre: np.ndarray
    edges: np.ndarray
    detail: np.ndarray | None = None
    pulse: BeatActivity | None = None
    named: Mapping[str, np.ndarray] = field(default_factory=dict)
    beats_per_bar: int | None = None

    @classmethod
    def from_arrays(
        cls, harmony: ArrayLike, timbre: ArrayLike, edges: ArrayLike, loudness: ArrayLike | None = None
    ) -> Self:
        """Validate a user's arrays.

        Parameters
        ----------
        harmony : array-like, shape (n, a)
        timbre : array-like, shape (n, b)
        edges : array-like, shape (n + 1,)
            Increasing times in seconds.
        loudness : array-like, shape (n,), optional

        Returns
        -------
        BeatFeatures

        Raises
        ------
        InputError
            For a wrong shape, values that are not finite, or edges out of order or range.
        """
        harmony = _to_finite_array("harmony", harmony, ("beats", "features"))
        timbre = _to_finite_array("timbre", timbre, ("beats", "features"))
        edges = _to_finite_array("edges", edges, ("beats + 1",)).copy()
        for name, matrix in {"harmony": harmony, "timbre": timbre}.items():
            if len(matrix) != len(edges) - 1:
                raise InputError(f"{name} has {len(matrix)} rows, so edges needs one time more; got {len(edges)}")
        if edges[0] < 0:
            raise InputError(f"edges must not be negative, but edges[0] = {edges[0]:g}")
        is_increasing = np.diff(edges) > 0
        if not is_increasing.all():
            i = is_increasing.argmin()
            raise InputError(f"edges must increase, but edges[{i + 1}] = {edges[i + 1]:g} follows {edges[i]:g}")
        if edges[-1] > MAX_DURATION_SECONDS:
            raise InputError(f"edges end at {edges[-1]:g} s, past the limit of {MAX_DURATION_SECONDS // 3600} hours")
        if loudness is None:
            return cls(harmony, timbre, edges)
        loudness = _to_finite_array("loudness", loudness, ("beats",))
        if len(loudness) != len(harmony):
            raise InputError(f"loudness needs one value for each of the {len(harmony)} beats, not {len(loudness)}")
        return cls(harmony, timbre, edges, named={"loudness": loudness})

    def __len__(self) -> int:
        return len(self.harmony)

    @property
    def loudness(self) -> np.ndarray:
        """(n,) on any scale: the named feature "loudness", or else the timbre's first column, as in MFCCs."""
        return self.named.get("loudness", self.timbre[:, 0])

    @property
    def voice(self) -> np.ndarray | None:
        """(n,) probability of singing, or None without audio."""
        return None if self.pulse is None else self.pulse.voice

    @property
    def is_given_downbeat(self) -> np.ndarray:
        """(n,) whether the user gave a downbeat at each row's start."""
        return np.zeros(len(self), dtype=bool) if self.pulse is None else np.isposinf(self.pulse.downbeat_logits)

    def with_voice(self, voice: np.ndarray) -> Self:
        """Return a copy with other voice probabilities. `pulse` must not be None.

        Parameters
        ----------
        voice : np.ndarray, shape (n,)

        Returns
        -------
        BeatFeatures
        """
        assert self.pulse is not None
        return replace(self, pulse=replace(self.pulse, voice=voice))

    def slice_rows(self, start: int, stop: int) -> Self:
        """Return a range of rows at their original times.

        Parameters
        ----------
        start, stop : int
            The half-open range of row indices.

        Returns
        -------
        BeatFeatures
        """
        return self._map_rows(lambda rows: rows[start:stop], self.edges[start : stop + 1])

    def select_rows(self, indices: np.ndarray) -> Self:
        """Return some rows in a new order, with their durations laid end to end from 0 s.

        Parameters
        ----------
        indices : np.ndarray of int

        Returns
        -------
        BeatFeatures
        """
        return self._map_rows(lambda rows: rows[indices], np.append(0, np.diff(self.edges)[indices].cumsum()))

    def pool_rows(self, bounds: np.ndarray) -> Self:
        """Average consecutive rows. Each new row takes the `pulse` of its first row, and `detail` is dropped.

        Parameters
        ----------
        bounds : np.ndarray of int
            Increasing row indices, including 0 and n.

        Returns
        -------
        BeatFeatures
        """
        return replace(self, detail=None)._map_rows(
            lambda rows: compute_segment_means(rows, bounds), self.edges[bounds], lambda rows: rows[bounds[:-1]]
        )

    def pool_to_beat_rate(self) -> Self:
        """Pool rows that are frames rather than beats, because every length in the methods counts beats.

        Returns
        -------
        BeatFeatures
            This object if its median row lasts at least `MIN_BEAT_SECONDS`. Given downbeats stay on edges.
        """
        row_seconds = np.median(np.diff(self.edges)) if len(self) > 1 else np.inf
        if row_seconds >= MIN_BEAT_SECONDS:
            return self
        step = round(POOLED_BEAT_SECONDS / row_seconds)
        bar_bounds = np.union1d(np.flatnonzero(self.is_given_downbeat), [0, len(self)])
        starts = (np.arange(start, stop, step) for start, stop in pairwise(bar_bounds))
        return self.pool_rows(np.concatenate([*starts, [len(self)]]))

    def find_nearest_edges(self, times: np.ndarray) -> np.ndarray:
        """Find the edge nearest to each time.

        Parameters
        ----------
        times : np.ndarray
            In seconds.

        Returns
        -------
        np.ndarray of int
            Indices into `edges`.
        """
        return find_nearest_indices(self.edges, times)

    def _map_rows(
        self, transform: RowTransform, edges: np.ndarray, pulse_transform: RowTransform | None = None
    ) -> Self:
        """Apply `transform` to every per-row array, or `pulse_transform`, if given, to those of `pulse`."""

        def map_arrays(arrays: Mapping[str, object], function: RowTransform) -> dict:
            return {name: function(rows) for name, rows in arrays.items() if isinstance(rows, np.ndarray)}

        pulse = self.pulse and replace(self.pulse, **map_arrays(vars(self.pulse), pulse_transform or transform))
        features = map_arrays(vars(self) | {"edges": None}, transform)
        return replace(self, edges=edges, pulse=pulse, named=map_arrays(self.named, transform), **features)


def find_nearest_indices(sorted_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Find the nearest value to each query.

    Parameters
    ----------
    sorted_values : np.ndarray, shape (n,)
        Increasing values, at least one.
    queries : np.ndarray

    Returns
    -------
    np.ndarray of int
        Indices into `sorted_values`, with the shape of `queries`.
    """
    return np.searchsorted((sorted_values[:-1] + sorted_values[1:]) / 2, queries)


def compute_segment_means(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Average the rows of each segment.

    Parameters
    ----------
    rows : np.ndarray of float, shape (n, ...)
    bounds : np.ndarray of int, shape (s + 1,)
        Increasing row indices, including 0 and n.

    Returns
    -------
    np.ndarray, shape (s, ...)
    """
    lengths = np.diff(bounds).astype(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1))
    return np.add.reduceat(rows, bounds[:-1], axis=0) / lengths


def normalize_rows(rows: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Scale each row to unit Euclidean norm. Rows of zeros are unchanged.

    Parameters
    ----------
    rows : np.ndarray, shape (..., columns)
    floor : float
        Added in quadrature to each norm, so that rows shorter than about this stay short.

    Returns
    -------
    np.ndarray
        Of the same shape.
    """
    norms = np.sqrt(np.einsum("...i,...i", rows, rows) + floor**2)[..., None]
    return rows / np.where(norms > 0, norms, 1)


def find_varying_columns(rows: np.ndarray) -> np.ndarray:
    """Find the columns that vary by more than rounding, which in sums over hours can reach a third of the digits.

    Parameters
    ----------
    rows : np.ndarray of float, shape (n, columns)

    Returns
    -------
    np.ndarray of bool, shape (columns,)
    """
    return np.ptp(rows, axis=0) > np.finfo(rows.dtype).eps ** 0.65 * np.abs(rows).max(axis=0)


def _to_finite_array(name: str, values: ArrayLike, axes: tuple[str, ...]) -> np.ndarray:
    """Convert the parameter `name` to a finite float array with the named `axes`, or raise `InputError`."""
    try:
        array = np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.ndim != len(axes) or 0 in array.shape[1:]:
        raise InputError(f"{name} must have shape ({', '.join(axes)}), not {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds NaN or infinity, first in row {np.argwhere(~np.isfinite(array))[0, 0]}")
    return array
