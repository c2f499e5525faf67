import pytest

from msaf_scluster import InputError
from msaf_scluster.formats.datasets import find_tracks, match_keys


@pytest.fixture
def make_dataset(tmp_path):
    def write_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return write_files


def test_salami_gives_three_layers_of_each_annotator(make_dataset):
    layers = {"uppercase": "AB", "lowercase": "ab", "functions": ["Verse", "Chorus"]}
    files = {
        f"references/annotations/7/parsed/textfile{number}_{kind}.txt": f"0.0\t{a}\n{10 * number}.0\t{b}\n40.0\tEnd"
        for number in (1, 2)
        for kind, (a, b) in layers.items()
    }
    others = {
        "references/annotations/7/textfile1.txt": "0.0\tA, a",
        "references/readme.txt": "",
        "audio/7/audio.mp3": "",
    }
    (track,) = find_tracks(make_dataset(files | others))
    annotations = track.read()
    assert [(layer.number, layer.annotator) for layer in annotations.layers] == [(i, i // 3) for i in range(6)]
    assert [level.names for level in annotations.get_hierarchy(1)] == [["A", "B"], ["a", "b"]]
    assert (annotations.get_function_level(1).times.tolist(), annotations.get_main_layer().level.functions) == (
        [0, 20, 40],
        ["verse", "chorus"],
    )


def test_isophonics_gives_sections_beats_and_the_artist_and_no_chords(make_dataset):
    files = {}
    for album, end in (("First", 10), ("Second", 20)):
        files |= {
            f"references/seglab/Band/{album}/01.lab": f"0 {end} intro",
            f"references/chordlab/Band/{album}/01.lab": "0 5 C:maj",
            f"references/beat/Band/{album}/01.txt": "0.5 1\n1.0 2",
            f"audio/{album}/01.flac": "",
        }
    tracks = find_tracks(make_dataset(files))
    assert {track.name: track.read().get_main_layer().level.times[-1] for track in tracks} == {
        "First/01.flac": 10,
        "Second/01.flac": 20,
    }
    assert (tracks[0].read().artist, tracks[0].read().beats.downbeats.tolist()) == ("Band", [0.5])


def test_harmonix_needs_no_audio(make_dataset):
    directory = make_dataset(
        {
            "references/segments/0001_a.txt": "0.0 intro\n9.0 end",
            "references/beats_and_downbeats/0001_a.txt": "0.0\t1\t1\n0.5\t2\t1",
            "references/metadata.csv": "File,Title",
        }
    )
    (track,) = find_tracks(directory, audio=False)
    assert (track.name, track.read().get_main_layer().level.names, len(track.read().beats.times)) == (
        "0001_a",
        ["intro"],
        2,
    )
    with pytest.raises(InputError, match="needs a directory audio/"):
        find_tracks(directory)


def test_ambiguous_key_matches_no_target():
    targets = [("a", "01"), ("b", "01"), ("b", "02")]
    assert match_keys([("01",), ("02",), ("x", "a", "01")], targets) == {
        ("02",): targets[2],
        ("x", "a", "01"): targets[0],
    }


def test_level_suffix_in_a_reference_name_is_ignored(make_dataset):
    references = {"a.phrases.lab": "0 9 fine", "b.level1.lab": "0 9 coarse", "b.txt": "0 9 chosen"}
    files = {f"references/{name}": text for name, text in references.items()} | {"audio/a.mp3": "", "audio/b.mp3": ""}
    assert [track.read().get_main_layer().level.names for track in find_tracks(make_dataset(files))] == [
        ["fine"],
        ["chosen"],
    ]


def test_invalid_beats_are_omitted_with_a_warning(make_dataset):
    (track,) = find_tracks(make_dataset({"references/a.lab": "0 9 x", "references/a.beats": "2\n1"}), audio=False)
    with pytest.warns(UserWarning, match="beat times must increase"):
        annotations = track.read()
    assert (annotations.beats, annotations.get_main_layer().level.names) == (None, ["x"])
