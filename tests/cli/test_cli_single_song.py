"""Commands on one song."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from msaf_scluster import InputError, Structure, analyze, demo
from msaf_scluster.formats.reading import read_reference


@pytest.fixture(autouse=True)
def _songs(add_song):
    add_song("clip.wav", 4)
    add_song("song.wav", 64)


@pytest.fixture
def set_stdin(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


def read_files():
    return {str(path): path.read_bytes() for path in Path().iterdir()}


@pytest.mark.slow
def test_default_prints_the_form_and_writes_nothing(run_cli):
    result = run_cli("segment song.wav --types 2")
    assert (result.status, result.err) == (0, "")
    expected = analyze("song.wav", types=2).best.names
    assert len(expected) > 1
    assert " ".join(expected) in result.out.splitlines()
    assert set(read_files()) == {"clip.wav", "song.wav"}


@pytest.mark.slow
def test_options_give_the_result_of_the_python_api(run_cli):
    beats = np.arange(0.25, 64, 0.5)
    Path("beats.txt").write_text("".join(f"{beat:.2f}\n" for beat in beats))
    paper_options = "--method paper --neighbor-count 5 --vote-width 9 --balance 0.5"
    assert run_cli(f"segment song.wav {paper_options} --levels 4 --level 3 --beats beats.txt -o song.json").status == 0
    actual = Structure.load("song.json")
    expected = analyze("song.wav", method="paper", neighbor_count=5, vote_width=9, balance=0.5, levels=4, beats=beats)
    assert actual.settings == expected.settings
    assert actual.best.times.tolist() == expected.levels[3].times.tolist()


@pytest.mark.parametrize(("tempo", "expected"), [("60", 60), ("59.5", 60), ("200-280", 240)])
def test_tempo_and_beats_per_bar_constrain_the_beats(run_cli, tempo, expected):
    assert run_cli(f"segment song.wav --tempo {tempo} --beats-per-bar 3 -o song.json").status == 0
    structure = Structure.load("song.json")
    assert structure.tempo == pytest.approx(expected, rel=0.01)
    assert structure.beats_per_bar == 3


def test_named_format_is_written_to_any_file_or_to_standard_output(run_cli):
    Path("form.lab").write_text("0 1 A\n1 2 B\n2 3 A\n3 4 B\n")
    run_cli("segment clip.wav --sections form.lab --format audacity -o labels")
    assert read_reference("labels").names == list("ABAB")
    assert run_cli("segment clip.wav --sections form.lab --format lab").out == Path("labels").read_text()
    assert json.loads(run_cli("segment clip.wav -f json -o -").out)["title"] == "clip.wav"


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("segment - -o a.lab", "a.lab"),
        ("segment - -o a.wav", "a.wav"),
        ("segment - --sections saved.json -o a.wav", "a.wav"),
        ("view - -o a.html", "a.html"),
        ("cut - --highlight 2 -o a.flac", "a.flac"),
        ("cut - -o clips", "clips/01-*.wav"),
    ],
)
@pytest.mark.slow
def test_standard_input_works_and_can_be_repeated(run_cli, set_stdin, line, output):
    analyze("clip.wav").save("saved.json")
    for _ in range(2):
        set_stdin(Path("clip.wav").read_bytes())
        result = run_cli(line)
        assert result.status == 0, result.err
    [path] = Path().glob(output)
    assert path.stat().st_size > 0


@pytest.mark.parametrize("format_name", ["cue", "rekordbox"])
def test_standard_input_is_referred_to_by_the_default_file_name(run_cli, set_stdin, format_name):
    set_stdin(Path("clip.wav").read_bytes())
    assert 'song.wav"' in run_cli(f"segment - -f {format_name}").out


def test_file_called_dash_is_read_with_a_directory_prefix(add_song, run_cli):
    add_song("-", 5)
    assert float(run_cli("segment ./- -f lab").out.split()[-2]) == 5


@pytest.mark.parametrize("line", ["segment clip.wav -o song.wav", "segment clip.wav -f lab -o song.wav"])
def test_another_recording_is_replaced_only_with_force(run_cli, line):
    original = Path("song.wav").read_bytes()
    result = run_cli(line)
    assert result.status == 1
    assert "--force" in result.err
    assert Path("song.wav").read_bytes() == original
    assert run_cli(f"{line} --force").status == 0
    assert Path("song.wav").read_bytes() != original
    assert run_cli(line).status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_names"),
    [("", {"clip.explain.png"}), ("-o a.svg", {"a.svg"}), ("-o a.lab", {"a.lab", "a.explain.png"})],
)
def test_explanation_path_follows_the_output_option(run_cli, options, expected_names):
    assert run_cli(f"segment clip.wav --explain {options}").status == 0
    assert set(read_files()) - {"song.wav", "clip.wav"} == expected_names
    assert "a.svg" not in expected_names or "Repetition graph" in Path("a.svg").read_text()


@pytest.mark.slow
def test_explanation_does_not_replace_that_of_a_song_with_the_same_name(add_song, run_cli):
    add_song("other/clip.wav", 5)
    run_cli("segment clip.wav --explain")
    original = Path("clip.explain.png").read_bytes()
    assert run_cli("segment other/clip.wav --explain").err == "Wrote clip-2.explain.png\n"
    assert Path("clip.explain.png").read_bytes() == original


@pytest.mark.slow
@pytest.mark.parametrize("from_samples", [False, True])
def test_click_track_has_clicks_only_at_the_boundaries(from_samples):
    samples, sample_rate = soundfile.read("song.wav")
    structure = analyze(32767 * samples, sr=sample_rate, types=2) if from_samples else analyze("song.wav", types=2)
    structure.save("clicks.wav")
    structure.save("plain.wav", level=0)
    output_rate = soundfile.info("clicks.wav").samplerate
    with_clicks = soundfile.read("clicks.wav")[0][:, 1]
    without_clicks = soundfile.read("plain.wav")[0][:, 1]
    assert len(with_clicks) / output_rate == pytest.approx(64, abs=0.01)
    assert np.corrcoef(without_clicks[:: output_rate // demo.SAMPLE_RATE], samples)[0, 1] > 0.99
    changed_times = np.flatnonzero(np.abs(with_clicks - without_clicks) > 0.01) / output_rate
    click_times = changed_times[np.diff(changed_times, prepend=-1) > 0.5]
    np.testing.assert_allclose(click_times, structure.best.times[1:-1], atol=0.002)


def test_view_writes_a_page_with_the_reference(run_cli):
    Path("reference.lab").write_text("0 2 Opening\n2 4 Closing\n")
    assert run_cli("view clip.wav -o page.html --reference reference.lab").status == 0
    assert all(word in Path("page.html").read_text() for word in ("clip.wav", "Opening", "Closing"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("segment", "Missing argument"),
        ("segmint song.wav", "No such command"),
        ("segment song.wav --types many", "--types"),
        ("segment song.wav --types 0", "--types must be"),
        ("segment song.wav --method best", "--method must be 'refined' or 'paper'"),
        ("segment song.wav --level 10", "from 0 to 9"),
        ("segment . --types 12 --level 11", "--level must be"),
        ("segment song.wav --level verses", "'phrases'"),
        ("segment song.wav --level parts --method paper", "requires --method 'refined'"),
        ("segment song.wav --labels functions --method paper", "'paper' finds no functions"),
        ("segment . --vote-width 9", "--vote-width 9 requires --method 'paper'"),
        ("segment song.wav --tempo fast", "such as 110-140"),
        ("segment song.wav --tempo 120,130", "such as 110-140"),
        ("segment . --tempo 140-110", "as in 110-140"),
        ("segment . --tempo 1000", "--tempo must be from 30 to 300"),
        ("segment . --beats-per-bar 1", "--beats-per-bar must be an integer from 2 to 16"),
        ("segment song.wav --tempo 120 --beats notes.txt", "--tempo cannot be combined with --beats"),
        ("segment song.wav --sections missing.lab", "missing.lab: No such file"),
        ("segment song.wav --sections old.lab -o old.lab", "is an input"),
        ("segment song.wav clip.wav --sections old.lab", "--sections applies to one song"),
        ("segment old.lab", "name the song and add --sections old.lab"),
        ("segment song.wav --model missing.npz", "--model must be"),
        ("segment song.wav --beats missing.txt", "missing.txt: No such file"),
        ("segment song.wav --beats dense.beats", "dense.beats: beats exceed the limit of 20 per second"),
        ("segment song.wav clip.wav --beats notes.txt", "--beats applies to one song"),
        ("segment missing.mp3 -o old.lab", "missing.mp3"),
        ("segment notes.txt -o old.lab", "notes.txt"),
        ("segment song.wav -o a.xyz", "a.xyz: "),
        ("segment song.wav -f xyz", "format must be one of"),
        ("segment song.wav -f png", "requires -o FILE"),
        ("segment song.wav -o missing/a.lab", "missing/a.lab: cannot be written"),
        ("segment song.wav -o ./song.wav", "is an input"),
        ("segment song.wav -o link.wav --force", "is an input"),
        ("segment song.wav --beats notes.txt -o notes.txt", "is an input"),
        ("segment song.wav clip.wav -o old.lab", "must name a directory"),
        ("segment - song.wav", "must be the only song"),
        ("segment - -o out/", "standard input has no name"),
        ("segment - -o old.lab", "stdin: "),
        ("view song.wav -o song.wav", "is an input"),
        ("view song.wav -o old.lab", ".html"),
        ("view song.wav --reference notes.txt", "notes.txt: "),
    ],
)
def test_error_is_one_line_and_changes_no_file(run_cli, set_stdin, line, message):
    set_stdin(b"")
    Path("notes.txt").write_text("not audio")
    Path("old.lab").write_text("0 1 A")
    Path("dense.beats").write_text("".join(f"{index / 100}\n" for index in range(99)))
    Path("link.wav").symlink_to("song.wav")
    original_files = read_files()
    result = run_cli(line)
    assert result.status != 0
    assert result.out == ""
    assert result.err.count("\n") == 1
    assert message in result.err
    assert read_files() == original_files


@pytest.mark.parametrize("line", ["segment", "segment clip.wav -o", "view clip.wav -o"])
def test_empty_path_is_rejected(run_cli, line):
    assert run_cli(line, "").err.endswith("the name is empty\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires a device that is always full")
@pytest.mark.parametrize("format_name", ["lab", "wav", pytest.param("svg", marks=pytest.mark.slow), "html"])
def test_full_disk_error_names_the_file(run_cli, format_name):
    result = run_cli(f"segment clip.wav -f {format_name} -o /dev/full")
    assert (result.status, result.err) == (1, "error: /dev/full: No space left on device\n")


def test_failed_save_keeps_the_song_and_the_existing_file():
    structure = analyze("clip.wav")
    structure.save("clip.json")
    original_files = read_files()
    with pytest.raises(InputError, match="is an input"):
        structure.save("clip.wav")
    with pytest.raises(InputError, match="no audio"):
        Structure.load("clip.json").save("song.wav", overwrite=True)
    assert read_files() == original_files


@pytest.mark.parametrize("name", ["a.wav", "a.html"])
def test_audio_replaced_after_the_analysis_is_rejected(add_song, name):
    structure = analyze("clip.wav")
    add_song("clip.wav", 64)
    with pytest.raises(InputError, match=r"clip.wav.* 64\.0 s.* 4\.0 s"):
        structure.save(name)
    assert not Path(name).exists()


def test_linked_song_is_titled_with_the_name_of_the_link(run_cli):
    Path("link.wav").symlink_to("clip.wav")
    assert run_cli("segment link.wav").out.startswith("link.wav ")


def test_named_pipe_is_written_and_not_replaced(run_cli):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert run_cli("segment clip.wav -f csv -o pipe").status == 0
    assert os.read(reader, 15) == b"start,end,label"
    os.close(reader)
