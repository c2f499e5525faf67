"""Held-out models. Member k of each of a trained model's ensembles never saw fold k, which the manifest lists."""

from dataclasses import replace
from typing import Any

from msaf_scluster.fine_tuning.tracks import AnnotatedTrack, describe_datasets
from msaf_scluster.segmentation.neural.model import Model


def describe_folds(tracks: list[AnnotatedTrack], folds: list[int]) -> tuple[dict[str, Any], ...]:
    """Build the `fitted_on` entries of a manifest, each with the key "folds" for the fold of every track.

    Parameters
    ----------
    tracks : list of AnnotatedTrack
    folds : list of int

    Returns
    -------
    tuple of dict
    """
    pairs = list(zip(tracks, folds, strict=True))
    return tuple(
        entry | {"folds": {track.name: fold for track, fold in pairs if track.dataset == entry["dataset"]}}
        for entry in describe_datasets(tracks)
    )


def get_fold(model: Model, dataset: str, name: str) -> int | None:
    """Look up the fold of a track.

    Parameters
    ----------
    model : Model
    dataset, name : str
        As in `AnnotatedTrack`.

    Returns
    -------
    int or None
        None if the model's manifest does not list the track.
    """
    folds = (entry.get("folds", {}).get(name) for entry in model.fitted_on if entry["dataset"] == dataset)
    return next((fold for fold in folds if fold is not None), None)


def select_held_out_model(model: Model, fold: int | None) -> Model:
    """Reduce each ensemble to the member that was trained without a fold.

    Parameters
    ----------
    model : Model
    fold : int or None
        None keeps all members.

    Returns
    -------
    Model
    """
    if fold is None:
        return model
    members = {
        kind: replace(network, layers={name: weights[[fold]] for name, weights in network.layers.items()})
        for kind, network in model.networks.items()
        if network.layers and network.member_count > 1
    }
    return replace(model, networks=model.networks | members)
