"""The content of an annotation file, which is layers of sections and beats, and the functions that its labels name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..features.beat_features import find_nearest_indices
from ..level import NO_FUNCTION, SILENCE_INDEX, Level
from ..segmentation.hierarchy import Hierarchy
from ..settings import FUNCTIONS

# JAMS namespaces. The layer of a text file is in the open namespace, unless the file is one of SALAMI's.
OPEN_NAMESPACE = "segment_open"
UPPER_NAMESPACE = "segment_salami_upper"
LOWER_NAMESPACE = "segment_salami_lower"
FUNCTION_NAMESPACE = "segment_salami_function"
MULTI_NAMESPACE = "multi_segment"
HIERARCHY_NAMESPACES = (UPPER_NAMESPACE, OPEN_NAMESPACE, "segment_tut", LOWER_NAMESPACE)  # As `msaf.eval` orders them.
TYPICAL_SECTION_SECONDS = 20.0  # Annotators mark about three sections per minute.

NO_FUNCTION_TEXT = "no function"  # The bracketed suffix of a label whose section has no function.

# The vocabulary of functions, which covers Harmonix, SALAMI and Isophonics.
_LETTER = "[a-z\u00c0-\u024f]"
# Qualifiers that Harmonix and Isophonics join to a keyword without a separator: "quietchorus", "verseinst", "verseB".
_PREFIXES = "alt|big|gtr|guitar|inst|instrumental|int|intro|main|mini|odd|post|pre|quiet|rhythmless|slow|vocal"
_SUFFIXES = "[abcs]|half|inst|part|pt"
# In order of precedence, so that "instrumental verse" is a verse. A space stands for an optional separator.
_KEYWORDS = {
    "silence": "silence",
    "pre-chorus": "pre (chorus|refrain|hook)|build|build up",
    "chorus": "chorus|refrain|hook",
    "verse": "verse|rap",
    "intro": "intro|introduction|fade in|opening|count in",
    "bridge": "bridge|trans|transition|middle (eight|8)",
    "outro": "outro|coda|ending|closing|fade out",
    "instrumental": "inst|instr|instrumental|interlude|solo|break|breakdown|impro|improv|improvisation|guitar|gtr|riff",
}
# Pairs of a function and a pattern, valid in Python and in JavaScript. The first case-insensitive match wins.
FUNCTION_PATTERNS = tuple(
    (function, f"(?<!{_LETTER})({_PREFIXES})?({keywords.replace(' ', '[ _-]?')})({_SUFFIXES})?(?!{_LETTER})")
    for function, keywords in _KEYWORDS.items()
)
_FUNCTION_SUFFIX = re.compile(rf"(.+) \[({'|'.join(FUNCTIONS)}|{NO_FUNCTION_TEXT})\]")


class BeatGrid(NamedTuple):
    """Annotated beats.

    Attributes
    ----------
    times : np.ndarray, shape (beat_count,)
        Increasing times in seconds.
    positions : np.ndarray of shape (beat_count,), or None
        Each beat's position in its bar from 1, or 0 for none. None if the bars are unknown.
    """

    times: np.ndarray
    positions: np.ndarray | None = None

    @property
    def downbeats(self) -> np.ndarray | None:
        """The times in seconds of the beats that start a bar, or None if the bars are unknown."""
        return None if self.positions is None else self.times[self.positions == 1]

    @classmethod
    def from_downbeats(cls, times: np.ndarray, downbeats: np.ndarray) -> Self:
        """Build a grid whose bars start at the beat nearest to each downbeat.

        Parameters
        ----------
        times : np.ndarray, shape (beat_count,)
            Increasing beat times in seconds.
        downbeats : np.ndarray, shape (bar_count,)
            Downbeat times in seconds.

        Returns
        -------
        BeatGrid
        """
        if not len(downbeats):
            return cls(times)
        beat_indices = np.arange(len(times))
        bar_starts = find_nearest_indices(times, np.sort(downbeats))
        bar_indices = np.searchsorted(bar_starts, beat_indices, side="right") - 1
        return cls(times, np.where(bar_indices < 0, 0, beat_indices - bar_starts[bar_indices] + 1))


@dataclass(frozen=True)
class Layer:
    """One segment annotation, or one level of a ``multi_segment``.

    Attributes
    ----------
    level : Level
        The sections.
    namespace : str
        JAMS namespace.
    annotator : int
        Index of the annotator, in order of first appearance.
    annotator_name : str
        The annotator's name in the file, or "".
    number : int or None
        Index among the file's segment annotations, which is MSAF's `annotator_id`. None in a ``multi_segment``.
    depth : int or None
        Level index in a ``multi_segment``, or else None.
    algorithm : str
        Algorithm ids such as "sf+fmc2d" if MSAF saved the layer as an estimate, or else "".
    has_explicit_functions : bool
        Whether the file states the functions, so that a section without one is meant to have none.
    """

    level: Level
    namespace: str = OPEN_NAMESPACE
    annotator: int = 0
    annotator_name: str = ""
    number: int | None = 0
    depth: int | None = None
    algorithm: str = ""
    has_explicit_functions: bool = False


@dataclass(frozen=True)
class Annotations:
    """The content of an annotation file, or of all the files of one track.

    Attributes
    ----------
    layers : tuple of Layer
        In file order.
    beats : BeatGrid or None
        The beats, if there are any.
    artist : str
        The artist, or "".
    best_depth : int or None
        The level of the ``multi_segment`` that is the flat result, if the file states it.
    confidence : float or None
        This package's confidence in its flat result.
    named_levels : dict of str to int
        Depths of the levels that this package calls "parts", "sections" and "phrases".
    """

    layers: tuple[Layer, ...] = ()
    beats: BeatGrid | None = None
    artist: str = ""
    best_depth: int | None = None
    confidence: float | None = None
    named_levels: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_hierarchy(cls, hierarchy: Hierarchy) -> Self:
        """Convert the result of an analysis.

        Parameters
        ----------
        hierarchy : Hierarchy
            Its best level becomes the main layer, and all its levels a ``multi_segment``.

        Returns
        -------
        Annotations
        """
        layers = [Layer(hierarchy.best, has_explicit_functions=bool(hierarchy.named_levels))]
        layers += [Layer(level, MULTI_NAMESPACE, number=None, depth=i) for i, level in enumerate(hierarchy.levels)]
        return cls(
            tuple(layers),
            BeatGrid.from_downbeats(hierarchy.beats, hierarchy.downbeats) if len(hierarchy.beats) else None,
            best_depth=hierarchy.best_index,
            confidence=hierarchy.expected_score,
            named_levels=hierarchy.named_levels,
        )

    def get_main_layer(self, annotator: int | None = None) -> Layer:
        """Get the first segment annotation, or else the ``multi_segment`` level that is most like sections.

        Parameters
        ----------
        annotator : int or None
            Annotator index. None takes any annotator.

        Returns
        -------
        Layer

        Raises
        ------
        InputError
            If there is no layer.
        """
        layers = [layer for layer in self.layers if annotator in (None, layer.annotator)]
        if not layers:
            raise InputError("holds no sections")
        flat_layers = [layer for layer in layers if layer.depth is None]
        if flat_layers:
            return flat_layers[0]
        candidates = [layer for layer in layers if layer.annotator == layers[0].annotator]
        stated = [layer for layer in candidates if layer.depth == self.best_depth]
        return min(stated or candidates, key=_compute_length_deviation)

    def get_level(self, namespace: str, annotator: int = 0) -> Level | None:
        """Get an annotator's sections in a namespace.

        Parameters
        ----------
        namespace : str
            JAMS namespace.
        annotator : int
            Annotator index.

        Returns
        -------
        Level or None
        """
        return next(iter(self._get_levels([namespace], annotator)), None)

    def get_hierarchy(self, annotator: int = 0) -> list[Level]:
        """Get an annotator's ``multi_segment``, or else their segment annotations.

        Parameters
        ----------
        annotator : int
            Annotator index.

        Returns
        -------
        list of Level
            From coarse to fine.
        """
        return self._get_levels([MULTI_NAMESPACE], annotator) or self._get_levels(HIERARCHY_NAMESPACES, annotator)

    def get_function_level(self, annotator: int = 0) -> Level | None:
        """Get an annotator's function layer, or else their first layer in which most sections have a function.

        Parameters
        ----------
        annotator : int
            Annotator index.

        Returns
        -------
        Level or None
        """
        for level in self._get_levels([FUNCTION_NAMESPACE], annotator):
            if level.function_indices is not None:
                return level
        return next(filter(_has_mostly_functions, self._get_levels(HIERARCHY_NAMESPACES, annotator)), None)

    def describe_layers(self, title: str = "reference") -> dict[str, Level]:
        """Give each layer a description by which a user can choose it.

        Parameters
        ----------
        title : str
            Description of the layer if there is only one, such as the file name.

        Returns
        -------
        dict of str to Level
            Every layer, the main one first.
        """
        main_layer = self.get_main_layer()
        if len(self.layers) == 1:
            return {title: main_layer.level}
        has_several_annotators = len({layer.annotator for layer in self.layers}) > 1
        levels = {}
        for layer in sorted(self.layers, key=lambda layer: layer is not main_layer):
            description = layer.namespace
            if layer.depth is not None:
                description += f" level {layer.depth}"
            if has_several_annotators:
                description += f", annotator {layer.annotator}"
                description += f" ({layer.annotator_name})" if layer.annotator_name else ""
            levels[description] = layer.level
        return levels

    def propagate_functions(self) -> Self:
        """Give each section the function that its annotator's function layer has at its midpoint.

        Returns
        -------
        Annotations
        """
        return replace(self, layers=tuple(map(self._propagate_to_layer, self.layers)))

    def _propagate_to_layer(self, layer: Layer) -> Layer:
        """Apply `propagate_functions` to one layer."""
        functions = self.get_level(FUNCTION_NAMESPACE, layer.annotator)
        if functions is None or layer.namespace == MULTI_NAMESPACE:
            return layer
        level = layer.level
        if layer.namespace != FUNCTION_NAMESPACE:
            midpoints = level.intervals.mean(axis=1)
            indices = np.array([find_function_index(name) for name in functions.names])
            indices = indices[functions.find_section_indices(midpoints)]
            indices[midpoints > functions.times[-1]] = NO_FUNCTION
            level = replace(level, function_indices=indices)
        return replace(layer, level=level, has_explicit_functions=True)

    def _get_levels(self, namespaces: Iterable[str], annotator: int) -> list[Level]:
        """Get an annotator's levels in the order of `namespaces`."""
        layers = [layer for layer in self.layers if layer.annotator == annotator]
        return [layer.level for namespace in namespaces for layer in layers if layer.namespace == namespace]


def _compute_length_deviation(layer: Layer) -> float:
    """Compute the absolute log ratio of a layer's time-weighted mean section length to the typical one."""
    lengths = np.diff(layer.level.times)
    return abs(np.log(lengths @ lengths / lengths.sum() / TYPICAL_SECTION_SECONDS))


def _has_mostly_functions(level: Level) -> bool:
    """Check whether more than half of the non-silent sections have a function."""
    if level.function_indices is None:
        return False
    indices = level.function_indices[level.function_indices != SILENCE_INDEX]
    return bool(2 * np.sum(indices != NO_FUNCTION) > len(indices))


@lru_cache(maxsize=1024)
def find_function_index(label: str) -> int:
    """Find the function that a label names with a whole word.

    Parameters
    ----------
    label : str
        A section label such as "Verse_2", "prechorus" or "gtr solo".

    Returns
    -------
    int
        Index into `FUNCTIONS`, or `NO_FUNCTION`.
    """
    for function, pattern in FUNCTION_PATTERNS:
        if re.search(pattern, label, re.IGNORECASE):
            return FUNCTIONS.index(function)
    return NO_FUNCTION


def split_function_suffix(label: str) -> tuple[str, str | None]:
    """Split a label such as "C [pre-chorus]" into its name and its explicit function.

    Parameters
    ----------
    label : str
        A section label.

    Returns
    -------
    name : str
        The label without the suffix.
    function : str or None
        One of `FUNCTIONS`, "" for "[no function]", or None if the label has no suffix.
    """
    match = _FUNCTION_SUFFIX.fullmatch(label)
    if match is None:
        return label, None
    return match[1], match[2].replace(NO_FUNCTION_TEXT, "")
