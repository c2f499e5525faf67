"""``msaf-scluster view``: the interactive page."""

import webbrowser
from pathlib import Path

from click import argument, command, option

from ..batch.job_config import JobConfig
from ..errors import InputError
from ..files import check_destination, compute_source_id
from ..formats import registry
from . import options
from .reporting import print_status


@command()
@argument("audio", type=options.parse_path)
@option("--output", "-o", type=options.parse_path, metavar="FILE", help="Write the page here instead of opening it.")
@option(
    "--reference", type=options.parse_path, metavar="FILE", help="Also show this annotation: JAMS, .lab or Audacity."
)
@options.force_option
@options.add_analysis_options
def view(audio: Path, output: Path | None, reference: Path | None, overwrite: bool, job_config: JobConfig) -> None:
    """Explore, play and correct a song's structure in the browser.

    The page is one file that contains the audio, and needs no server or network. Without --output it is kept in the
    user's cache directory.
    """
    song = job_config.resolve_song(audio)
    if output:
        check_destination(output, [song, reference, *job_config.input_paths], overwrite=overwrite)
        if registry.find_format_by_suffix(output) not in (None, "html"):
            raise InputError(f"{output}: view writes a page, so the name should end in .html; segment writes the rest")
    if reference:
        from ..formats.reading import read_reference

        read_reference(reference)  # Report an invalid file before the analysis.
    structure = job_config.get_structure(audio)
    if structure.audio is None:
        raise InputError(f"{audio}: holds no sound for the page: name the song, and add --sections {audio}")
    if output:
        structure.save(output, "html", level=job_config.level, reference=reference, overwrite=overwrite)
        print_status(f"Wrote {output}")
        return
    from ..viewer.page_cache import reserve_cached_page

    with reserve_cached_page(compute_source_id(song)) as page_path:
        structure.save(page_path, "html", level=job_config.level, reference=reference, overwrite=True)
    is_opened = webbrowser.open(page_path.as_uri())
    print_status(f"Opened {page_path}" if is_opened else f"No browser was found. Open {page_path} manually.")
