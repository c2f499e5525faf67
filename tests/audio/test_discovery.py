"""Which directory entries count as recordings."""

import pytest

from msaf_scluster.audio.discovery import is_audio


@pytest.mark.parametrize(
    "name", ["a.ts", "a.MTS", "a.dts", "a.unheard-of", "a", "...Baby One More Time.mp3", ".5 a.ts"]
)
def test_recording_is_detected_by_content(encode_clip, write_file, name):
    assert is_audio(write_file(encode_clip("mpegts", "mp2"), name))


@pytest.mark.parametrize("name", ["a.ts", "a.db", "README", "cover.jpg", "._a song.mp3", ".hidden.mp3"])
def test_other_files_are_not_recordings(write_file, name):
    assert not is_audio(write_file(b"export const answer = 42;\n" * 99, name))
