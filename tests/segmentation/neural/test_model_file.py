"""Every released model format loads, and an invalid file raises an error that names it."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from msaf_scluster import InputError, segment
from msaf_scluster.features.beat_features import BeatFeatures
from msaf_scluster.segmentation.neural import model_file
from msaf_scluster.segmentation.neural.estimator import Estimator
from msaf_scluster.segmentation.neural.features import FEATURE_GROUPS, make_feature_source
from msaf_scluster.segmentation.neural.features.join import JoinContext
from msaf_scluster.segmentation.neural.features.pair import Segments
from msaf_scluster.segmentation.neural.song import Song

DATA_DIRECTORY = Path(__file__).with_name("data")
FORMAT_1 = DATA_DIRECTORY / "format1.npz"  # Written by release 0.1.0: one member of its model, with rounded weights.
FORMAT_2 = DATA_DIRECTORY / "format2.npz"  # Only the "piece" network, and one threshold.


def write_edited_model(path, change, source=model_file.DEFAULT_MODEL_PATH):
    with np.load(source) as file:
        arrays = dict(file)
    manifest = json.loads(str(arrays["manifest"])) if "manifest" in arrays else None
    change(arrays, manifest)
    np.savez(path, **arrays | ({"manifest": json.dumps(manifest)} if manifest else {}))
    return path


def test_format_1_model_reproduces_released_logits(make_features):
    model = model_file.load_model(FORMAT_1)
    beats = BeatFeatures(*make_features("ABABCB", noise=0.4)[0])
    song = Song(beats, model)
    estimator = Estimator(song)
    pairs = make_feature_source(Segments(song, np.arange(0, 193, 32), estimator.features))
    result = [
        *estimator.logits["section_start"][[16, 32, 50, 96]],
        *model.predict("pairs", lambda name: pairs(name)[None], np.full((1, 6), 1 / 6))["same_type"][0, 0, 1:4],
        model.predict("piece", estimator.features)["by_phrase"],
        *model.predict("joins", make_feature_source(JoinContext(beats)))["piece_start"][[32, 100]],
    ]
    expected = [-4.5576, 2.7802, -9.6413, 3.0732, -5.0294, 3.3928, -4.9566, -3.4823, -12.9577, -13.5051]
    np.testing.assert_allclose(result, expected, atol=0.01)
    assert model.thresholds["section"] == 0.32


def test_missing_outputs_come_from_default_model(make_features):
    features, _ = make_features("ABABCB")
    old, default = (Estimator(Song(BeatFeatures(*features), model_file.load_model(path))) for path in (FORMAT_1, None))
    np.testing.assert_array_equal(old.logits["function"], default.logits["function"])
    assert not np.allclose(old.logits["section_start"], default.logits["section_start"])
    assert segment(*features, model=FORMAT_1).best.names == list("ABABCB")


def test_format_2_model_overrides_networks_and_thresholds(make_features):
    model = model_file.load_model(FORMAT_2)
    assert list(model.networks) == ["piece"]
    assert model.fitted_on == ({"dataset": "minuets", "features": "laplacian", "tracks": 3},)
    assert model.thresholds == model_file.load_model(None).thresholds | {"by_phrase": 0.25}
    structure = segment(*make_features("ABABCB")[0], model=FORMAT_2)
    assert structure.best_index == structure.named_levels["phrases"]


@pytest.mark.parametrize("source", [FORMAT_1, model_file.DEFAULT_MODEL_PATH], ids=["format 1", "default"])
def test_model_round_trip_is_exact(source, tmp_path):
    model = model_file.load_model(source)
    model_file.save_model(model, tmp_path / "copy.npz")
    copy = model_file.load_model(tmp_path / "copy.npz")
    assert (copy.thresholds, copy.fitted_on) == (model.thresholds, model.fitted_on)
    for kind, network in model.networks.items():
        np.testing.assert_equal(vars(copy.networks[kind]), vars(network))


def test_stored_threshold_is_applied(make_features, tmp_path):
    default = model_file.load_model(None)
    model_file.save_model(replace(default, networks={}, thresholds={"section": 9.0}), tmp_path / "high_threshold.npz")
    assert segment(*make_features("ABABCB")[0], model=tmp_path / "high_threshold.npz").at_level(
        "sections"
    ).best.names == ["A"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays, _: arrays["beats.in"].fill(np.nan), "NaN or infinity in the layer beats.in"),
        (lambda arrays, _: arrays.pop("pairs.in"), "'pairs' lacks layers"),
        (lambda arrays, _: arrays.update({"links.in": arrays["links.in"][:, 1:]}), "wrong shape"),
        (lambda arrays, _: arrays.update(format=99), "model format 99"),
        (lambda arrays, _: arrays.update(format=np.inf), "model format inf"),
        (lambda arrays, _: arrays.update(format=2.5), "model format 2.5"),
        (lambda arrays, _: arrays.update({"links.in": np.array([None])}), "is not a model file"),
        (lambda _, manifest: manifest["networks"]["beats"].update(width=np.inf), "is not a model file"),
        (lambda _, manifest: manifest["networks"]["beats"].update(width=10**30), "wrong shape"),
        (lambda _, manifest: manifest["networks"]["pairs"].update(dilations=[10**9]), "dilations outside"),
        (lambda _, manifest: manifest["networks"]["pairs"].update(outputs={"same_type": 9}), "width 9, not 1"),
        (lambda _, manifest: manifest["networks"]["links"]["inputs"][0].update(name=[]), "of the features"),
        (lambda _, manifest: manifest["networks"].update(links=manifest["networks"]["joins"]), "takes features of"),
        (lambda arrays, _: arrays.pop("format"), "is not a model file"),
        (lambda _, manifest: manifest["thresholds"].update(section=np.nan), "among its thresholds"),
        (lambda _, manifest: manifest["networks"]["beats"]["inputs"][0].update(version=7), "version 7 of the features"),
        (lambda _, manifest: manifest["form_prior"].update(frequencies=[0] * 8), "form_prior.frequencies"),
        (lambda _, manifest: manifest["form_prior"]["transitions"].pop(), "form_prior.transitions"),
        (lambda _, manifest: manifest["form_prior"].pop("transitions"), "is not a model file"),
        (lambda _, manifest: manifest.pop("networks"), "is not a model file"),
    ],
)
def test_invalid_model_raises_input_error(make_features, tmp_path, change, message):
    with pytest.raises(InputError, match=rf"invalid\.npz: .*{message}"):
        segment(*make_features("AB")[0], model=write_edited_model(tmp_path / "invalid.npz", change))


def test_format_1_model_with_nan_raises_input_error(make_features, tmp_path):
    path = write_edited_model(
        tmp_path / "invalid.npz", lambda arrays, _: arrays["boundary_logits.out"].fill(np.nan), FORMAT_1
    )
    with pytest.raises(InputError, match="NaN"):
        segment(*make_features("AB")[0], model=path)


def test_text_file_raises_input_error(make_features, tmp_path):
    (tmp_path / "invalid.npz").write_text("weights")
    with pytest.raises(InputError, match=r"invalid\.npz: is not a model file"):
        segment(*make_features("AB")[0], model=tmp_path / "invalid.npz")


def test_encrypted_model_raises_input_error(tmp_path):
    data = bytearray(FORMAT_2.read_bytes())
    data[data.index(b"PK\x01\x02") + 8] |= 1  # The encryption flag of the first member.
    (tmp_path / "encrypted.npz").write_bytes(data)
    with pytest.raises(InputError, match=r"encrypted\.npz: is not a model file"):
        model_file.load_model(tmp_path / "encrypted.npz")


@pytest.mark.parametrize("shape", [(10**13,), (10**30,), (-1,)])
def test_impossible_array_shape_raises_input_error(tmp_path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("format.npy", header.getvalue())
    with pytest.raises(InputError, match=r"huge\.npz: is not a model file"):
        model_file.load_model(tmp_path / "huge.npz")


def test_corrupted_bytes_raise_input_error_or_leave_model_intact(tmp_path):
    original = FORMAT_2.read_bytes()
    rng = np.random.default_rng(0)
    error_count = 0
    for index in range(100):
        data = bytearray(original)
        data[rng.integers(len(data))] ^= rng.integers(1, 256)
        path = tmp_path / f"{index}.npz"
        path.write_bytes(data)
        try:
            assert model_file.load_model(path).thresholds["by_phrase"] == 0.25
        except InputError:
            error_count += 1
    assert error_count > 50


def test_feature_groups_have_declared_widths(make_features):
    beats = BeatFeatures(*make_features("ABA")[0])
    song = Song(beats, model_file.load_model(None))
    evidence = Estimator(song).collect_evidence(np.array([0, 40, 96]))
    subjects = {"pair": evidence.segments, "function": evidence, "join": JoinContext(beats)}
    for name, group in FEATURE_GROUPS.items():
        assert group.compute(subjects.get(name.partition(".")[0], song)).shape[-1] == group.width, name


def test_packaged_weights_total_under_4_mb():
    assert sum(path.stat().st_size for path in model_file.DEFAULT_MODEL_PATH.parents[2].rglob("*.npz")) < 4_000_000
