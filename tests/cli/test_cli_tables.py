"""One table, or one Rekordbox collection, for a library."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from msaf_scluster import InputError, analyze, tabulate
from msaf_scluster.batch.job_config import JobConfig
from msaf_scluster.batch.library import Library
from msaf_scluster.batch.table import OutputTable
from msaf_scluster.settings import DEFAULT_SETTINGS

pytestmark = pytest.mark.usefixtures("in_process_workers")


def read_rows(name="all.csv"):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))


def read_durations():
    return {row["path"]: row["duration"] for row in read_rows()}


def read_collection():
    from pyrekordbox.rbxml import RekordboxXml

    return RekordboxXml("library.xml").get_tracks()


@pytest.fixture
def run_table(run_cli):
    return lambda line="music": run_cli(f"segment {line} -o all.csv")


@pytest.mark.slow
def test_row_holds_the_analysis_or_the_error(add_song, run_cli, run_table):
    structure = analyze(add_song("music/rock/song.wav", 64))
    Path("music/broken.mp3").write_text("not audio")
    assert run_table().status == run_cli("segment music -o all.jsonl").status == 1
    failed_row, row = read_rows("all.jsonl")
    failed_cells, cells = read_rows()
    assert row == {
        "path": "music/rock/song.wav",
        "duration": 64,
        "tempo": pytest.approx(structure.tempo, abs=0.001),
        "beats_per_bar": structure.beats_per_bar,
        "confidence": pytest.approx(structure.expected_score, abs=0.001),
        "highlight": pytest.approx(structure.highlight(30), abs=0.001),
        "boundaries": pytest.approx(structure.best.times, abs=0.001),
        "sections": structure.best.names,
        "functions": structure.best.functions,
        "error": None,
    }
    assert [float(cells[f"highlight_{side}"]) for side in ("start", "end")] == row["highlight"]
    assert list(map(float, cells["boundaries"].split())) == row["boundaries"]
    assert cells["sections"].split() == row["sections"]
    assert int(cells["beats_per_bar"]) == structure.beats_per_bar
    for record in (failed_row, failed_cells):
        assert {key for key, value in record.items() if value} == {"path", "error"}
        assert "broken.mp3" not in record["error"]


@pytest.mark.slow
def test_tabulate_applies_tempo_and_beats_per_bar(add_song):
    [row] = tabulate(add_song("a.wav", 64), "all.csv", tempo=(50, 70), beats_per_bar=3)
    assert row["tempo"] == pytest.approx(60, abs=0.5)
    assert row["beats_per_bar"] == 3


def test_user_labels_are_escaped_in_csv(add_song):
    Path("corrected.lab").write_text("0\t1\t=1+1\n1\t3\tVerse\n3\t4\tChorus\n")
    analyze(add_song("a.wav", 4), method="paper").with_sections("corrected.lab").save("a.json")
    [row] = tabulate("a.json", "all.csv")
    assert row["sections"] == ["=1+1", "Verse", "Chorus"]
    assert row["functions"] == ["", "verse", "chorus"]
    [cells] = read_rows()
    assert cells["sections"] == "'=1+1 Verse Chorus"
    assert cells["functions"] == "none verse chorus"


def test_paper_method_has_no_confidence_or_functions(add_song):
    [row] = tabulate(add_song("a.wav", 4), "all.jsonl", method="paper")
    assert (row["duration"], row["confidence"], row["functions"]) == (4, None, None)
    assert read_rows("all.jsonl") == [row]


@pytest.mark.slow
def test_only_new_changed_and_failed_songs_are_analyzed(add_song, run_table):
    add_song("music/a.wav", 4)
    add_song("music/b.wav", 5).write_text("not audio yet")
    run_table()
    add_song("music/b.wav", 5)
    assert run_table().err.startswith("1 song done, 1 already")
    add_song("music/a.wav", 6)
    assert run_table().err.startswith("1 song done, 1 already")
    assert run_table("music --types 2").err.startswith("2 songs done, 0 already")
    shutil.copytree("music", "moved")
    Path("all.csv").unlink()
    assert run_table("moved --types 2").err.startswith("0 songs done, 2 already")
    assert read_durations() == {"moved/a.wav": "6.0", "moved/b.wav": "5.0"}
    Path("moved/a.wav").unlink()
    run_table("moved --types 2")
    assert read_durations() == {"moved/b.wav": "5.0"}


def test_interrupted_run_writes_no_table_and_resumes(add_song, run_table):
    for seconds in (4, 5, 6):
        add_song(f"music/{seconds}.wav", seconds)
    table = OutputTable(Path("all.csv"), Library([Path("music")]), JobConfig(DEFAULT_SETTINGS))
    with table.open_rows():
        next(table.analyze_pending_songs())
        assert "another run is writing this file" in run_table().err
    with Path(".msaf-scluster/all_csv-rows").open("a") as log:
        log.write('{"song": "half a li')
    assert not Path("all.csv").exists()
    assert run_table().err.startswith("2 songs done, 1 already")
    assert run_table().err.startswith("0 songs done, 3 already")
    assert list(read_durations().values()) == ["4.0", "5.0", "6.0"]


@pytest.mark.parametrize("is_edited_result", [False, True])
def test_user_table_is_replaced_only_with_force(add_song, run_table, is_edited_result):
    add_song("music/a.wav", 4)
    if is_edited_result:
        run_table()
    Path("all.csv").write_text("notes")
    assert "--force" in run_table().err
    assert Path("all.csv").read_text() == "notes"
    assert run_table("music --force").status == run_table().status == 0
    assert read_durations() == {"music/a.wav": "4.0"}


@pytest.mark.slow
def test_path_cell_is_no_formula_and_names_its_file(add_song, run_table):
    names = ["=1+1.wav", "+a.wav", "-a.wav", "@a.wav", "\t=1.wav", 'a;=1,"b".wav', "new\nline.wav", "曲.wav"]
    for name in [*names, os.fsdecode(b"\xff.wav")]:
        add_song(name, 4)
    assert run_table(".").status == 0
    paths = {path for path in read_durations() if not path.endswith("\\udcff.wav")}
    assert {Path(path).name for path in paths} == set(names)
    assert all(path[0] not in "=+-@\t" and Path(path).exists() for path in paths)
    assert "Skipped" not in run_table(".").err


def test_csv_for_one_song_holds_its_sections(add_song, run_table):
    add_song("a.wav", 4)
    run_table("a.wav")
    assert list(read_rows()[0])[:3] == ["start", "end", "label"]


@pytest.mark.parametrize("name", ["all.csv", "library.xml"])
def test_one_song_replaces_a_library_file_only_with_force(add_song, run_cli, name):
    add_song("music/a.wav", 4)
    add_song("music/b.wav", 5)
    run_cli(f"segment music -o {name}")
    original = Path(name).read_bytes()
    assert "--force" in run_cli(f"segment music/a.wav -o {name}").err
    with pytest.raises(InputError, match="holds a whole library"):
        analyze("music/a.wav").save(name)
    assert Path(name).read_bytes() == original
    assert run_cli(f"segment music/a.wav -o {name} --force").status == 0
    assert run_cli(f"segment music/a.wav -o {name}").status == 0


def test_json_lines_table_is_protected_from_other_outputs(add_song, run_cli):
    tabulate(add_song("a.wav", 4), "all.jsonl")
    with pytest.raises(InputError, match="holds a whole library"):
        analyze("a.wav").save("all.jsonl", "json")


def test_table_rejects_other_formats(add_song, run_table):
    add_song("music/a.wav", 4)
    assert "--format requires a directory" in run_table("music -f lab").err
    assert not Path("all.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": "all.xlsx"}, r"must be one of \.csv, \.jsonl, \.xml"),
        ({"jobs": 0}, "jobs must be"),
        ({"types": 12, "level": 11}, "^level must be"),
        ({"tempo": 1000}, "^tempo must be"),
    ],
)
def test_tabulate_rejects_invalid_arguments_before_any_work(add_song, arguments, message):
    add_song("music/a.wav", 4)
    with pytest.raises(InputError, match=message):
        tabulate("music", **{"table": "all.csv"} | arguments)
    assert list(Path().iterdir()) == [Path("music")]


@pytest.mark.slow
def test_rekordbox_collection_has_a_track_for_each_readable_song(add_song, run_cli):
    structure = analyze(add_song("music/R&B <1>/song.wav", 64))
    add_song("music/short.wav", 4)
    Path("music/broken.mp3").write_text("not audio")
    assert run_cli("segment music -o library.xml").status == 1
    track, short_track = read_collection()
    assert track.TrackID != short_track.TrackID
    assert track.Location.endswith("music/R&B <1>/song.wav")
    assert track.tempos[0].Bpm == pytest.approx(structure.tempo_map[0].tempo, abs=0.001)
    assert [mark.Start for mark in track.marks] == pytest.approx(structure.best.times[:-1], abs=0.001)


def test_rekordbox_collection_resumes_with_the_new_path_of_a_moved_song(add_song, run_cli):
    add_song("music/a.wav", 4)
    run_cli("segment music -o library.xml")
    Path("music/a.wav").rename("music/renamed.wav")
    assert run_cli("segment music -o library.xml").err.startswith("0 songs done, 1 already")
    [track] = read_collection()
    assert track.Location.endswith("music/renamed.wav")
    assert track.Name == "renamed"


def test_collection_exported_by_rekordbox_is_replaced_only_with_force(add_song, run_cli):
    add_song("music/a.wav", 4)
    Path("library.xml").write_text('<DJ_PLAYLISTS Version="1.0.0"><PRODUCT Name="rekordbox"/></DJ_PLAYLISTS>')
    assert "--force" in run_cli("segment music -o library.xml").err
    assert run_cli("segment music -o library.xml --force").status == 0
    assert len(read_collection()) == 1
