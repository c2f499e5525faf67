"""`compare -e`: estimates in files, on a dataset without audio."""

import csv
import json
from pathlib import Path

import jams
import pytest

from msaf_scluster import __version__, cli
from msaf_scluster.evaluation.estimates import EstimateFiles
from msaf_scluster.formats.datasets import find_annotations

UPPER_LAYERS = {1: "0\tA\n20\tB\n40\tA\n60\tEnd", 2: "0\tA\n20\tB\n60\tEnd"}  # By annotator.
PERFECT_ESTIMATE = "0 20 verse\n20 40 chorus\n40 60 verse"


def write_files(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def make_msaf_estimate(boundaries_id, times, labels=None, labels_id=None):
    annotation = jams.Annotation("segment_open", sandbox={"boundaries_id": boundaries_id, "labels_id": labels_id})
    for index, start in enumerate(times[:-1]):
        annotation.append(time=start, duration=times[index + 1] - start, value=labels[index] if labels else "@")
    return annotation


def save_msaf_estimates(track, *annotations):
    Path("estimations").mkdir(exist_ok=True)
    jams.JAMS(list(annotations), file_metadata={"duration": 60}).save(f"estimations/{track}.jams")


@pytest.fixture
def run_compare(tmp_path, monkeypatch, capsys, in_process_workers):
    """Create three tracks in SALAMI's layout, the first with two annotators.

    The function returns the exit status, the rows of the CSV by track and system, and the captured output.
    """
    monkeypatch.chdir(tmp_path)
    for track, annotator in ((1, 1), (1, 2), (2, 1), (3, 1)):
        layers = {
            "uppercase": UPPER_LAYERS[annotator],
            "lowercase": "".join(f"{time}\ta\n" for time in range(0, 60, 10)) + "60\tEnd",
            "functions": UPPER_LAYERS[annotator].replace("A", "Verse").replace("B", "Chorus"),
        }
        prefix = f"salami/references/{track}/parsed/textfile{annotator}"
        write_files({f"{prefix}_{name}.txt": text for name, text in layers.items()})

    def run_command_line(line):
        Path("scores.csv").write_text("")
        status = cli.run_command(["compare", "salami", "-o", "scores.csv", *line.split()])
        with Path("scores.csv").open() as file:
            rows = {(row["track"], row["algorithm"]): row for row in csv.DictReader(file)}
        return status, rows, capsys.readouterr()

    return run_command_line


def test_files_of_any_format_are_matched_by_name_and_the_rest_are_listed(run_compare):
    labels = ["verse", "chorus", "verse"]
    segments = [{"start": 20 * index, "end": 20 * index + 20, "label": label} for index, label in enumerate(labels)]
    write_files({"system/1.mp3.lab": PERFECT_ESTIMATE, "system/9.lab": PERFECT_ESTIMATE})
    write_files({"system/sub/2.JSON": json.dumps({"segments": segments})})
    status, rows, output = run_compare("-e system")
    assert status == 0
    for track in "12":
        assert {rows[track, "system"][metric] for metric in ("F0.5", "R3", "pairwise", "NCE", "functions")} == {"1.0"}
    assert rows["3", "system"]["error"] == "no estimate"
    assert "system has no estimate for 1 track: 3" in output.err
    assert "system has 1 file matched to no track: 9.lab" in output.err


@pytest.mark.parametrize(
    ("options", "expected_f3", "expected_reference"),
    [
        ("", 1, "segment_salami_upper of annotator 0"),
        ("--annotator 1", 8 / 11, "segment_salami_lower of annotator 0"),
        ("--layer upper --annotator 1", 6 / 7, "segment_salami_upper of annotator 1"),
        ("--layer segment_salami_upper", (1 + 6 / 7) / 2, "segment_salami_upper (mean over its annotators)"),
        ("--annotator all", (1 + 6 / 7) / 2, "segment_salami_upper (mean over its annotators)"),
    ],
)
def test_layer_and_annotator_options_select_the_reference(run_compare, options, expected_f3, expected_reference):
    write_files({"system/1.lab": PERFECT_ESTIMATE})
    _, rows, output = run_compare(f"-e system {options}")
    assert float(rows["1", "system"]["F3"]) == pytest.approx(expected_f3)
    assert rows["1", "system"]["reference"] == expected_reference
    assert f"against {expected_reference}" in output.out


def test_plain_reference_is_not_described_by_a_jams_namespace(run_compare):
    write_files({"salami/references/4.lab": PERFECT_ESTIMATE, "system/4.lab": PERFECT_ESTIMATE})
    _, rows, _ = run_compare("-e system")
    assert rows["4", "system"]["reference"] == "the reference sections"


def test_annotators_are_scored_against_each_other(run_compare):
    write_files({"system/1.lab": PERFECT_ESTIMATE})
    _, rows, output = run_compare("-e system")
    (agreement,) = (row for (_, system), row in rows.items() if system == "Between annotators")
    assert (float(agreement["F3"]), float(agreement["functions"])) == pytest.approx((6 / 7, 2 / 3))
    assert "0.857" in output.out


def test_omitted_functions_score_zero_if_the_system_has_any(run_compare):
    write_files({"system/1.lab": PERFECT_ESTIMATE, "system/2.lab": "0 60 A", "letters/1.lab": "0 60 A"})
    _, rows, _ = run_compare("-e system -e letters")
    assert rows["2", "system"]["functions"] == "0.0"
    assert rows["1", "letters"]["functions"] == ""


def test_name_selects_one_of_the_estimates_in_an_msaf_file(run_compare):
    save_msaf_estimates(2, make_msaf_estimate("foote", [0, 60]), make_msaf_estimate("sf", [0, 20, 40, 60]))
    status, rows, _ = run_compare("-e sf=estimations -e other=estimations")
    assert status == 1
    assert (rows["2", "sf"]["F3"], rows["2", "sf"]["pairwise"]) == ("1.0", "")
    assert "must be one of foote+none, sf+none" in rows["2", "other"]["error"]


def test_estimate_of_another_algorithm_is_never_scored_under_the_name(run_compare):
    save_msaf_estimates(2, make_msaf_estimate("sf", [0, 60]))
    _, rows, _ = run_compare("-e laplacian=estimations -e alias=estimations")
    assert "must be one of sf" in rows["2", "laplacian"]["error"]
    assert rows["2", "alias"]["F3"]
    assert run_compare("-e foote+none=estimations")[0] == 1
    save_msaf_estimates(3, make_msaf_estimate("laplacian", [0, 60]))
    status, rows, _ = run_compare("-e laplacian=estimations")
    assert status == 0
    assert [track for track in "123" if rows[track, "laplacian"]["F3"]] == ["3"]
    _, rows, _ = run_compare("-e alias=estimations")
    assert "must be one of" in rows["2", "alias"]["error"]


def test_name_selects_the_labeler_and_labeled_edge_segments_are_ignored(run_compare):
    times = [0, 0.5, 20, 59.5, 60]
    labeled = make_msaf_estimate("scluster", times, "CABC", "scluster")
    save_msaf_estimates(2, labeled, make_msaf_estimate("scluster", times, "A@@A"))
    names = ("scluster", "scluster+scluster", "scluster+none")
    status, rows, _ = run_compare(" ".join(f"-e {name}=estimations" for name in names))
    assert status == 0
    assert [bool(rows["2", name]["pairwise"]) for name in names] == [True, True, False]


def test_invalid_beat_file_gives_a_warning_and_keeps_the_sections(run_compare):
    write_files({"system/2.lab": PERFECT_ESTIMATE, "system/2.beats": "1\n2\n2\n3"})
    with pytest.warns(UserWarning, match="2.beats: line 3"):
        estimate = EstimateFiles(list(find_annotations(Path("system")).values())).read_estimate()
    assert estimate.beats is None
    assert estimate.sections.times.tolist() == [0, 20, 40, 60]


def test_latex_has_the_selected_metrics_and_escapes_names(run_compare):
    write_files({"system/2.lab": PERFECT_ESTIMATE})
    run_compare(r"-e [a_b]&\input=system --metrics p3,nce -o tables.tex")
    text = Path("tables.tex").read_text()
    assert r"Algorithm & P3 & NCE & Tracks & Missing & Failed \\" in text
    assert r"{[}a\_b{]}\&\textbackslash{}input & 1.000 & 1.000 & 1 & 2 & 0 \\" in text
    assert text.count(r"\resizebox") == text.count(r"\end{tabular}}") == text.count(r"\begin{table*}")
    assert text.count("{") == text.count("}")


@pytest.mark.slow
def test_every_output_has_the_package_version(run_compare):
    write_files({"system/2.lab": PERFECT_ESTIMATE})
    _, rows, output = run_compare("-e system -o a.tex -o a.md -o a.svg")
    assert {row["version"] for row in rows.values()} == {__version__}
    for text in (output.out, *(Path(name).read_text() for name in ("a.tex", "a.md", "a.svg"))):
        assert f"msaf-scluster {__version__}" in text


def test_recording_is_replaced_only_with_force(run_compare):
    write_files({"system/2.lab": PERFECT_ESTIMATE, "a.md": "RIFF\0\0"})
    assert "--force" in run_compare("-e system -o a.md")[2].err
    assert run_compare("-e system -o a.md --force")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-e a=missing", "missing: No such file"),
        ("-e a=other", "holds no estimate that is named after a track"),
        ("-e a=system -e a=system/.././system", "two systems are called a"),
        ("-e a=system -o system/1.csv", "is an input"),
        ("-e a=system -o a.xlsx", "the extension must be one of .csv"),
        ("-e a=system --layer tut", "has no layer tut, only segment_salami_upper"),
        ("-e a=system --metrics f3,f4", "'f4' is not one of"),
        ("-e a=system --flat --oracle", "which --flat skips"),
        ("-e a=system -a sf", "audio/"),
    ],
)
def test_invalid_argument_is_reported(run_compare, line, message):
    write_files({"system/1.csv": "0,60,A", "other/x.lab": PERFECT_ESTIMATE})
    status, _, output = run_compare(line)
    assert status != 0
    assert message in output.err
