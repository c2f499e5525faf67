"""The `python -m training` commands, on a tiny dataset."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile

from msaf_scluster import FUNCTIONS, InputError, analyze, demo
from msaf_scluster.fine_tuning.tracks import read_track
from msaf_scluster.formats.datasets import find_tracks
from msaf_scluster.segmentation.neural.model_file import load_model
from training.forms import estimate_form_prior
from training.stanzas import write_stanza_dataset

FUNCTION_BY_LETTER = {"A": "verse", "B": "chorus", "C": "bridge"}
FIT_OPTIONS = ("--folds", 2, "--effort", 0.15)

requires_torch = pytest.mark.skipif(not find_spec("torch"), reason="training requires the extra [train]")


def run_training(*arguments, expected_status=0):
    command = [sys.executable, "-m", "training", *map(str, arguments)]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == expected_status, result.stderr
    return result


def parse_table_row(output, name):
    row = next(line for line in output.splitlines() if line.startswith(f"| {name} |"))
    return [float(cell) for cell in row.split("|")[2:-1]]


@pytest.fixture(scope="module")
def dataset(add_track, tmp_path_factory):
    """Five songs by one artist, with functions."""
    directory = tmp_path_factory.mktemp("repertoire")
    for form in ("ABABCB", "ABCA", "ABAC", "ACAB", "ABCB"):
        add_track(directory, f"{form}.wav", form)
        path = directory / "references" / f"{form}.jams"
        document = json.loads(path.read_text())
        sections = document["annotations"][0]
        data = [section | {"value": FUNCTION_BY_LETTER[section["value"]]} for section in sections["data"]]
        document["annotations"].append(sections | {"namespace": "segment_salami_function", "data": data})
        document["file_metadata"]["artist"] = "Solo"
        path.write_text(json.dumps(document))
    return directory


@pytest.fixture(scope="module")
def model_path(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    run_training("fit", dataset, *FIT_OPTIONS, "--jobs", 1, "-o", path)
    return path


@requires_torch
@pytest.mark.slow
def test_trained_model_recovers_form_and_functions(model_path):
    level = analyze(demo.synthesise()[0], sr=demo.SAMPLE_RATE, model=model_path).best
    assert "".join(level.names) == "ABABCB"
    assert level.functions == [FUNCTION_BY_LETTER[letter] for letter in "ABABCB"]


@requires_torch
@pytest.mark.slow
def test_model_file_does_not_depend_on_job_count(dataset, model_path, tmp_path):
    run_training("fit", dataset, *FIT_OPTIONS, "--jobs", 2, "-o", tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == model_path.read_bytes()


@requires_torch
@pytest.mark.slow
def test_every_track_is_scored_by_its_held_out_member(dataset, model_path):
    assert sorted(load_model(model_path).fitted_on[0]["folds"].values()) == [0, 0, 0, 1, 1]
    output = run_training("score", dataset, "--model", model_path, "--jobs", 1).stdout
    assert "5 tracks" in output
    assert "Failed:" not in output


@requires_torch
@pytest.mark.slow
def test_ablating_function_evidence_lowers_only_function_accuracy(dataset, model_path):
    options = "--model", model_path, "--jobs", 1, "--without", "function.networks"
    output = run_training("ablate", dataset, *options).stdout
    full = parse_table_row(output, "All features")
    ablated = parse_table_row(output, "without function.networks")
    assert min(full) > 0.8
    assert ablated[:2] == full[:2]
    assert ablated[3] < full[3]


@pytest.mark.slow
def test_joins_are_counted_and_songs_scored_alone_and_joined(tmp_path):
    """The songs differ in key, tempo and metre, and together they exceed the 8 minutes of a single piece."""
    for name in ("audio", "references"):
        (tmp_path / name).mkdir()
    form = "ABABCBABCB"
    for index, (tempo, metre, speed) in enumerate([(120, 4, 1), (96, 3, 1.19), (104, 4, 0.89)]):
        samples, times = demo.synthesise(form, tempo=tempo, metre=metre, seed=index)
        soundfile.write(tmp_path / "audio" / f"{index}.wav", samples, round(demo.SAMPLE_RATE * speed))
        lines = (f"{times[i] / speed}\t{times[i + 1] / speed}\t{letter}\n" for i, letter in enumerate(form))
        (tmp_path / "references" / f"{index}.lab").write_text("".join(lines))
    output = run_training("joins", tmp_path).stdout
    assert output.startswith("Joins: 2. Detected: 2. False cuts: 0.")
    assert parse_table_row(output, "Alone") == pytest.approx([1, 1, 1], abs=0.02)
    assert min(parse_table_row(output, "Joined")) > 0.9


@pytest.mark.slow
def test_directory_without_dataset_gives_one_line_error(tmp_path):
    error = run_training("joins", tmp_path, expected_status=1).stderr
    assert error.count("\n") == 1
    assert "is not a dataset" in error


@pytest.mark.slow
def test_stanzas_become_sections_on_bar_lines(tmp_path):
    soundfile.write(tmp_path / "song.wav", demo.synthesise()[0], demo.SAMPLE_RATE)
    stanzas = [(0.5, 15, "verse"), (15.2, 30, "chorus"), (49, 62, "chorus"), (65, 78, "bridge")]
    metadata = {
        "source": "maker",
        "stanzas": [dict(zip(("start", "end", "function"), s, strict=True)) for s in stanzas],
    }
    (tmp_path / "song.json").write_text(json.dumps(metadata))
    write_stanza_dataset(tmp_path, tmp_path / "dataset")
    tracks = [read_track(source) for source in find_tracks(tmp_path / "dataset")]
    assert [(track.name, track.artist) for track in tracks] == [("song_16000", "maker"), ("song_8000", "maker")]
    sections = tracks[0].sections
    np.testing.assert_allclose(sections.times, np.arange(0, 97, 16), atol=0.1)
    assert sections.functions == ["verse", "chorus", "", "chorus", "bridge", ""]
    assert sections.labels.tolist() == [0, 1, 0, 1, 2, 1]


def write_forms(path, names, song_count):
    times = [np.arange(len(names)) * (10.0 + index) for index in range(song_count)]
    path.write_text("\n".join(json.dumps({"sections": list(zip(row, names, strict=True))}) for row in times))
    return path


def test_form_prior_conditions_on_chorus_count(tmp_path):
    names = [
        "intro",
        "verse",
        "prechorus",
        "chorus",
        "verse2",
        "chorus",
        "bridge",
        "solo",
        "chorus",
        "outro",
        "silence",
        "end",
    ]
    prior = estimate_form_prior(write_forms(tmp_path / "forms.jsonl", names, 50))
    after_chorus = prior.transitions[1:, FUNCTIONS.index("chorus")]
    assert [FUNCTIONS[index] for index in after_chorus.argmax(axis=1)] == ["verse", "bridge", "outro"]
    np.testing.assert_allclose(prior.transitions.sum(axis=2), 1)
    assert prior.frequencies.argmax() == FUNCTIONS.index("chorus")


def test_forms_without_known_names_are_rejected(tmp_path):
    with pytest.raises(InputError, match="has no song"):
        estimate_form_prior(write_forms(tmp_path / "forms.jsonl", ["verse", "cadenza", "end"], 3))
