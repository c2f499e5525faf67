"""The settings of an analysis, with their defaults, legal values and limits. NumPy is not imported."""

import os
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from .errors import InputError

Method = Literal["refined", "paper"]
LevelName = Literal["parts", "sections", "phrases"]

METHODS: tuple[Method, ...] = get_args(Method)
LEVEL_NAMES: tuple[LevelName, ...] = get_args(LevelName)  # From coarse to fine.
FUNCTIONS = ("intro", "verse", "pre-chorus", "chorus", "bridge", "instrumental", "outro", "silence")
PAPER_SETTINGS = ("neighbor_count", "vote_width", "balance")  # The fields that only method="paper" uses.

MIN_FUNCTION_CONFIDENCE = 0.5  # A section's function is marked as uncertain below this confidence.
MAX_TYPE_OR_LEVEL_COUNT = 64  # Each costs an eigenvector.
MAX_NEIGHBOR_COUNT = 256
MAX_VOTE_WIDTH = 255  # Beats.
MAX_DURATION_SECONDS = 12 * 3600
DURATION_TOLERANCE_SECONDS = 2.0  # Decoders and packet counts disagree on a recording's duration by up to this much.

_INTEGER_RANGES = {
    "types": range(1, MAX_TYPE_OR_LEVEL_COUNT + 1),
    "levels": range(1, MAX_TYPE_OR_LEVEL_COUNT + 1),
    "neighbor_count": range(1, MAX_NEIGHBOR_COUNT + 1),
    "vote_width": range(1, MAX_VOTE_WIDTH + 1, 2),
}


@dataclass(frozen=True)
class Settings:
    """The validated settings of one analysis.

    Attributes
    ----------
    method : {"refined", "paper"}
        "paper" is McFee and Ellis (2014) as published.
    types : int or None
        Number of section types in the best level. None chooses it automatically.
    levels : int
        Maximum number of levels in the hierarchy.
    model : path-like or None
        A file of fitted parameters for "refined", stored as an absolute path. None is the default model.
    neighbor_count : int or None
        For "paper": the k of the nearest-neighbor graph. None is 1 + ceil(2 log2 n) for n beats.
    vote_width : int
        For "paper": the odd length in beats of the majority vote along diagonals. 1 disables the vote.
    balance : float or None
        For "paper": the weight mu of the repetition graph, from 0 to 1. None is the least-squares optimum.
    """

    method: Method = "refined"
    types: int | None = None
    levels: int = 10
    model: str | os.PathLike[str] | None = None
    neighbor_count: int | None = None
    vote_width: int = 17
    balance: float | None = None

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            object.__setattr__(self, name, validate_setting(name, value))
        required_method = "refined" if self.method == "paper" else "paper"
        for name in ("model",) if self.method == "paper" else PAPER_SETTINGS:
            value = getattr(self, name)
            if value != getattr(Settings, name):
                raise InputError(f"{name}={value!r} requires method={required_method!r}; got {self.method!r}")

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as keyword arguments of `analyze`, for files and resume keys.

        Returns
        -------
        dict
            All fields, except those of `PAPER_SETTINGS` that have their default values.
        """
        return {
            name: value
            for name, value in vars(self).items()
            if name not in PAPER_SETTINGS or value != getattr(Settings, name)
        }

    def validate_level(self, level: object, *, key: str = "level") -> int | LevelName:
        """Check that an analysis with these settings can have a level.

        Parameters
        ----------
        level : object
            One of `LEVEL_NAMES`, or an index below `levels`.
        key : str
            The parameter's name in the error message, such as "--level" or "lap_flat".

        Returns
        -------
        int or str
            The level as a plain Python value.
        """
        index_range = f"an integer from 0 to {self.levels - 1}"
        if isinstance(level, str) and level in LEVEL_NAMES:
            if self.method == "paper":
                raise InputError(f"{key}={level!r} requires method='refined'; with 'paper' it must be {index_range}")
            return LEVEL_NAMES[LEVEL_NAMES.index(level)]
        if isinstance(level, Integral) and not isinstance(level, bool) and 0 <= int(level) < self.levels:
            return int(level)
        names = ", ".join(map(repr, LEVEL_NAMES))
        hint = f" (levels={self.levels})" if isinstance(level, Integral) else ""
        raise InputError(f"{key} must be {names} or {index_range}{hint}, not {level!r}")


def validate_setting(name: str, value: object, *, key: str | None = None) -> Any:
    """Validate one field of `Settings`.

    Parameters
    ----------
    name : str
        The field's name.
    value : object
    key : str, optional
        The setting's name in the error message, such as "--types". By default `name`.

    Returns
    -------
    object
        The value as a plain Python object.
    """
    is_optional = getattr(Settings, name) is None
    if value is None and is_optional:
        return None
    if name == "method":
        if isinstance(value, str) and value in METHODS:
            return str(value)
        expected = " or ".join(map(repr, METHODS))
    elif name == "model":
        from pathlib import Path  # Slow to import, and this module is loaded with MSAF.

        if isinstance(value, str | os.PathLike) and os.path.isfile(value):  # noqa: PTH113
            return str(Path(value).absolute())  # Stays valid in a worker process and after a change of directory.
        expected = "the path of a fitted model file"
    elif name == "balance":
        if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
            return float(value)
        expected = "a number from 0 to 1"
    else:
        legal = _INTEGER_RANGES[name]
        if isinstance(value, Integral) and not isinstance(value, bool) and int(value) in legal:
            return int(value)
        expected = f"{'a' if legal.step == 1 else 'an odd'} whole number from {legal[0]} to {legal[-1]}"
    raise InputError(f"{key or name} must be {'None or ' if is_optional else ''}{expected}, not {value!r}")


def validate_duration(audio_seconds: float, structure_seconds: float, audio_name: object) -> None:
    """Check that a recording has the duration of the structure that it is used with.

    Parameters
    ----------
    audio_seconds, structure_seconds : float
        The two durations, which may differ by `DURATION_TOLERANCE_SECONDS`.
    audio_name : object
        The recording's name in the error message.
    """
    if abs(audio_seconds - structure_seconds) > DURATION_TOLERANCE_SECONDS:
        raise InputError(f"{audio_name} lasts {audio_seconds:.1f} s, but the structure {structure_seconds:.1f} s")


DEFAULT_SETTINGS = Settings()
