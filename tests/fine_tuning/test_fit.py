"""`msaf-scluster fit`, which fine-tunes the default model."""

from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

from msaf_scluster import InputError, Level, analyze, cli, demo
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.fine_tuning import api
from msaf_scluster.fine_tuning.tracks import AnnotatedTrack, assign_folds
from msaf_scluster.segmentation.neural.model_file import load_model

requires_torch = pytest.mark.skipif(not find_spec("torch"), reason="fit requires the extra [train]")


def write_dataset(directory, forms):
    """Write songs whose .lab references divide every section in half."""
    for name in ("audio", "references"):
        (directory / name).mkdir(parents=True)
    for seed, form in enumerate(forms):
        samples, times = demo.synthesise(form, seed=seed)
        soundfile.write(directory / "audio" / f"{form}.wav", samples, demo.SAMPLE_RATE)
        bounds = np.linspace(0, times[-1], 2 * len(form) + 1)
        lines = (f"{bounds[i]}\t{bounds[i + 1]}\t{form[i // 2]}{i % 2}\n" for i in range(len(bounds) - 1))
        (directory / "references" / f"{form}.lab").write_text("".join(lines))
    return directory


@requires_torch
@pytest.mark.slow
def test_annotation_style_is_learned_from_three_songs(tmp_path, capsys):
    dataset = write_dataset(tmp_path / "halves", ["ABAB", "ABCA", "ACAB"])
    model_path = tmp_path / "halves.npz"
    assert cli.run_command(["fit", str(dataset), "-o", str(model_path), "--effort", "0.4", "--jobs", "1"]) == 0
    output = capsys.readouterr()
    assert "scores on 3 of 3 songs" in output.out
    assert "Mean change: +" in output.out
    assert "did not help" not in output.err
    assert load_model(model_path).fitted_on[-1] == {"dataset": "halves", "features": "laplacian", "tracks": 3}
    unseen = analyze(demo.synthesise("BACB", seed=9)[0], sr=demo.SAMPLE_RATE, model=model_path)
    np.testing.assert_allclose(unseen.best.times, np.arange(0, 65, 8), atol=0.2)


def test_fit_without_gain_prints_warning(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(api, "fit", lambda *_, **__: api.FitReport(9, 9, {"F3": 0.8}, {"F3": 0.79}))
    assert cli.run_command(["fit", str(tmp_path), "-o", str(tmp_path / "model.npz")]) == 0
    assert "did not help" in capsys.readouterr().err


@requires_torch
@pytest.mark.parametrize(
    ("forms", "output", "message"),
    [(["A", "B"], "model.npz", "at least 3 songs"), (["A", "B", "C"], "references/A.lab", "is an input")],
)
def test_impossible_fit_is_rejected(tmp_path, capsys, forms, output, message):
    assert cli.run_command(["fit", str(write_dataset(tmp_path, forms)), "-o", str(tmp_path / output)]) == 1
    assert message in capsys.readouterr().err


@requires_torch
@pytest.mark.parametrize("options", [{"effort": 0}, {"effort": np.nan}, {"effort": "1"}, {"seed": -1}, {"seed": 0.5}])
def test_invalid_option_is_named(tmp_path, options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        api.fit(tmp_path, tmp_path / "model.npz", **options)


@requires_torch
def test_song_without_reference_is_named(tmp_path, capsys):
    dataset = write_dataset(tmp_path, ["A", "B", "C"])
    (dataset / "references/B.lab").rename(dataset / "references/B (1).lab")
    assert cli.run_command(["fit", str(dataset), "-o", str(tmp_path / "model.npz")]) == 1
    assert "1 of 3 songs are skipped because they have no reference: B.wav" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("artists", "expected_sizes", "is_by_artist"),
    [("aabbccdd", [4, 2, 2], True), ("aaaaaa", [2, 2, 2], False), ("aaaabc", [2, 2, 2], False)],
)
def test_folds_are_by_artist_unless_one_dominates(artists, expected_sizes, is_by_artist):
    tracks = [AnnotatedTrack(None, None, None, name=str(index), artist=artist) for index, artist in enumerate(artists)]
    folds = assign_folds(tracks, 3)
    assert np.bincount(folds).tolist() == expected_sizes
    assert (len(set(zip(artists, folds, strict=True))) == len(set(artists))) == is_by_artist


def test_spellings_of_one_artist_share_a_fold():
    artists = ["The Beatles", "beatles", "Elton John", "John_Elton", "Prince", "Prince and the Revolution"]
    tracks = [AnnotatedTrack(None, None, None, name=artist, artist=artist) for artist in artists]
    assert assign_folds(tracks, 3).tolist() == [0, 0, 1, 1, 2, 2]


def test_unannotated_rows_are_dropped():
    rows = np.random.default_rng(0).random((200, 12))
    sections = Level.from_names([0, 20, 40, 60], ["a", "", "b"])
    annotated = AnnotatedTrack(BeatFeatures(rows, rows, np.arange(201) / 2), None, sections).align_reference()
    assert annotated.bounds.tolist() == [0, 40, 84]
    unlabelled = AnnotatedTrack(annotated.beats, None, Level.from_names([0, 20, 42], ["", ""]))
    assert unlabelled.align_reference().bounds.tolist() == [0, 40, 84]
