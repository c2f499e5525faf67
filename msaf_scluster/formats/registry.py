"""The table of file formats: each one's suffix, writer and readers.

Writers and readers are given by name and imported on first use, so that the command line starts without NumPy.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

from ..errors import InputError

FormatName = Literal[
    "jams", "lab", "audacity", "csv", "json", "beats", "mid", "rekordbox", "cue", "vtt",
    "png", "svg", "pdf", "wav", "html"
]  # fmt: skip
LabelKind = Literal["types", "functions"]

DEFAULT_AUDIO_NAME = "song.wav"
DEFAULT_BEATS_PER_BAR = 4  # Written for music without bars.


@dataclass(frozen=True)
class ExportOptions:
    """The arguments that every writer receives besides the structure and the file.

    Attributes
    ----------
    format : str
        Key of `FORMATS`.
    labels : {"types", "functions"}
        What a section is called in a format that has one label per section.
    explain : bool
        Whether an image shows the graph and its eigenvectors instead of the levels.
    reference : path or None
        Annotation file that the page shows beside the levels.
    directory : Path
        Directory of the output file. A cue sheet refers to the audio file relative to it.
    is_level_requested : bool
        Whether the caller chose the best level, so that the page opens on it.
    """

    format: FormatName
    labels: str = "types"
    explain: bool = False
    reference: str | os.PathLike[str] | None = None
    directory: Path = field(default_factory=Path)
    is_level_requested: bool = False


@dataclass(frozen=True)
class Format:
    """One file format. Functions are named as ``module:function``, relative to the package.

    Attributes
    ----------
    suffix : str
        File name suffix, with its dot.
    kind : {"text", "binary", "image"}
        Type of the content. Text is UTF-8.
    writer : str
        Function of ``(structure, binary_file, options)``.
    reader : str or None
        Function of ``(path, duration)`` that returns `Annotations`.
    beat_reader : str or None
        Function of ``(path)`` that returns a `BeatGrid` or None. By default, the beats come from `reader`.
    input_suffixes : tuple of str
        Further suffixes that are read as this format.
    """

    suffix: str
    kind: Literal["text", "binary", "image"]
    writer: str
    reader: str | None = None
    beat_reader: str | None = None
    input_suffixes: tuple[str, ...] = ()


_JAMS_READERS = ("formats.jams:read_jams", "formats.jams:read_beats")
_JSON_READERS = ("formats.structure_json:read_json", "formats.structure_json:read_beats")
_TABLE_READERS = ("formats.delimited:read_sections", "formats.delimited:read_beats")
FORMATS: dict[FormatName, Format] = {
    "jams": Format(".jams", "text", "formats.jams:write_jams", *_JAMS_READERS, (".jamz",)),
    "lab": Format(".lab", "text", "formats.delimited:write_lab", *_TABLE_READERS),
    "audacity": Format(".txt", "text", "formats.delimited:write_lab", *_TABLE_READERS),
    "csv": Format(".csv", "text", "formats.delimited:write_csv", *_TABLE_READERS),
    "json": Format(".json", "text", "formats.structure_json:write_json", *_JSON_READERS),
    "beats": Format(".beats", "text", "formats.delimited:write_beats", None, "formats.delimited:read_beats"),
    "mid": Format(".mid", "binary", "formats.midi:write_midi", "formats.midi:read_midi", None, (".midi",)),
    "rekordbox": Format(".xml", "text", "formats.rekordbox:write_rekordbox", "formats.rekordbox:read_rekordbox"),
    "cue": Format(".cue", "text", "formats.chapters:write_cue_sheet", "formats.chapters:read_cue_sheet"),
    "vtt": Format(".vtt", "text", "formats.chapters:write_webvtt", "formats.chapters:read_webvtt"),
    "png": Format(".png", "image", "plotting.structure_plots:write_image"),
    "svg": Format(".svg", "image", "plotting.structure_plots:write_image"),
    "pdf": Format(".pdf", "image", "plotting.structure_plots:write_image"),
    "wav": Format(".wav", "binary", "remix.render:write_click_track"),
    "html": Format(".html", "binary", "viewer:write_page"),
}
FORMAT_SUFFIXES = {name: format.suffix for name, format in FORMATS.items()}
TEXT_FORMATS = tuple(name for name, format in FORMATS.items() if format.kind == "text")
IMAGE_FORMATS = tuple(name for name, format in FORMATS.items() if format.kind == "image")
LABEL_KINDS: tuple[str, ...] = get_args(LabelKind)


def get_audio_name(title: str) -> str:
    """Get the file name by which an output refers to audio that has no path.

    Parameters
    ----------
    title : str
        `Structure.title`.

    Returns
    -------
    str
        `title`, or `DEFAULT_AUDIO_NAME` if it has no suffix, like that of standard input.
    """
    return title if Path(title).suffix else DEFAULT_AUDIO_NAME


def load_function(name: str) -> Callable[..., Any]:
    """Import a writer or reader.

    Parameters
    ----------
    name : str
        ``module:function``, as in `Format`.

    Returns
    -------
    callable
    """
    module_name, function_name = name.split(":")
    return getattr(import_module(f"..{module_name}", __package__), function_name)


def validate_format(name: str) -> FormatName:
    """Normalize the name of a format, or raise `InputError`.

    Parameters
    ----------
    name : str
        The name or the suffix, in any case, with or without a leading dot.

    Returns
    -------
    str
        Key of `FORMATS`.
    """
    text = str(name).lower().lstrip(".")
    format = next((key for key, suffix in FORMAT_SUFFIXES.items() if text in (key, suffix[1:])), None)
    if format is None:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {name!r}")
    return format


def find_format_by_suffix(path: Path) -> FormatName | None:
    """Find the format that is written under a path's suffix.

    Parameters
    ----------
    path : Path
        File name. The case of its suffix is ignored.

    Returns
    -------
    str or None
        Key of `FORMATS`, or None for an unknown suffix.
    """
    return next((name for name, suffix in FORMAT_SUFFIXES.items() if suffix == path.suffix.lower()), None)


def resolve_format(path: Path, name: str | None) -> FormatName:
    """Resolve the format of an output file, or raise `InputError`.

    Parameters
    ----------
    path : Path
        Output file, whose suffix gives the format by default.
    name : str or None
        Explicit format.

    Returns
    -------
    str
        Key of `FORMATS`.
    """
    format = validate_format(name) if name else find_format_by_suffix(path)
    if format is None:
        raise InputError(f"{path}: name a format, or end the file name in one of {', '.join(FORMAT_SUFFIXES.values())}")
    return format
