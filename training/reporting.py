"""Markdown tables of mean scores."""

from collections.abc import Sequence

import numpy as np

type ScoreRows = dict[str, list[list[float]]]  # For each table row's name, the scores of every track.


def print_mean_table(heading: str, metrics: Sequence[str], rows: ScoreRows) -> None:
    """Print a Markdown table of means over tracks.

    Parameters
    ----------
    heading : str
        The heading of the first column.
    metrics : sequence of str
        The headings of the other columns.
    rows : ScoreRows
        Each track has one score for each metric. NaN is ignored.
    """
    print("|", heading, "|", " | ".join(metrics), "|")
    print("|---|" + "--:|" * len(metrics))
    for name, track_scores in rows.items():
        means = np.ma.masked_invalid(track_scores).mean(axis=0).filled(np.nan)
        print("|", name, "|", " | ".join(f"{mean:.3f}" for mean in means), "|")
