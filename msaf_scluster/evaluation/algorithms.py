"""The algorithms that `compare` runs: parsing their specifications, and running them on a track.

MSAF's estimation files are neither read nor written, so none can be stale or be damaged.
"""

import ast
import copy
import random
import re
import runpy
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, Self

import msaf
import numpy as np
from msaf.algorithms.interface import SegmenterInterface

from .. import boundaries, labels
from ..api import analyze
from ..errors import InputError
from ..files import prefix_errors_with_path
from ..formats.annotations import Annotations
from ..formats.datasets import Track
from ..formats.jams import serialize_beats
from ..level import NO_FUNCTION, Level
from ..msaf_plugin.configuration import (
    ALGORITHM_ID,
    DEFAULT_CONFIG,
    KEY_PREFIX,
    read_analyze_options,
    read_constraints,
    read_settings,
)
from ..msaf_plugin.features import align_to_rows
from ..segmentation.hierarchy import Hierarchy
from ..settings import FUNCTIONS, Settings
from .estimates import Estimate

# Besides MSAF's boundary algorithms: the reference's boundaries, and `msaf_scluster.analyze` without MSAF.
REFERENCE_ID = "gt"
ANALYZE_ID = "analyze"
# The id under which MSAF finds `_ReferenceSegmenter`, and the configuration key of its times.
REFERENCE_TIMES_KEY = "reference_times"
# The features that an algorithm loads by itself, besides the configured one.
IMPLICIT_FEATURES = {ALGORITHM_ID: ("mfcc",), "scluster": ("pcp", "mfcc"), "olda": ("pcp", "mfcc")}
COMMON_CONFIG_KEYS = {"feature", "features", "annot_beats", "framesync", "hier"}
RANDOM_SEED = 123  # As in `msaf.process`. MSAF's algorithms use the global generators.


@dataclass(frozen=True)
class Algorithm:
    """A boundary algorithm and a labeler, with their configuration.

    Attributes
    ----------
    name : str
        The specification that it was parsed from.
    boundaries_id : str
    labels_id : str or None
        As for `msaf.process`.
    config : dict
        The complete MSAF configuration.
    """

    name: str
    boundaries_id: str
    labels_id: str | None
    config: dict[str, Any]

    @classmethod
    def from_spec(cls, spec: str, shared_config: Mapping[str, Any]) -> Self:
        """Parse and validate a specification.

        Parameters
        ----------
        spec : str
            ``BOUNDARIES[+LABELS][:KEY=VALUE,...]``.
        shared_config : mapping
            Settings for all algorithms. Those that this one has apply, unless `spec` sets them too.

        Returns
        -------
        Algorithm
        """
        ids, _, assignments = spec.partition(":")
        with prefix_errors_with_path(spec):
            boundaries_id, labels_id = _parse_ids(ids)
            if boundaries_id == ANALYZE_ID:
                config = {key: value for key, value in DEFAULT_CONFIG.items() if key != "lap_labels"}
            else:
                config = msaf.io.get_configuration("pcp", False, False, boundaries_id, labels_id)
            overrides = _parse_assignments(assignments, config)
            config |= {key: value for key, value in shared_config.items() if key in config} | overrides
            if config.get("lap_method") == "paper" and "lap_model" not in overrides:
                config["lap_model"] = None  # A shared model applies only to the other algorithms.
            return cls(spec, boundaries_id, labels_id, _validate_config(config))

    @property
    def feature_ids(self) -> list[str]:
        """The configured feature, followed by any that the algorithm loads by itself."""
        feature_id = self.config["feature"]
        if feature_id == ALGORITHM_ID:
            return [feature_id]
        ids = (self.boundaries_id, self.labels_id or "")
        return [feature_id, *(name for each in ids for name in IMPLICIT_FEATURES.get(each, ()))]

    @property
    def is_hierarchical(self) -> bool:
        """Whether the boundary algorithm also returns a hierarchy."""
        module = msaf.run.get_boundaries_module(self.boundaries_id)
        return bool(module) and module.Segmenter.processHierarchical is not SegmenterInterface.processHierarchical


def read_config(path: Path) -> dict[str, Any]:
    """Run the Python file at `path`, and return its dict `config`, whose keys must be those of some algorithm."""
    with prefix_errors_with_path(path):
        path.stat()
        try:
            config = runpy.run_path(str(path)).get("config")
        except Exception as error:  # The user's code can raise anything.
            raise InputError(f"{type(error).__name__}: {error}") from None
        if not isinstance(config, dict):
            raise InputError("must define a dict called config")
        known_keys = {key for name in msaf.algorithms.__all__ for key in getattr(msaf.algorithms, name).config}
        unknown_keys = config.keys() - known_keys - COMMON_CONFIG_KEYS
        if unknown_keys:
            raise InputError(f"no algorithm has the setting {', '.join(sorted(map(repr, unknown_keys)))}")
        return config


class Runner:
    """Runs algorithms on one track, and loads each kind of its features only once.

    Parameters
    ----------
    track : Track
        It must have audio.
    hierarchies, functions : bool
        Whether to estimate these too, with the algorithms that can.
    """

    def __init__(self, track: Track, *, hierarchies: bool = True, functions: bool = True) -> None:
        # MSAF can now resolve this id, but does not list it among its algorithms.
        reference_module = SimpleNamespace(Segmenter=_ReferenceSegmenter, is_boundary_type=True, __name__=__name__)
        setattr(msaf.algorithms, REFERENCE_TIMES_KEY, reference_module)
        self._track = track
        self._file_struct = build_file_struct(track)
        self._with_hierarchies = hierarchies
        self._with_functions = functions
        self._features: dict[tuple[str, bool, bool], Any] = {}

    def run_algorithm(self, algorithm: Algorithm) -> Estimate:
        """Return the estimate of `algorithm`, whose boundaries must not be `REFERENCE_ID`."""
        if algorithm.boundaries_id == ANALYZE_ID:
            return self._run_analyze(algorithm)
        with warnings.catch_warnings(action="ignore"), self._export_annotated_beats(algorithm):
            config = algorithm.config | {"features": self._load_features(algorithm), "hier": False}
            if algorithm.boundaries_id == ALGORITHM_ID and algorithm.labels_id in (ALGORITHM_ID, None):
                return self._run_plugin(algorithm, config)
            return self._run_msaf(algorithm, config)

    def run_for_references(self, algorithm: Algorithm, references: Sequence[Level]) -> list[Estimate]:
        """Return an estimate of `algorithm` for each of `references`. They differ only if it uses their boundaries."""
        if algorithm.boundaries_id != REFERENCE_ID:
            return [self.run_algorithm(algorithm)] * len(references)
        configs = [algorithm.config | {REFERENCE_TIMES_KEY: level.times} for level in references]
        return [self.run_algorithm(replace(algorithm, boundaries_id=REFERENCE_TIMES_KEY, config=c)) for c in configs]

    def _run_analyze(self, algorithm: Algorithm) -> Estimate:
        options = read_analyze_options(algorithm.config)
        start_time = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            structure = analyze(Path(self._file_struct.audio_file), **options)
        seconds = time.process_time() - start_time
        return replace(_convert_hierarchy(structure, algorithm.config), seconds=seconds)

    def _run_plugin(self, algorithm: Algorithm, config: dict[str, Any]) -> Estimate:
        """Call this package's segmenter directly: `msaf.process` returns the same levels, but nothing else."""

        def convert_level(level: Level) -> Level:
            return _convert_output(algorithm, level.times, level.labels)

        segmenter = _CachingSegmenter(self._file_struct, **config)
        start_time = time.process_time()
        (sections,) = segmenter.find_levels(hier=False)
        seconds = time.process_time() - start_time
        estimate = _convert_hierarchy(segmenter.find_hierarchy(hier=False), config)
        return replace(
            estimate,
            sections=convert_level(sections),
            levels=list(map(convert_level, segmenter.find_levels(hier=True))) if self._with_hierarchies else (),
            functions=estimate.functions if algorithm.labels_id else None,
            seconds=seconds,
        )

    def _run_msaf(self, algorithm: Algorithm, config: dict[str, Any]) -> Estimate:
        def run_algorithms(*, hier: bool) -> tuple[Any, Any, float]:
            run_config = copy.deepcopy(config | {"hier": hier})  # Some algorithms modify theirs.
            np.random.seed(RANDOM_SEED)  # noqa: NPY002
            random.seed(RANDOM_SEED)
            start_time = time.process_time()
            ids = (algorithm.boundaries_id, algorithm.labels_id)
            times, section_labels = msaf.run.run_algorithms(self._file_struct, *ids, run_config)
            return times, section_labels, time.process_time() - start_time

        times, section_labels, seconds = run_algorithms(hier=False)
        sections = _convert_output(algorithm, times, section_labels)
        estimate = Estimate()
        if algorithm.boundaries_id == ALGORITHM_ID:  # For the beats and confidences, which MSAF cannot return.
            hierarchy = boundaries.Segmenter(self._file_struct, **config).find_hierarchy(hier=False)
            estimate = _convert_hierarchy(hierarchy, config)
        functions = None
        if self._with_functions and algorithm.labels_id == ALGORITHM_ID and config["lap_method"] != "paper":
            indices = labels.Segmenter(self._file_struct, **config).classify_functions(times)
            functions = replace(sections, function_indices=np.where(indices < len(FUNCTIONS), indices, NO_FUNCTION))
        levels = []
        if self._with_hierarchies and algorithm.is_hierarchical:
            level_times, level_labels, _ = run_algorithms(hier=True)
            levels = [_convert_output(algorithm, *pair) for pair in zip(level_times, level_labels, strict=True)]
        return replace(estimate, sections=sections, levels=levels, functions=functions, seconds=seconds)

    def _load_features(self, algorithm: Algorithm) -> Any:
        """Return the configured features. The implicit ones are loaded too, so that the algorithm's time omits them."""
        grid_options = (algorithm.config["annot_beats"], algorithm.config["framesync"])
        keys = [(feature_id, *grid_options) for feature_id in algorithm.feature_ids]
        for key in keys:
            if key not in self._features:
                features = msaf.features.Features.select_features(key[0], self._file_struct, *grid_options)
                _ = features.features
                self._features[key] = features
        return self._features[keys[0]]

    @contextmanager
    def _export_annotated_beats(self, algorithm: Algorithm) -> Iterator[None]:
        """MSAF reads annotated beats only from JAMS, so they are written to a temporary JAMS file for the run."""
        if not algorithm.config["annot_beats"]:
            yield
            return
        beats = self._track.read().beats
        if beats is None:
            raise InputError("annot_beats requires beats in the track's reference")
        reference_file = self._file_struct.ref_file
        with TemporaryDirectory() as directory:
            beats_path = Path(directory, "beats.jams")
            beats_path.write_bytes(serialize_beats(beats))
            self._file_struct.ref_file = str(beats_path)
            try:
                yield
            finally:
                self._file_struct.ref_file = reference_file


def build_file_struct(track: Track) -> Any:
    """Return MSAF's `FileStruct` for `track`. Its cache in features/ has the subdirectories that it has in audio/."""
    file_struct = msaf.io.FileStruct(str(track.audio))
    layout = msaf.config.dataset
    cache_path = (track.dataset / layout.features_dir / track.name).with_suffix(layout.features_ext)
    with suppress(OSError):  # A read-only dataset has no cache.
        cache_path.parent.mkdir(parents=True, exist_ok=True)
    file_struct.features_file = str(cache_path)
    reference_paths = track.references.paths if track.references else ()
    jams_files = (str(path) for path in reference_paths if path.suffix == layout.references_ext)
    file_struct.ref_file = next(jams_files, file_struct.ref_file)
    return file_struct


class _ReferenceSegmenter(SegmenterInterface):
    """Returns the times in its configuration. MSAF's own "gt" can read only a JAMS file at a fixed path."""

    def processFlat(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the row indices to which MSAF rounds the times, and no labels."""
        indices = align_to_rows(self.features, np.minimum(self.config[REFERENCE_TIMES_KEY], self.features.dur))
        return indices, np.full(len(indices) - 1, -1)


class _CachingSegmenter(boundaries.Segmenter):
    """Shares one analysis between the flat and the hierarchical result, if their settings are equal."""

    def __init__(self, *arguments: Any, **config: Any) -> None:
        super().__init__(*arguments, **config)
        self._hierarchies: dict[Settings, Hierarchy] = {}

    def find_hierarchy(self, *, hier: bool) -> Hierarchy:
        """Return the result of the base class, from the cache if possible."""
        settings = read_settings(self.config, hier=hier)
        if settings not in self._hierarchies:
            self._hierarchies[settings] = super().find_hierarchy(hier=hier)
        return self._hierarchies[settings]


def _convert_output(algorithm: Algorithm, times: np.ndarray, section_labels: np.ndarray) -> Level:
    """Return a level from (s + 1,) times in seconds and (s,) numeric labels. Without a labeler, they are dropped."""
    return Level.from_names(times, (f"{label:g}" if algorithm.labels_id else "" for label in section_labels))


def _convert_hierarchy(hierarchy: Hierarchy, config: Mapping[str, Any]) -> Estimate:
    """Return an analysis as an estimate, whose flat level is the one that `lap_flat` selects."""
    if config.get("lap_flat") is not None:
        hierarchy = replace(hierarchy, best_index=hierarchy.resolve_level_index(config["lap_flat"]))
    return Estimate.from_annotations(Annotations.from_hierarchy(hierarchy))


def _parse_ids(text: str) -> tuple[str, str | None]:
    """Parse ``BOUNDARIES[+LABELS]``. A boundary algorithm that can label is its own default labeler."""
    boundaries_id, _, labels_id = (part.strip() for part in text.partition("+"))
    boundary_ids = [*msaf.io.get_all_boundary_algorithms(), REFERENCE_ID, ANALYZE_ID]
    _check_choice("the boundary algorithm", boundaries_id, boundary_ids)
    if boundaries_id == ANALYZE_ID and labels_id:
        raise InputError(f"{ANALYZE_ID} takes no labeler, since it finds its own labels; got {labels_id!r}")
    label_ids = msaf.io.get_all_label_algorithms()
    labels_id = labels_id or (boundaries_id if boundaries_id in label_ids else "none")
    _check_choice("the labeler", labels_id, [*label_ids, "none"])
    return boundaries_id, None if labels_id == "none" else labels_id


def _parse_assignments(text: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """Parse ``KEY=VALUE,...`` for keys of `config`. `KEY_PREFIX` is optional, and a value can be a tuple."""
    values = {}
    for assignment in filter(None, re.split(r",(?![^(\[]*[)\]])", text)):  # Not at a comma inside brackets.
        name, separator, value = (part.strip() for part in assignment.partition("="))
        key = KEY_PREFIX + name if name not in config and KEY_PREFIX + name in config else name
        _check_choice("a setting", key, list(config))
        if not separator:
            raise InputError(f"{key} requires a value, as in {key}={config[key]}")
        values[key] = _parse_value(value)
    return values


def _parse_value(text: str) -> object:
    """Return a Python literal's value, or else `text` itself."""
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false", "none") else text)
    except SyntaxError, ValueError:
        return text


def _validate_config(config: dict[str, Any]) -> dict[str, Any]:
    """Report an invalid setting once, instead of for each track. Return `config` with an absolute model path."""
    _check_choice("feature", config.get("feature", ALGORITHM_ID), list(msaf.base.features_registry))
    for key in ("annot_beats", "framesync"):
        _check_choice(key, config.get(key, False), [False, True])
    read_constraints(config)
    settings = read_settings({key: config[key] for key in config if key.startswith(KEY_PREFIX)}, hier=False)
    return config | {"lap_model": settings.model} if settings.model else config


def _check_choice(name: str, value: object, choices: list) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(sorted(map(str, choices)))}; got {value!r}")
