"""The `lap_` keys, scluster's keys, and the root config.py."""

import inspect
import re
import runpy
from pathlib import Path

import msaf
import numpy as np
import pytest

from msaf_scluster import InputError, analyze, boundaries
from msaf_scluster.msaf_plugin.configuration import read_analyze_options

ROOT = Path(__file__).parents[2]


def make_config(algorithm="laplacian", **changes):
    return msaf.io.get_configuration("pcp", False, False, algorithm, algorithm) | changes


def count_types(result):
    return len(set(result[1]))


def test_default_config_matches_analyze_defaults():
    config = msaf.algorithms.laplacian.config
    parameters = inspect.signature(analyze).parameters
    options = read_analyze_options(config)
    assert options == {name: parameters[name].default for name in options}
    assert (config["lap_flat"], config["lap_labels"]) == (None, "letters")


@pytest.mark.parametrize("count", [1, 2, np.int64(3)])
@pytest.mark.slow
def test_lap_types_and_lap_levels_set_counts(dataset, run_process, count):
    assert count_types(run_process(dataset, config=make_config(lap_types=count))) == count
    assert len(run_process(dataset, hier=True, config=make_config(lap_levels=count))[0]) == count


def test_scluster_keys_apply_when_lap_keys_are_default(dataset, run_process):
    config = make_config("scluster", scluster_k=2, num_layers=3)
    assert count_types(run_process(dataset, config=config)) == 2
    assert len(run_process(dataset, hier=True, config=config)[0]) == 3
    assert count_types(run_process(dataset, config=config | {"lap_types": 3})) == 3


def test_scluster_keys_are_ignored_when_scluster_is_labeller(dataset, run_process):
    config = msaf.io.get_configuration("pcp", False, False, "laplacian", "scluster") | {"scluster_k": 1}
    assert run_process(dataset, labels_id="scluster", config=config)[0] == pytest.approx(
        run_process(dataset)[0], abs=0.3
    )


@pytest.mark.parametrize("entry", [msaf.process, msaf.eval.process])
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"lap_method": "best"}, "lap_method must be 'refined' or 'paper', not 'best'"),
        ({"lap_types": 0}, "lap_types must be None or a whole number from 1 to 64, not 0"),
        ({"lap_types": "4"}, "lap_types must be .*, not '4'"),
        ({"lap_levels": 2.5}, "lap_levels must be a whole number from 1 to 64"),
        ({"lap_model": "missing.npz"}, "lap_model must be None or the path"),
        ({"lap_flat": "verses"}, "lap_flat must be 'parts', 'sections', 'phrases' or .* from 0 to 9"),
        ({"lap_flat": 3, "lap_levels": 3}, "lap_flat must be .* from 0 to 2.* 3"),
        ({"lap_labels": "names"}, "lap_labels must be 'letters' or 'functions'; got 'names'"),
        ({"lap_labels": "functions", "lap_method": "paper"}, "requires lap_method='refined'"),
        ({"lap_flat": "parts", "lap_method": "paper"}, "lap_flat='parts' requires method='refined'"),
        ({"lap_tempo": 500}, "lap_tempo must be from 30 to 300"),
        ({"lap_tempo": 120, "annot_beats": True}, "lap_tempo .* annot_beats=True"),
        ({"lap_beats_per_bar": 1}, "lap_beats_per_bar must be an integer from 2 to 16"),
        ({"lap_model": __file__, "lap_method": "paper"}, "lap_model=.* requires lap_method='refined'"),
        ({"lap_k": 5}, "lap_k=5 requires lap_method='paper'"),
        ({"lap_vote": 4, "lap_method": "paper"}, "lap_vote must be an odd"),
        ({"lap_mu": 2, "lap_method": "paper"}, "lap_mu must be .* from 0 to 1"),
        ({"scluster_k": -1}, "scluster_k must be"),
        ({"lap_type": 3}, "lap_type is not a setting .* lap_method, lap_types, lap_levels"),
    ],
)
def test_invalid_setting_raises_before_writing_files(write_audio, entry, config, message):
    write_audio("dataset/audio/song.wav", 1)
    before = set(Path().rglob("*"))
    for path in ("dataset", "dataset/audio/song.wav"):
        with pytest.raises(InputError, match=message):
            entry(path, boundaries_id="laplacian", labels_id="laplacian", config=config)
    assert set(Path().rglob("*")) == before


def test_feature_in_config_applies_to_single_file(write_audio, run_process):
    config = make_config(feature="laplacian")
    run_process(write_audio("song.wav", 8), config=config)
    assert config["features"].get_id() == "laplacian"
    run_process("song.wav", feature="mfcc", config=config)
    assert config["features"].get_id() == "mfcc"


def test_config_file_runs_with_and_without_commented_settings(dataset, run_process):
    assert runpy.run_path(ROOT / "config.py")["config"] == make_config()
    text = (ROOT / "config.py").read_text()
    text = re.sub(r'# (?=config\["lap_(method|types|levels)")', "", text)
    Path("config.py").write_text(text)
    config = runpy.run_path("config.py")["config"]
    assert count_types(run_process(dataset, config=config)) == 4
    assert len(run_process(dataset, hier=True, config=config)[0]) == 6


@pytest.mark.parametrize("feature", ["pcp", "laplacian"])
@pytest.mark.parametrize("tempo", [60, (50, 70)])
def test_lap_tempo_and_lap_beats_per_bar_constrain_beats(write_audio, feature, tempo):
    file_struct = msaf.io.FileStruct(write_audio("song.wav", 32))
    segmenter = boundaries.Segmenter(file_struct, feature=feature, lap_tempo=tempo, lap_beats_per_bar=3)
    hierarchy = segmenter.find_hierarchy(hier=False)
    assert hierarchy.tempo == pytest.approx(60, abs=1)
    assert np.median(np.diff(hierarchy.downbeats)) == pytest.approx(3, abs=0.1)


def test_lap_tempo_without_audio_raises(dataset, run_process):
    (dataset / "audio/song.wav").write_bytes(b"")
    with pytest.raises(InputError, match="lap_tempo requires audio"):
        run_process(dataset, config={"lap_tempo": 60})


def test_paper_keys_match_analyze_keywords(write_audio, run_process):
    write_audio("song.wav", 64)
    config = {"lap_method": "paper", "lap_k": 3, "lap_vote": 1, "lap_mu": 0.9}
    level_times, _ = run_process("song.wav", feature="laplacian", hier=True, config=config)
    expected = analyze("song.wav", method="paper", neighbor_count=3, vote_width=1, balance=0.9)
    np.testing.assert_equal(level_times, [level.times for level in expected.levels])
    assert len(level_times[-1]) != len(analyze("song.wav", method="paper").levels[-1].times)
