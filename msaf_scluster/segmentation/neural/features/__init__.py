"""The registry of named feature groups that a network can take as input.

A model file lists the groups that it was fitted with, so a group's meaning is fixed. To change one, add another group,
or increment its version, which makes files with the old version fail with a clear message.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..model import FeatureSource
from ..song import Song
from . import beat, function, join, pair


class FeatureDefinition(NamedTuple):
    """A feature group.

    Attributes
    ----------
    version : int
    width : int
        Number of columns.
    compute : callable
        Takes `Segments`, `SectionEvidence` or a `JoinContext` in the scopes "pair", "function" and "join", and
        otherwise a `Song`.
    """

    version: int
    width: int
    compute: Callable[[Any], np.ndarray]


def _compute_link_weight_features(song: Song) -> np.ndarray:
    """Scale the link network's two probabilities to the range -1 to 1, with shape (n, k, 2)."""
    return 2 * np.dstack([song.link_probability[name] for name in ("same_type", "same_place")]) - 1


FEATURE_GROUPS = {
    "link.match": FeatureDefinition(1, 37, lambda song: song.links.features["link.match"]),
    "link.foreground": FeatureDefinition(1, 10, lambda song: song.links.features["link.foreground"]),
    "link.weights": FeatureDefinition(1, 2, _compute_link_weight_features),
    "beat.change": FeatureDefinition(1, 20, beat.compute_change_features),
    "beat.embedding": FeatureDefinition(1, 12, beat.compute_embedding_features),
    "beat.time": FeatureDefinition(1, 14, beat.compute_time_features),
    "beat.repetition": FeatureDefinition(1, 28, beat.compute_repetition_features),
    "beat.lag": FeatureDefinition(1, 33, beat.compute_lag_features),
    "beat.tonal": FeatureDefinition(1, 25, beat.compute_tonal_features),
    "beat.texture": FeatureDefinition(1, 25, beat.compute_texture_features),
    "beat.recurrence": FeatureDefinition(1, 28, beat.compute_recurrence_features),
    "beat.voice": FeatureDefinition(1, 6, beat.compute_voice_features),
    "beat.position": FeatureDefinition(1, 2, beat.compute_position_features),
    "pair.alignment": FeatureDefinition(1, 23, pair.compute_alignment_features),
    "pair.foreground": FeatureDefinition(1, 8, pair.compute_foreground_features),
    "pair.flow": FeatureDefinition(1, 3, pair.compute_flow_features),
    "pair.contrast": FeatureDefinition(1, 18, pair.compute_contrast_features),
    "pair.embedding": FeatureDefinition(1, 6, pair.compute_embedding_features),
    "pair.role": FeatureDefinition(1, 32, pair.compute_role_features),
    "pair.voice": FeatureDefinition(1, 7, pair.compute_voice_features),
    "function.networks": FeatureDefinition(1, 2, function.compute_network_features),
    "function.order": FeatureDefinition(1, 1, function.compute_order_features),
    "function.context": FeatureDefinition(1, 48, function.compute_context_features),
    "piece.regularity": FeatureDefinition(1, 7, beat.compute_regularity_features),
    "piece.reach": FeatureDefinition(1, 1, beat.compute_mean_lag_features),
    "piece.sound": FeatureDefinition(1, 7, beat.compute_spectrum_features),
    "join.crossing": FeatureDefinition(1, 10, join.compute_crossing_features),
    "join.change": FeatureDefinition(1, 23, join.compute_change_features),
    "join.crossfade": FeatureDefinition(1, 20, join.compute_crossfade_features),
}


def make_feature_source(subject: Song | pair.Segments | function.SectionEvidence | join.JoinContext) -> FeatureSource:
    """Make a function that computes a feature group by its name, and caches it.

    Parameters
    ----------
    subject : Song, Segments, SectionEvidence or JoinContext
        What the groups describe.

    Returns
    -------
    FeatureSource
    """
    return cache(lambda name: FEATURE_GROUPS[name].compute(subject))
