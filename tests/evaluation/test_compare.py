"""`compare -a`: algorithms that run through MSAF."""

import csv
import shutil
from pathlib import Path

import jams
import msaf
import numpy as np
import pytest
import soundfile

from msaf_scluster import InputError, cli, demo
from msaf_scluster.evaluation.algorithms import Algorithm
from msaf_scluster.segmentation import methods

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def dataset_template(tmp_path_factory):
    """Two songs with cached features. The second annotator marks every boundary 2 s late."""
    directory = tmp_path_factory.mktemp("dataset")
    for name in ("audio", "references"):
        (directory / name).mkdir()
    for form in ("ABA", "BCB"):
        samples, times = demo.synthesise(form, tempo=150)
        soundfile.write(directory / "audio" / f"{form}.wav", samples, demo.SAMPLE_RATE)
        jam = jams.JAMS(file_metadata={"duration": times[-1]})
        for boundaries in (times, [0, *times[1:-1] + 2, times[-1]]):
            annotation = jams.Annotation("segment_open")
            for start, duration, label in zip(boundaries[:-1], np.diff(boundaries), form, strict=True):
                annotation.append(time=start, duration=duration, value=label)
            jam.annotations.append(annotation)
        jam.save(str(directory / "references" / f"{form}.jams"))
    msaf.process(str(directory), boundaries_id="laplacian", labels_id="laplacian", n_jobs=1)
    return directory


@pytest.fixture
def run_compare(dataset_template, tmp_path, monkeypatch, capsys, in_process_workers):
    """The function returns the exit status, the systems' rows of the CSV, and the captured output."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(dataset_template, "dataset")

    def run_command_line(line):
        status = cli.run_command(["compare", "dataset", "-o", "scores.csv", *line.split()])
        with Path("scores.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["algorithm"] != "Between annotators"]
        return status, rows, capsys.readouterr()

    return run_command_line


def get_column(rows, name):
    return [float(row[name]) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("boundaries_id", "labels_id", "annotator", "trim"),
    [
        ("laplacian", "laplacian", 0, False),
        ("laplacian", "fmc2d", 0, False),
        ("foote", "fmc2d", 1, True),
        ("gt", "laplacian", 1, False),
    ],
)
def test_flat_scores_equal_msaf_eval(run_compare, boundaries_id, labels_id, annotator, trim):
    _, rows, _ = run_compare(f"-a {boundaries_id}+{labels_id} --flat --annotator {annotator} {'--trim' * trim}")
    options = {"boundaries_id": boundaries_id, "labels_id": labels_id, "annotator_id": annotator, "n_jobs": 1}
    msaf.process("dataset", **options)
    expected = msaf.eval.process("dataset", **options)
    prefix = "HitRate_t" if trim else "HitRate_"
    for metric, msaf_name in {"F0.5": f"{prefix}0.5F", "F3": f"{prefix}3F", "pairwise": "PWF"}.items():
        assert get_column(rows, metric) == pytest.approx(list(expected[msaf_name]))


@pytest.mark.slow
def test_t_measure_equals_msaf_eval(run_compare):
    _, rows, _ = run_compare("-a laplacian:method=paper,levels=4")
    options = {"boundaries_id": "laplacian", "labels_id": "laplacian", "hier": True, "n_jobs": 1}
    config = Algorithm.from_spec("laplacian:method=paper,levels=4", {}).config
    msaf.process("dataset", config=dict(config), **options)
    expected = msaf.eval.process("dataset", config=config, **options)
    assert get_column(rows, "T") == pytest.approx(list(expected["t_measure15"]), abs=1e-3)


@pytest.mark.slow
def test_outputs_agree_and_no_reference_or_estimation_changes(run_compare):
    original_files = {path: path.read_bytes() for path in Path("dataset").rglob("*.jams")}
    line = "-a laplacian -a laplacian:method=paper -a sf -o plot.svg -o table.md --oracle --per-level"
    status, rows, output = run_compare(line)
    assert status == 0
    assert {path: path.read_bytes() for path in Path("dataset").rglob("*.jams")} == original_files
    paper_scores = get_column(rows[1::3], "F3")
    for text in (output.out, Path("table.md").read_text()):
        assert f"{np.mean(paper_scores):.3f} ± {np.std(paper_scores, ddof=1):.3f}" in text
        assert all(word in text for word in ("Oracle", "m = 2", "L-measure", "confidence interval"))
    assert all(text in Path("plot.svg").read_text() for text in (f"{np.mean(paper_scores):.3f}", "oracle"))
    assert (rows[2]["algorithm"], rows[2]["pairwise"]) == ("sf", "")


@pytest.mark.slow
def test_reference_boundaries_can_come_from_a_text_file(run_compare):
    _, jams_rows, _ = run_compare("--flat -a gt+laplacian:types=2")
    for path in Path("dataset/references").iterdir():
        intervals, labels = jams.load(str(path)).annotations[0].to_interval_values()
        lines = (f"{start}\t{end}\t{label}\n" for (start, end), label in zip(intervals, labels, strict=True))
        path.with_suffix(".lab").write_text("".join(lines))
        path.unlink()
    _, text_rows, _ = run_compare("--flat -a gt+laplacian:types=2")
    assert get_column(text_rows, "pairwise") == get_column(jams_rows, "pairwise")


@pytest.mark.slow
def test_saved_results_have_the_scores_of_analyze(run_compare):
    for format_name in ("jams", "json"):
        assert cli.run_command(["segment", "dataset/audio", "-o", format_name, "-f", format_name]) == 0
    _, rows, _ = run_compare("-a analyze -e jams -e json")
    for metric in ("F0.5", "pairwise", "L", "T", "confidence"):
        expected = pytest.approx(get_column(rows[::3], metric), abs=1e-3)
        assert get_column(rows[1::3], metric) == expected
        assert get_column(rows[2::3], metric) == expected


@pytest.mark.slow
def test_each_track_is_analyzed_once_for_all_scores(run_compare, monkeypatch):
    calls = []
    find_hierarchy = methods.find_hierarchy
    monkeypatch.setattr(methods, "find_hierarchy", lambda *args: calls.append(args) or find_hierarchy(*args))
    _, rows, _ = run_compare("-a laplacian --annotator all")
    assert len(calls) == len(get_column(rows, "L")) == len(get_column(rows, "confidence")) == 2


@pytest.mark.slow
def test_spec_overrides_the_config_file(run_compare):
    Path("config.py").write_text("config = {'lap_types': 1, 'M_gaussian': 20}")
    _, rows, _ = run_compare("--flat --config config.py -a gt+laplacian -a gt+laplacian:types=2")
    assert max(get_column(rows[::2], "pairwise")) < 0.8
    assert min(get_column(rows[1::2], "pairwise")) > 0.9


@pytest.mark.slow
def test_replaced_audio_is_not_scored_from_cached_features(run_compare):
    _, old_rows, _ = run_compare("--flat -a gt+laplacian:types=2")
    soundfile.write("dataset/audio/ABA.wav", demo.synthesise("AAB", tempo=150)[0], demo.SAMPLE_RATE)
    _, new_rows, _ = run_compare("--flat -a gt+laplacian:types=2")
    assert get_column(new_rows, "pairwise")[0] < get_column(old_rows, "pairwise")[0] - 0.2


@pytest.mark.slow
def test_failed_tracks_are_counted_and_listed(run_compare):
    Path("dataset/audio/=broken.wav").write_text("not audio")
    shutil.copy("dataset/references/ABA.jams", "dataset/references/=broken.jams")
    Path("dataset/references/BCB.jams").unlink()
    status, rows, output = run_compare("-a laplacian --flat")
    assert status == 1
    has_error = {row["track"]: bool(row["error"]) for row in rows}
    assert has_error == {"'=broken.wav": True, "ABA.wav": False, "BCB.wav": True}
    assert all(text in output.err for text in ("=broken.wav (laplacian)", "named after BCB.wav", "2 of 3 tracks"))


@pytest.mark.slow
def test_annotated_beats_can_come_from_a_text_file(run_compare):
    lines = (f"{time} {index % 4 + 1}\n" for index, time in enumerate(np.arange(0.13, 38, 0.4)))
    Path("dataset/references/ABA.beats").write_text("".join(lines))
    _, rows, _ = run_compare("-a laplacian:annot_beats=True -a laplacian:feature=laplacian,annot_beats=True --flat")
    assert [(row["beats"], row["downbeats"]) for row in rows if row["track"] == "ABA.wav"] == [("1.0", "1.0")] * 2
    assert all("annot_beats requires beats" in row["error"] for row in rows if row["track"] != "ABA.wav")


@pytest.mark.slow
def test_tempo_range_in_a_spec_is_applied(run_compare):
    Path("dataset/references/ABA.beats").write_text("".join(f"{time}\n" for time in np.arange(0, 38, 0.4)))
    _, rows, _ = run_compare("--flat -a analyze:tempo=(140,160),types=2 -a analyze:tempo=(70,80),types=2")
    assert get_column(rows[:2], "beats") == pytest.approx([1, 2 / 3], abs=0.03)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("laplace", "boundary algorithm must be one of .*laplacian"),
        ("sf+foote", "labeler must be one of"),
        ("analyze+fmc2d", "takes no labeler"),
        ("sf:method=paper", "a setting must be one of"),
        ("laplacian:types", "requires a value"),
        ("laplacian:types=0", "lap_types must be"),
        ("laplacian:types=12,flat=11", "lap_flat must be"),
        ("analyze:tempo=(140,110)", "lap_tempo must be"),
        ("laplacian:feature=chroma", "feature must be one of"),
    ],
)
def test_invalid_spec_is_rejected(spec, message):
    with pytest.raises(InputError, match=message):
        Algorithm.from_spec(spec, {})


def test_shared_model_is_absolute_and_is_not_applied_to_the_paper_method(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.npz").touch()
    specs = ("laplacian", "laplacian:method=paper")
    models = [Algorithm.from_spec(spec, {"lap_model": "model.npz"}).config["lap_model"] for spec in specs]
    assert models == [str(tmp_path / "model.npz"), None]
