"""A comparison as a plot."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..colors import TEXT_COLOR
from ..plotting.figures import GRID_COLOR, SECONDARY_TEXT_COLOR, add_axes, initialize_figure
from ..text_formatting import format_count, sanitize_text
from .comparison import VERSION_TEXT, Comparison
from .metrics import FLAT_METRICS
from .tables import MAX_SHOWN_LEVELS, TableOptions

# In inches.
PANEL_WIDTH = 3.1
PANEL_GAP = 0.45
ROW_HEIGHT = 0.42
LEVEL_PANEL_HEIGHT = 2.3

PANEL_TITLES = {"F0.5": "Boundaries within 0.5 s", "F3": "Boundaries within 3 s", "pairwise": "Pairwise labels"}


def draw_comparison(figure: Figure, comparison: Comparison, options: TableOptions) -> None:
    """Draw every track's score and the mean, for each system and each of `FLAT_METRICS`.

    Parameters
    ----------
    figure : Figure
        An empty figure. Its size is set here.
    comparison : Comparison
    options : TableOptions
        With `oracle` or `per_level`, a second row of panels shows both for the hierarchies.
    """
    names = [sanitize_text(name) for name in comparison.systems]
    hierarchical = []
    if options.oracle or options.per_level:
        hierarchical = [each for each in range(len(comparison.evaluation.systems)) if comparison.count_levels(each)]
    margin = 0.5 + 0.075 * max(map(len, names))
    score_height = ROW_HEIGHT * len(names)
    width = margin + len(FLAT_METRICS) * (PANEL_WIDTH + PANEL_GAP)
    height = 1.75 + score_height + (LEVEL_PANEL_HEIGHT + 0.85 if hierarchical else 0)
    subtitle = (
        f"{format_count(len(comparison.tracks), 'track')}, against {comparison.reference}. "
        "Each dot is a track's F-measure, and the bar is the mean."
    )
    initialize_figure(figure, width, height, comparison.title, subtitle)
    figure.text(1 - PANEL_GAP / width, 0.1 / height, VERSION_TEXT, size=7, color=SECONDARY_TEXT_COLOR, ha="right")
    for column, metric in enumerate(FLAT_METRICS):
        left = margin + column * (PANEL_WIDTH + PANEL_GAP)
        axes = _add_panel(figure, (left, 1.15, PANEL_WIDTH, score_height), PANEL_TITLES[metric])
        _draw_scores(axes, comparison, metric)
        if column == 0:
            for system, name in enumerate(names):
                color = _get_color(system)
                axes.text(-0.06, system, name, color=color, size=9, ha="right", va="center", parse_math=False)
        if hierarchical:
            rectangle = (left, 1.95 + score_height, PANEL_WIDTH, LEVEL_PANEL_HEIGHT)
            _draw_levels(_add_panel(figure, rectangle, "By level (dashed: oracle)"), comparison, metric, hierarchical)


def _draw_scores(axes: Axes, comparison: Comparison, metric: str) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(len(comparison.systems) - 0.5, -0.65), yticks=[])
    axes.grid(axis="x", color=GRID_COLOR, linewidth=0.5)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(comparison.tracks))
    for system in range(len(comparison.systems)):
        valid_scores = comparison.get_valid_scores(system, metric)
        if len(valid_scores):
            opacity = np.clip(4 / np.sqrt(len(valid_scores)), 0.1, 0.7)
            scores = comparison.get_scores(system, metric)
            axes.scatter(scores, system + jitter, 12, [_get_color(system)], alpha=opacity, linewidths=0)
            mean = valid_scores.mean()
            axes.vlines(mean, system - 0.26, system + 0.26, TEXT_COLOR, linewidth=2)
            axes.text(mean, system - 0.29, f"{mean:.3f}", size=7.5, color=TEXT_COLOR, ha="center")


def _draw_levels(axes: Axes, comparison: Comparison, metric: str, systems: list[int]) -> None:
    axes.set(ylim=(0, 1), xticks=range(1, MAX_SHOWN_LEVELS + 1))
    axes.set_xlabel("m", size=8, color=SECONDARY_TEXT_COLOR, labelpad=1)
    axes.grid(axis="y", color=GRID_COLOR, linewidth=0.5)
    for system in systems:
        oracle_scores = comparison.get_valid_scores(system, f"oracle {metric}")
        if len(oracle_scores):
            level_numbers = range(1, min(comparison.count_levels(system), MAX_SHOWN_LEVELS) + 1)
            means = [comparison.get_valid_scores(system, f"m={number} {metric}").mean() for number in level_numbers]
            axes.plot(level_numbers, means, "o-", color=_get_color(system), markersize=3.5)
            axes.axhline(oracle_scores.mean(), color=_get_color(system), linestyle="--", linewidth=1)


def _add_panel(figure: Figure, rectangle: tuple[float, float, float, float], title: str) -> Axes:
    """Add axes at `rectangle`: left, top, width and height in inches."""
    axes = add_axes(figure, *rectangle)
    axes.set(axisbelow=True, frame_on=False)
    axes.set_title(title, loc="left", size=9.5, color=TEXT_COLOR)
    axes.tick_params(labelsize=8, labelcolor=SECONDARY_TEXT_COLOR, length=0)
    return axes


def _get_color(system: int) -> tuple[float, float, float, float]:
    return colormaps["tab10"](system % 10)
