"""The `tempo` and `beats_per_bar` options."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

from ..errors import InputError

MIN_TEMPO = 30.0  # Beats per minute.
MAX_TEMPO = 300.0
MIN_BEATS_PER_BAR = 2
MAX_BEATS_PER_BAR = 16

type TempoOption = float | Sequence[float] | None


@dataclass(frozen=True)
class RhythmConstraints:
    """What the user knows of the rhythm. Build it with `from_options`, which validates the values.

    Attributes
    ----------
    tempo_range : (float, float) or None
        Lowest and highest tempo in beats per minute. Both are equal if the user gave one value.
    beats_per_bar : int or None
        Number of beats in a bar.
    """

    tempo_range: tuple[float, float] | None = None
    beats_per_bar: int | None = None

    @classmethod
    def from_options(cls, tempo: TempoOption = None, beats_per_bar: int | None = None) -> Self:
        """Validate the user's options.

        Parameters
        ----------
        tempo : float, (float, float) or None
            Approximate tempo, or lowest and highest tempo, in beats per minute.
        beats_per_bar : int or None
            Number of beats in a bar.

        Returns
        -------
        RhythmConstraints

        Raises
        ------
        InputError
            If a value has the wrong type or is out of range.
        """
        return cls(_validate_tempo(tempo), _validate_beats_per_bar(beats_per_bar))


NO_CONSTRAINTS = RhythmConstraints()


def _validate_tempo(tempo: object) -> tuple[float, float] | None:
    """Return the lowest and highest tempo in beats per minute."""
    if tempo is None:
        return None
    values = tempo.tolist() if hasattr(tempo, "tolist") else tempo
    bounds = values if isinstance(values, tuple | list) else (values, values)
    if len(bounds) != 2 or not all(isinstance(bound, Real) for bound in bounds):
        raise InputError(f"tempo must be a number or a (minimum, maximum) pair in beats per minute; got {tempo!r:.60}")
    if not all(MIN_TEMPO <= bound <= MAX_TEMPO for bound in bounds):
        raise InputError(f"tempo must be from {MIN_TEMPO:g} to {MAX_TEMPO:g} beats per minute; got {tempo!r:.60}")
    if bounds[0] > bounds[1]:
        raise InputError(f"tempo must be a (minimum, maximum) pair in that order; got {tempo!r}")
    return float(bounds[0]), float(bounds[1])


def _validate_beats_per_bar(beats_per_bar: object) -> int | None:
    """Return `beats_per_bar` as a built-in integer."""
    if beats_per_bar is None:
        return None
    if not (isinstance(beats_per_bar, Integral) and MIN_BEATS_PER_BAR <= int(beats_per_bar) <= MAX_BEATS_PER_BAR):
        raise InputError(
            f"beats_per_bar must be an integer from {MIN_BEATS_PER_BAR} to {MAX_BEATS_PER_BAR}; "
            f"got {beats_per_bar!r:.60}"
        )
    return int(beats_per_bar)
