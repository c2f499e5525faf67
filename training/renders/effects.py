"""Audio effects with random parameters."""

import io

import numpy as np
import soundfile
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import uniform_filter1d

GAIN_STEP_SAMPLES = 32  # The hop of the compressor's gain.


def measure_level(samples: np.ndarray) -> float:
    """Measure the RMS of the louder blocks, so that long rests do not lower it.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)

    Returns
    -------
    float
    """
    blocks = samples[: len(samples) // 1024 * 1024].reshape(-1, 1024)
    return float(np.sqrt(np.percentile(np.einsum("ij,ij->i", blocks, blocks), 85) / 1024)) + 1e-7 if len(blocks) else 1


def to_amplitude(gain: float) -> float:
    """Convert a gain to an amplitude ratio.

    Parameters
    ----------
    gain : float
        In decibels.

    Returns
    -------
    float
    """
    return float(10 ** (gain / 20))


def make_equalizer(
    rate: int, deviation_db: float, rng: np.random.Generator, band: tuple[float, float] = (25, 1e5)
) -> np.ndarray:
    """Make a linear-phase filter with a random smooth frequency response.

    Parameters
    ----------
    rate : int
        Sample rate in Hz.
    deviation_db : float
        Standard deviation of the gain at each octave.
    rng : np.random.Generator
    band : (float, float)
        The pass band in Hz.

    Returns
    -------
    np.ndarray
        The impulse response, centered on its middle sample.
    """
    size = next_fast_len(rate // 32, real=True) // 2 * 2
    frequencies = np.maximum(np.fft.rfftfreq(size, 1 / rate), 1)
    octaves = np.arange(5, 15)
    curve = np.interp(
        np.log2(frequencies), octaves, deviation_db * (rng.standard_normal(10) + rng.normal(0, 0.2) * (octaves - 10))
    )
    gain = 10 ** (curve / 20) / np.sqrt((1 + (band[0] / frequencies) ** 4) * (1 + (frequencies / band[1]) ** 6))
    return (np.roll(irfft(gain), size // 2) * np.hanning(size + 1)[:-1]).astype(np.float32)


def apply_filter(samples: np.ndarray, response: np.ndarray, delay: int | None = None) -> np.ndarray:
    """Convolve by overlap-add.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    response : np.ndarray
        The impulse response.
    delay : int, optional
        The delay in samples to compensate. By default half the length of `response`.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    size = next_fast_len(4 * len(response), real=True)
    hop = size - len(response)
    delay = len(response) // 2 if delay is None else delay
    blocks = np.pad(samples, (0, -(len(samples) + delay) % hop + delay)).reshape(-1, hop)
    output = irfft(rfft(blocks, size) * rfft(response, size), size)
    output[1:, : len(response)] += output[:-1, hop:]
    return output[:, :hop].ravel()[delay : delay + len(samples)]


def compute_reverb(samples: np.ndarray, rate: int, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Compute the reverberation alone, about as loud as its source. High frequencies decay faster.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    rate : int
        Sample rate in Hz.
    seconds : float
        The time to decay by 60 dB.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (n,)
    """
    times = np.arange(int(0.7 * seconds * rate) + 64) / rate
    noise = rng.standard_normal(len(times))
    low_band = uniform_filter1d(noise, max(rate // 2500, 2))
    tail = low_band * 10 ** (-3 * times / seconds) + (noise - low_band) * 10 ** (
        -3 * times / (seconds * rng.uniform(0.3, 0.8))
    )
    tail[times < rng.uniform(0.005, 0.04)] = 0
    return apply_filter(samples, (0.7 * tail / np.linalg.norm(tail)).astype(np.float32), 0)


def add_echo(samples: np.ndarray, delay: int, rng: np.random.Generator) -> np.ndarray:
    """Add two echoes.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    delay : int
        In samples.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (n,)
    """
    output = samples.copy()
    gain = rng.uniform(0.1, 0.4)
    for repeat in (1, 2):
        output[repeat * delay :] += gain**repeat * samples[: -repeat * delay]
    return output


def compress_dynamics(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Apply a compressor with a random threshold, ratio and time constant.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    rate : int
        Sample rate in Hz.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (n,)
    """
    steps = np.pad(samples, (0, -len(samples) % GAIN_STEP_SAMPLES)).reshape(-1, GAIN_STEP_SAMPLES)
    width = int(np.exp(rng.uniform(np.log(0.02), np.log(0.3))) * rate / GAIN_STEP_SAMPLES)
    power = uniform_filter1d(
        np.einsum("ij,ij->i", steps, steps) / GAIN_STEP_SAMPLES, width, origin=(width - 1) // 3
    ).clip(0)
    threshold = measure_level(samples) * to_amplitude(rng.uniform(-18, -3))
    gain = (1 + power / threshold**2) ** -rng.uniform(0.15, 0.42)
    return (steps * gain[:, None].astype(np.float32)).ravel()[: len(samples)]


def apply_saturation(samples: np.ndarray, drive: float) -> np.ndarray:
    """Clip softly, keeping the level.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    drive : float
        The level over the clipping amplitude.

    Returns
    -------
    np.ndarray, shape (n,)
    """
    input_level = measure_level(samples)
    clipped = np.tanh(samples * (drive / input_level))
    return clipped * (input_level / measure_level(clipped))


def make_noise(length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Make hiss, rumble or crackle at unit level.

    Parameters
    ----------
    length : int
        In samples.
    rate : int
        Sample rate in Hz.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (length,)
    """
    samples = rng.standard_normal(length, np.float32)
    if rng.random() < 0.25:
        samples[rng.integers(length, size=int(rng.uniform(1, 30) * length / rate))] *= 25
    samples = apply_filter(samples, make_equalizer(rate, 5, rng, (25, np.exp(rng.uniform(np.log(300), np.log(20000))))))
    return samples / measure_level(samples)


def apply_codec(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Encode and decode as MP3 or Vorbis at a low bit rate. The decoder compensates the delay.

    Parameters
    ----------
    samples : np.ndarray, shape (n,)
    rate : int
        Sample rate in Hz.
    rng : np.random.Generator

    Returns
    -------
    np.ndarray, shape (n,)
    """
    file = io.BytesIO()
    settings = {"format": str(rng.choice(["MP3", "OGG"])), "compression_level": rng.uniform(0.5, 0.9)}
    with soundfile.SoundFile(file, "w", rate, 1, **settings) as encoder:
        for start in range(0, len(samples), rate):  # Vorbis overflows the stack on a long block.
            encoder.write(samples[start : start + rate])
    file.seek(0)
    decoded = soundfile.read(file, dtype="float32")[0][: len(samples)]
    return np.pad(decoded, (0, len(samples) - len(decoded)))
