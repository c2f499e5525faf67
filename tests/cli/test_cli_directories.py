"""`segment` with an output directory."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from msaf_scluster import InputError
from msaf_scluster.batch import job_config
from msaf_scluster.batch.job_config import Export, JobConfig
from msaf_scluster.batch.library import Library, OutputDirectory
from msaf_scluster.cli.segment import write_directory
from msaf_scluster.formats.reading import read_reference
from msaf_scluster.settings import DEFAULT_SETTINGS


def read_durations(directory="out"):
    """Return the duration in seconds that each .lab result describes, which identifies its song."""
    paths = Path(directory).rglob("*.lab")
    return {path.relative_to(directory).as_posix(): round(read_reference(path).times[-1]) for path in paths}


def create_job(song, overwrite=False):
    config = JobConfig(DEFAULT_SETTINGS)
    return OutputDirectory(Path("out"), Library([song]), [Export("lab")], config, overwrite=overwrite).create_job(song)


@pytest.fixture
def run_batch(run_cli):
    return lambda line="music -o out": run_cli(f"segment {line} -f lab")


def test_results_have_the_input_tree_and_a_bad_file_does_not_stop_the_run(add_song, run_batch):
    add_song("music/a.wav", 4)
    add_song("music/Live [1999]/No. 2 曲.WAV", 5)
    add_song("music/.hidden.wav", 4)
    Path("music/0 broken.mp3").write_text("not audio")
    Path("music/cover.jpg").write_text("not a song")
    Path("music/loop").symlink_to(".")
    result = run_batch()
    assert read_durations() == {"a.lab": 4, "Live [1999]/No. 2 曲.lab": 5}
    assert result.status == 1
    assert result.err.startswith("error: music/0 broken.mp3: ")
    assert result.err.endswith("2 songs done, 0 already up to date, 1 failed\n")


@pytest.mark.slow
def test_only_changed_songs_and_settings_are_redone(add_song, run_batch):
    add_song("music/a.wav", 4)
    add_song("music/b.wav", 5)
    run_batch()
    assert run_batch().err.startswith("0 songs done, 2 already")
    add_song("music/a.wav", 6)
    assert run_batch().err.startswith("1 song done, 1 already")
    Path("out/b.lab").unlink()
    assert run_batch().err.startswith("1 song done, 1 already")
    assert run_batch("music -o out --types 2").err.startswith("2 songs done, 0 already")
    shutil.move("music", "moved")
    assert run_batch("moved -o out --types 2").err.startswith("0 songs done, 2 already")
    assert read_durations() == {"a.lab": 6, "b.lab": 5}


@pytest.mark.parametrize("option", ["--tempo 60", "--tempo 100-140", "--beats-per-bar 3"])
def test_rhythm_options_are_part_of_the_resume_key(add_song, run_batch, option):
    add_song("music/a.wav", 4)
    run_batch()
    assert run_batch(f"music -o out {option}").err.startswith("1 song done")
    assert run_batch(f"music -o out {option}").err.startswith("0 songs done")


def test_results_are_redone_when_a_bundled_model_changes(add_song, run_batch, monkeypatch, tmp_path):
    add_song("music/a.wav", 4)
    monkeypatch.setattr(job_config, "PACKAGE_DIRECTORY", tmp_path)
    for content in ("first", "second"):
        Path("model.npz").write_text(content)
        assert run_batch().err.startswith("1 song done")
    assert read_durations() == {"a.lab": 4}


def test_songs_with_the_same_stem_keep_separate_results(add_song, run_batch):
    add_song("music/song.wav", 4)
    run_batch()
    add_song("music/song.aif", 5)
    run_batch()
    add_song("other/song.aif", 6)
    run_batch("other -o out")
    assert read_durations() == {"song.lab": 4, "song.aif.lab": 5, "song.aif-2.lab": 6}
    assert run_batch().err.startswith("0 songs done, 2 already")


def test_several_input_directories_keep_their_names(add_song, run_batch):
    add_song("rock/song.wav", 4)
    add_song("jazz/song.wav", 5)
    assert run_batch("rock jazz rock/song.wav missing.wav -o out").status == 1
    assert read_durations() == {"rock/song.lab": 4, "jazz/song.lab": 5}


def test_user_files_and_edited_results_are_kept(add_song, run_batch):
    add_song("music/a.wav", 4)
    add_song("music/b.wav", 5)
    Path("music/a.lab").write_text("0 99 User")
    run_batch("music -o music")
    Path("music/b.lab").write_text("0 98 Edited")
    run_batch("music -o music --types 2")
    assert read_durations("music") == {"a.lab": 99, "a.wav.lab": 4, "b.lab": 98, "b.wav.lab": 5}


def test_force_replaces_user_files_and_edited_results_and_still_resumes(add_song, run_batch):
    add_song("music/a.wav", 4)
    run_batch()
    add_song("music/b.wav", 5)
    Path("out/a.lab").write_text("0 98 Edited")
    Path("out/b.lab").write_text("0 99 User")
    assert run_batch("music -o out --force").status == 0
    assert read_durations() == {"a.lab": 4, "b.lab": 5}
    assert run_batch("music -o out --force").err.startswith("0 songs done, 2 already")
    assert run_batch().err.startswith("0 songs done, 2 already")


def test_force_keeps_the_result_of_another_song_of_the_run(add_song, run_batch):
    add_song("music/song.wav", 4)
    run_batch()
    add_song("music/song.aif", 5)
    run_batch("music -o out --force")
    assert read_durations() == {"song.lab": 4, "song.aif.lab": 5}


@pytest.mark.parametrize("force", ["", "--force"])
def test_click_tracks_neither_replace_nor_become_inputs(add_song, run_cli, force):
    original = add_song("music/a.wav", 4).read_bytes()
    for _ in range(2):
        assert run_cli(f"segment music -o music -f wav {force}").status == 0
    assert Path("music/a.wav").read_bytes() == original
    assert sorted(path.name for path in Path("music").glob("*.wav")) == ["a.wav", "a.wav.wav"]


def test_user_file_under_a_reserved_name_is_kept(add_song, run_batch):
    add_song("music/a.wav", 4).write_text("not audio yet")
    assert run_batch().status == 1
    Path("out/a.lab").write_text("0 99 User")
    add_song("music/a.wav", 4)
    run_batch()
    assert read_durations() == {"a.lab": 99, "a.wav.lab": 4}


def test_user_file_created_during_a_run_is_kept(add_song):
    job = create_job(add_song("a.wav", 4))
    Path("out/a.lab").write_text("0 99 User")
    with pytest.raises(InputError, match="during the run"):
        job.write_results()
    assert read_durations() == {"a.lab": 99}


@pytest.mark.slow
def test_unusual_file_names_resume(add_song, run_batch):
    names = ["A", "a", "a.", "-x", "%d{0}$x", "new\nline", "\x1b[2J", "concat:a|b", os.fsdecode(b"caf\xe9"), "x" * 251]
    for name in names:
        add_song(f"music/{name}.wav", 4)
    result = run_batch()
    assert result.status == 0
    assert result.out.count("\n") == len(names)
    assert "\x1b" not in result.out
    assert run_batch().err.startswith(f"0 songs done, {len(names)} already")
    assert read_durations() == {f"{name}.lab": 4 for name in names}


@pytest.mark.slow
def test_one_run_writes_several_formats(add_song, run_cli):
    add_song("a.wav", 4)
    assert run_cli("segment a.wav -o out/ -f jams -f audacity --explain").status == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [".msaf-scluster", "a.explain.png", "a.jams", "a.txt"]


def test_without_output_each_song_is_printed(add_song, run_cli):
    add_song("music/a.wav", 4)
    add_song("music/b.wav", 5)
    titles = [line.split(",")[0] for line in run_cli("segment music").out.splitlines() if "wav" in line]
    assert titles == ["music/a.wav  0:04", "music/b.wav  0:05"]


def test_directory_without_songs_is_an_error(add_song, run_batch):
    Path("music").mkdir()
    assert run_batch().err == "error: music: no audio files found\n"
    Path("music/cover.jpg").touch()
    assert run_batch().err.endswith("no audio files found; skipped 1 item, hidden or not audio (1 .jpg)\n")


def test_audio_is_found_by_content_and_other_files_are_counted(add_song, run_batch):
    songs = ["a.MTS", "b.weba", "c.new", "...Baby One More Time.mp3", ".38 Special/Hold On.wav"]
    for name in [*songs, "._a.MTS", ".Trash-1000/old.wav"]:
        add_song(f"music/{name}", 4)
    for name in ("cover.jpg", "back.jpg", "code.ts"):
        Path("music", name).write_text("not audio")
    for counts in ("5 songs done, 0", "0 songs done, 5"):
        assert run_batch("music -o music").err.splitlines() == [
            "Skipped 5 items, hidden or not audio (2 hidden, 2 .jpg, 1 .ts)",
            f"{counts} already up to date, 0 failed",
        ]
    assert set(read_durations("music")) == {Path(name).with_suffix(".lab").as_posix() for name in songs}


def test_cue_sheet_has_the_song_path_relative_to_itself(add_song, run_cli):
    add_song("music/album/a.wav", 4)
    run_cli("segment music -o out -f cue")
    assert 'FILE "../../music/album/a.wav"' in Path("out/album/a.cue").read_text()


def test_only_old_temporary_files_are_removed(add_song, run_batch):
    add_song("music/a.wav", 4)
    old_directory = add_song("out/.partial-0123456789ab/1.wav", 4).parent
    recent_file = add_song("out/.partial-ba9876543210", 4)
    os.utime(old_directory, (0, 0))
    run_batch()
    assert list(Path("out").glob(".partial*")) == [recent_file]


@pytest.mark.slow
@pytest.mark.parametrize("is_edited", [False, True])
def test_failed_write_keeps_the_result_and_a_later_edit(add_song, run_batch, python, is_edited):
    add_song("music/a.wav", 4)
    run_batch("music -o out -f json")
    original = Path("out/a.json").read_bytes()
    code = """
import resource, sys
from msaf_scluster import cli
sys.stderr = sys.stdout
resource.setrlimit(resource.RLIMIT_FSIZE, (800, 800))
cli.run_command("segment music -o out -f json --types 2".split())
"""
    expected_error = f"error: music/a.wav: {Path('out/a.json').absolute()}: File too large"
    assert expected_error in python(code, PYTHONDONTWRITEBYTECODE="1")
    assert Path("out/a.json").read_bytes() == original
    if is_edited:
        Path("out/a.json").write_text("edited")
    assert run_batch("music -o out -f json --types 2").status == 0
    assert (Path("out/a.json").read_text() == "edited") == is_edited
    assert Path("out/a.wav.json").exists() == is_edited


def interrupt_job(job, rename_index, monkeypatch):
    """Run `job`, and raise KeyboardInterrupt at a rename: 0 and 2 write the record, and 1 moves the result."""
    original_replace = Path.replace
    indices = iter(range(-1, 3))  # The first rename only completes the temporary file.

    def replace_or_interrupt(source, destination):
        if next(indices) == rename_index:
            raise KeyboardInterrupt
        return original_replace(source, destination)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        job.write_results()


@pytest.mark.parametrize("rename_index", range(3))
@pytest.mark.parametrize("has_result", [False, True], ids=["first result", "second result"])
@pytest.mark.slow
def test_run_resumes_after_an_interrupt_at_each_step_of_a_write(
    add_song, run_batch, monkeypatch, rename_index, has_result
):
    add_song("music/a.wav", 4)
    if has_result:
        run_batch()
    interrupt_job(create_job(add_song("music/a.wav", 5)), rename_index, monkeypatch)
    assert run_batch().status == 0
    assert read_durations() == {"a.lab": 5}


def test_interrupted_forced_write_leaves_the_user_file_protected(add_song, run_batch, monkeypatch):
    song = add_song("music/a.wav", 4)
    Path("out").mkdir()
    Path("out/a.lab").write_text("0 99 User")
    interrupt_job(create_job(song, overwrite=True), 1, monkeypatch)
    run_batch()
    assert read_durations() == {"a.lab": 99, "a.wav.lab": 4}


@dataclass(frozen=True)
class CopyWriter:
    """A result that is a directory with copies of the song."""

    copy_count: int
    suffix = ""

    def write(self, structure, path):
        path.mkdir()
        for index in range(self.copy_count):
            shutil.copy(structure.audio, path / f"{index}.wav")


@pytest.mark.usefixtures("in_process_workers")
@pytest.mark.parametrize("overwrite", [False, True])
def test_directory_result_is_replaced_only_if_unedited(add_song, capsys, overwrite):
    def write_copies(count):
        music = Path("music")
        write_directory([music], music, [CopyWriter(count)], JobConfig(DEFAULT_SETTINGS), overwrite=overwrite)
        return sorted(path.relative_to(music).as_posix() for path in music.glob("*/*.wav"))

    add_song("music/a.wav", 4)
    assert write_copies(2) == write_copies(2) == ["a/0.wav", "a/1.wav"]
    assert capsys.readouterr().err.endswith("0 songs done, 1 already up to date, 0 failed\n")
    assert write_copies(1) == ["a/0.wav"]
    Path("music/a/0.wav").rename("music/a/user.wav")
    assert write_copies(1) == ["a.wav-2/0.wav", "a/user.wav"]
