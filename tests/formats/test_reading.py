import gzip
import json
import unicodedata

import jams
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from msaf_scluster import InputError
from msaf_scluster.formats.reading import read_annotations, read_beat_grid, read_reference

CLEAN = "0.000\t12.500\tIntro\n12.500\t75.250\tRefrain é 2\n"
BEAT_LIST = "".join(f"{9 + index / 2} {index % 4 + 1}\n" for index in range(60))


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="marks.lab"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_content


def read_beats(path):
    return read_beat_grid(path).times


def make_jams_text(namespace, entries):
    data = [{"time": time, "duration": duration, "value": value} for time, duration, value in entries]
    return json.dumps({"annotations": [{"namespace": "tag_open", "data": []}, {"namespace": namespace, "data": data}]})


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", "\t\t\n")),
        *(CLEAN.replace("\t", separator) for separator in ("   ", ",", ", ", ";")),
        CLEAN.replace(".", ","),
        CLEAN.replace("é", "e\u0301"),
        "None of Your Business\n" + CLEAN,
        "My song\n\t0\t12.5\tIntro\n\t12.5\t75.25\tRefrain é 2",
        CLEAN.replace(".", ",").replace("\t", ";"),
        "My song\n# made by hand\n" + CLEAN,
        CLEAN.replace("Intro\n", "Intro\n\\\t100.0\t4000.0\n"),
        "12.5 75.25 Refrain é 2\n0 12.5 Intro",
        '"0,0","12,5","Intro"\n"12,5","75,25","Refrain é 2"\n,,\n',
        "0:00 0:12.5 Intro\n0:12.5 0:01:15.25 Refrain é 2",
        ",Label,Start (s),End (s),note\n0,Intro,0,12.5,x\n1,Refrain é 2,12.5,75.25,y",
        "start duration label\n0 12.5 Intro\n12.5 62.75 Refrain é 2",
        "start end label\n0,12.5,Intro\n12.5,75.25,Refrain é 2",
        "Time to go\n0 Intro\n12.5 Refrain é 2",
        "start,end,confidence,function_name\n0,12.5,0.9,Intro\n12.5,75.25,0.8,Refrain é 2",
        "0\tIntro\n12.5\tRefrain é 2\n75.25\tEnd",
        "0\t0\tIntro\n12.5\t12.5\tRefrain é 2",
    ],
)
def test_sections_are_independent_of_encoding_and_syntax(write_file, content):
    level = read_reference(write_file(content), duration=75.25)
    assert (level.times.tolist(), level.names) == ([0, 12.5, 75.25], ["Intro", "Refrain é 2"])


@pytest.mark.parametrize(
    ("name", "content", "times", "names"),
    [
        ("slip.txt", "0\t0\ta\n8\t8\tb\n20\t20.02\tc\n41\t41.01\td", [0, 8, 20, 41, 60], "abcd"),
        ("remark.txt", "0\t20\ta\n9\t9\tnice fill\n20\t50\tb\n50\t50\tc", [0, 20, 50, 60], "abc"),
        ("gaps.lab", "2 9.999 a\n10 20 b\n30 40 a", [0, 2, 10, 20, 30, 40], ["", "a", "b", "", "a"]),
        ("sliver.lab", "0 59.997 a\n59.997 59.999 b", [0, 59.997, 59.999], "ab"),
        ("literal.lab", '0\t9\t"Hey" you, 2; x\n9\t60\t"', [0, 9, 60], ['"Hey" you, 2; x', '"']),
        ("scored.lab", "0\t9\ta\t0.9\n9\t60\ta\t0.4", [0, 9, 60], "aa"),
        ("russian.lab", "0\t60\tКода", [0, 60], ["Кода"]),  # noqa: RUF001
        ("isophonics.lab", "0.0 9.5\t\tintro\n9.5 60\tverse (a)", [0, 9.5, 60], ["intro", "verse (a)"]),
        ("harmonix.txt", "0.0 intro\n12.0 verse\n48.0 end", [0, 12, 48], ["intro", "verse"]),
        ("salami.txt", "0.0\tSilence\n0.0\tA\n9\tB\n50\tEnd", [0, 9, 50], "AB"),
        ("ending.lab", "0\t50\ta\n50\t60\tend", [0, 50, 60], ["a", "end"]),
        ("whole.csv", "0,15\n15,25", [0, 15, 25], ["", ""]),
        ("numbers.csv", "0,16 bars\n30,8 bars", [0, 30, 60], ["16 bars", "8 bars"]),
        ("columns.csv", "id,start_bar,start_time,end_time,label\n1,0,0,9,a\n2,4,9,60,b", [0, 9, 60], "ab"),
        ("instants.csv", "TIME,VALUE,LABEL\n0,1,a\n9,2,b", [0, 9, 60], "ab"),
        ("regions.csv", "TIME,VALUE,DURATION,LABEL\n0,1,9,a\n9,2,11,b", [0, 9, 20], "ab"),
        ("safe.csv", 'start,end,label\n0,9,\'=a\n9,60,"b,\nc"', [0, 9, 60], ["=a", "b, c"]),
        ("break.csv", 'start,label,bars\n0,"a\nb",8', [0, 60], ["a b"]),
        ("table.md", "| Section | Start |\n|---|--:|\n| a | 0:00 |\n| b | 0:09 |", [0, 9, 60], "ab"),
        ("heading.txt", "0\t9\ta, start\n9\t60\tb; from", [0, 9, 60], ["a, start", "b; from"]),
        ("heading.lab", "0 a\n9 once more, time", [0, 9, 60], ["a", "once more, time"]),
        ("hash.csv", "# by me\nname,start,end\n#1,0,9\n# checked, twice\n#2,9,60", [0, 9, 60], ["#1", "#2"]),
        ("markers.csv", "#,Name,Start,End,Length\nM1,a,0:00.000,,\nM2,b,0:09.000,,", [0, 9, 60], "ab"),
        ("ranges.txt", "0:00 - 0:09 a\n0:09 \u2013 0:50 b - c", [0, 9, 50], ["a", "b - c"]),
        ("chapters.txt", "0:00 - a\n0:09 -", [0, 9, 60], ["a", "-"]),
        ("salami_end.txt", "0.0\tA\n9\tB\n50.5\tEnd\n50.5\tSilence", [0, 9, 50.5], "AB"),
        ("middle_end.txt", "0 a\n9 End\n30 b", [0, 9, 30, 60], ["a", "End", "b"]),
        ("regions.csv", "0,1,15,a\n15,2,20,b\n35,1,25,a", [0, 15, 35, 60], "aba"),
        ("region.csv", "0,1,15,a", [0, 15], "a"),
        ("region_gaps.csv", "0,1,9,a\n15,2,20,b\n40,1,20,a", [0, 9, 15, 35, 40, 60], ["a", "", "b", "", "a"]),
        ("durations.txt", "0 15 a\n15 20 b\n35 10 c", [0, 15, 35, 45], "abc"),
        ("long_durations.csv", "0,10,a\n10,25,b\n35,25,c", [0, 10, 35, 60], "abc"),
        ("integers.txt", "0 1\n15 2\n30 1\n45 3", [0, 15, 30, 45, 60], "1213"),
        ("integers.csv", "0.0,0\n15.5,1\n30.0,0", [0, 15.5, 30, 60], "010"),
        ("integer_labels.lab", "0\t15\t1\n15\t60\t2", [0, 15, 60], "12"),
        ("titled.txt", "My song (1:00)\n0:00 a\n0:09 b", [0, 9, 60], "ab"),
        ("time_in_label.txt", "0 a until 0:09\n9 b", [0, 9, 60], ["a until 0:09", "b"]),
        ("other.vtt", "WEBVTT\n\nNOTE x\n\n00:00.000 --> 00:09.000 line:0\n<b>a</b>\nb\n", [0, 9], ["a b"]),
        ("other.cue", "TITLE x\r\nTRACK 01 AUDIO\r\nINDEX 01 00:00:00\r\nTITLE a\r\n", [0, 60], "a"),
        ("songformer.json", '[{"label": "a", "start": 0, "end": 9}]', [0, 9], "a"),
        ("allin1.json", '{"segments": [{"label": "a", "start": 0, "end": 9}]}', [0, 9], "a"),
    ],
)
def test_sections_have_the_expected_times_and_labels(write_file, name, content, times, names):
    level = read_reference(write_file(content, name), duration=60)
    assert (level.times.tolist(), level.names) == (times, list(names))


@pytest.mark.parametrize(
    "template",
    [
        "{clock} {label}",
        "{label} {clock}",
        "{label}: {clock}",
        "{label} - {clock}",
        "{label} ({clock})",
        "{label} [{clock}]",
        "{label}\t{clock}",
        "{label},{clock}",
        "{label} {clock} - {end_clock}",
        "{label} {clock}-{end_clock}",
        "{label} {start}",
        "{label},{start}",
        "{label} {start},0",
        "{label}, {start}, {end}",
        "{label};{start},0",
        "{label},{start},{end}",
        '"{label}",{start},{end}',
        '"{label}","{start}"',
        "{label}\t{start}\t{end}",
        "[{clock}] {label}",
        "[{clock}]{label}",
        "({clock}) {label}",
        "[{clock} - {end_clock}] {label}",
        "[{clock}] - {label}",
        "{number}. {clock} {label}",
        "{number}) {clock} - {label}",
        "{number}. {label} {clock}",
        "- {clock} {label}",
        "0{number} {clock} {label}",
        "{number}\t{clock}\t{label}",
        "{number} {label} {clock}",
        "| {clock} | {label} |",
        "| {label} | {clock} |",
        "**{clock}** {label}",
        "* [{clock}] {label}",
        "{clock}: {label}",
        "{clock} | {label}",
        "{clock}-{end_clock} {label}",
        "{clock} to {end_clock}: {label}",
        "{clock} \u2192 {end_clock} {label}",
        "{label} {clock} -> {end_clock}",
        "{label} {start}-{end}",
        "{dotted} {label}",
        "{dotted}\t{label}",
    ],
)
@pytest.mark.parametrize("title", ["", "Form of my song\n"])
def test_typed_lists_give_the_same_sections(write_file, template, title):
    times = [0, 12, 48, 84, 130]
    names = ["Intro", "Verse 1", "Chorus", "12 bar solo"]
    clocks = [f"{time // 60}:{time % 60:02}" for time in times]
    lines = [
        template.format(
            number=index + 1,
            label=name,
            start=times[index],
            end=times[index + 1],
            clock=clocks[index],
            end_clock=clocks[index + 1],
            dotted=clocks[index].replace(":", "."),
        )
        for index, name in enumerate(names)
    ]
    level = read_reference(write_file(title + "\n".join(lines), "typed.txt"), duration=130)
    assert (level.times.tolist(), level.names) == (times, names)


@pytest.mark.parametrize(
    "text",
    [
        "Intro 0:00-0:12/Verse 1 0:12-0:30/Outro 0:30",
        "Intro 0:00/Verse 1 0:12-0:30/Outro 0:30",
        "Intro 0:00/Verse 1 0:12/Outro (0:30 - 1:00)",
        "Intro 0:00-0:12/Verse 1 0:12/Outro 0:30-end",
        "Intro 0 12/Verse 1 12 30/Outro 30",
        "Intro\t0\t12/Verse 1\t12\t30/Outro\t30",
        "Intro,0,12/Verse 1,12,30/Outro,30",
        "0:00-0:12 Intro/0:12 Verse 1/0:30 Outro",
        "0:00 Intro/0:12 - 0:30 Verse 1/0:30-end Outro",
        "0:00\t0:12\tIntro/0:12\t0:30\tVerse 1/0:30\t\tOutro",
    ],
)
def test_end_is_optional_on_each_line(write_file, text):
    level = read_reference(write_file(text.replace("/", "\n")), duration=60)
    assert (level.times.tolist(), level.names) == ([0, 12, 30, 60], ["Intro", "Verse 1", "Outro"])


@pytest.mark.parametrize("duration", [200, np.inf])
def test_dotted_times_are_minutes_only_if_seconds_are_implausible(write_file, duration):
    minutes = read_reference(write_file("0.00 a\n0.12 b\n1.24 c"), duration=duration)
    seconds = read_reference(write_file("0.00 a\n12.30 b\n48.15 c"), duration=duration)
    assert minutes.times[:3].tolist() == [0, 12, 84]
    assert seconds.times[:3].tolist() == [0, 12.3, 48.15]


def test_bracketed_suffix_states_the_function(write_file):
    text = "0\t9\tStart [intro]\n9\t20\tSolo [no function]\n20\t30\tChorus\n30\t40\tA [quiet]"
    level = read_reference(write_file(text))
    assert level.names == ["Start", "Solo", "Chorus", "A [quiet]"]
    assert level.functions == ["intro", "", "chorus", ""]


def test_all_in_one_start_and_end_are_silence(write_file):
    segments = [{"start": 9 * i, "end": 9 * i + 9, "label": x} for i, x in enumerate(["start", "verse", "end"])]
    level = read_reference(write_file(json.dumps({"segments": segments}), "a.json"))
    assert level.functions == ["silence", "verse", "silence"]


def test_single_layer_is_described_by_the_given_title(write_file):
    assert list(read_annotations(write_file(CLEAN)).describe_layers("marks.lab")) == ["marks.lab"]


labels = st.text(st.characters(exclude_categories=["C", "Z"]) | st.sampled_from(' ,;"#\\0123.'), max_size=8)


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(st.integers(1, 10**5), labels.map(str.strip), min_size=1, max_size=5))
def test_tab_separated_labels_read_back_exactly(tmp_path_factory, sections):
    times = [0, *(end / 100 for end in sorted(sections))]
    names = [unicodedata.normalize("NFC", name) for name in sections.values()]
    lines = (f"{start:.6f}\t{end:.6f}\t{name}\n" for start, end, name in zip(times, times[1:], names, strict=False))
    path = tmp_path_factory.getbasetemp() / "page.lab"
    path.write_bytes("".join(lines).encode())
    level = read_reference(path, duration=times[-1])
    assert (level.times.tolist(), level.names) == (times, names)


def test_labels_map_to_functions_by_whole_words(write_file):
    expected = {
        "Intro": "intro",
        "verseA": "verse",
        "verse_(instrumental)": "verse",
        "Pre-Chorus": "pre-chorus",
        "prechorus2": "pre-chorus",
        "refrain": "chorus",
        "quietchorus": "chorus",
        "Transition": "bridge",
        "gtr solo": "instrumental",
        "inst": "instrumental",
        "Coda": "outro",
        "Silence": "silence",
        "no_function": "",
        "B'": "",
        "transition2": "bridge",
        "rap2": "verse",
        "preverse": "verse",
        "Start": "",
        "End": "",
        "Breakfast": "",
        "reverse": "",
    }
    lines = "".join(f"{2 * i}\t{label}\n" for i, label in enumerate(expected))
    assert read_reference(write_file(lines), duration=60).functions == list(expected.values())
    assert read_reference(write_file("0 Silence\n1 A"), duration=60).function_indices is None


@pytest.mark.parametrize(
    "content",
    [
        "0.5\n1\n1.75",
        "0,5\n1\n1,75\n",
        "5e-1\r\n1.\r\n1.75\r\n".encode("utf-16"),
        "time\n0.5\n1.0\n1.75",
        '0.5,"1"\n1.0,"2"\n1.75,"3"',
        "0.5\t1\n1.0\t2\n1.75\t3",
        "beat;time\n1;0,5\n2;1\n3;1,75",
    ],
)
def test_beat_times_are_independent_of_encoding_and_syntax(write_file, content):
    assert read_beats(write_file(content)).tolist() == [0.5, 1, 1.75]


@pytest.mark.parametrize(
    ("name", "content", "positions"),
    [
        ("early.beats", "-0.03\t3\n1\t1\n2\t2\n3\t3", [3, 1, 2, 3]),
        ("harmonix.txt", "0\t3\t1\n1\t1\t2\n2\t2\t2\n3\t3\t2", [3, 1, 2, 3]),
        ("audacity.txt", "0:00\t0:00\t3\n0:01\t0:01\t1\n0:02\t0:02\t2\n0:03\t0:03\t3", [3, 1, 2, 3]),
        ("from_zero.txt", "0 2\n1 0\n2 1\n3 2", [3, 1, 2, 3]),
        ("sonic.csv", "TIME,LABEL\n0,1.3\n1,2.1\n2,2.2\n3,2.3", [3, 1, 2, 3]),
        ("isophonics.txt", "0\tNew Point\n1\t1\n2\t2\n3\t3", [0, 1, 2, 3]),
        ("allin1.json", '{"beats": [0, 1, 2, 3], "beat_positions": [3, 1, 2, 3]}', [3, 1, 2, 3]),
        ("downbeats.json", '{"beats": [0, 1, 2, 3], "downbeats": [1]}', [0, 1, 2, 3]),
        ("a.jams", make_jams_text("beat", [(i, 0, (i + 2) % 3 + 1) for i in range(4)]), [3, 1, 2, 3]),
        ("b.jams", make_jams_text("beat_position", [(i, 0, {"position": i % 2 + 1}) for i in range(4)]), [1, 2, 1, 2]),
        ("c.jams", make_jams_text("beat", [(i, 0, None) for i in (1, 0, 2, 2, 3)]), None),
        ("ones.txt", "0 1\n1 1\n2 1\n3 1", None),
    ],
)
def test_bar_positions_are_parsed(write_file, name, content, positions):
    grid = read_beat_grid(write_file(content, name))
    assert grid.times.tolist() == [0, 1, 2, 3]
    np.testing.assert_equal(grid.positions, positions)


def test_every_layer_has_its_namespace_and_annotator(tmp_path):
    jam = jams.JAMS(file_metadata={"duration": 30, "artist": "Someone"})
    for annotator, middle in (("5", 10), ("2", 20)):
        for namespace, values in (("segment_salami_function", ["verse", "solo"]), ("segment_salami_upper", "AB")):
            layer = jams.Annotation(namespace)
            jam.annotations.append(layer)
            layer.annotation_metadata.annotator = {"name": annotator}
            layer.append(time=0, duration=middle, value=values[0])
            layer.append(time=middle, duration=30 - middle, value=values[1])
    jam.save(str(tmp_path / "a.jams"))
    annotations = read_annotations(tmp_path / "a.jams")
    assert [(layer.number, layer.annotator) for layer in annotations.layers] == [(0, 0), (1, 0), (2, 1), (3, 1)]
    upper = annotations.get_level("segment_salami_upper", 1)
    assert (upper.times[1], upper.names, upper.functions) == (20, ["A", "B"], ["verse", "instrumental"])
    assert (annotations.artist, list(annotations.describe_layers())[3]) == (
        "Someone",
        "segment_salami_upper, annotator 1 (2)",
    )


def test_main_layer_of_a_multi_segment_has_typical_section_lengths(write_file):
    entries = [
        (start, length, {"label": "A", "level": level})
        for level, length in enumerate([96, 48, 24, 6])
        for start in range(0, 96, length)
    ]
    path = write_file(make_jams_text("multi_segment", entries), "a.jams")
    assert read_reference(path).times.tolist() == [0, 24, 48, 72, 96]
    assert [len(level.labels) for level in read_annotations(path).get_hierarchy()] == [1, 2, 4, 16]


def test_sections_far_past_the_song_are_refused(write_file):
    with pytest.raises(InputError, match=r"line 2: the sections run to 4500 s, far past the end of the song at 45\.0"):
        read_reference(write_file("0 900 a\n900 4500 b"), duration=45)


def test_jams_reader_takes_the_first_annotation_of_the_namespace(write_file):
    text = make_jams_text("segment_open", [(2, 3, "b"), (0, 2, "a")])
    for path in (
        write_file(text, "a.JAMS"),
        write_file(text, "a.json"),
        write_file(gzip.compress(text.encode()), "a.jamz"),
    ):
        level = read_reference(path)
        assert (level.times.tolist(), level.names) == ([0, 2, 5], ["a", "b"])
    assert read_beats(write_file(make_jams_text("beat", [(0.5, 0, 1), (1, 0, 2)]), "b.jams")).tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("read", "name", "content", "cause"),
    [
        (read_beats, "x.txt", "", "is empty"),
        (read_beats, "x.txt", "time", "no line starts with a time"),
        (
            read_reference,
            "x.txt",
            "0,0\t9,5\ta\n1.075,2\t1.090,0\tb",
            "line 2: expected a time in seconds, not '1.075,2'",
        ),
        (read_beats, "x.txt", "0.5\n1.5\n1.0", "line 3: beat times must increase, but 1 follows 1.5"),
        (read_beats, "x.txt", "O.5\n1.5", "line 1: expected a time in seconds, not 'O.5'"),
        (read_beats, "x.txt", "0.5\nnan", "line 2: expected a time"),
        *((read_beats, "x.txt", f"{cell}\n1.5", "line 1: expected a time") for cell in ("NaN", "-inf", "n/a", "#N/A")),
        (read_beats, "x.txt", "#DIV/0!\t1\n1.5\t2", "line 1: expected a time in seconds, not '#DIV/0!'"),
        (read_beats, "x.txt", "\t1\n1.5\t2\n2.5\t3", "line 1: expected a time in seconds, not ''"),
        (read_beats, "x.txt", "0.5;1\n;2\n2.5;3", "line 2: expected a time in seconds, not ''"),
        (read_beats, "x.txt", "-0.5\n1", "line 1: a time must be finite and not negative"),
        (read_beats, "x.txt", "1\t0.5\n2\t1.0\n3\t1.5", "the first column numbers the rows"),
        (read_beats, "x.txt", "0.5, 1.0, 1.5, 2.0, 2.5", "one beat per line"),
        (read_beats, "x.jams", make_jams_text("segment_open", []), "holds no beats"),
        (read_reference, "x.lab", "0 10 A\n10 4 B", "line 2: the section ends at 4"),
        (read_reference, "x.lab", "0 10 A\n4 14 B", "line 2: the section starts at 4, inside the one of line 1"),
        (read_reference, "x.lab", "n/a 10.0 A\n10 14 B", "line 1: expected a time"),
        (read_reference, "x.csv", "0,10\n12,20", "line 1: '0,10' may be a start and an end, or one time"),
        (read_reference, "x.csv", "start_ms,label\n0,a", "must be in seconds, and the column 'start_ms' is not"),
        (read_reference, "x.csv", 'start,label\n0,"a\n9,b', "line 2: a quotation mark is not closed"),
        (read_reference, "x.txt", "0 a\n0.12 b\n1.3 c\n2 d", "line 4: all sections lie within 2 s"),
        (read_reference, "x.txt", "0 15 a\n15 20 b\n35 40 c", "may be ends, with gaps between the sections, or dur"),
        (read_reference, "x.txt", "0 10\n10 2\n20 30", "line 2: the section ends at 2"),
        (read_reference, "x.txt", "0 10 a\n15 8 b\n30 10 c", "line 2: the section ends at 8"),
        (read_reference, "x.txt", BEAT_LIST, "line 1: the section ends at 1"),
        (read_reference, "x.txt", "Song 3:45\na 0:00\nb 0:09", "line 2: the section starts at 0, before"),
        (read_reference, "x.txt", "a 0:00\nb 0:09\nc\nd 0:30", "line 3: expected a label and a time"),
        (read_reference, "x.txt", "0:00 a\n0:12 b\n0.48 c", "line 3: the starts must increase, but 0.48 s follows"),
        (read_reference, "x.txt", "0:00 a\n0.12 b\n0:48 c", "line 2: '0.12' among m:ss times"),
        (read_reference, "x.txt", "0.00 a\n0.12 b\n0:30 c", "line 2: '0.12' among m:ss times"),
        (read_reference, "x.txt", "0:00 0.12 a\n0:12 0:30 b", "line 1: '0.12' among m:ss times"),
        (read_reference, "x.txt", "Verse 1\nVerse 2\nChorus 3", "line 1: the numbers count the sections"),
        (read_reference, "x.txt", "Intro\nVerse 1\nChorus 1\nVerse 2", "line 2: the numbers count the sections"),
        (read_reference, "x.txt", "0:12 a\n12 b", "line 2: the starts must increase"),
        (read_reference, "x.txt", "0:00 a, 0:12 b, 0:48 c", "line 1: has several times"),
        (read_reference, "x.txt", "a 0:00, b 0:12", "line 1: has several times"),
        (read_reference, "x.beats", "0.5 1\n1.0 2", "holds no sections"),
        (read_reference, "x.png", "0 a", "is not an annotation"),
        (read_reference, "x.cue", "FILE a WAVE\nFILE b WAVE", "refers to 2 audio files"),
        (read_reference, "x.cue", "TRACK 01 AUDIO", "track 1: expected a line 'INDEX"),
        (read_reference, "x.vtt", "WEBVTT\n\nx --> 00:09.000\na", "cue 1: expected a time"),
        (read_reference, "x.mid", b"MThd\0\0", "is not a MIDI file"),
        (read_reference, "x.xml", "<a>", "is not Rekordbox XML"),
        (read_reference, "x.xml", "<a/>", "must be Rekordbox XML with one track, but has 0"),
        (read_reference, "x.lab", b"RIFF\0\0\xff\xfe", "is not text"),
        (read_reference, "song.wav", b"RIFF\0\0WAVE\n1\x81\0\x02\n", "is a recording, where an annotation"),
        (read_reference, "x.jamz", "{}", "Not a gzipped file"),
        (read_reference, "x.json", "[1]", "is not the JSON of JAMS, All-In-One"),
        (read_reference, "x.jams", "{", "is not a JAMS file"),
        (read_reference, "x.jams", "{}", "'annotations' is missing"),
        (read_reference, "x.jams", make_jams_text("beat", []), "holds no sections"),
    ],
)
def test_invalid_file_error_names_the_file_and_cause(write_file, read, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(write_file(content, name))


def test_missing_and_oversized_files_are_refused(write_file, tmp_path):
    with pytest.raises(InputError, match=r"gone\.lab: No such file"):
        read_reference(tmp_path / "gone.lab")
    with pytest.raises(InputError, match="over the limit of 250,000 lines"):
        read_beats(write_file("1\n" * 600_000))
    with pytest.raises(InputError, match="over the limit of 16 MB"):
        read_beats(write_file(b"1" * ((16 << 20) + 1)))
