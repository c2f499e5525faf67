"""Colors of section types, shared by the terminal, the plots and the page.

Colors are computed in Oklab (Ottosson, 2020), where distance is perceived difference, as lightness, chroma and hue.
"""

import numpy as np

from .level import SILENCE_INDEX, Level
from .segmentation.hierarchy import Hierarchy

TEXT_COLOR = "#15181e"  # Readable on every section color.
NEUTRAL_COLOR = "#c3c7cf"  # Of a level with one type.
SILENCE_COLOR = "#e4e7ec"

# Lightness, chroma and hue in degrees of blue, orange, green, red, violet, yellow, cyan, pink, olive and indigo.
_PALETTE = (
    (0.72, 0.13, 250), (0.79, 0.14, 65), (0.75, 0.14, 155), (0.70, 0.16, 20), (0.72, 0.14, 305),
    (0.88, 0.14, 102), (0.81, 0.11, 200), (0.83, 0.10, 350), (0.67, 0.12, 115), (0.84, 0.08, 280),
)  # fmt: skip
_MIN_TYPE_SECONDS = 5.0  # A shorter type, such as an opening silence, gets its color after the others.
_GOLDEN_ANGLE_DEGREES = 137.5  # Between the hues of types beyond the palette, so that none repeats.
_MIN_LIGHTNESS = 0.63  # Of the shades of subsections.
_MAX_LIGHTNESS = 0.91
_MAX_DARKENING = 0.1  # Relative to the base color. Darker orange and yellow look brown.
_HUE_SHIFTS_DEGREES = (0, -12, 12)  # Small enough that a shade is recognized as its base color.
_OKLAB_TO_LMS = np.array([[1, 0.39634, 0.21580], [1, -0.10556, -0.06385], [1, -0.08948, -1.29149]])
_LMS_TO_RGB = np.array([[4.07674, -3.30771, 0.23097], [-1.26844, 2.60976, -0.34132], [-0.0042, -0.70342, 1.70761]])


def assign_section_colors(hierarchy: Hierarchy) -> list[list[str]]:
    """Assign a color to each type of each level.

    The types of the best level get distinct hues, which propagate to the other levels. A type keeps its color from one
    level to the next, and a type that splits off takes another shade of its parent's hue.

    Parameters
    ----------
    hierarchy : Hierarchy

    Returns
    -------
    list of list of str
        ``colors[level_index][label]``, as ``#rrggbb``.
    """
    levels = hierarchy.levels
    anchor = next((i for i in range(hierarchy.best_index, len(levels)) if levels[i].types > 1), hierarchy.best_index)
    # Each row holds a type's color, followed by its base color, which is that of its ancestor in the anchor level.
    rows = {anchor: np.tile([_get_palette_color(rank) for rank in _rank_types(levels[anchor])], 2)}
    for index in (*range(anchor + 1, len(levels)), *reversed(range(anchor))):
        source = index - 1 if index > anchor else index + 1
        rows[index] = _propagate_colors(rows[source], _compute_type_overlap(levels[source], levels[index]))
    return [_format_level_colors(rows[index], level) for index, level in enumerate(levels)]


def generate_type_colors(count: int) -> list[str]:
    """Generate distinct colors, in the order in which types get them.

    Parameters
    ----------
    count : int
        Number of colors.

    Returns
    -------
    list of str
        As ``#rrggbb``.
    """
    return _convert_to_hex(np.array([_get_palette_color(rank) for rank in range(count)]).reshape(-1, 3))


def _format_level_colors(rows: np.ndarray, level: Level) -> list[str]:
    """Convert (type_count, 6) colors to text, with grey for a level's only type and for a type that is all silence."""
    if level.types == 1:
        return [NEUTRAL_COLOR]
    colors = _convert_to_hex(rows)
    if level.function_indices is None:
        return colors
    non_silent_labels = set(level.labels[level.function_indices != SILENCE_INDEX].tolist())
    return [color if label in non_silent_labels else SILENCE_COLOR for label, color in enumerate(colors)]


def _rank_types(level: Level) -> np.ndarray:
    """Compute each type's (type_count,) palette index: in order of appearance, but short types last."""
    is_short = np.bincount(level.labels, np.diff(level.times)) < _MIN_TYPE_SECONDS
    return np.argsort(is_short, kind="stable").argsort()


def _get_palette_color(rank: int) -> tuple[float, float, float]:
    """Get the lightness, chroma and hue of a palette index of any size."""
    return _PALETTE[rank] if rank < len(_PALETTE) else (0.68 + 0.08 * (rank % 3), 0.12, rank * _GOLDEN_ANGLE_DEGREES)


def _compute_type_overlap(first: Level, second: Level) -> np.ndarray:
    """Compute the (first.types, second.types) seconds that each pair of types shares."""
    times = np.union1d(first.times, second.times)
    labels = tuple(level.labels[level.find_section_indices(times[:-1])] for level in (first, second))
    seconds = np.zeros((first.types, second.types))
    np.add.at(seconds, labels, np.diff(times))
    return seconds


def _propagate_colors(parent_rows: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Compute the (child_count, 6) colors of a level from those of its neighbor and their overlap in seconds.

    The longest child of each parent keeps its color. Each other takes the shade that is farthest from those in use.
    """
    parents = overlap.argmax(axis=0)
    longest_first = np.argsort(-overlap.max(axis=0), kind="stable")
    longest_children = longest_first[np.unique(parents[longest_first], return_index=True)[1]]
    is_assigned = np.isin(np.arange(len(parents)), longest_children)
    rows = parent_rows[parents]
    for label in np.flatnonzero(~is_assigned):
        base = rows[label, 3:]
        lightness, chroma, hue = base
        steps = np.linspace(max(_MIN_LIGHTNESS, lightness - _MAX_DARKENING), _MAX_LIGHTNESS, 9)
        shades = np.array([(step, chroma, hue + shift) for shift in _HUE_SHIFTS_DEGREES for step in steps])
        shades[:, 1] *= np.minimum(1, (1.04 - shades[:, 0]) / (1.04 - lightness))  # Keeps light shades within sRGB.
        used = rows[is_assigned & (rows[:, 3:] == base).all(axis=1)]
        distances = np.linalg.norm(_convert_to_oklab(shades)[:, None] - _convert_to_oklab(used), axis=2)
        rows[label, :3] = shades[distances.min(axis=1).argmax()]
        is_assigned[label] = True
    return rows


def _convert_to_oklab(rows: np.ndarray) -> np.ndarray:
    """Convert rows that start with lightness, chroma and hue to (n, 3) Cartesian coordinates."""
    hue = np.radians(rows[:, 2])
    return np.column_stack([rows[:, 0], rows[:, 1] * np.cos(hue), rows[:, 1] * np.sin(hue)])


def _convert_to_hex(rows: np.ndarray) -> list[str]:
    """Convert rows that start with lightness, chroma and hue to ``#rrggbb``."""
    linear = np.clip((_convert_to_oklab(rows) @ _OKLAB_TO_LMS.T) ** 3 @ _LMS_TO_RGB.T, 0, 1)
    srgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return ["#" + row.tobytes().hex() for row in np.round(255 * srgb).astype(np.uint8)]
