"""``msaf-scluster cut`` and ``msaf-scluster remix``: the commands that write a song's audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from click import FloatRange, argument, command, option

from ..audio.discovery import AUDIO_FORMATS, AUDIO_SUFFIXES, AudioFormat, resolve_audio_format, validate_audio_format
from ..batch.job_config import JobConfig
from ..errors import InputError
from ..text_formatting import format_count, format_position, format_time, sanitize_text
from . import options
from .reporting import print_status
from .segment import is_batch_input, write_directory

if TYPE_CHECKING:
    from ..level import Level
    from ..remix.route import Route
    from ..structure import Structure

FORMAT_NAMES = ", ".join(AUDIO_FORMATS)
POSITIVE_SECONDS = FloatRange(0, min_open=True)


@dataclass(frozen=True)
class Clips:
    """The `ResultWriter` for a directory of a song's sections. Its repr is part of the stored resume key."""

    format: AudioFormat
    suffix: str = ""

    def write(self, structure: Structure, path: Path) -> None:
        """Write the clips of `structure` into the new directory `path`."""
        structure.cut(path, self.format)


@dataclass(frozen=True)
class Highlight:
    """The `ResultWriter` for a song's highlight of `seconds`. Its repr is part of the stored resume key."""

    format: AudioFormat
    seconds: float

    @property
    def suffix(self) -> str:
        """The text that follows the song's name in the file name."""
        return f".highlight.{self.format}"

    def write(self, structure: Structure, path: Path) -> None:
        """Write the highlight of `structure` to the new file `path`."""
        structure.save_highlight(path, self.seconds, format=self.format)


@command()
@argument("audio", nargs=-1, required=True, type=options.parse_path)
@option(
    "--output",
    "-o",
    required=True,
    type=options.parse_path,
    metavar="PATH",
    help="A directory, or the file for one highlight.",
)
@option("--format", "-f", metavar="NAME", help=f"{FORMAT_NAMES}. By default wav, or the file's extension.")
@option(
    "--highlight",
    type=POSITIVE_SECONDS,
    metavar="SECONDS",
    help="Write the best excerpt of this length instead, with short fades.",
)
@options.force_option
@options.add_analysis_options
@options.jobs_option
@options.scheduler_option
def cut(
    audio: Sequence[Path],
    output: Path,
    format: str | None,
    highlight: float | None,
    overwrite: bool,
    job_config: JobConfig,
) -> None:
    """Save each section, or a preview, as an audio file.

    \b
    msaf-scluster cut song.mp3 -o clips/
    msaf-scluster cut song.mp3 --highlight 30 -o preview.mp3
    msaf-scluster cut music/ -o clips/ -f flac

    The clips have the song's sample rate and channels, and add up to it. AUDIO can be - for standard input.
    """
    if output == Path("-"):
        raise InputError("-o -: audio is not written to standard output; name a directory or a file")
    if output.suffix.lower() in AUDIO_SUFFIXES and not output.is_dir():
        if highlight is None or is_batch_input(audio):
            raise InputError(f"{output}: -o must name a directory, unless it is for the --highlight of one song")
        audio_format = resolve_audio_format(output, format)
        job_config.check_output(audio[0], output, overwrite=overwrite)
        structure = job_config.get_structure(audio[0])
        start, end = structure.save_highlight(output, highlight, format=audio_format, overwrite=overwrite)
        print_status(f"Wrote {output}, from {format_time(start, 2)} to {format_time(end, 2)}")
        return
    audio_format = validate_audio_format(format or "wav")
    if highlight is not None or is_batch_input(audio):
        writer = Clips(audio_format) if highlight is None else Highlight(audio_format, highlight)
        write_directory(audio, output, [writer], job_config, overwrite=overwrite)
        return
    clip_paths = job_config.get_structure(audio[0]).cut(output, audio_format, overwrite=overwrite)
    print("\n".join(map(sanitize_text, clip_paths)))
    print_status(f"Wrote {format_count(len(clip_paths), 'clip')}")


@command()
@argument("audio", type=options.parse_path)
@option("--length", required=True, type=POSITIVE_SECONDS, metavar="SECONDS", help="Length of the remix, within 2 s.")
@option("--output", "-o", required=True, type=options.parse_path, metavar="FILE", help=f"{FORMAT_NAMES}.")
@options.force_option
@options.add_analysis_options
def remix(audio: Path, length: float, output: Path, overwrite: bool, job_config: JobConfig) -> None:
    """Shorten or extend a song by jumps between its repeats.

    \b
    msaf-scluster remix song.mp3 --length 90 -o short.wav

    It keeps the song's start and ending, jumps on downbeats, and prints each jump. AUDIO can be - for standard input.
    """
    audio_format = resolve_audio_format(output, None)
    job_config.check_output(audio, output, overwrite=overwrite)
    structure = job_config.get_structure(audio)
    route = structure.remix(output, length, format=audio_format, overwrite=overwrite)
    _print_route(route, structure.best)
    print_status(f"Wrote {output}, {route.duration:.1f} s with {format_count(len(route.passages) - 1, 'jump')}")


def _print_route(route: Route, sections: Level) -> None:
    """Print one line per jump: its time in the remix, and its source and destination in the song."""
    elapsed = 0.0
    for (start, stop), (next_start, _) in pairwise(route.passages):
        elapsed += stop - start
        direction = "skips" if next_start > stop else "goes back"
        source = format_position(sections, stop)
        destination = format_position(sections, next_start)
        print(f"{format_time(elapsed, 2)}  {direction} from {source} to {destination}")
    if route.fades:
        end = format_position(sections, route.passages[-1, 1])
        print(f"{format_time(route.duration, 2)}  fades out at {end}, since no route of this length reaches the ending")
