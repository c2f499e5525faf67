"""A structure as text for a terminal: the form, a timeline and a table."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .colors import TEXT_COLOR, assign_section_colors
from .level import Level, find_run_bounds
from .text_formatting import (
    choose_tick_interval,
    describe_level,
    find_tempo_range,
    find_uncertain_boundaries,
    format_functions,
    format_level_title,
    format_section_title,
    format_tempo,
    format_time,
    sanitize_text,
    summarize_structure,
)

if TYPE_CHECKING:
    from .structure import Structure

MARGIN_WIDTH = 11  # Columns to the left of the timeline.
MAX_WIDTH = 160
MAX_FORM_LENGTH = 50  # With more sections, the timeline is wrapped and the form is omitted.
MIN_ABBREVIATION_WIDTH = 4  # Columns, including the full stop.
MAX_WRAPPED_LINES = 48
WRAPPED_SECTION_WIDTH = 8  # Columns for an average section of a wrapped timeline.
UNCERTAIN_STYLE = "yellow"


def print_structure(console: Console, structure: Structure, title: str) -> None:
    """Print the form of the best level, every level over time, and a table of the best level's sections.

    Parameters
    ----------
    console : rich.console.Console
        Destination, whose width and color support decide the layout.
    structure : Structure
    title : str
        Heading, such as the file name.
    """
    colors = assign_section_colors(structure)
    best = structure.best
    timeline = _Timeline(console, structure.duration or 1.0)
    max_section_count = timeline.width / 2
    is_short = len(best.labels) <= max(max_section_count, MAX_FORM_LENGTH)
    heading = Text.assemble((sanitize_text(title), "bold"), "  ", (summarize_structure(structure), "dim"))
    console.print(heading, soft_wrap=True)
    console.print(Text(f"\n{sanitize_text(' '.join(best.names))}\n" if is_short else "", "bold"))
    for index, level in enumerate(structure.levels):
        is_best = index == structure.best_index
        level_title = format_level_title(structure, index)
        name = Text(f"> {level_title}", "bold") if is_best else Text(f"  {level_title}", "dim")
        if timeline.has_color or len(level.labels) <= max_section_count or (is_best and is_short):
            timeline.print_level(name, level, colors[index], has_labels=is_best and is_short)
        else:  # Without colors, the line would consist of boundary marks.
            console.print(Text(name.plain.ljust(MARGIN_WIDTH) + describe_level(level), "dim"), soft_wrap=True)
    timeline.print_axis()
    if not is_short:
        timeline.print_wrapped_level(best, colors[structure.best_index])
    console.print(_build_table(structure, colors[structure.best_index]))


class _Timeline:
    """Lines of character cells that span a recording of `duration` seconds."""

    def __init__(self, console: Console, duration: float) -> None:
        self.console = console
        self.duration = duration
        self.width = max(min(console.width, MAX_WIDTH) - MARGIN_WIDTH - 1, 10)
        is_plain = console.no_color or console.options.ascii_only
        self.has_color = console.color_system in ("256", "truecolor") and not is_plain

    def print_level(
        self, name: Text, level: Level, colors: list[str], start: float = 0, span: float = 0, *, has_labels: bool = True
    ) -> None:
        """Print `span` seconds of a level from `start`, or all of it. Each cell shows the section at its midpoint."""
        midpoints = start + (np.arange(self.width) + 0.5) * (span or self.duration) / self.width
        cell_sections = level.find_section_indices(midpoints[midpoints < self.duration])
        labels = [sanitize_text(label) for label in level.names]
        functions = format_functions(level)
        is_uncertain = find_uncertain_boundaries(level)
        certain_mark, uncertain_mark = "▏┊" if self.has_color else "|:"
        has_two_letter_labels = any(len(label) == 2 for label in labels)
        name.align("left", MARGIN_WIDTH)
        line = Text.assemble(name)
        for first, stop in pairwise(find_run_bounds(cell_sections).tolist() if len(cell_sections) else ()):
            index = cell_sections[first]
            width = stop - first
            color = colors[level.labels[index]]
            text = labels[index]
            if self.has_color and not has_labels:
                is_repeat = first > 0 and width > 1 and labels[cell_sections[first - 1]] == text
                line.append(("▃" if is_repeat else "").ljust(width, "▆"), color)
                continue
            title = format_section_title(text, functions[index])
            if has_labels and cell_len(title) + 1 < width:
                text = title
            mark = uncertain_mark if is_uncertain[index] else certain_mark
            # Without a mark or a color, two adjacent letters could be read as one label.
            can_omit_mark = self.has_color or (width == 1 and not has_two_letter_labels)
            if cell_len(text) < width:
                text = mark + text
            elif cell_len(text) > width or not can_omit_mark:
                text = mark + _truncate_label(text, width - 1)
            line.append(set_cell_size(text, width), f"bold {TEXT_COLOR} on {color}")
        self.console.print(line, soft_wrap=True)

    def print_axis(self) -> None:
        """Print round times under the levels."""
        line = ""
        for time in range(0, math.ceil(self.duration), choose_tick_interval(self.duration, self.width / 10)):
            column = round(time / self.duration * self.width)
            if column + len(format_time(time)) <= self.width:
                line = line.ljust(column) + format_time(time)
        self.console.print(Text(" " * MARGIN_WIDTH + line + "\n", "dim"), soft_wrap=True)

    def print_wrapped_level(self, level: Level, colors: list[str]) -> None:
        """Print a level on as many lines as its labels need."""
        line_count = min(WRAPPED_SECTION_WIDTH * len(level.labels) / self.width, MAX_WRAPPED_LINES)
        span = choose_tick_interval(self.duration, line_count)
        for start in range(0, math.ceil(self.duration), span):
            self.print_level(Text(format_time(start).rjust(MARGIN_WIDTH - 2), "dim"), level, colors, start, span)
        self.console.print()


def _truncate_label(label: str, width: int) -> str:
    """Abbreviate a label to `width` columns, or omit it if the result could name another type, as B does for B2."""
    return set_cell_size(label, width - 1) + "." if width >= MIN_ABBREVIATION_WIDTH else ""


def _build_table(structure: Structure, colors: list[str]) -> Table:
    """Build the table of the best level's sections, without empty columns. Tempi are listed where they differ."""
    level = structure.best
    sections = structure.sections
    styles = [f"bold {TEXT_COLOR} on {colors[label]}" for label in level.labels]
    has_tempo_range = find_tempo_range(structure) is not None
    columns: dict[str, list[str] | list[Text]] = {
        "#": [Text(str(number), "dim") for number in range(1, len(sections) + 1)],
        "Section": [
            Text.assemble((f" {sanitize_text(section.label)} ", style))
            for section, style in zip(sections, styles, strict=True)
        ],
        "Function": [Text(text, UNCERTAIN_STYLE if text.endswith("?") else "") for text in format_functions(level)],
        "Start": [format_time(section.start, 2) for section in sections],
        "End": [format_time(section.end, 2) for section in sections],
        "Length": [f"{section.end - section.start:.1f} s" for section in sections],
        "Bars": [str(section.bar_count or "") for section in sections],
        "BPM": [format_tempo(section.tempo) if has_tempo_range and section.tempo else "" for section in sections],
        "Confidence": _format_confidences(level),
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", border_style="dim", collapse_padding=True)
    for heading in columns:
        table.add_column(heading, justify="left" if heading in ("Section", "Function") else "right")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table


def _format_confidences(level: Level) -> list[Text]:
    """Format the confidence of each start except the first, with a question mark where it is uncertain."""
    if level.start_probability is None:
        return []
    cells = [
        Text(f"? {confidence:.2f}", UNCERTAIN_STYLE) if is_uncertain else Text(f"{confidence:.2f}")
        for confidence, is_uncertain in zip(level.confidence, find_uncertain_boundaries(level), strict=True)
    ]
    return [Text(), *cells[1:]]
