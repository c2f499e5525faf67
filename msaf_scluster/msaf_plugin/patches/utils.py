"""Patches of `msaf.utils` and `msaf.plotting`, which assume one level and a reference that ends with the audio."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msaf
import numpy as np

from . import Function, wrap_target


def apply_patches() -> None:
    """Patch `msaf.utils` and `msaf.plotting`."""
    wrap_target("msaf.utils:ensure_dir", _create_directory)
    wrap_target("msaf.utils:sonify_clicks", _sonify_clicks)
    wrap_target("msaf.utils:process_segmentation_level", _process_segmentation_level)
    wrap_target("msaf.utils:align_end_hierarchies", _align_hierarchy_ends)
    wrap_target("msaf.plotting:plot_one_track", _plot_track)


def _create_directory(_original: Function, directory: str) -> None:
    """Tolerate a concurrent creation. If the directory cannot be created, the code that writes there reports it."""
    with suppress(OSError):
        Path(directory).mkdir(parents=True, exist_ok=True)


def _sonify_clicks(original: Function, audio: np.ndarray, clicks: Any, *args: Any, **kwargs: Any) -> None:
    """Sonify the finest level of a hierarchy."""
    is_hierarchy = len(clicks) and np.ndim(clicks[0])
    original(audio, clicks[-1] if is_hierarchy else clicks, *args, **kwargs)


def _process_segmentation_level(
    original: Function, est_idxs: Any, est_labels: Any, N: int, frame_times: np.ndarray, dur: float
) -> Any:
    """Clip annotated beats to the duration `dur`, since MSAF asserts that no row lies past it."""
    return original(est_idxs, est_labels, N, np.minimum(frame_times, dur), dur)


def _align_hierarchy_ends(original: Function, hier1: list, hier2: list, *args: Any, **kwargs: Any) -> None:
    """Trim or extend the estimate `hier1` to the end of the reference `hier2`, and start the reference at 0."""
    original(hier1, hier2, *args, **kwargs)
    end = hier2[0][-1]
    hier2[:] = [np.union1d(0, times) if times[0] > 0 else times for times in hier2]
    hier1[:] = [np.array([*(time for time in times[:-1] if time < end), end]) for times in hier1]


def _plot_track(
    original: Function, file_struct: Any, est_times: Any, est_labels: Any, *args: Any, **kwargs: Any
) -> None:
    """Plot a hierarchy with one row for each level, below the reference if there is one."""
    if not np.ndim(est_times[0]):
        original(file_struct, est_times, est_labels, *args, **kwargs)
        return
    import matplotlib.pyplot as plt

    rows = {f"Level {number}": level for number, level in enumerate(zip(est_times, est_labels, strict=True), 1)}
    if Path(file_struct.ref_file).is_file():
        rows = {"GT": msaf.io.read_references(file_struct.audio_file)} | rows
    _, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    colormap = plt.get_cmap("tab20")
    for row_index, (times, labels) in enumerate(rows.values()):
        _, label_indices = np.unique(labels, return_inverse=True)
        colors = colormap(label_indices % colormap.N)
        axes.barh(row_index, np.diff(times), left=times[:-1], color=colors, edgecolor="white")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel="Time (seconds)", xlim=(0, est_times[0][-1]), ylim=(len(rows) - 0.5, -0.5))
    axes.set_title(Path(file_struct.audio_file).name, parse_math=False)
    plt.show()
