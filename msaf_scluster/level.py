"""A segmentation in seconds: one level of an estimate, or one layer of a reference."""

from collections.abc import Iterable
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .settings import FUNCTIONS

NO_FUNCTION = -1
CHORUS_INDEX = FUNCTIONS.index("chorus")
SILENCE_INDEX = FUNCTIONS.index("silence")
SILENCE_NAME = "silence"  # Used instead of a letter, so that a silence does not shift the letters of the music.


@dataclass(frozen=True, eq=False)
class Level:
    """A division of a song into s sections. Section i lasts from ``times[i]`` to ``times[i + 1]``.

    Attributes
    ----------
    times : np.ndarray, shape (s + 1,)
        Boundaries in seconds. In an estimate they increase from 0 to the duration.
    labels : np.ndarray of int, shape (s,)
        Section types, numbered from 0 in order of first appearance.
    type_names : tuple of str or None
        A name for each label. None gives letters.
    function_indices : np.ndarray of int, shape (s,), or None
        Indices into `FUNCTIONS`, or `NO_FUNCTION`. None if the method finds no functions.
    start_probability : np.ndarray, shape (s,), or None
        The values of `confidence`. None if the method gives none.
    function_confidence : np.ndarray, shape (s,), or None
        Probability that each section's function is right, or NaN for a section without one. None if it is unknown.
    """

    times: np.ndarray
    labels: np.ndarray
    type_names: tuple[str, ...] | None = None
    function_indices: np.ndarray | None = None
    start_probability: np.ndarray | None = None
    function_confidence: np.ndarray | None = None

    @classmethod
    def from_beat_indices(cls, edges: np.ndarray, bounds: np.ndarray, labels: np.ndarray) -> Self:
        """Build a level from boundaries on beats. The first section is extended back to 0 s.

        Parameters
        ----------
        edges : np.ndarray, shape (n + 1,)
            Beat times in seconds.
        bounds : np.ndarray of int, shape (s + 1,)
            Increasing indices into `edges`.
        labels : np.ndarray of int, shape (s,)
            Section types, which are renumbered.

        Returns
        -------
        Level
        """
        return cls(np.append(0.0, edges[bounds[1:]]), renumber_labels(labels))

    @classmethod
    def from_names(cls, times: ArrayLike, names: Iterable[str]) -> Self:
        """Build a level from named sections.

        Parameters
        ----------
        times : array-like, shape (s + 1,)
            Boundaries in seconds.
        names : iterable of str
            One name for each section. Equal names are one type.

        Returns
        -------
        Level
        """
        label_by_name: dict[str, int] = {}
        labels = [label_by_name.setdefault(name, len(label_by_name)) for name in names]
        return cls(np.asarray(times, dtype=float), np.array(labels, dtype=int), tuple(label_by_name))

    @property
    def intervals(self) -> np.ndarray:
        """(s, 2) starts and ends in seconds, as mir_eval takes them."""
        return np.column_stack([self.times[:-1], self.times[1:]])

    @property
    def types(self) -> int:
        """The number of section types."""
        return int(self.labels.max()) + 1

    @property
    def names(self) -> list[str]:
        """Each section's label as text: A to Z, then AA, AB and so on. Below the sections, B1 and B2 divide B."""
        return [format_label(label) if self.type_names is None else self.type_names[label] for label in self.labels]

    @property
    def functions(self) -> list[str]:
        """Each section's function: one of `FUNCTIONS`, or "". Raises `InputError` if the method finds none."""
        if self.function_indices is None:
            raise make_missing_field_error("functions")
        return ["" if index == NO_FUNCTION else FUNCTIONS[index] for index in self.function_indices]

    @property
    def confidence(self) -> np.ndarray:
        """(s,) probability that an annotator marks a boundary within 3 s of each section's start.

        Raises `InputError` if the method gives none.
        """
        if self.start_probability is None:
            raise make_missing_field_error("confidence")
        return self.start_probability

    def find_section_indices(self, times: ArrayLike) -> np.ndarray:
        """Find the section that contains each time.

        Parameters
        ----------
        times : array-like
            In seconds. A time outside the song goes to the first or the last section.

        Returns
        -------
        np.ndarray of int
            Section indices, with the shape of `times`.
        """
        return np.searchsorted(self.times[1:-1], times, side="right")

    def compute_overlap(self, times: np.ndarray) -> np.ndarray:
        """Compute the overlap between other segments and these sections.

        Parameters
        ----------
        times : np.ndarray, shape (k + 1,)
            The other segments' boundaries in seconds.

        Returns
        -------
        np.ndarray, shape (k, s)
            Seconds of overlap or, where there is none, the negative of the gap.
        """
        return np.minimum.outer(times[1:], self.times[1:]) - np.maximum.outer(times[:-1], self.times[:-1])


def make_single_section(duration: float, function_index: int) -> Level:
    """Make a level of one section, with full confidence.

    Parameters
    ----------
    duration : float
        In seconds.
    function_index : int
        `SILENCE_INDEX` or `NO_FUNCTION`.

    Returns
    -------
    Level
    """
    return Level(
        times=np.array([0, duration]),
        labels=np.zeros(1, dtype=int),
        type_names=(SILENCE_NAME,) if function_index == SILENCE_INDEX else None,
        function_indices=np.array([function_index]),
        start_probability=np.ones(1),
        function_confidence=np.array([np.nan if function_index == NO_FUNCTION else 1.0]),
    )


def make_missing_field_error(field_name: str) -> InputError:
    """Make the error for a request for something that a structure's method does not compute.

    Parameters
    ----------
    field_name : str
        What was requested, such as "functions".

    Returns
    -------
    InputError
    """
    return InputError(
        f"this structure has no {field_name}: the method 'paper' finds none, and a .json file of version 1 holds none. "
        "Analyze the song with method='refined'"
    )


def renumber_labels(labels: np.ndarray) -> np.ndarray:
    """Renumber labels 0, 1, 2, ... in order of first appearance.

    Parameters
    ----------
    labels : np.ndarray, shape (s,)

    Returns
    -------
    np.ndarray of int, shape (s,)
    """
    _, first_indices, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


def find_run_bounds(labels: np.ndarray) -> np.ndarray:
    """Find the runs of equal consecutive labels.

    Parameters
    ----------
    labels : np.ndarray, shape (n,)

    Returns
    -------
    np.ndarray of int, shape (runs + 1,)
        The index at which each run starts, and n.
    """
    return np.concatenate([[0], 1 + np.flatnonzero(np.diff(labels)), [len(labels)]])


def format_label(label: int) -> str:
    """Format a label like a spreadsheet column.

    Parameters
    ----------
    label : int
        0 or more.

    Returns
    -------
    str
        "A" for 0, "Z" for 25, "AA" for 26.
    """
    quotient, remainder = divmod(int(label), len(ascii_uppercase))
    return (format_label(quotient - 1) if quotient else "") + ascii_uppercase[remainder]
