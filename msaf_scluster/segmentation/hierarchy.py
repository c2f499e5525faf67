"""A song's levels, with its beats and the intermediate results that they were computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Self

import numpy as np

from ..features.beat_features import normalize_rows
from ..level import Level, make_missing_field_error
from ..settings import LEVEL_NAMES, Settings
from .graph import Graph


@dataclass(frozen=True, eq=False, repr=False)
class Hierarchy:
    """Levels from coarse to fine, over n rows. A row is a beat, or a grid step where there is no pulse.

    Attributes
    ----------
    levels : tuple of Level
    best_index : int
        Index in `levels` of the flat segmentation.
    settings : Settings
    edges : np.ndarray, shape (n + 1,)
        Row i lasts from ``edges[i]`` to ``edges[i + 1]`` seconds.
    graph : Graph
        Repetition and local links between the rows.
    embedding : np.ndarray, shape (n, m)
        Bottom eigenvectors of the graph's Laplacian.
    parts : np.ndarray of int
        Indices into `edges` between which the graph was built and embedded. A song is one part.
    beats, downbeats : np.ndarray
        Times in seconds. There are none where there is no pulse.
    tempo : float or None
        Beats per minute. None if there are no beats.
    named_levels : dict of str to int
        Index in `levels` of each of `LEVEL_NAMES`. Empty if the method does not name its levels.
    expected_score : float or None
        The value of `confidence`.
    boundary_probability : np.ndarray, shape (n,), or None
        Probability that a section starts at ``edges[i]``.
    loudness : np.ndarray, shape (n,), or None
        In standard deviations from the mean of the row's part.
    voice_probability : np.ndarray, shape (n,), or None
        Probability of singing in each row. None without audio.
    function_probability : np.ndarray, shape (n, len(FUNCTIONS)), or None
        Each row's distribution over `FUNCTIONS`, before sections are decoded.
    """

    levels: tuple[Level, ...]
    best_index: int
    settings: Settings
    edges: np.ndarray
    graph: Graph
    embedding: np.ndarray
    parts: np.ndarray
    beats: np.ndarray = field(default_factory=lambda: np.zeros(0))
    downbeats: np.ndarray = field(default_factory=lambda: np.zeros(0))
    tempo: float | None = None
    named_levels: dict[str, int] = field(default_factory=dict)
    expected_score: float | None = None
    boundary_probability: np.ndarray | None = None
    loudness: np.ndarray | None = None
    voice_probability: np.ndarray | None = None
    function_probability: np.ndarray | None = None

    @property
    def best(self) -> Level:
        """The level with the requested number of types, or else the automatic choice."""
        return self.levels[self.best_index]

    @property
    def sections_index(self) -> int:
        """Index in `levels` of the sections or, if the method names no levels, of the best level."""
        return self.named_levels.get("sections", self.best_index)

    @property
    def duration(self) -> float:
        """Length of the song in seconds."""
        return float(self.edges[-1])

    @property
    def confidence(self) -> float:
        """The expected boundary F-measure within 3 s of the best level, from 0 to 1.

        Raises `InputError` if the method gives none.
        """
        if self.expected_score is None:
            raise make_missing_field_error("confidence")
        return self.expected_score

    def resolve_level_index(self, level: int | str) -> int:
        """Convert a level's name or number to an index into `levels`.

        Parameters
        ----------
        level : int or str
            One of `LEVEL_NAMES`, or a number below ``settings.levels``. A song with too few levels gives its finest.

        Returns
        -------
        int
        """
        if isinstance(level, str) and level in LEVEL_NAMES:
            if level not in self.named_levels:
                raise make_missing_field_error(f"level called {level!r}")
            return self.named_levels[level]
        if isinstance(level, Integral) and self.settings.levels <= level < len(self.levels):
            return int(level)  # A correction can add levels beyond the setting.
        return min(int(self.settings.validate_level(level)), len(self.levels) - 1)

    def with_levels(self, levels: Sequence[Level], best_index: int, named_levels: Mapping[str, int]) -> Self:
        """Return a copy with other nested levels.

        Parameters
        ----------
        levels : sequence of Level
            Of those with the same boundaries, only the best or else the first is kept.
        best_index : int
        named_levels : Mapping[str, int]
            Like `best_index`, indices into `levels`.

        Returns
        -------
        Hierarchy
        """
        by_size = {len(level.labels): level for level in [*reversed(levels), levels[best_index]]}
        sizes = sorted(by_size)
        new_indices = [sizes.index(len(level.labels)) for level in levels]
        return replace(
            self,
            levels=tuple(by_size[size] for size in sizes),
            best_index=new_indices[best_index],
            named_levels={name: new_indices[index] for name, index in named_levels.items()},
        )

    def low_rank(self, m: int, *, step: int = 1) -> np.ndarray:
        """Reconstruct the recurrence structure as ``Y Y^T``, where Y is the first m eigenvectors with unit rows.

        Parameters
        ----------
        m : int
            Number of eigenvectors.
        step : int
            Take every `step`-th row.

        Returns
        -------
        np.ndarray, shape (ceil(n / step), ceil(n / step))
            Zero between different parts.
        """
        indices = np.arange(0, len(self.embedding), step)
        rows = normalize_rows(self.embedding[indices, :m])
        part_indices = np.searchsorted(self.parts, indices, side="right")
        return rows @ rows.T * (part_indices[:, None] == part_indices)

    def __repr__(self) -> str:
        form = " ".join(self.best.names)
        return f"<{type(self).__name__} of {self.duration:.1f} s in {len(self.levels)} levels: {form}>"
