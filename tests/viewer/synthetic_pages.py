"""Structures with a known form, and their pages. They depend on neither the fitted model nor the beat tracker."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from msaf_scluster import Structure
from msaf_scluster.level import Level
from msaf_scluster.remix import jumps
from msaf_scluster.segmentation.graph import Graph, build_link_graph, build_local_graph, compute_embedding
from msaf_scluster.segmentation.nesting import derive_child_names, merge_sections
from msaf_scluster.settings import DEFAULT_SETTINGS, FUNCTIONS
from msaf_scluster.viewer import render_page

BEATS_PER_SECTION = 32  # At two beats per second.
FUNCTIONS_BY_LETTER = {"A": "verse", "B": "chorus", "C": "bridge", "D": "outro", "I": "intro", "S": "silence"}


def make_structure(form="ABABCB", *, parts=None):
    """Make the structure of a form of 16 s sections, of which the third and the fifth have doubtful starts.

    Its levels are the whole song, the sections and their halves. With `parts`, which gives a group index for each
    section, there is a level of parts as well.
    """
    beat_count = BEATS_PER_SECTION * len(form)
    edges = np.arange(beat_count + 1) / 2
    labels = np.array([ord(letter) for letter in form])
    section_pairs = np.nonzero(np.triu(labels[:, None] == labels, 1))
    first, second = (np.add.outer(BEATS_PER_SECTION * indices, range(32)).ravel() for indices in section_pairs)
    repetition = build_link_graph(first, second, np.full(len(first), 0.8), beat_count)
    graph = Graph.from_links(repetition, build_local_graph(np.ones(beat_count - 1)))
    sections, halves = (
        Level.from_beat_indices(edges, np.linspace(0, beat_count, len(values) + 1).astype(int), values)
        for values in (labels, (2 * labels[:, None] + [0, 1]).ravel())
    )
    sections = replace(
        sections,
        function_indices=np.array([FUNCTIONS.index(FUNCTIONS_BY_LETTER[letter]) for letter in form]),
        start_probability=np.where(np.isin(np.arange(len(form)), [2, 4]), 0.3, 0.9),
    )
    levels = [merge_sections(sections, np.zeros(len(form), int)), sections, derive_child_names(sections, halves)]
    if parts is not None:
        levels.insert(1, merge_sections(sections, np.array(parts)))
    sections_index = len(levels) - 2
    return Structure(
        levels=tuple(levels),
        best_index=sections_index,
        settings=DEFAULT_SETTINGS,
        edges=edges,
        graph=graph,
        embedding=compute_embedding(graph.affinity, 4),
        parts=np.array([0, beat_count]),
        beats=edges[:-1],
        downbeats=edges[:-1:4],
        tempo=120.0,
        named_levels={"parts": sections_index - 1, "sections": sections_index, "phrases": sections_index + 1},
        expected_score=0.8,
    )


def replace_sections(structure, **changes):
    """Replace fields of the sections level."""
    levels = list(structure.levels)
    levels[structure.sections_index] = replace(levels[structure.sections_index], **changes)
    return replace(structure, levels=tuple(levels))


def render_html(structure, samples=None, sr=8000, **options):
    """Render a page whose jumps are the graph's links on bar lines, whatever the audio. It is a tone by default."""
    if samples is None:
        samples = 0.5 * np.sin(np.arange(structure.duration * sr))
    links = zip(*structure.graph.repetition.nonzero(), strict=True)
    bar_jumps = [jumps.Jump(first, second, 0.0, 1.0) for first, second in links if first < second and first % 4 == 0]
    with patch.object(jumps, "build_jukebox", return_value=jumps.plan_jukebox(structure, bar_jumps)):
        return render_page(structure, samples, sr=sr, **{"title": "song.mp3"} | options)
