"""The result of an analysis, and its sections."""

from __future__ import annotations  # So that `inspect.signature` works without the imports for type checking.

import io
import math
import os
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO, Self

import numpy as np

from .audio.discovery import AudioFormat
from .audio.source import AudioInput, EncodedAudio, StoredAudio, resolve_source, store_source
from .errors import InputError
from .files import check_destination, prefix_errors_with_path, write_atomically
from .formats import registry
from .formats.reading import read_annotations
from .formats.registry import ExportOptions, FormatName, LabelKind
from .level import Level, make_missing_field_error
from .rhythm.tempo_map import (
    TempoSegment,
    compute_beat_positions,
    compute_beats_per_bar,
    compute_tempo,
    compute_tempo_map,
)
from .segmentation import nesting
from .segmentation.hierarchy import Hierarchy
from .settings import MAX_DURATION_SECONDS, LevelName
from .text_formatting import get_functions, sanitize_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .remix.route import Route

# Plotting and audio modules are imported where they are used: they take longer to load than a song takes to analyze.

SUMMARY_DECIMALS = 3  # Of the numbers in `to_dict`. Times are thus in whole milliseconds.


@dataclass(frozen=True)
class Section:
    """One section of a song. A field that is unknown is None.

    Attributes
    ----------
    start, end : float
        Seconds.
    label : str
        The section's type, such as "B". Sections of one type repeat each other.
    function : str or None
        One of `FUNCTIONS`.
    name : str
        The function, or else the label, with a number if it occurs more than once: "Intro", "Chorus 2". A phrase has
        the name of its section and its own label: "Chorus 2 (B1)".
    start_bar : int or None
        Number of the section's first bar, counted from 1 at the song's first downbeat.
    bar_count : int or None
        Number of bars that start in the section.
    tempo : float or None
        Beats per minute.
    confidence : float or None
        Probability that an annotator marks a boundary within 3 s of `start`.
    function_confidence : float or None
        Probability that `function` is right.
    """

    start: float
    end: float
    label: str
    function: str | None
    name: str
    start_bar: int | None
    bar_count: int | None
    tempo: float | None
    confidence: float | None
    function_confidence: float | None

    def to_dict(self) -> dict[str, Any]:
        """Convert to plain data.

        Returns
        -------
        dict
            The fields, with numbers rounded to three decimals.
        """
        return round_values(vars(self))


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Hierarchy):
    """A song's levels from coarse to fine, its beats, and the graph and embedding that the levels came from.

    Attributes
    ----------
    audio : Path, EncodedAudio, np.ndarray or None
        The file, its content or the samples that were analyzed. Every output that contains audio needs it.
    sr : int or None
        Sample rate in Hz, if `audio` is an array.
    saved_title : str
        The title in the file that the structure was loaded from.
    """

    audio: StoredAudio | None = None
    sr: int | None = None
    saved_title: str = ""

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, audio: AudioInput | None = None) -> Self:
        """Load a structure that was saved as .json.

        Parameters
        ----------
        path : path-like
            The .json file, of any format version.
        audio : path-like, bytes-like or binary file object, optional
            The recording, which is needed for every output that contains audio.

        Returns
        -------
        Structure
        """
        from .formats.structure_json import load_structure

        with prefix_errors_with_path(path):
            hierarchy, title = load_structure(Path(path))
        stored_audio = None if audio is None else store_source(resolve_source(audio))
        return cls(**vars(hierarchy), audio=stored_audio, saved_title=title)

    @property
    def title(self) -> str:
        """The name of the audio file, or "" if it is unknown."""
        file_name = self.audio.name if isinstance(self.audio, Path | EncodedAudio) else ""
        return sanitize_text(file_name or self.saved_title)

    @property
    def beats_per_bar(self) -> int | None:
        """The most common number of beats in a bar, or None if there are no bars."""
        return compute_beats_per_bar(self.beats, self.downbeats)

    @property
    def beat_positions(self) -> np.ndarray:
        """The (beat_count,) position of each beat in its bar: 1 on a downbeat, and 0 where there are no bars."""
        return compute_beat_positions(self.beats, self.downbeats)

    @property
    def tempo_map(self) -> tuple[TempoSegment, ...]:
        """The segments of constant tempo and metre, each with `start`, `tempo`, `beats_per_bar` and `beat_position`."""
        return compute_tempo_map(self.beats, self.downbeats)

    @property
    def sections(self) -> tuple[Section, ...]:
        """The sections of the best level, in time order."""
        level = self.best
        # A boundary may lie up to half a beat after its bar line.
        tolerance = 30 / self.tempo if self.tempo else 0.0
        bar_indices = np.searchsorted(self.downbeats, level.times - tolerance).tolist()
        beat_indices = np.searchsorted(self.beats, level.times).tolist()
        rows = zip(level.intervals.tolist(), level.names, get_functions(level), self._make_section_names(), strict=True)
        sections = []
        for index, ((start, end), label, function, name) in enumerate(rows):
            bar_count = bar_indices[index + 1] - bar_indices[index]
            section = Section(
                start=start,
                end=end,
                label=label,
                function=function or None,
                name=name,
                start_bar=bar_indices[index] + 1 if bar_count else None,
                bar_count=bar_count if len(self.downbeats) else None,
                tempo=compute_tempo(self.beats[beat_indices[index] : beat_indices[index + 1] + 1], start, end),
                confidence=_get_probability(level.start_probability, index),
                function_confidence=_get_probability(level.function_confidence, index) if function else None,
            )
            sections.append(section)
        return tuple(sections)

    def to_dict(self) -> dict[str, Any]:
        """Summarize the best level and the beats as plain data, ready for `json.dumps`.

        Returns
        -------
        dict
            With the keys duration, tempo, beats_per_bar, confidence, sections, beats and downbeats. Each section is a
            dict of the fields of `Section`. Numbers are rounded to three decimals, and unknown values are None.
        """
        summary = {
            "duration": self.duration,
            "tempo": self.tempo,
            "beats_per_bar": self.beats_per_bar,
            "confidence": self.expected_score,
            "sections": [section.to_dict() for section in self.sections],
            "beats": self.beats.tolist(),
            "downbeats": self.downbeats.tolist(),
        }
        return round_values(summary)

    def at_level(self, level: int | LevelName | None) -> Self:
        """Choose another level as the best one.

        Parameters
        ----------
        level : int, {"parts", "sections", "phrases"} or None
            A name, or an index into `levels`. None keeps the best level.

        Returns
        -------
        Structure
            It shares its arrays with this one.
        """
        return self if level is None else replace(self, best_index=self.resolve_level_index(level))

    def with_sections(self, sections: Level | str | os.PathLike[str]) -> Self:
        """Replace the sections by those of an annotation, such as a corrected .lab or JAMS file.

        Parameters
        ----------
        sections : Level or path-like
            The new best level. A JAMS or JSON file that this package wrote also replaces the other levels. Otherwise
            they change as far as necessary to stay nested.

        Returns
        -------
        Structure
        """
        if isinstance(sections, Level):
            return nesting.apply_correction(self, nesting.normalize_annotation(sections, self))
        annotations = read_annotations(sections, duration=self.duration)
        with prefix_errors_with_path(sections):
            layer = annotations.get_main_layer()
            structure = self
            if annotations.named_levels and annotations.best_depth is not None:
                levels = annotations.get_hierarchy(layer.annotator)
                structure = nesting.restore_levels(self, levels, annotations.best_depth, annotations.named_levels)
            add_functions = not layer.has_explicit_functions
            level = nesting.normalize_annotation(layer.level, structure, add_functions=add_functions)
            return nesting.apply_correction(structure, level)

    def highlight(self, seconds: float = 30.0) -> tuple[float, float]:
        """Find the best excerpt of a given length: normally the strongest chorus, from its bar line.

        Parameters
        ----------
        seconds : float
            Length of the excerpt.

        Returns
        -------
        start, end : float
            Seconds.
        """
        from .remix.highlight import find_highlight

        return find_highlight(self, validate_seconds("seconds", seconds))

    def save(
        self,
        path: str | os.PathLike[str] | IO[bytes] | IO[str],
        format: FormatName | None = None,
        *,
        level: int | LevelName | None = None,
        labels: LabelKind = "types",
        explain: bool = False,
        reference: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the structure in one of the formats of docs/formats.md. After an error, nothing has been written.

        Parameters
        ----------
        path : path-like or file object
            The destination. An open file needs `format`, and stays open. It may be in text mode for a text format.
        format : str, optional
            jams, lab, audacity, csv, json, beats, mid, rekordbox, cue, vtt, png, svg, pdf, wav or html. By default,
            that of the suffix of `path`.
        level : int or {"parts", "sections", "phrases"}, optional
            The level to treat as the best one.
        labels : {"types", "functions"}
            Whether a format with one label per section holds letters, or verse, chorus and so on.
        explain : bool
            In an image, show the graph, its eigenvectors and its reconstructions instead of the levels.
        reference : path-like, optional
            In html, show the sections of this annotation as well.
        overwrite : bool
            Replace an existing recording, unless it is an input. By default, the only audio that is replaced is an
            unmodified output of the same song.
        """
        structure = self.at_level(level)
        make_options = partial(
            ExportOptions, labels=labels, explain=explain, reference=reference, is_level_requested=level is not None
        )
        if not isinstance(path, str | os.PathLike):
            if not hasattr(path, "write") or (isinstance(path, io.IOBase) and (path.closed or not path.writable())):
                raise InputError(f"path must be a path or a writable file object, not {path!r:.60}")
            if format is None:
                raise InputError(f"an open file needs format=, which is one of {', '.join(registry.FORMATS)}")
            structure._save_to_stream(path, make_options(registry.validate_format(format)))
            return
        path = Path(path)
        options = make_options(registry.resolve_format(path, format), directory=path.parent)
        with prefix_errors_with_path(path):
            structure._validate_export(options)
        check_destination(path, [self.audio, reference, self.settings.model], overwrite=overwrite)
        with write_atomically(path) as file:
            structure._write_format(file, options)

    def cut(
        self,
        output_directory: str | os.PathLike[str],
        format: AudioFormat = "wav",
        *,
        level: int | LevelName | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write each section as a numbered audio file, with the sample rate and channels of the source.

        Parameters
        ----------
        output_directory : path-like
            Created if necessary.
        format : {"wav", "flac", "aiff", "mp3", "ogg"}
            Audio format of the clips.
        level : int or {"parts", "sections", "phrases"}, optional
            The level to cut. By default, the best one.
        overwrite : bool
            Replace recordings and the clips of another song.

        Returns
        -------
        list of Path
            The clips in time order. Together they hold the whole song.
        """
        from .remix import render

        return render.save_clips(self.at_level(level), Path(output_directory), format, overwrite=overwrite)

    def save_highlight(
        self,
        path: str | os.PathLike[str],
        seconds: float = 30.0,
        *,
        format: AudioFormat | None = None,
        overwrite: bool = False,
    ) -> tuple[float, float]:
        """Write the `highlight` as an audio file with short fades.

        Parameters
        ----------
        path : path-like
            Output file.
        seconds : float
            Length of the excerpt.
        format : {"wav", "flac", "aiff", "mp3", "ogg"}, optional
            By default, that of the suffix of `path`.
        overwrite : bool
            Replace an existing recording, as in `save`.

        Returns
        -------
        start, end : float
            The excerpt's position in the song, in seconds.
        """
        from .remix import render

        interval = self.highlight(seconds)
        render.save_excerpt(self, Path(path), interval, format, overwrite=overwrite)
        return interval

    def remix(
        self,
        path: str | os.PathLike[str],
        length: float,
        *,
        format: AudioFormat | None = None,
        overwrite: bool = False,
    ) -> Route:
        """Write the song, shortened or extended by jumps between its repeats.

        Parameters
        ----------
        path : path-like
            Output file.
        length : float
            Target duration in seconds, which is met within 2 s.
        format : {"wav", "flac", "aiff", "mp3", "ogg"}, optional
            By default, that of the suffix of `path`.
        overwrite : bool
            Replace an existing recording, as in `save`.

        Returns
        -------
        Route
            The `passages` that were played, and whether the remix `fades` out because no route reaches the end.
        """
        from .remix import render

        length = validate_seconds("length", length, MAX_DURATION_SECONDS)
        return render.save_remix(self, Path(path), length, format, overwrite=overwrite)

    def plot(self, *, explain: bool = False, ax: Axes | None = None) -> Figure:
        """Draw the levels over time.

        Parameters
        ----------
        explain : bool
            Draw the graph, its eigenvectors and its reconstructions instead. They need a figure of their own.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, with x in seconds. By default, a new pyplot figure is created.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of `ax`.
        """
        from matplotlib.axes import Axes

        from .plotting.structure_plots import draw_levels_on_axes, draw_structure

        if ax is None:
            from matplotlib import pyplot

            figure = pyplot.figure()
            draw_structure(figure, self, explain=explain)
            return figure
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
        if explain:
            raise InputError("explain=True draws several panels on a new figure, so ax must be None")
        draw_levels_on_axes(ax, self)
        return ax.figure.figure

    def _repr_png_(self) -> bytes:
        """Render the levels for a notebook."""
        file = io.BytesIO()
        self.save(file, "png")
        return file.getvalue()

    def _make_section_names(self) -> list[str]:
        """Compute `Section.name` for each section of the best level."""
        level = self.best
        if self.best_index <= self.sections_index:
            return _make_numbered_names(level)
        parent_level = self.levels[self.sections_index]
        parent_names = _make_numbered_names(parent_level)
        parents = parent_level.find_section_indices(level.times[:-1])
        child_counts = np.bincount(parents)
        return [
            f"{parent_names[parent]} ({label})" if child_counts[parent] > 1 else parent_names[parent]
            for parent, label in zip(parents, level.names, strict=True)
        ]

    def _validate_export(self, options: ExportOptions) -> None:
        """Raise `InputError` if the options do not fit the format or this structure."""
        if options.explain and options.format not in registry.IMAGE_FORMATS:
            image_formats = ", ".join(registry.IMAGE_FORMATS)
            raise InputError(f"explain needs one of the formats {image_formats}, not {options.format}")
        if options.reference is not None and options.format != "html":
            raise InputError(f"a reference can be shown only in the format html, not {options.format}")
        if options.labels not in registry.LABEL_KINDS:
            raise InputError(f"labels must be {' or '.join(map(repr, registry.LABEL_KINDS))}, not {options.labels!r}")
        if options.labels == "functions" and self.best.function_indices is None:
            raise make_missing_field_error("functions")

    def _save_to_stream(self, stream: IO[Any], options: ExportOptions) -> None:
        """Render a format in memory, and then write it to an open file in text or binary mode."""
        self._validate_export(options)
        is_text_mode = getattr(stream, "encoding", None) is not None or isinstance(stream, io.TextIOBase)
        if is_text_mode and options.format not in (*registry.TEXT_FORMATS, "html"):
            raise InputError(f"format={options.format!r} is binary, so the file must be opened with mode 'wb'")
        buffer = io.BytesIO()
        self._write_format(buffer, options)
        stream.write(buffer.getvalue().decode() if is_text_mode else buffer.getvalue())

    def _write_format(self, file: BinaryIO, options: ExportOptions) -> None:
        """Call the writer of `options.format`."""
        registry.load_function(registry.FORMATS[options.format].writer)(self, file, options)

    def _get_audio(self) -> StoredAudio:
        """Get `audio`, or raise `InputError` if there is none."""
        if self.audio is None:
            raise InputError("this output needs the recording, and the structure has no audio")
        return self.audio


def _make_numbered_names(level: Level) -> list[str]:
    """Name each section by its function or else its label, with a number where the name occurs more than once."""
    names = [function.capitalize() or label for function, label in zip(get_functions(level), level.names, strict=True)]
    totals = Counter(names)
    counts: Counter[str] = Counter()
    numbered_names = []
    for name in names:
        counts[name] += 1
        numbered_names.append(f"{name} {counts[name]}" if totals[name] > 1 else name)
    return numbered_names


def _get_probability(probabilities: np.ndarray | None, index: int) -> float | None:
    """Get one element as a float, or None if it is NaN or there is no array."""
    return None if probabilities is None or np.isnan(probabilities[index]) else float(probabilities[index])


def round_values(value: Any) -> Any:
    """Round the floats in `value`, which may be nested lists and dicts, to `SUMMARY_DECIMALS`."""
    if isinstance(value, dict):
        return {key: round_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(round_values, value))
    return round(float(value), SUMMARY_DECIMALS) if isinstance(value, float | np.floating) else value


def validate_seconds(name: str, seconds: object, maximum: float = math.inf) -> float:
    """Return the parameter `name` as a float, or raise `InputError` unless it is over 0 and at most `maximum`."""
    if isinstance(seconds, bool) or not (isinstance(seconds, Real) and 0 < float(seconds) <= maximum):
        limit = f" and up to {maximum:g}" if maximum < math.inf else ""
        raise InputError(f"{name} must be a number of seconds over 0{limit}, not {seconds!r:.60}")
    return float(seconds)
