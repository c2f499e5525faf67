"""The paths of results in an output directory."""

from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster.batch.job_config import Export, JobConfig
from msaf_scluster.batch.library import Library, OutputDirectory, find_common_directory, make_relative_path
from msaf_scluster.settings import DEFAULT_SETTINGS

colliding_names = st.lists(st.sampled_from(["a", ".wav", ".mp3", "-2", "_wav"]), max_size=3).map("".join)


def test_songs_on_several_drives_get_a_directory_for_each_drive():
    songs = [PureWindowsPath(path) for path in ("C:/Music/a.mp3", "D:/Music/a.mp3", "//server/share/a.mp3")]
    root = find_common_directory([song.parent for song in songs])
    expected = ["C/Music/a.mp3", "D/Music/a.mp3", "server/share/a.mp3"]
    assert [make_relative_path(song, root).as_posix() for song in songs] == expected


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sets(st.builds("a{}{}".format, colliding_names, st.sampled_from([".wav", ".mp3"])), min_size=1), st.booleans()
)
def test_result_paths_are_unique_and_are_not_inputs(names, overwrite):
    with TemporaryDirectory() as name:
        directory = Path(name)
        songs = [directory / name for name in names]
        for song in songs:
            song.write_text("audio")
        config = JobConfig(DEFAULT_SETTINGS)
        output = OutputDirectory(directory, Library([directory]), [Export("wav")], config, overwrite=overwrite)
        result_paths = [path for song in sorted(songs) for path in output.create_job(song).result_paths.values()]
        assert len({*result_paths, *songs}) == 2 * len(songs)
