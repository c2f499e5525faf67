"""Shared fixtures: synthesized songs, structures with known contents, MSAF datasets and Python subprocesses."""

import os
import subprocess
import sys
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import soundfile

from msaf_scluster import Level, Structure, demo, segment
from msaf_scluster.batch import workers
from msaf_scluster.segmentation.graph import Graph, build_link_graph, build_local_graph
from msaf_scluster.segmentation.nesting import derive_child_names, merge_sections
from msaf_scluster.settings import DEFAULT_SETTINGS, FUNCTIONS

os.environ["MPLBACKEND"] = "agg"  # No test opens a window, in this process or in a subprocess.

synthesize_cached = cache(demo.synthesise)


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache_directory(tmp_path_factory):
    """Keep the pages that `view` caches out of the user's cache directory."""
    with patch.dict(os.environ, XDG_CACHE_HOME=str(tmp_path_factory.mktemp("cache"))):
        yield


@pytest.fixture(autouse=True)
def _restore_environment():
    """A Dask cluster sets thread limits in the environment, which would change rounding in later subprocesses."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def add_track():
    """Add a song to an MSAF dataset. Its reference has the sections, their halves, and a beat every 0.5 s."""
    import jams

    def add_track(dataset, name, form):
        samples, times = synthesize_cached(form)
        duration = times[-1]
        path = dataset / "audio" / name
        for directory_name in ("audio", "references", "features"):
            (dataset / directory_name).mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, demo.SAMPLE_RATE)
        jam = jams.JAMS(file_metadata={"duration": duration})
        halves = [letter.lower() + suffix for letter in form for suffix in ("", "'")]
        beats = [1] * round(2 * duration)
        for namespace, values in {"segment_open": form, "segment_salami_lower": halves, "beat": beats}.items():
            annotation = jams.Annotation(namespace)
            interval = duration / len(values)
            for start, value in zip(interval * np.arange(len(values)), values, strict=True):
                annotation.append(time=start, duration=0 if namespace == "beat" else interval, value=value)
            jam.annotations.append(annotation)
        jam.save(str(dataset / "references" / f"{path.stem}.jams"))
        return path

    return add_track


@pytest.fixture(scope="session")
def python():
    """Run code in a subprocess, with additional environment variables, and return its standard output."""

    def run_python(code, *, executable=sys.executable, options=(), cwd=None, **variables):
        command = [executable, *options, "-c", code]
        result = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run_python


@pytest.fixture
def in_process_workers(monkeypatch):
    """Run batch jobs in the test's process, which is faster and lets them see the test's patches."""

    def run_jobs_inline(jobs, process_count, ordered):
        return ((index, job()) for index, job in enumerate(jobs))

    monkeypatch.setattr(workers, "_run_locally", run_jobs_inline)


@pytest.fixture(scope="session")
def paper_structure():
    """The form ABACB in sections of 16 s, analyzed by the published method. It has no beats, functions or audio."""
    rng = np.random.default_rng(0)
    types = rng.normal(size=(3, 32, 12)) * 0.3 + rng.normal(size=(3, 1, 12))
    rows = np.vstack(types[[0, 1, 0, 2, 1]]) + rng.normal(size=(160, 12)) * 0.05
    return segment(rows, rows, np.arange(161) / 2, method="paper", types=3, levels=5)


@pytest.fixture(scope="session")
def demo_structure():
    """The true structure of the demo song, ABABCB in sections of 16 s at 120 bpm, with its audio."""
    edges = np.arange(193) / 2
    labels = np.array([0, 1, 0, 1, 2, 1])
    functions = np.array([FUNCTIONS.index(("verse", "chorus", "bridge")[label]) for label in labels])
    sections = Level(
        edges[::32],
        labels,
        function_indices=functions,
        start_probability=np.array([1, 0.9, 0.8, 0.75, 0.25, 0.5]),
        function_confidence=np.array([0.9, 0.95, 0.9, 0.95, 0.125, 0.95]),
    )
    halves = Level(edges[::16], (2 * labels[:, None] + [0, 1]).ravel(), start_probability=np.full(12, 0.5))
    whole = merge_sections(sections, np.zeros(6, dtype=int))
    parts = merge_sections(sections, np.array([0, 0, 0, 0, 1, 0]))
    repeated_sections = np.nonzero(np.triu(labels[:, None] == labels, 1))
    first, second = ((32 * indices[:, None] + np.arange(32)).ravel() for indices in repeated_sections)
    repetition = build_link_graph(first, second, np.full(len(first), 0.75), 192)
    return Structure(
        levels=(whole, parts, sections, derive_child_names(sections, halves)),
        best_index=2,
        settings=DEFAULT_SETTINGS,
        edges=edges,
        graph=Graph.from_links(repetition, build_local_graph(np.ones(191))),
        embedding=np.eye(3)[labels].repeat(32, axis=0),
        parts=np.array([0, 192]),
        beats=edges[:-1],
        downbeats=edges[:-1:4],
        tempo=120.0,
        named_levels={"parts": 1, "sections": 2, "phrases": 3},
        expected_score=0.75,
        boundary_probability=1.0 * (np.arange(192) % 32 == 0),
        voice_probability=np.full(192, 0.5),
        function_probability=np.eye(len(FUNCTIONS))[functions].repeat(32, axis=0),
        loudness=np.repeat([-1.0, 0.5, -1, 1, -1, 0.5], 32),
        audio=demo.synthesise()[0],
        sr=demo.SAMPLE_RATE,
    )
