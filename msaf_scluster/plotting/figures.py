"""The style, layout and saving that all figures share."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from ..colors import TEXT_COLOR
from ..text_formatting import choose_tick_interval, format_time, sanitize_text

DPI = 150
SECONDARY_TEXT_COLOR = "#667085"
GRID_COLOR = "#d0d5dd"
LITERAL_TEXT = {"parse_math": False, "usetex": False}  # For users' text, in which "$" starts no formula.
TITLE_CHARACTERS_PER_INCH = 8
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
_EDITABLE_TEXT_SETTINGS: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42}
_MISSING_GLYPH_WARNING = "Glyph .* missing|Matplotlib currently does not support"

_render_lock = threading.Lock()


def _reset_render_lock() -> None:
    """Replace the lock in a forked child, which lacks the thread that may have held it."""
    global _render_lock
    _render_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_render_lock)


def write_figure(draw: Callable[[Figure], None], file: BinaryIO, format: str) -> None:
    """Draw on a figure that pyplot does not manage, and save it. Safe to call from several threads.

    Parameters
    ----------
    draw : callable
        Fills the figure that it receives.
    file : binary file
        Destination.
    format : {"png", "svg", "pdf"}
    """
    with _render_lock, _apply_render_settings():
        figure = Figure()
        draw(figure)
        figure.savefig(file, format=format, dpi=DPI)


def initialize_figure(figure: Figure, width: float, height: float, title: str, subtitle: str) -> None:
    """Set the size of a figure, and draw its heading in the top 0.7 inches.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
    width, height : float
        Inches.
    title, subtitle : str
        Drawn literally. A title that does not fit is truncated.
    """
    figure.set(size_inches=(width, height), facecolor="white", layout_engine="none")
    installed_fonts = set(font_manager.get_font_names())
    style: dict[str, Any] = {"family": [font for font in _FONTS if font in installed_fonts], **LITERAL_TEXT}
    max_length = int(TITLE_CHARACTERS_PER_INCH * width)
    if len(title) > max_length:
        title = title[:max_length] + "…"
    figure.text(0.3 / width, 1 - 0.36 / height, sanitize_text(title), style, size=13, color=TEXT_COLOR, weight="bold")
    figure.text(0.3 / width, 1 - 0.58 / height, subtitle, style, size=9, color=SECONDARY_TEXT_COLOR)


def add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes at a position in inches.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
    left, top, width, height : float
        Inches, measured from the top left corner.

    Returns
    -------
    matplotlib.axes.Axes
    """
    figure_width, figure_height = figure.get_size_inches()
    bottom = 1 - (top + height) / figure_height
    return figure.add_axes((left / figure_width, bottom, width / figure_width, height / figure_height))


def configure_time_axis(axis: Axis, seconds: float, max_tick_count: float) -> None:
    """Put ticks at round times, formatted as m:ss.

    Parameters
    ----------
    axis : matplotlib.axis.Axis
    seconds : float
        Length of the axis.
    max_tick_count : float
        Approximate upper bound on the number of ticks.
    """
    axis.set_major_locator(MultipleLocator(choose_tick_interval(seconds, max_tick_count)))
    axis.set_major_formatter(FuncFormatter(lambda time, _: format_time(abs(time))))
    axis.set_tick_params(labelsize=8, labelcolor=SECONDARY_TEXT_COLOR, color=GRID_COLOR, length=3)


@contextmanager
def _apply_render_settings() -> Iterator[None]:
    """Change two settings and add one warning filter, which Matplotlib takes only for the whole process.

    `rc_context` and `catch_warnings` would restore all others too, and so undo the changes of another thread.
    """
    original_settings = {key: rcParams[key] for key in _EDITABLE_TEXT_SETTINGS}
    rcParams.update(_EDITABLE_TEXT_SETTINGS)
    warnings.filterwarnings("ignore", _MISSING_GLYPH_WARNING)
    filters = cast("list[object]", warnings.filters)
    added_filter = filters[0]
    try:
        yield
    finally:
        rcParams.update(original_settings)
        if added_filter in filters:
            filters.remove(added_filter)
