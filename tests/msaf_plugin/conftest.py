import random
import shutil
from pathlib import Path

import av
import msaf
import numpy as np
import pytest
import soundfile

from msaf_scluster import demo


@pytest.fixture(autouse=True)
def _change_to_empty_directory(tmp_path, monkeypatch):
    """MSAF writes into the working directory, and into the parent of the audio's directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cached_dataset(tmp_path_factory, add_track):
    dataset = tmp_path_factory.mktemp("analysed")
    files = msaf.io.FileStruct(add_track(dataset, "song.wav", "ABABCB"))
    for name in ("pcp", "mfcc"):
        assert len(msaf.features.Features.select_features(name, files, False, False).features)
    return dataset


@pytest.fixture
def dataset(cached_dataset):
    """One song, ABABCB in sections of 16 s, with its reference and its cached features."""
    return Path(shutil.copytree(cached_dataset, "dataset"))


@pytest.fixture
def run_process():
    """`msaf.process` with our algorithm, on a file or on the one track of a dataset."""

    def run_process(path, boundaries_id="laplacian", labels_id="laplacian", **options):
        random.seed(0)  # cnmf draws on this generator, which MSAF does not seed.
        result = msaf.process(path, boundaries_id=boundaries_id, labels_id=labels_id, n_jobs=1, **options)
        return result[0] if Path(path).is_dir() else result

    return run_process


@pytest.fixture(scope="session")
def samples():
    """ABAB, 64 s."""
    return demo.synthesise("ABAB")[0]


@pytest.fixture
def write_audio(samples):
    """Write the given samples or, for a number, that many seconds of a song."""

    def write_audio(name, signal, rate=demo.SAMPLE_RATE, **options):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(name, signal if np.ndim(signal) else samples[: round(signal * rate)], rate, **options)
        return name

    return write_audio


@pytest.fixture(scope="session")
def encode_audio():
    """Write mono samples with one of FFmpeg's encoders."""

    def encode_audio(name, samples, codec, options=None, quality=None):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with av.open(name, "w", options=options) as file:
            stream = file.add_stream(codec, rate=demo.SAMPLE_RATE, layout="mono", options=quality)
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate = demo.SAMPLE_RATE
            file.mux([*stream.encode(frame), *stream.encode(None)])
        return name

    return encode_audio


@pytest.fixture(scope="session")
def assert_form():
    """Check a level against a form of 16 s sections, ignoring MSAF's edge segments."""

    def assert_form(times, labels, form="ABABCB", within=0.15):
        sections = np.flatnonzero(np.diff(times) > 2)
        assert "".join(chr(ord("A") + labels[i]) for i in sections) == form
        assert times[sections[1:]] == pytest.approx(16 * np.arange(1, len(form)), abs=within)
        assert np.array_equal(sections, sections[0] + np.arange(len(form)))

    return assert_form


@pytest.fixture(scope="session")
def assert_covers_duration():
    """Check that a result, flat or hierarchical, covers the whole duration and labels each segment with an integer."""

    def assert_covers_duration(result, duration, hier=False):
        assert isinstance(result[0], list) == hier
        for times, labels in zip(*result, strict=True) if hier else [result]:
            assert times[0] == 0
            assert times[-1] == pytest.approx(duration, abs=1e-3)
            assert (np.diff(times) > 0).all()
            assert len(labels) == len(times) - 1
            assert all(label == int(label) for label in labels)

    return assert_covers_duration
