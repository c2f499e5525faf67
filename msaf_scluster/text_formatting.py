"""Times, counts and names as text for users. Importing this module does not import NumPy."""

import math
import re
from typing import TYPE_CHECKING

from .settings import MIN_FUNCTION_CONFIDENCE

if TYPE_CHECKING:
    from .level import Level
    from .segmentation.hierarchy import Hierarchy
    from .structure import Structure

MIN_BOUNDARY_CONFIDENCE = 0.5  # A boundary with a lower confidence is marked as uncertain.
MIN_TEMPO_RATIO = 1.05  # Sections differ in tempo if the fastest exceeds the slowest by this factor.
ROUND_UP_SECONDS = 0.05  # A time this close below a whole second is shown as that second, here and on the page.
BOUNDARY_LOOKAHEAD_SECONDS = 0.2  # A position this close before a boundary is described as in the next section.
TICK_INTERVALS_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)
# Control characters, changes of writing direction, and the undecodable bytes of a file name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def format_time(seconds: float, decimals: int = 0) -> str:
    """Format a time as m:ss, or as h:mm:ss from one hour.

    Parameters
    ----------
    seconds : float
        The time.
    decimals : int
        Decimal places. With 0, the time is rounded down, as media players and the page show it.

    Returns
    -------
    str
    """
    rounded = round(float(seconds), decimals) if decimals else math.floor(seconds + ROUND_UP_SECONDS)
    minutes, remainder = divmod(rounded, 60)
    hours, minutes = divmod(int(minutes), 60)
    prefix = f"{hours}:{minutes:02}" if hours else f"{minutes}"
    width = 3 + decimals if decimals else 2
    return f"{prefix}:{remainder:0{width}.{decimals}f}"


def choose_tick_interval(seconds: float, max_tick_count: float) -> int:
    """Choose the shortest round interval for the ticks of a time axis.

    Parameters
    ----------
    seconds : float
        Length of the axis.
    max_tick_count : float
        Upper bound on the number of intervals.

    Returns
    -------
    int
        Seconds.
    """
    intervals = (interval for interval in TICK_INTERVALS_SECONDS if seconds / interval <= max_tick_count)
    return next(intervals, TICK_INTERVALS_SECONDS[-1])


def format_count(number: int, noun: str) -> str:
    """Format a count, such as "1 type" or "3 types".

    Parameters
    ----------
    number : int
    noun : str
        Singular of a noun with a regular plural.

    Returns
    -------
    str
    """
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def format_tempo(tempo: float) -> str:
    """Format a tempo with at most one decimal, such as "134" or "127.3".

    Parameters
    ----------
    tempo : float
        Beats per minute.

    Returns
    -------
    str
    """
    return f"{tempo:.1f}".removesuffix(".0")


def find_tempo_range(structure: Structure) -> tuple[float, float] | None:
    """Find the tempi of the slowest and the fastest section, if they differ by `MIN_TEMPO_RATIO`.

    Parameters
    ----------
    structure : Structure
        The level "sections" is used, whichever level is the best.

    Returns
    -------
    tuple of float, or None
        Beats per minute.
    """
    tempi = [section.tempo for section in structure.at_level(structure.sections_index).sections if section.tempo]
    if not tempi or max(tempi) < MIN_TEMPO_RATIO * min(tempi):
        return None
    return min(tempi), max(tempi)


def describe_tempo(structure: Structure) -> str:
    """Describe the tempo, such as "120 bpm", or "67-200 bpm" where the sections differ.

    Parameters
    ----------
    structure : Structure

    Returns
    -------
    str
        Empty if there are no beats.
    """
    tempo_range = find_tempo_range(structure)
    if tempo_range is not None:
        return f"{tempo_range[0]:.0f}-{tempo_range[1]:.0f} bpm"
    return "" if structure.tempo is None else f"{format_tempo(structure.tempo)} bpm"


def describe_level(level: Level) -> str:
    """Describe a level, such as "6 sections of 3 types".

    Parameters
    ----------
    level : Level

    Returns
    -------
    str
    """
    return f"{format_count(len(level.labels), 'section')} of {format_count(level.types, 'type')}"


def summarize_structure(structure: Structure) -> str:
    """Summarize the duration, tempo, metre, best level, confidence and method in one line.

    Parameters
    ----------
    structure : Structure

    Returns
    -------
    str
    """
    tempo = describe_tempo(structure)
    beats_per_bar = structure.beats_per_bar
    items = [
        format_time(structure.duration),
        f"{tempo} in {beats_per_bar}" if tempo and beats_per_bar else tempo,
        f"{describe_level(structure.best)} at level {structure.best_index}",
        "" if structure.expected_score is None else f"confidence {structure.expected_score:.2f}",
        f"{structure.settings.method} method",
    ]
    return ", ".join(filter(None, items))


def format_level_title(hierarchy: Hierarchy, index: int) -> str:
    """Format the title of a level, such as "sections" or "level 4".

    Parameters
    ----------
    hierarchy : Hierarchy
    index : int
        Index into its levels.

    Returns
    -------
    str
        Of several names, "sections" or else the first.
    """
    names = [name for name, named_index in hierarchy.named_levels.items() if named_index == index]
    return "sections" if "sections" in names else next(iter(names), f"level {index}")


def get_functions(level: Level) -> list[str]:
    """Get each section's function, also of a level that has no functions.

    Parameters
    ----------
    level : Level

    Returns
    -------
    list of str
        One of `FUNCTIONS` or "" per section.
    """
    return [""] * len(level.labels) if level.function_indices is None else level.functions


def format_functions(level: Level) -> list[str]:
    """Format each section's function, with a question mark if its confidence is under `MIN_FUNCTION_CONFIDENCE`.

    Parameters
    ----------
    level : Level

    Returns
    -------
    list of str
        Such as "chorus", "bridge?" or "".
    """
    functions = get_functions(level)
    if level.function_confidence is None:
        return functions
    is_uncertain = level.function_confidence < MIN_FUNCTION_CONFIDENCE
    return [f"{name}?" if name and flag else name for name, flag in zip(functions, is_uncertain, strict=True)]


def format_section_title(name: str, function: str) -> str:
    """Format the title of a section, such as "B chorus".

    Parameters
    ----------
    name : str
        The section's label. If it contains the function, it stands alone.
    function : str
        The section's function, or "".

    Returns
    -------
    str
    """
    return name if function in name.lower() else f"{name} {function}"


def find_uncertain_boundaries(level: Level) -> list[bool]:
    """Find the sections whose start has a confidence under `MIN_BOUNDARY_CONFIDENCE`.

    Parameters
    ----------
    level : Level

    Returns
    -------
    list of bool
        One flag per section. The first is always false.
    """
    if level.start_probability is None:
        return [False] * len(level.labels)
    return [False, *(level.confidence[1:] < MIN_BOUNDARY_CONFIDENCE).tolist()]


def get_section_labels(level: Level, labels: str) -> list[str]:
    """Get the label of each section for a format that has one label per section.

    Parameters
    ----------
    level : Level
    labels : {"types", "functions"}
        With "functions", a section that has a function is called by it.

    Returns
    -------
    list of str
    """
    preferred = level.functions if labels == "functions" else level.names
    return [sanitize_text(label or name) for label, name in zip(preferred, level.names, strict=True)]


def get_chapter_titles(structure: Structure, labels: str) -> list[str]:
    """Get the title of each section of the best level, for chapters and markers.

    Parameters
    ----------
    structure : Structure
    labels : {"types", "functions"}
        With "functions", the titles are the numbered names, such as "Verse 2".

    Returns
    -------
    list of str
    """
    return [sanitize_text(section.name if labels == "functions" else section.label) for section in structure.sections]


def format_position(level: Level, time: float) -> str:
    """Format a time with the section that contains it, such as "1:02.50 (chorus)".

    Parameters
    ----------
    level : Level
    time : float
        Seconds.

    Returns
    -------
    str
    """
    index = int(level.find_section_indices(time + BOUNDARY_LOOKAHEAD_SECONDS))
    return f"{format_time(time, 2)} ({sanitize_text(get_functions(level)[index] or level.names[index])})"


def escape_spreadsheet_cell(value: object) -> str:
    """Convert a value to text that a spreadsheet does not evaluate as a formula.

    Parameters
    ----------
    value : object

    Returns
    -------
    str
        With a leading apostrophe where one is needed.
    """
    return re.sub(r"^(?=\s*[=+\-@])", "'", sanitize_text(value))


def sanitize_text(value: object) -> str:
    """Convert a value to one line of text without characters that control a terminal or the writing direction.

    Parameters
    ----------
    value : object

    Returns
    -------
    str
        With U+FFFD in place of each such character.
    """
    return _UNPRINTABLE.sub("\ufffd", str(value))
