"""Encoding audio files, with the source's sample rate, speaker positions and, if the format allows, precision."""

import io
import os
import struct
import zlib
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import soundfile

from ..errors import InputError
from ..files import HEADER_SIZE, format_provenance_tag, write_provenance_checksum
from .decode import NativeAudio
from .discovery import AudioFormat

MAX_WAV_BYTES = 2**32 - 2**20  # Larger outputs are written as RF64, which is WAV with 64-bit sizes.
MP3_SAMPLE_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
MP3_OPTIONS = {"bitrate_mode": "VARIABLE", "compression_level": 0.2}  # LAME's V2, about 190 kbit/s.
WRITE_PROBE_BYTES = 1 << 16
# FFmpeg's speaker names, in the bit order of the channel masks of WAV and AIFF. FFmpeg decodes in this order too.
SPEAKERS = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()  # noqa: SIM905
# FLAC and Ogg Vorbis define one channel order for each channel count.
FIXED_LAYOUTS = {
    "flac": (
        "FL FR FC",
        "FL FR BL BR",
        "FL FR FC BL BR",
        "FL FR FC LFE BL BR",
        "FL FR FC LFE BC SL SR",
        "FL FR FC LFE BL BR SL SR",
    ),
    "ogg": (
        "FL FC FR",
        "FL FR BL BR",
        "FL FC FR BL BR",
        "FL FC FR BL BR LFE",
        "FL FC FR SL SR BC LFE",
        "FL FC FR SL SR BL BR LFE",
    ),
}
SURROUND_EQUIVALENTS = {"SL": "BL", "SR": "BR", "BL": "SL", "BR": "SR"}  # For layouts with one surround pair.
AIFF_LAYOUT_FROM_MASK = 1 << 16  # Core Audio's kAudioChannelLayoutTag_UseChannelBitmap.
BIT_REVERSAL = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def write_audio(file: BinaryIO, format: AudioFormat, source: NativeAudio, duration: float, source_id: str) -> None:
    """Encode audio, with a provenance tag.

    Parameters
    ----------
    file : BinaryIO
        An empty `io.BytesIO`, or an empty file that is open for reading and writing.
    format : {"wav", "flac", "aiff", "mp3", "ogg"}
        The container and codec.
    source : NativeAudio
        The samples, with their sample rate, speaker positions and original type.
    duration : float
        Approximate total length of `source`, in seconds.
    source_id : str
        Identifier of the source recording, from `files.compute_source_id`.

    Raises
    ------
    InputError
        If the format cannot store the sample rate or channel count.
    OSError
        If the file cannot be written, as on a full disk.
    """
    speakers = _get_speakers(source)
    channel_indices = _map_channels(speakers, format) or list(range(source.channels))
    try:
        with soundfile.SoundFile(
            # A descriptor avoids Python callbacks, which cannot propagate an OSError or KeyboardInterrupt.
            file if isinstance(file, io.BytesIO) else file.fileno(),
            "w",
            source.rate,
            len(channel_indices),
            subtype=_choose_subtype(format, source.dtype),
            format=_choose_container(format, source, duration),
            closefd=False,
            **(MP3_OPTIONS if format == "mp3" else {}),
        ) as output:
            output.comment = format_provenance_tag(source_id)
            for block in source.blocks:
                output.write(_select_channels(block, channel_indices).T)
    except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that no write is short.
        _check_write_error(file)
        cause = getattr(error, "error_string", "the write was incomplete")
        raise InputError(f"cannot write {source.channels} channels at {source.rate} Hz as {format}: {cause}") from None
    _check_write_error(file)
    if source.channels > 2 and format in ("wav", "aiff"):
        _write_channel_mask(file, format, speakers)
    write_provenance_checksum(file)
    if format == "ogg":
        _update_ogg_comment_crc(file)
    file.flush()


def _choose_subtype(format: str, dtype: np.dtype) -> str | None:
    """Choose libsndfile's sample type for source samples of `dtype`. None selects a lossy format's only codec."""
    if format in ("mp3", "ogg"):
        return None
    if dtype.kind == "f" and format == "wav":
        return "FLOAT"  # Lossy codecs decode to values above full scale, which integers would clip.
    return "PCM_16" if dtype.itemsize <= 2 else "PCM_24"


def _choose_container(format: str, source: NativeAudio, duration: float) -> str:
    """Choose libsndfile's container for `duration` seconds. WAVEX and RF64 have a channel mask."""
    if format != "wav":
        return format
    bytes_per_sample = 2 if _choose_subtype(format, source.dtype) == "PCM_16" else 4
    if bytes_per_sample * duration * source.rate * source.channels > MAX_WAV_BYTES:
        return "RF64"
    return "WAVEX" if source.channels > 2 else "WAV"


def _get_speakers(source: NativeAudio) -> Sequence[str]:
    """Get the speaker of each channel of a surround source. Without labels, the usual order of WAV is assumed."""
    if source.channels <= 2:
        return ()
    if source.speakers and set(source.speakers) <= set(SPEAKERS):
        return source.speakers
    layouts = (layout.split() for layout in FIXED_LAYOUTS["flac"])
    return next((layout for layout in layouts if len(layout) == source.channels), ())


def _map_channels(speakers: Sequence[str], format: str) -> list[int]:
    """Find the source channel for each channel of the format's smallest layout that has all `speakers`.

    -1 stands for a silent channel. The list is empty if the channels are written in their own order.
    """
    if not speakers:
        return []
    if format not in FIXED_LAYOUTS:
        return sorted(range(len(speakers)), key=lambda index: SPEAKERS.index(speakers[index]))
    for layout in map(str.split, FIXED_LAYOUTS[format]):
        outputs = [speaker if speaker in layout else SURROUND_EQUIVALENTS.get(speaker) for speaker in speakers]
        if len(set(outputs) & set(layout)) == len(speakers):
            return [outputs.index(speaker) if speaker in outputs else -1 for speaker in layout]
    return []


def _select_channels(block: np.ndarray, channel_indices: list[int]) -> np.ndarray:
    """Reorder the rows of a (channels, samples) block. Index -1 gives silence."""
    if len(block) <= 2:
        return block
    return np.vstack([block, np.zeros_like(block[:1])])[channel_indices]


def _check_write_error(file: BinaryIO) -> None:
    """Raise the `OSError` of a full disk. libsndfile reports it without a cause, or not at all for the last write."""
    size = file.seek(0, os.SEEK_END)
    file.write(bytes(WRITE_PROBE_BYTES))
    file.flush()
    file.truncate(size)


def _write_channel_mask(file: BinaryIO, format: str, speakers: Sequence[str]) -> None:
    """Store the speaker positions in a finished WAV or AIFF file, for which soundfile has no option."""
    mask = sum(1 << SPEAKERS.index(speaker) for speaker in speakers)
    if format == "wav":
        file.seek(0)
        file.seek(file.read(HEADER_SIZE).index(b"fmt ") + 28)  # WAVEFORMATEXTENSIBLE.dwChannelMask.
        file.write(struct.pack("<I", mask))
    elif mask:
        file.seek(0, os.SEEK_END)
        file.write(struct.pack(">4sIIII", b"CHAN", 12, AIFF_LAYOUT_FROM_MASK, mask, 0))
        form_size = file.tell() - 8
        file.seek(4)
        file.write(struct.pack(">I", form_size))


def _update_ogg_comment_crc(file: BinaryIO) -> None:
    """Recompute the CRC of the second Ogg page, which holds the provenance tag."""
    file.seek(0)
    page_offset = file.read(HEADER_SIZE).index(b"OggS", 1)
    file.seek(page_offset)
    header = file.read(27)
    segment_sizes = file.read(header[26])
    page = header[:22] + bytes(4) + header[26:] + segment_sizes + file.read(sum(segment_sizes))
    # Ogg's CRC is zlib's with the bit order reversed, and without the initial and final inversion.
    reversed_crc = zlib.crc32(page.translate(BIT_REVERSAL), 0xFFFFFFFF) ^ 0xFFFFFFFF
    file.seek(page_offset + 22)
    file.write(reversed_crc.to_bytes(4, "big").translate(BIT_REVERSAL))
