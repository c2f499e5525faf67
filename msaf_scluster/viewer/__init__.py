"""The interactive page: one HTML file that contains a song's levels, its repetition graph and its audio."""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from ..audio.source import AudioSource
from ..files import prefix_errors_with_path
from ..formats.reading import read_annotations
from ..formats.registry import ExportOptions
from ..level import Level
from ..remix import jumps
from ..text_formatting import sanitize_text
from .audio_encoding import encode_audio
from .song_data import build_song_data

if TYPE_CHECKING:
    from ..structure import Structure

WEB_DIRECTORY = Path(__file__).with_name("web")
STYLE_SHEETS = ("theme.css", "layout.css")


def write_page(structure: Structure, file: BinaryIO, options: ExportOptions) -> None:
    """Write the format "html".

    Parameters
    ----------
    structure : Structure
        The analysis, with its audio.
    file : binary file
        The destination.
    options : ExportOptions
        `reference` and `is_level_requested` are used.
    """
    references = {}
    if options.reference is not None:
        annotations = read_annotations(options.reference, duration=structure.duration)
        with prefix_errors_with_path(options.reference):
            references = annotations.describe_layers(sanitize_text(Path(options.reference).name))
    html = render_page(
        structure,
        structure._get_audio(),
        sr=structure.sr,
        title=structure.title,
        references=references,
        is_level_requested=options.is_level_requested,
    )
    file.write(html)


def render_page(
    structure: Structure,
    audio: AudioSource,
    *,
    sr: int | None = None,
    title: str = "",
    references: Mapping[str, Level] | None = None,
    is_level_requested: bool = False,
) -> bytes:
    """Render the interactive page of a song.

    Parameters
    ----------
    structure : Structure
        The analysis to show.
    audio : AudioSource
        The recording that `structure` describes.
    sr : int, optional
        Sample rate in Hz, if `audio` is an array.
    title : str
        The page's heading, and the stem of its downloads.
    references : mapping of str to Level, optional
        Annotations by title. The page shows one at a time, initially the first.
    is_level_requested : bool
        Open at the best level even if the browser has stored another. Implied if that level is not the sections.

    Returns
    -------
    bytes
        The HTML document in UTF-8.
    """
    encoded_audio = encode_audio(audio, sr, structure.duration)
    jukebox = jumps.build_jukebox(structure, audio, sr)
    song_data = build_song_data(structure, encoded_audio, jukebox, references or {})
    song_data["title"] = title
    song_data["isLevelRequested"] = is_level_requested or bool(structure.best_index != structure.sections_index)
    return _build_document(song_data, encoded_audio.chunks)


def _build_document(song_data: dict[str, Any], audio_chunks: Iterable[bytes]) -> bytes:
    """Inline the style sheets, scripts, `song_data` and base64 `audio_chunks` into the template, as UTF-8."""
    head_elements = [
        *(f"<style>{(WEB_DIRECTORY / name).read_text('utf-8')}</style>" for name in STYLE_SHEETS),
        f'<script type="importmap">{_serialize_json(_build_import_map())}</script>',
        '<script type="module">import "#main";</script>',
    ]
    template = (WEB_DIRECTORY / "page.html").read_text("utf-8")
    prefix, suffix = template.replace("<!-- head -->", "\n".join(head_elements)).split("<!-- data -->")
    fragments = [f'{prefix}<script id="song" type="application/json">{_serialize_json(song_data)}</script>\n'.encode()]
    for chunk in audio_chunks:
        fragments += [b'<script class="audio-chunk" type="audio/mpeg">', chunk, b"</script>\n"]
    return b"".join([*fragments, suffix.encode()])


def _build_import_map() -> dict[str, Any]:
    """Map specifiers such as "#audio/player" to data URLs, so that the ES modules run without bundling."""
    imports = {}
    for path in sorted([*WEB_DIRECTORY.glob("*.js"), *WEB_DIRECTORY.glob("*/*.js")]):
        specifier = path.relative_to(WEB_DIRECTORY).with_suffix("").as_posix()
        imports[f"#{specifier}"] = f"data:text/javascript;base64,{b64encode(path.read_bytes()).decode()}"
    return {"imports": imports}


def _serialize_json(value: dict[str, Any]) -> str:
    """Serialize `value` with every ``<`` escaped, so that no string can close the enclosing script element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
