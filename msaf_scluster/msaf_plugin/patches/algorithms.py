"""Patches of `msaf.algorithms`: calls that SciPy and librosa have removed, and the segmenters' access to features."""

from types import SimpleNamespace
from typing import Any

import librosa
import numpy as np
from scipy import signal

from ..configuration import ALGORITHM_ID, RUN_IDS_KEY
from . import Function, replace_imported_module, wrap_target


def apply_patches() -> None:
    """Patch the stock segmenters."""
    for name in ("foote", "sf"):
        replace_imported_module(f"msaf.algorithms.{name}.segmenter:signal", gaussian=signal.windows.gaussian)
    # Accessing `librosa.segment` here would load Numba into every process that imports MSAF.
    segment = SimpleNamespace(recurrence_matrix=_compute_recurrence_matrix)
    replace_imported_module("msaf.algorithms.sf.segmenter:librosa", segment=segment)
    wrap_target("msaf.algorithms.interface:SegmenterInterface._preprocess", _get_feature_matrix)


def _compute_recurrence_matrix(data: np.ndarray, *, k: float, sym: bool, **options: Any) -> np.ndarray:
    """Call librosa, which requires a positive integer `k` and has renamed `sym` to `mutual`."""
    return librosa.segment.recurrence_matrix(data, k=max(int(k), 1), mutual=sym, **options)


def _get_feature_matrix(original: Function, self: Any, *args: Any, **kwargs: Any) -> np.ndarray:
    """Accept ``feature="laplacian"``. In a run with our algorithm, return a copy, which stock segmenters may modify."""
    matrix = self.features.features if self.feature_str == ALGORITHM_ID else original(self, *args, **kwargs)
    return matrix.copy() if RUN_IDS_KEY in self.config else matrix
