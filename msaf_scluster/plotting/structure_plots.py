"""The plots of a structure: its levels as bands over time, and the paper's figures that explain them.

Lengths are in inches, and font sizes in points.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import sparse

from ..colors import TEXT_COLOR, assign_section_colors
from ..level import Level
from ..text_formatting import (
    find_uncertain_boundaries,
    format_count,
    format_functions,
    format_level_title,
    format_section_title,
    sanitize_text,
    summarize_structure,
)
from .figures import (
    GRID_COLOR,
    LITERAL_TEXT,
    SECONDARY_TEXT_COLOR,
    add_axes,
    configure_time_axis,
    initialize_figure,
    write_figure,
)

if TYPE_CHECKING:
    from ..formats.registry import ExportOptions
    from ..structure import Structure

FIGURE_WIDTH = 12.0
LEFT_MARGIN = 0.9
AXES_WIDTH = 10.75
# A long recording with many sections is wrapped onto several lines.
MAX_LINE_SECONDS = 15 * 60
MAX_LINE_SECTIONS = 40
MAX_LINE_COUNT = 8
LINE_STEP_SECONDS = 300  # The length of a wrapped line is a multiple of this.
BAND_HEIGHT = 0.27
WRAPPED_BAND_HEIGHT = 0.15
BAND_PADDING = 0.012
TEXT_LINE_HEIGHT = 0.16
CHARACTER_WIDTH_PER_POINT = 0.0088
MIN_FONT_SIZE = 5.5
MIN_UNABBREVIATED_WIDTH = 0.7  # A narrower section shows an abbreviation of its function.
UNCERTAIN_LINE_STYLE: dict[str, Any] = {"color": TEXT_COLOR, "linewidth": 1.3, "linestyle": (0, (1.2, 1.4))}

EXPLANATION_WIDTH = 13.0
PANEL_LEFT_MARGIN = 0.75
PANEL_RIGHT_MARGIN = 0.35
LARGE_PANEL_SIZE = 3.5
LARGE_PANEL_TOP = 1.15
SMALL_PANEL_SIZE = 2.2
SMALL_PANEL_TOP = LARGE_PANEL_SIZE + 2.6
SMALL_PANEL_PITCH = SMALL_PANEL_SIZE + 0.45
SMALL_PANELS_PER_ROW = 5
PANEL_BAND_HEIGHT = 0.24
MAX_CELL_COUNT = 400  # Per side, so that no link is thinner than a pixel and memory does not grow with the duration.


class TextRow(NamedTuple):
    """One line of text in a band.

    Attributes
    ----------
    texts : sequence of str
        One text per section.
    font_size : float
        Largest size in points. A text shrinks to fit its section, or is omitted.
    weight : str
        Font weight.
    """

    texts: Sequence[str]
    font_size: float
    weight: str = "normal"


def write_image(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write the plot of `draw_structure` as PNG, SVG or PDF.

    Parameters
    ----------
    structure : Structure
    file : binary file
    options : ExportOptions
    """
    write_figure(partial(draw_structure, structure=structure, explain=options.explain), file, options.format)


def draw_structure(figure: Figure, structure: Structure, *, explain: bool) -> None:
    """Resize a figure and fill it with a plot of a structure.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        An empty figure.
    structure : Structure
    explain : bool
        Whether to draw the graph, its eigenvectors and its reconstructions instead of the levels over time.
    """
    draw = _draw_explanation if explain else _draw_levels
    draw(figure, structure, structure.title or "Structure")


def _draw_levels(figure: Figure, structure: Structure, title: str) -> None:
    """Draw the heading and one band per level, with the coarsest at the top."""
    duration = structure.duration or 1.0
    section_count = len(structure.best.labels)
    line_count = math.ceil(min(duration / MAX_LINE_SECONDS, section_count / MAX_LINE_SECTIONS, MAX_LINE_COUNT))
    is_wrapped = line_count > 1
    span = LINE_STEP_SECONDS * math.ceil(duration / line_count / LINE_STEP_SECONDS) if is_wrapped else duration
    line_count = math.ceil(duration / span)
    captions = _build_captions(structure, span / AXES_WIDTH)[: 1 if is_wrapped else 2]
    heights = _compute_band_heights(structure, WRAPPED_BAND_HEIGHT if is_wrapped else BAND_HEIGHT, len(captions))
    line_pitch = heights.sum() + 0.4
    initialize_figure(figure, FIGURE_WIDTH, 0.9 + line_count * line_pitch, title, summarize_structure(structure))
    colors = assign_section_colors(structure)
    for line in range(line_count):
        top = 0.85 + line * line_pitch
        axes = add_axes(figure, LEFT_MARGIN, top, AXES_WIDTH, heights.sum())
        start = line * span
        axes.set(xlim=(start, start + span), frame_on=False)
        configure_time_axis(axes.xaxis, span, 12)
        axes.set_xticks([time for time in axes.get_xticks() if start <= time <= min(start + span, duration)])
        _draw_bands(axes, structure, colors, heights, captions)
    if any(find_uncertain_boundaries(structure.best)):
        handle = Line2D([], [], label="doubtful boundary", **UNCERTAIN_LINE_STYLE)
        style: dict[str, Any] = {"frameon": False, "fontsize": 8, "labelcolor": SECONDARY_TEXT_COLOR}
        figure.axes[0].legend(handles=[handle], loc="lower right", bbox_to_anchor=(1, 1), **style)


def draw_levels_on_axes(axes: Axes, structure: Structure) -> None:
    """Draw one band per level on existing axes, and leave the rest of their figure unchanged.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
        Its x coordinate becomes seconds.
    structure : Structure
    """
    duration = structure.duration or 1.0
    width, height = _measure_axes(axes)
    captions = _build_captions(structure, duration / width)
    heights = _compute_band_heights(structure, BAND_HEIGHT, len(captions))
    if heights.sum() > height:
        heights = _compute_band_heights(structure, WRAPPED_BAND_HEIGHT, len(captions))
    axes.set_xlim(0, duration)
    configure_time_axis(axes.xaxis, duration, width)
    _draw_bands(axes, structure, assign_section_colors(structure), heights * height / heights.sum(), captions)


def _draw_band(axes: Axes, level: Level, colors: list[str], top: float, height: float, rows: Sequence[TextRow]) -> None:
    """Draw the part of a level that lies within the x limits.

    Parameters
    ----------
    axes : matplotlib.axes.Axes
        With x in seconds, and y in inches from the top.
    level : Level
    colors : list of str
        One color per type.
    top, height : float
        Position of the band in inches.
    rows : sequence of TextRow
        The text in the band. Rows that do not fit its height are omitted.
    """
    start, stop = axes.get_xlim()
    seconds_per_inch = (stop - start) / _measure_axes(axes)[0]
    times = level.times.clip(start, stop)
    widths = np.diff(times)
    visible = np.flatnonzero(widths).tolist()
    gaps = np.minimum(0.015 * seconds_per_inch, widths / 4)
    bars = np.column_stack([times[:-1] + gaps / 2, widths - gaps])[visible].tolist()
    face_colors = [colors[label] for label in level.labels[visible]]
    axes.broken_barh(bars, (top + BAND_PADDING, height - 2 * BAND_PADDING), facecolors=face_colors, linewidth=0)
    rows = rows[: int(height / TEXT_LINE_HEIGHT)]
    for row_index, row in enumerate(rows):
        y = top + height / 2 + TEXT_LINE_HEIGHT * (row_index - (len(rows) - 1) / 2)
        style = {"color": TEXT_COLOR, "weight": row.weight, "ha": "center", "va": "center_baseline", **LITERAL_TEXT}
        for index in visible:
            text = sanitize_text(row.texts[index])
            fitting_size = widths[index] / seconds_per_inch / (len(text) + 0.7) / CHARACTER_WIDTH_PER_POINT
            if text and fitting_size >= MIN_FONT_SIZE:
                x = times[index] + widths[index] / 2
                axes.text(x, y, text, style, size=min(row.font_size, fitting_size), clip_on=True)


def _draw_bands(
    axes: Axes, structure: Structure, colors: list[list[str]], heights: np.ndarray, captions: list[TextRow]
) -> None:
    """Draw each level with its title, in bands of (level_count,) `heights` that fill the axes."""
    tops = np.append(0, heights.cumsum())
    best_index = structure.best_index
    for index, level in enumerate(structure.levels):
        rows = [TextRow(level.names, 10, "bold"), *captions] if index == best_index else [TextRow(level.names, 8)]
        _draw_band(axes, level, colors[index], tops[index], heights[index], rows)
    uncertain_times = structure.best.times[:-1][find_uncertain_boundaries(structure.best)]
    if len(uncertain_times):
        top = tops[best_index] + BAND_PADDING
        axes.vlines(uncertain_times, top, tops[best_index + 1] - BAND_PADDING, **UNCERTAIN_LINE_STYLE)
    titles = [format_level_title(structure, index) for index in range(len(heights))]
    axes.set_yticks(tops[:-1] + heights / 2, titles, size=8, color=SECONDARY_TEXT_COLOR)
    axes.tick_params(axis="y", length=0, pad=6)
    axes.get_yticklabels()[best_index].set(color=TEXT_COLOR, weight="bold")
    axes.set_ylim(tops[-1], 0)


def _measure_axes(axes: Axes) -> tuple[float, float]:
    """Measure the width and height of axes in inches."""
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


def _compute_band_heights(structure: Structure, band_height: float, caption_count: int) -> np.ndarray:
    """Compute the (level_count,) heights in inches. The best level is taller, to fit its captions."""
    heights = np.full(len(structure.levels), band_height)
    heights[structure.best_index] = max(1.8 * band_height, BAND_HEIGHT + TEXT_LINE_HEIGHT * caption_count)
    return heights


def _build_captions(structure: Structure, seconds_per_inch: float) -> list[TextRow]:
    """Build the non-empty text rows under the best level's labels: functions, and lengths in bars."""
    functions = []
    bar_counts = []
    for section, function in zip(structure.sections, format_functions(structure.best), strict=True):
        text = format_section_title(section.label, function).removeprefix(section.label).strip()
        if (section.end - section.start) / seconds_per_inch < MIN_UNABBREVIATED_WIDTH:
            text = text.replace("instrumental", "instr.").replace("pre-chorus", "pre")
        functions.append(text)
        bar_counts.append(format_count(section.bar_count, "bar") if section.bar_count else "")
    return [row for row in (TextRow(functions, 8.5), TextRow(bar_counts, 7)) if any(row.texts)]


def _draw_explanation(figure: Figure, structure: Structure, title: str) -> None:
    """Draw the heading, the graphs and the eigenvectors, with the reconstruction of each rank below them."""
    row_count, max_rank = structure.embedding.shape
    height = SMALL_PANEL_TOP + math.ceil(max_rank / SMALL_PANELS_PER_ROW) * SMALL_PANEL_PITCH
    initialize_figure(figure, EXPLANATION_WIDTH, height, title, summarize_structure(structure))
    step = max(1, math.ceil(row_count / MAX_CELL_COUNT))
    edges = np.append(structure.edges[:-1:step], structure.duration)
    _draw_graph_panels(figure, structure, edges, step)
    _draw_reconstructions(figure, structure, edges, step)


def _draw_graph_panels(figure: Figure, structure: Structure, edges: np.ndarray, step: int) -> None:
    """Draw the two graphs and the eigenvectors in cells of `step` rows between `edges`, each above the best level."""
    graph = structure.graph
    duration = structure.duration or 1.0
    titles = ("Repetition graph", f"Combined affinity, μ = {graph.mu:.2f}", "Eigenvectors of the Laplacian")
    colors = assign_section_colors(structure)[structure.best_index]
    panels = []
    for left, title in zip(_compute_panel_lefts(LARGE_PANEL_SIZE, 3), titles, strict=True):
        panels.append(_add_panel(figure, left, LARGE_PANEL_TOP, LARGE_PANEL_SIZE, title, duration))
        top = LARGE_PANEL_TOP + LARGE_PANEL_SIZE + 0.03
        band_axes = add_axes(figure, left, top, LARGE_PANEL_SIZE, PANEL_BAND_HEIGHT)
        band_axes.set(xlim=(0, duration), ylim=(PANEL_BAND_HEIGHT, 0), yticks=[], frame_on=False)
        configure_time_axis(band_axes.xaxis, duration, 2 * LARGE_PANEL_SIZE)
        _draw_band(band_axes, structure.best, colors, 0, PANEL_BAND_HEIGHT, [TextRow(structure.best.names, 8)])
    for axes, links in zip(panels, (graph.repetition, graph.affinity), strict=False):
        _draw_matrix(axes, _pool_links(links, step), edges, edges, cmap="Greys", norm=PowerNorm(0.5, vmin=0))
    parts = np.split(structure.embedding, structure.parts[1:-1])
    eigenvectors = np.vstack([part / np.abs(part).max(axis=0, initial=1e-12) for part in parts])
    max_rank = eigenvectors.shape[1]
    axes = panels[2]
    _draw_matrix(axes, eigenvectors[::step].T, edges, np.arange(max_rank + 1) + 0.5, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_ylim(max_rank + 0.5, 0.5)
    axes.set_yticks(range(1, max_rank + 1, math.ceil(max_rank / 16)))
    axes.yaxis.set_major_formatter("{x:.0f}")


def _draw_reconstructions(figure: Figure, structure: Structure, edges: np.ndarray, step: int) -> None:
    """Draw the low-rank reconstruction of every `step`-th row, for each rank."""
    caption = "Low-rank reconstructions from the first m eigenvectors: dark where two beats are in one cluster"
    y = 1 - (SMALL_PANEL_TOP - 0.42) / figure.get_figheight()
    figure.text(PANEL_LEFT_MARGIN / EXPLANATION_WIDTH, y, caption, size=9.5, color=SECONDARY_TEXT_COLOR)
    lefts = _compute_panel_lefts(SMALL_PANEL_SIZE, SMALL_PANELS_PER_ROW)
    for rank in range(1, structure.embedding.shape[1] + 1):
        row, column = divmod(rank - 1, SMALL_PANELS_PER_ROW)
        top = SMALL_PANEL_TOP + row * SMALL_PANEL_PITCH
        axes = _add_panel(figure, lefts[column], top, SMALL_PANEL_SIZE, f"m = {rank}", structure.duration or 1.0)
        axes.tick_params(labelleft=column == 0)
        _draw_matrix(axes, structure.low_rank(rank, step=step), edges, edges, cmap="Blues", vmin=0, vmax=1.15)


def _compute_panel_lefts(size: float, count: int) -> np.ndarray:
    """Compute the (count,) left edges of evenly spaced panels."""
    return np.linspace(PANEL_LEFT_MARGIN, EXPLANATION_WIDTH - PANEL_RIGHT_MARGIN - size, count)


def _add_panel(figure: Figure, left: float, top: float, size: float, title: str, duration: float) -> Axes:
    """Add square axes that span `duration` seconds in both directions."""
    axes = add_axes(figure, left, top, size, size)
    axes.set(xlim=(0, duration), ylim=(duration, 0))
    axes.set_title(title, loc="left", size=9.5, color=TEXT_COLOR, pad=5)
    axes.spines[:].set_color(GRID_COLOR)
    configure_time_axis(axes.yaxis, duration, 2 * size)
    axes.tick_params(bottom=False, labelbottom=False)
    return axes


def _draw_matrix(axes: Axes, values: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray, **style: Any) -> None:
    """Draw a matrix, if it is not empty, in the cells between the edges."""
    if values.size:
        axes.pcolorfast(x_edges, y_edges, values, **style)


def _pool_links(links: sparse.csr_array, step: int) -> np.ndarray:
    """Compute the maximum of an (n, n) matrix in each square of `step` rows and columns."""
    entries = links.tocoo()
    size = math.ceil(links.shape[0] / step)
    pooled = np.zeros((size, size))
    np.maximum.at(pooled, (entries.row // step, entries.col // step), entries.data)
    return pooled
