"""MIDI files as audio that varies as real recordings do. Needs FluidSynth and a General MIDI sound font."""

from pathlib import Path

import numpy as np

from .arrangement import read_arrangement
from .mixing import Render, render_arrangement

__all__ = ["Render", "read_arrangement", "render_arrangement", "render_file"]


def render_file(path: Path, seed: int, *, rate: int = 16000, sing: bool = True, codec: float = 0.25) -> Render:
    """Render a whole MIDI file with its timing unchanged, so that its annotations stay valid.

    Parameters
    ----------
    path : Path
    seed : int
    rate, sing, codec
        See `render_arrangement`.

    Returns
    -------
    Render
    """
    return render_arrangement(read_arrangement(path), np.random.default_rng(seed), rate=rate, sing=sing, codec=codec)
