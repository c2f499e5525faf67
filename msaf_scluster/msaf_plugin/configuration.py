"""The algorithm's id in MSAF, and its configuration keys."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..rhythm.constraints import RhythmConstraints
from ..settings import DEFAULT_SETTINGS, FUNCTIONS, LEVEL_NAMES, PAPER_SETTINGS, Settings, validate_setting

ALGORITHM_ID = "laplacian"
KEY_PREFIX = "lap_"
SCLUSTER_KEYS = {"lap_types": "scluster_k", "lap_levels": "num_layers"}  # Stock scluster's keys for the same settings.
RUN_IDS_KEY = "laplacian_run_ids"  # In the segmenters' copy of the configuration: (boundaries_id, labels_id).
MODEL_PATH_KEY = "laplacian_model_path"  # In the workers' copy: `lap_model` as an absolute path.
LABEL_KINDS = ("letters", "functions")
# The name of each label with lap_labels="functions". "No function" is the last, because -1 means "unlabelled" to MSAF.
FUNCTION_LABEL_NAMES = (*FUNCTIONS, "")

# The keyword of `analyze` that each key sets. Keys are short, since MSAF puts them into the name of a results file.
SETTING_NAMES = {
    "lap_method": "method",
    "lap_types": "types",
    "lap_levels": "levels",
    "lap_model": "model",
    "lap_k": "neighbor_count",
    "lap_vote": "vote_width",
    "lap_mu": "balance",
}
REQUIRED_METHODS = {"model": "refined"} | dict.fromkeys(PAPER_SETTINGS, "paper")
RHYTHM_NAMES = {"lap_tempo": "tempo", "lap_beats_per_bar": "beats_per_bar"}
DEFAULT_CONFIG: dict[str, Any] = {
    **{key: getattr(Settings, name) for key, name in SETTING_NAMES.items()},
    **dict.fromkeys(RHYTHM_NAMES),
    "lap_flat": None,
    "lap_labels": LABEL_KINDS[0],
}
# These keys are part of a results file's name only if they differ from their defaults.
OPTIONAL_KEYS = DEFAULT_CONFIG.keys() - {"lap_method", "lap_types", "lap_levels", "lap_model"}


def read_settings(run_config: Mapping[str, Any], *, hier: bool) -> Settings:
    """Validate the `lap_` keys of an MSAF configuration, and return the settings of the analysis.

    Stock scluster's key replaces a `lap_` key that is absent or at its default, unless scluster is part of the run.

    Parameters
    ----------
    run_config : mapping
        An MSAF configuration. Missing keys have their defaults.
    hier : bool
        Whether the run is hierarchical. As in scluster, `num_layers` applies if it is, and `scluster_k` otherwise.

    Returns
    -------
    Settings
        The validated settings.
    """
    given_keys = [key for key in run_config if key.lower().startswith(KEY_PREFIX)]
    for key in given_keys:
        if key not in DEFAULT_CONFIG:
            raise InputError(f"{key} is not a setting of {ALGORITHM_ID}, whose keys are {', '.join(DEFAULT_CONFIG)}")
    merged = DEFAULT_CONFIG | dict(run_config)
    merged["lap_model"] = merged.get(MODEL_PATH_KEY, merged["lap_model"])
    values: dict[str, Any] = {name: validate_setting(name, merged[key], key=key) for key, name in SETTING_NAMES.items()}
    for key, name in SETTING_NAMES.items():
        method = REQUIRED_METHODS.get(name, values["method"])
        if values[name] != DEFAULT_CONFIG[key] and values["method"] != method:
            raise InputError(f"{key}={merged[key]!r} requires lap_method={method!r}; got {values['method']!r}")
    settings = Settings(**values)
    read_constraints(merged)
    _validate_output_keys(merged, settings)

    key = "lap_levels" if hier else "lap_types"
    name = SETTING_NAMES[key]
    scluster_key = SCLUSTER_KEYS[key]
    belongs_to_scluster = given_keys and "scluster" in merged.get(RUN_IDS_KEY, ())
    if scluster_key in merged and values[name] == DEFAULT_CONFIG[key] and not belongs_to_scluster:
        values[name] = validate_setting(name, merged[scluster_key], key=scluster_key)
    if not hier and merged["lap_flat"] in LEVEL_NAMES:  # A lower limit could drop the named level.
        values["levels"] = DEFAULT_SETTINGS.levels
    return Settings(**values)


def read_constraints(run_config: Mapping[str, Any]) -> RhythmConstraints:
    """Validate `lap_tempo` and `lap_beats_per_bar` in the MSAF configuration `run_config`, and return them."""
    try:
        constraints = RhythmConstraints.from_options(*map(run_config.get, RHYTHM_NAMES))
    except InputError as error:  # The message starts with the name of the keyword.
        raise InputError(f"{KEY_PREFIX}{error}") from None
    if constraints.tempo_range and run_config.get("annot_beats"):
        raise InputError("lap_tempo applies to tracked beats, and cannot be combined with annot_beats=True")
    return constraints


def read_analyze_options(run_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of `analyze` that correspond to a flat run with the configuration `run_config`."""
    rhythm_options = {name: run_config.get(key) for key, name in RHYTHM_NAMES.items()}
    return read_settings(run_config, hier=False).to_dict() | rhythm_options


def prepare_run_config(run_config: Mapping[str, Any], boundaries_id: str, labels_id: str | None) -> dict[str, Any]:
    """Validate the configuration of a run that includes this algorithm.

    Parameters
    ----------
    run_config : mapping
        An MSAF configuration with the key "hier".
    boundaries_id : str
    labels_id : str or None
        The algorithms of the run.

    Returns
    -------
    dict
        A copy for the segmenters, with both ids under `RUN_IDS_KEY`.
    """
    result = {**run_config, RUN_IDS_KEY: (boundaries_id, labels_id)}
    read_settings(result, hier=result["hier"])
    if has_function_labels(result) and labels_id not in (ALGORITHM_ID, None):
        raise InputError(f"lap_labels='functions' requires labels_id={ALGORITHM_ID!r}; got {labels_id!r}")
    return result


def has_function_labels(run_config: Mapping[str, Any]) -> bool:
    """Return whether the configuration `run_config` requests labels that index `FUNCTION_LABEL_NAMES`."""
    return run_config.get("lap_labels") == "functions"


def get_stored_config(run_config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `run_config` as MSAF stores it: without internal keys, and with a `Features` class as its id."""
    return {
        key: value.get_id() if isinstance(value, type) and hasattr(value, "get_id") else value
        for key, value in run_config.items()
        if key not in ("features", MODEL_PATH_KEY)
    }


def _validate_output_keys(run_config: Mapping[str, Any], settings: Settings) -> None:
    """Raise `InputError` if `lap_flat` or `lap_labels` is invalid. `run_config` has both keys."""
    if run_config["lap_flat"] is not None:
        settings.validate_level(run_config["lap_flat"], key="lap_flat")
    label_kind = run_config["lap_labels"]
    if not (isinstance(label_kind, str) and label_kind in LABEL_KINDS):
        raise InputError(f"lap_labels must be {' or '.join(map(repr, LABEL_KINDS))}; got {label_kind!r}")
    if settings.method == "paper" and has_function_labels(run_config):
        raise InputError("lap_labels='functions' requires lap_method='refined'; got 'paper'")
