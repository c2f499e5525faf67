"""Structures with a known form, independent of the analysis."""

import numpy as np
import pytest

from msaf_scluster import FUNCTIONS, Level, Structure, demo
from msaf_scluster.segmentation.graph import Graph, build_link_graph, build_local_graph
from msaf_scluster.settings import DEFAULT_SETTINGS

SECTION_BEATS = 32
SECTION_FUNCTIONS = {"A": "verse", "B": "chorus", "C": "bridge"}


@pytest.fixture(scope="session")
def make_structure():
    """Build the true structure of a demo song at 120 bpm, with sections as the best level and their halves below."""

    def make_structure(form, **fields):
        row_count = SECTION_BEATS * len(form)
        edges = np.arange(row_count + 1) / 2
        labels = Level.from_names(edges[::SECTION_BEATS], form).labels
        repeats = np.nonzero(np.triu(labels[:, None] == labels, 1))
        first, second = ((SECTION_BEATS * index[:, None] + np.arange(SECTION_BEATS)).ravel() for index in repeats)
        links = build_link_graph(first, second, np.full(len(first), 0.8), row_count)
        functions = np.array([FUNCTIONS.index(SECTION_FUNCTIONS[letter.upper()]) for letter in form])
        sections = Level(edges[::SECTION_BEATS], labels, function_indices=functions)
        phrases = Level(edges[:: SECTION_BEATS // 2], (2 * labels[:, None] + [0, 1]).ravel())
        return Structure(
            levels=(sections, phrases),
            best_index=0,
            settings=DEFAULT_SETTINGS,
            edges=edges,
            graph=Graph.from_links(links, build_local_graph(np.ones(row_count - 1))),
            embedding=np.eye(labels.max() + 1)[labels].repeat(SECTION_BEATS, axis=0),
            parts=np.array([0, row_count]),
            beats=edges[:-1],
            downbeats=edges[:-1:4],
            named_levels={"parts": 0, "sections": 0, "phrases": 1},
            **fields,
        )

    return make_structure


@pytest.fixture(scope="session")
def song(make_structure):
    """The form ABABCB with its audio: 96 s, of which the second chorus is the loudest section."""
    loudness = np.repeat([-1.0, 0.5, -1, 2, -1, 0.5], SECTION_BEATS)
    return make_structure("ABABCB", loudness=loudness, audio=demo.synthesise()[0], sr=demo.SAMPLE_RATE)
