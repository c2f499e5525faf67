"""A comparison as tables: for the terminal, in Markdown and in LaTeX."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from ..text_formatting import format_count, sanitize_text
from .comparison import CONFIDENCE_LEVEL, VERSION_TEXT, Comparison
from .metrics import FLAT_METRICS, HIERARCHY_METRICS, METRIC_HEADINGS, OPTIONAL_METRICS

MAX_SHOWN_LEVELS = 10  # In a table and in the plot. The CSV has all: olda returns dozens.
EMPTY_CELL = "-"
MIN_SHOWN_P_VALUE = 0.001
LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # After \\, they would be parsed as its arguments.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


class TableOptions(NamedTuple):
    """Which tables and columns to show.

    Attributes
    ----------
    metrics : sequence of str
        The columns of the first table and its differences. By default `FLAT_METRICS`, and those of
        `OPTIONAL_METRICS` that have scores.
    oracle : bool
        Add the scores of the best level for each track.
    per_level : bool
        Add the scores of each fixed level.
    """

    metrics: Sequence[str] = ()
    oracle: bool = False
    per_level: bool = False


DEFAULT_TABLE_OPTIONS = TableOptions()


class _BoldCell(str):
    """The text of a cell that holds the best value of its column."""


class _Table(NamedTuple):
    caption: str
    headings: list[str]
    rows: list[list[str]]


def print_tables(console: Console, comparison: Comparison, options: TableOptions = DEFAULT_TABLE_OPTIONS) -> None:
    """Print the tables of `comparison` that `options` selects. They are not cropped to the width of `console`."""
    for table in _build_tables(comparison, options):
        columns = [Column(table.headings[0]), *(Column(heading, justify="right") for heading in table.headings[1:])]
        rich_table = RichTable(
            *columns, box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", border_style="dim", padding=(0, 1, 0, 0)
        )
        for row in table.rows:
            rich_table.add_row(*(Text(sanitize_text(cell), "bold" if _is_bold(cell) else "") for cell in row))
        rich_table.width = console.measure(rich_table, options=console.options.update_width(10_000)).maximum
        console.print(Text(sanitize_text(table.caption), "bold"), soft_wrap=True)
        console.print(rich_table, crop=False)
        console.print()
    console.print(Text(VERSION_TEXT, "dim"))


def format_markdown(comparison: Comparison, options: TableOptions = DEFAULT_TABLE_OPTIONS) -> str:
    """Return the tables of `comparison` that `options` selects as Markdown, and a list of the unscored tracks."""
    blocks = []
    for table in _build_tables(comparison, options):
        alignments = ["---"] + ["---:"] * (len(table.headings) - 1)
        lines = [f"| {' | '.join(map(_escape_markdown, row))} |\n" for row in (table.headings, alignments, *table.rows)]
        blocks.append(f"{_escape_markdown(table.caption)}\n\n{''.join(lines)}")
    notes = [f"Failed: {line}" for line in comparison.describe_failures()] + comparison.describe_missing_estimates()
    if notes:
        blocks.append("".join(f"- {_escape_markdown(note)}\n" for note in notes))
    return "\n".join([*blocks, f"{_escape_markdown(VERSION_TEXT)}\n"])


def format_latex(comparison: Comparison, options: TableOptions = DEFAULT_TABLE_OPTIONS) -> str:
    """Return the tables of `comparison` that `options` selects as LaTeX floats, which need booktabs and graphicx."""
    lines = [f"% {VERSION_TEXT}", r"% Requires \usepackage{booktabs,graphicx}."]
    for table in _build_tables(comparison, options):
        lines += [
            "",
            r"\begin{table*}",
            r"  \centering",
            rf"  \caption{{{_escape_latex(table.caption)}}}",
            r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # Shrinks only a table that is wide.
            rf"  \begin{{tabular}}{{l{'r' * (len(table.headings) - 1)}}}",
            r"    \toprule",
            _format_latex_row(table.headings),
            r"    \midrule",
            *map(_format_latex_row, table.rows),
            r"    \bottomrule",
            r"  \end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def _is_bold(cell: str) -> bool:
    return isinstance(cell, _BoldCell)


def _escape_markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_|<&]|\](?=\())", r"\\\1", sanitize_text(text).strip())
    return f"**{escaped}**" if _is_bold(text) else escaped


def _escape_latex(text: str) -> str:
    escaped = sanitize_text(text).strip().translate(LATEX_ESCAPES)
    return rf"\textbf{{{escaped}}}" if _is_bold(text) else escaped


def _format_latex_row(cells: list[str]) -> str:
    name, *values = map(_escape_latex, cells)
    values = [re.sub(r"-(?=\d)", "$-$", value) for value in values]  # A minus sign, not a hyphen.
    return "    " + " & ".join([name, *values]) + r" \\"


def _build_tables(comparison: Comparison, options: TableOptions) -> list[_Table]:
    """Return the tables that have rows."""
    systems = range(len(comparison.systems))
    metrics = list(dict.fromkeys(options.metrics))
    if not metrics:
        scored = [name for name in OPTIONAL_METRICS if any(comparison.get_valid_scores(s, name).size for s in systems)]
        metrics = [*FLAT_METRICS, *scored]
    hierarchical = [system for system in systems if comparison.count_levels(system)]
    flat_reference = f"against {comparison.reference}"
    both_references = f"L {flat_reference}, T against {comparison.reference_levels}"
    tables = [
        _build_summary_table(comparison, metrics),
        _build_difference_table(comparison, flat_reference, systems, metrics),
        _build_mean_table(comparison, f"Whole hierarchies: {both_references}", hierarchical, HIERARCHY_METRICS),
        _build_difference_table(comparison, both_references, hierarchical, HIERARCHY_METRICS),
    ]
    estimators = [system for system in hierarchical if system < len(comparison.evaluation.systems)]
    if options.oracle:
        caption = f"Oracle: the best level for each track and metric, {flat_reference}"
        tables.append(_build_mean_table(comparison, caption, estimators, FLAT_METRICS, prefix="oracle "))
    if options.per_level:
        tables.append(_build_level_table(comparison, estimators))
    tables.append(_build_calibration_table(comparison))
    return [table for table in tables if table.rows]


def _build_mean_table(
    comparison: Comparison, caption: str, systems: Sequence[int], metrics: Sequence[str], prefix: str = ""
) -> _Table:
    """Return a table of means. The best of several systems is bold, with any that round to the same value."""
    rows = [[comparison.systems[system]] for system in systems]
    for metric in metrics:
        samples = {system: comparison.get_valid_scores(system, prefix + metric) for system in systems}
        means = {
            system: f"{scores.mean():.3f}"
            for system, scores in samples.items()
            if len(scores) and system < len(comparison.evaluation.systems)  # The annotators do not compete.
        }
        best_mean = max(means.values(), key=float) if len(means) > 1 else ""
        for row, system in zip(rows, systems, strict=True):
            cell = _format_mean(samples[system])
            row.append(_BoldCell(cell) if means.get(system) == best_mean else cell)
    return _Table(caption, _get_headings(metrics), rows)


def _build_summary_table(comparison: Comparison, metrics: Sequence[str]) -> _Table:
    """Return the means, the CPU time if any system was run, and the counts of tracks."""
    track_count = format_count(len(comparison.tracks), "track")
    caption = f"{comparison.title}, {track_count}, against {comparison.reference}: mean ± standard deviation"
    table = _build_mean_table(comparison, caption, range(len(comparison.systems)), metrics)
    columns = ["s/track", "Tracks", "Missing", "Failed"]
    if not comparison.evaluation.algorithms:
        columns.remove("s/track")
    if not comparison.evaluation.external_systems:
        columns.remove("Missing")
    table.headings.extend(columns)
    for system, results in enumerate(comparison.results):
        seconds = comparison.get_valid_scores(system, "seconds")
        cells = {
            "s/track": f"{np.median(seconds):.3f}" if len(seconds) else EMPTY_CELL,
            "Tracks": str(sum(bool(result.scores) for result in results)),
            "Missing": str(sum(result.is_missing for result in results)),
            "Failed": str(sum(bool(result.error) for result in results)),
        }
        table.rows[system].extend(cells[column] for column in columns)
    return table


def _build_difference_table(
    comparison: Comparison, reference: str, systems: Sequence[int], metrics: Sequence[str]
) -> _Table:
    """Return two rows for each system after the first: its differences from the first, and their p-values.

    The annotators get no p-values: their tests would enlarge the correction of those that the user asked for.
    """
    system_count = len(comparison.evaluation.systems)
    tests = comparison.compute_differences([system for system in systems if 0 < system < system_count], metrics)
    agreement = comparison.compute_differences([system for system in systems if system >= system_count], metrics)
    differences = tests | agreement
    rows = []
    for system in systems:
        cells = [differences.get((system, metric)) for metric in metrics]
        if any(cells):
            intervals = [f"{c.mean:+z.3f} [{c.low:+z.3f}, {c.high:+z.3f}]" if c else EMPTY_CELL for c in cells]
            rows.append([comparison.systems[system], *intervals])
        if any(cells) and system < system_count:
            rows.append(["", *(_format_p_value(cell.p_value) if cell else EMPTY_CELL for cell in cells)])
    caption = f"Difference from {comparison.systems[0]}, {reference}: "
    caption += f"mean and paired {CONFIDENCE_LEVEL:.0%} confidence interval"
    if tests:
        caption += f"; p of Wilcoxon's signed-rank test, with Holm's correction for {format_count(len(tests), 'test')}"
    return _Table(caption, _get_headings(metrics), rows)


def _build_level_table(comparison: Comparison, systems: Sequence[int]) -> _Table:
    rows = []
    for system in systems:
        for level_number in range(1, min(comparison.count_levels(system), MAX_SHOWN_LEVELS) + 1):
            samples = [comparison.get_valid_scores(system, f"m={level_number} {metric}") for metric in FLAT_METRICS]
            rows.append([f"{comparison.systems[system]}, m = {level_number}", *map(_format_mean, samples)])
    return _Table(f"Each fixed level, against {comparison.reference}", _get_headings(FLAT_METRICS), rows)


def _build_calibration_table(comparison: Comparison) -> _Table:
    rows = []
    for system, name in enumerate(comparison.systems):
        values = comparison.compute_calibration(system)
        if not np.isnan(values).all():
            rows.append([name, *(EMPTY_CELL if np.isnan(value) else f"{value:.3f}" for value in values)])
    headings = ["Algorithm", "AUC", "Max. error", "F3, top third", "F3, bottom third"]
    return _Table(f"Confidence, within 3 s, against {comparison.reference}", headings, rows)


def _format_mean(scores: np.ndarray) -> str:
    if len(scores) > 1:
        return f"{scores.mean():.3f} ± {scores.std(ddof=1):.3f}"
    return f"{scores[0]:.3f}" if len(scores) else EMPTY_CELL


def _format_p_value(p_value: float) -> str:
    return f"p < {MIN_SHOWN_P_VALUE}" if p_value < MIN_SHOWN_P_VALUE else f"p = {p_value:.3f}"


def _get_headings(metrics: Sequence[str]) -> list[str]:
    return ["Algorithm", *(METRIC_HEADINGS[metric] for metric in metrics)]
