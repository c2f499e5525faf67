"""Synthesizing stems with FluidSynth, with the sound fonts kept loaded."""

from collections.abc import Callable, Sequence
from ctypes import c_int, c_void_p
from functools import cache
from pathlib import Path

import fluidsynth
import numpy as np

from msaf_scluster import InputError

from .arrangement import BASS_PROGRAMS, BEND, END, NUMBER, PITCH, PROGRAM, START, TIME, VALUE, Part

FONT_DIRECTORY = Path("/usr/share/sounds")
FONTS = {  # Debian's General MIDI sound fonts, and how often each is chosen among those that are installed.
    "sf2/FluidR3_GM.sf2": 4,
    "sf3/MuseScore_General_Lite.sf3": 3,
    "sf2/TimGM6mb.sf2": 1.5,
    "sf2/sf_GMbank.sf2": 1.5,
}
KITS = ("sf2/Black_Pearl_4_LV2.sf2", "sf2/Red_Zeppelin_4_LV2.sf2")  # Acoustic drums, with several velocity layers.
KIT_KEYS = {35: 36, 48: 45, 50: 45, 47: 45, 43: 41, 52: 57, 69: 64, 70: 64, 82: 64}  # Where they differ from GM's.
KIT_RANGE = range(36, 60)
STEMS = DRUMS, BASS, GUITARS, OTHERS = range(4)
DISTORTED_PROGRAMS = (29, 30)  # General MIDI programs.
PERCUSSION_BANK = 128
VOLUME = 7
PAN = 10
IGNORED_CONTROLLERS = (0, 32, PAN, *range(120, 128))  # Controllers: banks, which the fonts lack, and changes of mode.
NOTE = 130  # An event's number, beyond those of `Part.controls`.
BLOCK_SIZE = 64  # Samples. FluidSynth applies events only between blocks.

_Buffers = c_void_p * (2 * len(STEMS))
_SETTINGS = {
    "synth.audio-channels": len(STEMS),  # Channel c plays into stem c % len(STEMS).
    "synth.audio-groups": len(STEMS),
    "synth.reverb.active": 0,
    "synth.chorus.active": 0,
    "synth.threadsafe-api": 0,
    "synth.lock-memory": 0,
    "synth.polyphony": 64,
}


def _bind_function(name: str, *types: type) -> Callable[..., int]:
    """Bind a FluidSynth function that its Python package lacks."""
    return fluidsynth.cfunc(name, c_int, *((f"argument{i}", kind, 1) for i, kind in enumerate(types)))


_process_block = _bind_function("fluid_synth_process", c_void_p, c_int, c_int, c_void_p, c_int, _Buffers)
_set_interpolation = _bind_function("fluid_synth_set_interp_method", c_void_p, c_int, c_int)
_add_font = _bind_function("fluid_synth_add_sfont", c_void_p, c_void_p)
_remove_font = _bind_function("fluid_synth_remove_sfont", c_void_p, c_void_p)
_set_logger = _bind_function("fluid_set_log_function", c_int, c_void_p, c_void_p)


@cache
def _load_fonts() -> dict[str, int]:
    """Load the installed sound fonts once for the process, and return their addresses."""
    for severity in (1, 2):  # A missing preset and voice exhaustion are logged, and both are expected.
        _set_logger(severity, None, None)
    owner = fluidsynth.Synth(**_SETTINGS)
    ids = {
        name: owner.sfload(str(FONT_DIRECTORY / name)) for name in (*FONTS, *KITS) if (FONT_DIRECTORY / name).exists()
    }
    if not ids.keys() & FONTS.keys():
        raise InputError(f"no General MIDI sound font is in {FONT_DIRECTORY}: install fluid-soundfont-gm")
    return {name: fluidsynth.fluid_synth_get_sfont_by_id(owner.synth, number) for name, number in ids.items()}


def synthesize_stems(parts: Sequence[Part], length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Synthesize parts without effects. Each gets a random sound font and gain.

    Parameters
    ----------
    parts : sequence of Part
    length : int
        In samples.
    rate : int
        Sample rate in Hz.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (len(STEMS), length)
    """
    # A synthesizer's voices keep state through a reset, so only a new one gives the same sound for the same seed.
    synth = fluidsynth.Synth(gain=0.5, samplerate=rate, channels=128, **_SETTINGS)
    fonts = {name: _add_font(synth.synth, address) for name, address in _load_fonts().items()}
    try:
        _set_interpolation(synth.synth, -1, 1)  # Linear, on every channel.
        return _run_synthesizer(synth, *_assign_channels(parts, fonts, rng), length, rate)
    finally:
        synth.system_reset()
        for address in _load_fonts().values():
            _remove_font(synth.synth, address)
        synth.delete()


def _assign_channels(
    parts: Sequence[Part], fonts: dict[str, int], rng: np.random.Generator
) -> tuple[np.ndarray, dict[int, tuple[int, int]]]:
    """Return the (n, 5) events of all parts, and the font and bank of each channel."""
    general_fonts = [name for name in FONTS if name in fonts]
    probabilities = np.array([FONTS[name] for name in general_fonts]) / sum(FONTS[name] for name in general_fonts)
    kits = [fonts[name] for name in KITS if name in fonts]
    events = [np.zeros((0, 5))]
    presets = {}
    for index, part in enumerate(part for part in parts if len(part.notes)):
        channel = 2 * len(STEMS) * index + _get_stem_index(part)
        presets[channel] = (fonts[rng.choice(general_fonts, p=probabilities)], PERCUSSION_BANK * part.is_drum)
        notes = part.notes
        gain = np.exp(rng.normal(-0.2, 0.12))
        if part.is_drum and kits and rng.random() < 0.4:
            keys = np.array([KIT_KEYS.get(key, key) for key in notes[:, PITCH].astype(int)])
            on_kit = np.isin(keys, [*KIT_RANGE, *KIT_KEYS.values()])
            presets[channel + len(STEMS)] = (kits[rng.integers(len(kits))], 0)
            kit_notes = np.column_stack([notes[:, START], notes[:, START] + 1.5, keys, notes[:, -1]])[on_kit]
            events.append(_build_events(kit_notes, part.controls[:0], channel + len(STEMS), 1.2, releases=False))
            notes = notes[~on_kit]
        events.append(_build_events(notes, part.controls, channel, gain, releases=not part.is_drum))
    return np.vstack(events), presets


def _run_synthesizer(
    synth: fluidsynth.Synth, events: np.ndarray, presets: dict[int, tuple[int, int]], length: int, rate: int
) -> np.ndarray:
    """Send `events` to `synth` in order of time, and return (len(STEMS), length) samples."""
    events[:, 0] = np.rint(events[:, 0].clip(0) * rate / BLOCK_SIZE) * BLOCK_SIZE
    events = events[np.argsort(events[:, 0], kind="stable")].astype(int)
    stems = np.zeros((len(STEMS), -(-length // BLOCK_SIZE) * BLOCK_SIZE), np.float32)
    position = 0
    # The left and right of a stem share a buffer, to which FluidSynth adds.
    addresses = [stem.ctypes.data for stem in stems for _ in "lr"]

    def process_until(until: int) -> int:
        _process_block(
            synth.synth, until - position, 0, None, len(addresses), _Buffers(*[a + 4 * position for a in addresses])
        )
        return until

    for sample, channel, number, value, velocity in events[events[:, 0] < length].tolist():
        if sample > position:
            position = process_until(sample)
        if number == NOTE:
            fluidsynth.fluid_synth_noteon(synth.synth, channel, value, velocity)
        elif number == PROGRAM:
            if synth.program_select(channel, *presets[channel], value):  # The font lacks it.
                synth.program_select(channel, *presets[channel], 0)
        elif number == BEND:
            synth.pitch_bend(channel, value)
        else:
            synth.cc(channel, number, value)
    process_until(stems.shape[1])
    return stems[:, :length]


def _get_stem_index(part: Part) -> int:
    """Return the index in `STEMS` that `part` is mixed into."""
    if part.is_drum:
        return DRUMS
    return BASS if part.program in BASS_PROGRAMS else GUITARS if part.program in DISTORTED_PROGRAMS else OTHERS


def _build_events(notes: np.ndarray, controls: np.ndarray, channel: int, gain: float, *, releases: bool) -> np.ndarray:
    """Build rows of time, channel, number, value and velocity. At equal times, controls and releases come first."""
    controls = np.vstack(
        [[0, PROGRAM, 0], [0, VOLUME, 100], controls[~np.isin(controls[:, NUMBER], IGNORED_CONTROLLERS)]]
    )
    controls[:, VALUE] = np.where(
        controls[:, NUMBER] == VOLUME, np.minimum(controls[:, VALUE] * gain, 127), controls[:, VALUE]
    )
    rows = [np.column_stack([controls[:, TIME], controls[:, NUMBER:], np.zeros(len(controls))])]
    numbers = np.full(len(notes), NOTE)
    if releases:
        ends = np.maximum(notes[:, END], notes[:, START].clip(0) + 0.02)
        rows.append(np.column_stack([ends, numbers, notes[:, PITCH], np.zeros(len(notes))]))
    rows.append(np.column_stack([notes[:, START], numbers, notes[:, PITCH:]]))
    return np.insert(np.vstack(rows), 1, channel, axis=1)
