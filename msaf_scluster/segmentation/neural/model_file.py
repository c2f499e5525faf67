"""Model files: arrays in an .npz archive, described by a JSON manifest."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...files import prefix_errors_with_path, write_atomically
from ...settings import FUNCTIONS
from .features import FEATURE_GROUPS
from .model import (
    FORWARD_FUNCTIONS,
    GATED_LINK_ATTENTION,
    Architecture,
    FeatureGroup,
    FormPrior,
    Model,
    Network,
    stack_features,
)

DEFAULT_MODEL_PATH = Path(__file__).resolve().with_name("model.npz")
FORMAT_VERSION = 2
MAX_MODEL_BYTES = 1 << 28  # Uncompressed.
MIN_DILATION = GATED_LINK_ATTENTION
MAX_DILATION = 4096  # A layer pads its input by its dilation.

# The smallest valid call of each network: the leading axes of each scope's features, and the remaining arguments.
_TRIAL_AXES: dict[str, dict[str, tuple[int, ...]]] = {
    "links": {"link": (1, 1)},
    "beats": {"beat": (1,), "link": (1, 1)},
    "pairs": {"pair": (1, 1, 1)},
    "functions": {"function": (1, len(FUNCTIONS))},
    "piece": {"piece": ()},
    "joins": {"join": (1,)},
}
_TRIAL_ARGUMENTS: dict[str, tuple[np.ndarray, ...]] = {
    "beats": (np.zeros((1, 1), int), np.ones((1, 1), bool)),
    "pairs": (np.ones((1, 1)),),
}

# Format 1 had no manifest, because all its files had these networks.
_FORMAT_1_KINDS = {
    "link_logits": "links",
    "boundary_logits": "beats",
    "pair_logits": "pairs",
    "grain_logit": "piece",
    "join_logits": "joins",
}
_FORMAT_1_BEAT_INPUTS = {
    "beat.change": 20,
    "beat.embedding": 12,
    "beat.time": 14,
    "beat.repetition": 28,
    "beat.lag": 33,
    "beat.tonal": 25,
    "link.match": 37,
    "link.weights": 2,
}
_FORMAT_1_BEAT_OUTPUTS = (
    "section_start phrase_start by_phrase type_change section_progress second_half section_edge section_length "
    "phrase_progress even_beat fourth_beat"
)
_FORMAT_1_BEAT_DILATIONS = (1, 2, 0, 4, 8, 16, 0, 1, 3, 4, 8, 16, 32, 0, 64, 2)
_FORMAT_1_PAIR_INPUTS = {"pair.alignment": 23, "pair.flow": 3, "pair.contrast": 18, "pair.embedding": 6}


def load_model(path: str | os.PathLike[str] | None) -> Model:
    """Read and validate a model file. Results are cached until the file is modified.

    Parameters
    ----------
    path : path-like or None
        None is the default model.

    Returns
    -------
    Model
        With the default model as its fallback.

    Raises
    ------
    InputError
        If the file is unreadable or damaged, or this release cannot run it.
    """
    path = Path(path or DEFAULT_MODEL_PATH).resolve()
    with prefix_errors_with_path(path):
        return _read_model(path, path.stat().st_mtime_ns)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model atomically, with its weights in half precision.

    Parameters
    ----------
    model : Model
    path : path-like
    """
    manifest = {
        "fitted_on": model.fitted_on,
        "thresholds": model.thresholds,
        "form_prior": model.form_prior and {name: table.tolist() for name, table in model.form_prior._asdict().items()},
        "networks": {
            kind: {
                "inputs": [group._asdict() for group in network.inputs],
                "outputs": network.outputs,
                **network.architecture._asdict(),
            }
            for kind, network in model.networks.items()
        },
    }
    arrays = {
        f"{kind}.{name}": weights.astype(np.float16)
        for kind, network in model.networks.items()
        for name, weights in network.layers.items()
    }
    with write_atomically(path) as file:
        np.savez_compressed(file, allow_pickle=False, format=FORMAT_VERSION, manifest=json.dumps(manifest), **arrays)


def validate_model(model: Model) -> None:
    """Check that this release can run a model, so that it fails when it is read and not during an analysis.

    Parameters
    ----------
    model : Model

    Raises
    ------
    InputError
        For the first defect. The message is to be prefixed with the file's path.
    """
    if not np.isfinite(list(model.thresholds.values())).all():
        raise InputError("is a model with NaN or infinity among its thresholds")
    if model.form_prior and model.fallback and model.fallback.form_prior:
        _validate_form_prior(model.form_prior, model.fallback.form_prior)
    for kind, network in model.networks.items():
        if kind not in FORWARD_FUNCTIONS:
            raise InputError(f"is a model with a network {kind!r}, which this release does not have")
        _validate_network(kind, network)
        expected_widths = model.fallback.networks[kind].outputs if model.fallback else {}
        for name, width in network.outputs.items():
            expected = expected_widths.get(name, max(width, 1))
            if width != expected:
                raise InputError(f"is a model whose output {kind}.{name} has width {width}, not {expected}")
        _run_trial(kind, network)


def _validate_form_prior(prior: FormPrior, default_prior: FormPrior) -> None:
    """Raise `InputError` unless each table has the shape of the default's, and values from 1e-9 to 1."""
    for name, table, default_table in zip(FormPrior._fields, prior, default_prior, strict=True):
        if table.shape != default_table.shape or not ((table >= 1e-9) & (table <= 1)).all():
            raise InputError(f"is a model whose form_prior.{name} is not {default_table.shape} probabilities")


def _validate_network(kind: str, network: Network) -> None:
    """Raise `InputError` for unknown input groups, dilations out of range, or weights that are not finite."""
    for name, version, width in network.inputs:
        definition = FEATURE_GROUPS.get(str(name))
        if definition is None or (definition.version, definition.width) != (version, width):
            raise InputError(f"is a model that needs version {version} of the features {name!r}: upgrade, or refit")
    scopes = list(dict.fromkeys(group.name.partition(".")[0] for group in network.inputs))
    if scopes != list(_TRIAL_AXES[kind]):
        raise InputError(f"is a model whose network {kind!r} takes features of {scopes}, not {list(_TRIAL_AXES[kind])}")
    if not all(MIN_DILATION <= dilation <= MAX_DILATION for dilation in network.architecture.dilations):
        raise InputError(f"is a model whose network {kind!r} has dilations outside {MIN_DILATION} to {MAX_DILATION}")
    for name, weights in network.layers.items():
        if not np.isfinite(weights).all():
            raise InputError(f"is a model with NaN or infinity in the layer {kind}.{name}: fit it again")


def _run_trial(kind: str, network: Network) -> None:
    """Run a network on zeros, and raise `InputError` if its layers do not match its description."""

    def make_zeros(name: str) -> np.ndarray:
        return np.zeros((*_TRIAL_AXES[kind][name.partition(".")[0]], FEATURE_GROUPS[name].width))

    features = stack_features([group.name for group in network.inputs], make_zeros)
    arguments = [*features, *_TRIAL_ARGUMENTS.get(kind, ())]
    try:
        is_valid = network.member_count > 0 and network.compute_logits(kind, *arguments).size > 0
    except LookupError, MemoryError, OverflowError, TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"is a model whose network {kind!r} lacks layers, or has layers of the wrong shape")


@lru_cache(maxsize=8)
def _read_model(path: Path, _modification_time: int) -> Model:
    """Read and validate the model at an absolute path. The modification time is only a cache key."""
    with path.open("rb") as file:
        try:
            model = _parse_archive(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except InputError:
            raise
        except Exception as error:
            # zipfile, its codecs, NumPy's header parser and json raise a dozen unrelated types for damaged data.
            raise InputError("is not a model file, as `msaf-scluster fit` writes") from error
    if path != DEFAULT_MODEL_PATH:
        model = model.with_fallback(load_model(None))
    validate_model(model)
    return model


def _parse_archive(archive: Any) -> Model:
    """Build the model in an open .npz archive of either format version."""
    byte_count = sum(member.file_size for member in archive.zip.infolist())
    if byte_count > MAX_MODEL_BYTES:
        raise InputError(f"holds {byte_count} bytes of arrays, over the limit of {MAX_MODEL_BYTES} for a model")
    arrays = dict(archive)
    version = arrays.pop("format").item()
    if version == 1:
        manifest, arrays = _migrate_format_1(arrays)
    elif version == FORMAT_VERSION:
        manifest = json.loads(str(arrays.pop("manifest")))
    else:
        raise InputError(f"has model format {version!r:.20}, but this release reads formats 1 and {FORMAT_VERSION}")
    networks = {
        kind: Network(
            tuple(FeatureGroup(**group) for group in entry["inputs"]),
            {name: int(width) for name, width in entry["outputs"].items()},
            Architecture(int(entry["width"]), tuple(map(int, entry["dilations"]))),
            {key.partition(".")[2]: array.astype(np.float32) for key, array in arrays.items() if key.startswith(kind)},
        )
        for kind, entry in manifest["networks"].items()
    }
    thresholds = {name: float(value) for name, value in manifest["thresholds"].items()}
    tables = {name: np.array(table, dtype=float) for name, table in (manifest.get("form_prior") or {}).items()}
    return Model(networks, thresholds, tuple(manifest["fitted_on"]), FormPrior(**tables) if tables else None)


def _migrate_format_1(arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the manifest that format 1 implies, and `arrays` under their format 2 names."""

    def describe_network(
        inputs: dict[str, int], outputs: str, width: int, dilations: tuple[int, ...] = ()
    ) -> dict[str, Any]:
        return {
            "inputs": [{"name": name, "version": 1, "width": columns} for name, columns in inputs.items()],
            "outputs": dict.fromkeys(outputs.split(), 1),
            "width": width,
            "dilations": dilations,
        }

    manifest = {
        "fitted_on": [],
        "thresholds": {"section": 0.32, "phrase": 0.4, "by_phrase": 0.2, "piece_opinion": 0.5, "join": 0.1},
        "networks": {
            "links": describe_network({"link.match": 37}, "same_type same_place", 24),
            "beats": describe_network(_FORMAT_1_BEAT_INPUTS, _FORMAT_1_BEAT_OUTPUTS, 32, _FORMAT_1_BEAT_DILATIONS),
            "pairs": describe_network(_FORMAT_1_PAIR_INPUTS, "same_type", 24, (1, 1)),
            "piece": describe_network({"piece.regularity": 7, "piece.reach": 1}, "by_phrase", 0),
            "joins": describe_network({"join.crossing": 10, "join.change": 23}, "piece_start", 24),
        },
    }
    renamed = {}
    for key, array in arrays.items():
        network, _, layer = key.partition(".")
        renamed[f"{_FORMAT_1_KINDS[network]}.{layer}"] = array
    return manifest, renamed
