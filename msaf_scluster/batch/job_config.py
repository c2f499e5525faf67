"""What a command does to each song: how it gets the structure, and which results it writes."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, cast

from ..errors import InputError
from ..files import check_destination, compute_digest, prefix_errors_with_path
from ..formats.registry import FORMAT_SUFFIXES, FormatName, LabelKind
from ..rhythm.constraints import RhythmConstraints, TempoOption
from ..settings import DEFAULT_SETTINGS, LevelName, Settings, validate_duration
from ..version import __version__
from .workers import Job, run_jobs

if TYPE_CHECKING:
    from ..audio.source import EncodedAudio
    from ..structure import Structure

STANDARD_INPUT = Path("-")
STANDARD_INPUT_NAME = "stdin"  # In titles, messages and the names of outputs.
STANDARD_INPUT_DEVICE = Path("/dev/stdin")  # Resolves to the file that the shell redirected, if any.
ANNOTATION_SUFFIXES = (".jams", ".jamz", ".lab", ".txt", ".csv", ".json")
PACKAGE_DIRECTORY = Path(__file__).parents[1]

# Given a song's name, returns a context manager that yields the `progress` callback for `analyze`.
type ProgressDisplay = Callable[[str], AbstractContextManager[Callable[[float, float | None], None] | None]]


class ResultWriter(Protocol):
    """A kind of result. It must be hashable. Its repr is stored in the resume key, so it must list every option."""

    @property
    def suffix(self) -> str:
        """The text that follows the song's stem in the result's name."""

    def write(self, structure: Structure, path: Path) -> None:
        """Create a file or a directory at `path`, which is unused and has no extension."""


@dataclass(frozen=True)
class Export:
    """A `ResultWriter` for one of the formats of `Structure.save`, whose parameters the attributes are."""

    format: FormatName
    explain: bool = False
    labels: LabelKind = "types"

    @property
    def suffix(self) -> str:
        """The format's extension, after ".explain" for an explanation."""
        return (".explain" if self.explain else "") + FORMAT_SUFFIXES[self.format]

    def write(self, structure: Structure, path: Path, *, overwrite: bool = False) -> None:
        """Save `structure` at `path`. `overwrite` is as for `Structure.save`."""
        structure.save(path, self.format, explain=self.explain, labels=self.labels, overwrite=overwrite)


@dataclass(frozen=True)
class JobConfig:
    """How and where to get a song's structure. The values are validated once, before any song is read.

    Attributes
    ----------
    settings : Settings
        The settings of the analysis.
    level : int, str or None
        Index or name of the level to report.
    beats : Path or None
        A file of beat times, and optionally bar positions, to use instead of beat tracking.
    sections : Path or None
        An annotation that replaces the estimated sections, or a saved .json that replaces the whole analysis.
    tempo, beats_per_bar
        As for `analyze`.
    jobs, scheduler
        As for `tabulate`.
    progress_display : callable or None
        Shows the progress of an analysis.
    """

    settings: Settings
    level: int | LevelName | None = None
    beats: Path | None = None
    sections: Path | None = None
    tempo: TempoOption = None
    beats_per_bar: int | None = None
    jobs: int | None = None
    scheduler: str | None = None
    progress_display: ProgressDisplay | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # Absolute, because a worker process may have another working directory.
        object.__setattr__(self, "beats", self.beats and self.beats.absolute())
        object.__setattr__(self, "sections", self.sections and self.sections.absolute())
        RhythmConstraints.from_options(self.tempo, self.beats_per_bar)
        if self.beats and self.tempo is not None:
            raise InputError("--tempo cannot be combined with --beats, whose times already determine the tempo")
        if self.level is not None and not self.sections:  # A saved structure has its own levels.
            self.settings.validate_level(self.level, key="--level")

    @property
    def input_paths(self) -> list[Path]:
        """The files that are read besides the song. No result may replace them."""
        redirected_input = STANDARD_INPUT_DEVICE if STANDARD_INPUT_DEVICE.is_file() else None
        return [Path(path) for path in (self.settings.model, self.beats, self.sections, redirected_input) if path]

    def disable_progress(self) -> Self:
        """Return a copy for worker processes, which must not draw on the terminal."""
        return replace(self, progress_display=None)

    def run_jobs[Result](
        self, jobs: Sequence[Job[Result]], *, ordered: bool = False
    ) -> Iterator[tuple[int, Result | InputError]]:
        """Call `workers.run_jobs` with the processes or the cluster of this configuration."""
        return run_jobs(jobs, processes=self.jobs, scheduler=self.scheduler, ordered=ordered)

    def resolve_song(self, song: Path) -> Path | EncodedAudio:
        """Return `song` itself or, for `STANDARD_INPUT`, its content, which is read only once."""
        return self._standard_input if song == STANDARD_INPUT else song

    def check_output(self, song: Path, path: Path, *, overwrite: bool) -> None:
        """Apply `files.check_destination` to an output `path`, with `song` and `input_paths` as the inputs."""
        check_destination(path, [self.resolve_song(song), *self.input_paths], overwrite=overwrite)

    def get_structure(self, song: Path) -> Structure:
        """Analyze or load a song.

        Parameters
        ----------
        song : Path
            A recording, `STANDARD_INPUT`, or a saved .json, which gives a structure without audio.

        Returns
        -------
        Structure
            With `level` as its best level.
        """
        # Imported here, so that a process that only dispatches jobs does not load NumPy.
        from ..formats.structure_json import is_structure_file

        if song.suffix.lower() == ".json" and is_structure_file(song):
            structure = self._load_structure(song, None)
            if self.sections:
                structure = structure.with_sections(self.sections)
        elif self.sections and is_structure_file(self.sections):
            structure = self._load_structure(self.sections, song)
        else:
            structure = self._analyze_song(song)
        return structure.at_level(self.level)

    def compute_fingerprint(self) -> str:
        """Return a text that changes with every setting, input file, model or version that could change a result."""
        paths = {"model": self.settings.model, "beats": self.beats, "sections": self.sections}
        digests = {name: path and compute_digest(path) for name, path in paths.items()}
        # An installation from git can have new models under the same version.
        bundled_models = [compute_digest(path)[:16] for path in sorted(PACKAGE_DIRECTORY.rglob("*.npz"))]
        rhythm = RhythmConstraints.from_options(self.tempo, self.beats_per_bar)
        values = {"version": __version__, "bundled_models": bundled_models, "level": self.level}
        return json.dumps(values | self.settings.to_dict() | vars(rhythm) | digests)

    @cached_property
    def _standard_input(self) -> EncodedAudio:
        from ..audio.source import EncodedAudio, resolve_source

        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("-: standard input must be a pipe or a file that holds a recording, not a terminal")
        return replace(cast(EncodedAudio, resolve_source(sys.stdin.buffer)), name=STANDARD_INPUT_NAME)

    def _analyze_song(self, song: Path) -> Structure:
        from ..api import analyze, validate_times
        from ..formats.reading import read_beat_grid, read_reference

        beats = None
        downbeats = None
        if self.beats:
            grid = read_beat_grid(self.beats)
            with prefix_errors_with_path(self.beats):
                beats = validate_times("beats", grid.times)
            downbeats = grid.downbeats
        if self.sections:
            read_reference(self.sections)  # Report its errors before the analysis.
        try:
            source = self.resolve_song(song)
            with self.progress_display(song.name) if self.progress_display else nullcontext() as progress:
                structure = analyze(
                    source,
                    beats=beats,
                    downbeats=downbeats,
                    tempo=self.tempo,
                    beats_per_bar=self.beats_per_bar,
                    progress=progress,
                    **self.settings.to_dict(),
                )
        except InputError as error:
            if song.suffix.lower() in ANNOTATION_SUFFIXES and song.is_file():
                raise InputError(f"{error}. To use an annotation, name the song and add --sections {song}") from None
            raise
        return structure.with_sections(self.sections) if self.sections else structure

    def _load_structure(self, structure_path: Path, song: Path | None) -> Structure:
        from ..audio.decode import measure_packet_duration
        from ..structure import Structure

        unused = [name for name, value in asdict(self.settings).items() if value != getattr(DEFAULT_SETTINGS, name)]
        unused += [name for name in ("beats", "tempo", "beats_per_bar") if getattr(self, name) is not None]
        if unused:
            option = format_option_name(unused[0])
            raise InputError(f"{structure_path}: replaces the analysis, so {option} would have no effect")
        if song is None:
            return Structure.load(structure_path)
        source = self.resolve_song(song)
        structure = Structure.load(structure_path, audio=source)
        validate_duration(measure_packet_duration(source), structure.duration, song)
        return structure


def format_option_name(name: str) -> str:
    """Return the command-line option for a setting, such as "--beats-per-bar" for "beats_per_bar"."""
    return "--" + name.replace("_", "-")
