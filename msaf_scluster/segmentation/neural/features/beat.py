"""Feature groups of a song's beats and of the whole piece.

Those of the beats are evidence for section and phrase starts, and for functions. Those of the piece are evidence for
its style: pop has a steady tempo, looped bars and a bass, and is described by its sections. Classical music and early
jazz have few of these, and are described by their phrases.
"""

import numpy as np
from scipy.fft import idct

from ....features.beat_features import normalize_rows
from ...graph import get_excluded_neighbors
from ..similarity import FOREGROUND, HARMONY, PITCH_CLASS_COUNT, TIMBRE, compress_harmony, standardize_columns
from ..song import Song

CHANGE_SPANS = np.array([1, 2, 4, 8, 16, 32])  # Beats on either side.
TEXTURE_SPANS = np.array([1, 4, 16])  # Beats on either side.
LAGS = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])  # Beats: bars and phrases in duple and triple metre.
REPETITION_SPANS = (4, 8, 16, 32)  # Beats.
EMBEDDING_RANKS = (3, 5, 7, 10)  # Eigenvector counts.
RECURRENCE_WINDOWS = ((-16, 0), (-4, 0), (0, 4), (0, 16))  # Beat offsets over which a beat's repeats are compared.
MAX_LOOP_LAG = 24  # Beats. A repeat within this lag is a loop inside a section.
VOICE_SCALE_FLOOR = 0.2  # Limits the amplification of a song's voice probabilities.

LOOP_LAGS = np.array([3, 4, 6, 8, 12, 16])  # Beats.
TEMPO_WINDOW_BEATS = 16  # Long enough to average out the rounding of beats to frames.
ENVELOPE_BAND_COUNT = 36
DETAIL_COLUMN_COUNT = 20  # Of the cepstra that are extracted from audio. Other timbre features have no known scale.
REGISTER_BANDS = (slice(0, 2), slice(6, 22), slice(32, 36))  # About 40 to 130 Hz, 250 Hz to 2 kHz, and over 5 kHz.


def compute_mean_differences(rows: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Subtract the mean of the rows before each beat from the mean of those from it on.

    Parameters
    ----------
    rows : np.ndarray, shape (n, columns)
    spans : np.ndarray, shape (k,)
        Window lengths in beats.

    Returns
    -------
    np.ndarray, shape (n, k, columns)
        Zero for the first beat.
    """
    sums = np.concatenate([np.zeros_like(rows[:1]), rows.cumsum(axis=0)])
    beats = np.arange(len(rows))[:, None]
    starts = np.maximum(beats - spans, 0)
    stops = np.minimum(beats + spans, len(rows))
    after = (sums[stops] - sums[beats]) / (stops - beats)[..., None].astype(np.float32)
    before = (sums[beats] - sums[starts]) / np.maximum(beats - starts, 1)[..., None].astype(np.float32)
    return (after - before) * (beats > 0)[..., None]


def compute_novelty(rows: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Compute checkerboard novelty, which for dot-product similarity is the norm of the mean difference.

    Parameters
    ----------
    rows : np.ndarray, shape (n, columns)
    spans : np.ndarray, shape (k,)
        Kernel half-widths in beats.

    Returns
    -------
    np.ndarray, shape (n, k)
        In standard deviations from the mean.
    """
    differences = compute_mean_differences(rows, spans)
    return standardize_columns(np.sqrt(np.einsum("ijk,ijk->ij", differences, differences))).clip(max=8)


def compute_change_features(song: Song) -> np.ndarray:
    """Compute the novelty of harmony and timbre, the change in loudness, and the loudness.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 20)
    """
    similarity = song.similarity
    loudness = similarity.loudness[:, None]
    low, median, high = np.percentile(loudness, [25, 50, 75])
    return np.hstack(
        [
            compute_novelty(similarity.harmony, CHANGE_SPANS),
            compute_novelty(similarity.timbre, CHANGE_SPANS),
            np.arcsinh(2 * compute_mean_differences(loudness, CHANGE_SPANS)[..., 0]),
            loudness.clip(-8, 8) / 2,
            np.arcsinh((loudness - median) / (high - low + 0.1)) / 2,
        ]
    )


def compute_embedding_features(song: Song) -> np.ndarray:
    """Compute the novelty of the Laplacian embedding at several ranks.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 12)
    """
    embeddings = (normalize_rows(song.embedding[:, :rank].astype(np.float32)) for rank in EMBEDDING_RANKS)
    return np.hstack([compute_novelty(embedding, CHANGE_SPANS[::2]) for embedding in embeddings])


def compute_time_features(song: Song) -> np.ndarray:
    """Compute the tempo, each beat's deviation from it, and the distance to either end in beats and seconds.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 14)
    """
    beat_count = len(song.beats)
    edges = song.beats.edges
    durations = np.diff(edges)
    period = np.median(durations)
    log_ratio = np.log(durations / period)
    beats = np.arange(beat_count)[:, None]
    times = edges[:-1, None]
    return np.column_stack(
        [
            log_ratio.clip(-2, 2),
            np.tanh(10 * log_ratio),
            np.full(beat_count, 2 * np.log(period / 0.5).clip(-1, 1)),
            np.exp(np.maximum(-beats / [1, 4, 32], -20)),
            np.exp(np.maximum((beats + 1 - beat_count) / [1, 4, 32], -20)),
            np.exp(np.maximum((edges[0] - times) / [0.5, 10], -20)),
            np.exp(np.maximum((times - edges[-1]) / [2, 5, 20], -20)),
        ]
    )


def compute_repetition_features(song: Song) -> np.ndarray:
    """Compute how well the following passage repeats, and how its repeats differ from those of the preceding one.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 28)
    """
    beat_count = len(song.beats)
    lower_triangle = np.tri(beat_count, dtype=np.float32)
    columns = []
    for span in REPETITION_SPANS:
        recurrence = song.similarity.average_window(TIMBRE, 0, span) / 2
        recurrence += song.similarity.average_window(HARMONY, 0, span)
        np.put_along_axis(recurrence, get_excluded_neighbors(np.arange(beat_count), beat_count), 0, axis=1)
        recurrence *= np.maximum(recurrence, 0)
        gain = recurrence.copy()  # Over the recurrence of the preceding passage at the same lag.
        gain[span:, span:] -= recurrence[:-span, :-span]
        one_sided = recurrence * lower_triangle
        # The matrices are symmetric, and reducing over axis 0 is faster.
        energy = np.einsum("ij,ij->j", recurrence, recurrence)
        gain_energy = np.einsum("ij,ij->j", gain, gain)
        previous_energy = np.append(np.zeros(span, np.float32), energy)[:beat_count]
        columns += [
            one_sided.max(axis=0),
            one_sided.max(axis=1),
            gain.max(axis=0),
            -gain.min(axis=0),
            energy,
            gain_energy,
            gain_energy / (energy + previous_energy + 1e-3),
        ]
    return standardize_columns(np.sqrt(np.abs(np.column_stack(columns))))


def compute_lag_features(song: Song) -> np.ndarray:
    """Compute how well the following passage repeats at each of `LAGS`, and the song's mean for each lag.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 33)
    """
    beat_count = len(song.beats)
    beats = np.arange(beat_count)[:, None]
    spans = np.minimum(LAGS, 8)
    get_sums = song.similarity.get_diagonal_sums
    columns = []
    for lags in (LAGS, -LAGS):
        others = (beats + lags).clip(0, beat_count)
        sums = get_sums(beats + spans, others + spans) - get_sums(beats, others)
        columns.append((2 * sums[..., HARMONY] + sums[..., TIMBRE]) / spans * (others == beats + lags))
    lag_profile = standardize_columns(columns[0].mean(axis=0)) / 2
    return np.hstack([*columns, np.tile(lag_profile, (beat_count, 1))])


def compute_tonal_features(song: Song) -> np.ndarray:
    """Compute scale degrees and chord movements, which reveal cadences.

    No key is estimated: each feature is a correlation, under one transposition, with the song's mean chroma or with
    the two preceding beats. Harmony whose width is no multiple of 12 gives zeros.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 25)
    """
    harmony = song.beats.harmony
    beat_count, width = harmony.shape
    if width % PITCH_CLASS_COUNT:
        return np.zeros((beat_count, 2 * PITCH_CLASS_COUNT + 1))
    chroma = compress_harmony(harmony).reshape(beat_count, -1, PITCH_CLASS_COUNT).mean(axis=1)
    chroma -= chroma.mean(axis=1, keepdims=True)
    chords = normalize_rows(chroma, 1e-3)
    preceding = normalize_rows(chords[(np.arange(beat_count)[:, None] - [1, 2]).clip(min=0)].sum(axis=1), 1e-3)
    pitch_classes = np.arange(PITCH_CLASS_COUNT)
    transpositions = chords[:, (pitch_classes[:, None] + pitch_classes) % PITCH_CLASS_COUNT]
    degrees = transpositions @ normalize_rows(chords.mean(axis=0), 1e-3)
    movements = np.einsum("ijk,ik->ij", transpositions, preceding)
    contrast = standardize_columns(chroma.std(axis=1, keepdims=True)).clip(-4, 4)
    return np.hstack([2 * degrees, 2 * movements, contrast / 2])


def compute_texture_features(song: Song) -> np.ndarray:
    """Compute the activity of the foreground and within each beat, and where these change.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 25)
    """
    detail = song.similarity.detail
    beat_count, subbeat_count, _ = detail.shape
    within_beat = detail - detail.mean(axis=1, keepdims=True)
    # The first cepstral coefficient is kept apart from the spectral shape: drums move the one, and a voice the other.
    powers = [
        np.square(rows[..., columns]).mean(axis=(1, 2))
        for rows in (song.similarity.foreground, within_beat)
        for columns in (slice(1), slice(None))
    ]
    activity = standardize_columns(np.log(np.column_stack(powers) + 0.05))
    accents = within_beat[:, np.arange(4) * subbeat_count // 4, 0]
    attack = np.linalg.norm(detail[:, 0] - detail[np.arange(-1, beat_count - 1).clip(min=0), -1], axis=1)
    return np.column_stack(
        [
            activity.clip(-4, 4) / 2,
            compute_mean_differences(activity, TEXTURE_SPANS).reshape(beat_count, -1).clip(-4, 4),
            accents.clip(-3, 3),
            standardize_columns(attack[:, None]).clip(max=6) / 2,
            compute_novelty(normalize_rows(within_beat.reshape(beat_count, -1), 0.1), 2 * TEXTURE_SPANS),
            np.full(beat_count, subbeat_count > 1),
        ]
    )


def compute_recurrence_features(song: Song) -> np.ndarray:
    """Compute how often each passage recurs earlier and later, and how exactly in each channel.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 28)
    """
    links = song.links
    beats = np.arange(len(song.beats))[:, None]
    lags = links.targets - beats
    weights = (links.strength.clip(max=1.2) ** 4 * (np.abs(lags) > MAX_LOOP_LAG)).astype(np.float32)
    counts = np.column_stack([(weights * mask).sum(axis=1) for mask in (lags < 0, lags > 0, True)])
    total_count = counts[:, 2:]
    exactness = []
    for start, stop in RECURRENCE_WINDOWS:
        sums = song.similarity.get_diagonal_sums(beats + stop, links.targets + stop)
        sums -= song.similarity.get_diagonal_sums(beats + start, links.targets + start)
        means = sums[..., [HARMONY, TIMBRE, FOREGROUND]] / (stop - start) * (weights > 0)[..., None]
        exactness += [means.max(axis=1), np.einsum("ik,ikc->ic", weights, means) / (total_count + 0.1)]
    return np.hstack([np.log1p(counts), standardize_columns(np.hstack([total_count, *exactness])) / 2])


def compute_voice_features(song: Song) -> np.ndarray:
    """Compute the voice probability, its changes and its mean over the song, or zeros if it is unknown.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 6)
    """
    beat_count = len(song.beats)
    if song.beats.voice is None:
        return np.zeros((beat_count, 3 + len(TEXTURE_SPANS)))
    voice = song.beats.voice[:, None].astype(np.float32)
    # A quiet or unusual singer gets low probabilities throughout, so they are also scaled by the song's high values.
    relative = (voice - voice.mean()) / (np.percentile(voice, 90) + VOICE_SCALE_FLOOR)
    changes = compute_mean_differences(relative, TEXTURE_SPANS)[..., 0]
    return 2 * np.hstack([voice, relative, changes, np.full((beat_count, 1), voice.mean())])


def compute_position_features(song: Song) -> np.ndarray:
    """Compute each beat's relative position in the song, and the song's log duration.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (n, 2)
    """
    elapsed = song.beats.edges - song.beats.edges[0]
    log_duration = np.log(elapsed[-1] / 200).clip(-2, 1)
    return np.column_stack([2 * elapsed[:-1] / elapsed[-1] - 1, np.full(len(song.beats), log_duration)])


def compute_regularity_features(song: Song) -> np.ndarray:
    """Compute the tempo's spread, and the autocorrelation of harmony and timbre at beat and bar lags.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (7,)
    """
    beat_count = len(song.beats)
    edges = song.beats.edges
    pair_counts = beat_count - np.arange(LOOP_LAGS[-1] + 2).clip(max=beat_count)
    sums = song.similarity.get_diagonal_sums(pair_counts, np.array(beat_count))
    by_lag = (sums / np.maximum(pair_counts, 1)[:, None]).T
    span = min(TEMPO_WINDOW_BEATS, beat_count)
    low, high = np.percentile(np.log(edges[span:] - edges[:-span]), [25, 75])
    prominence = by_lag[:, LOOP_LAGS] - (by_lag[:, LOOP_LAGS - 1] + by_lag[:, LOOP_LAGS + 1]) / 2
    return np.array(
        [
            np.log(high - low + 0.005),
            by_lag[HARMONY, 1],
            prominence[HARMONY].max(),
            by_lag[HARMONY, LOOP_LAGS].max(),
            by_lag[TIMBRE, 1],
            prominence[TIMBRE].max(),
            by_lag[TIMBRE, 8:].mean(),
        ]
    )


def compute_mean_lag_features(song: Song) -> np.ndarray:
    """Compute the mean lag of the repetition links, as a fraction of the piece.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (1,)
    """
    sources, targets = song.graph.repetition.nonzero()
    return np.array([np.abs(sources - targets).sum() / (len(sources) + 1) / len(song.beats)])


def compute_spectrum_features(song: Song) -> np.ndarray:
    """Compute the levels of bass, treble, drums and voice, or zeros for features that were not extracted from audio.

    Parameters
    ----------
    song : Song

    Returns
    -------
    np.ndarray, shape (7,)
    """
    beats = song.beats
    if beats.voice is None or beats.detail is None or beats.detail.shape[2] != DETAIL_COLUMN_COUNT:
        return np.zeros(7)
    envelope = idct(beats.detail, n=ENVELOPE_BAND_COUNT, norm="ortho")  # The cepstra give the log spectral envelope.
    registers = np.stack([envelope[..., bands].mean(axis=2) for bands in REGISTER_BANDS], axis=2)
    bass, middle, treble = np.median(registers.max(axis=1), axis=0)
    attacks = np.median(np.ptp(registers, axis=1), axis=0)
    return np.array([1, bass - middle, treble - middle, *attacks, 3 * beats.voice.mean()]).clip(-5, 5)
