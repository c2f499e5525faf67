"""Rendering MIDI files, fitting the beat tracker on them, and scoring it."""

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from msaf_scluster import demo
from msaf_scluster.extraction import extract_features
from msaf_scluster.rhythm.network import compute_activations, load_default_weights

mido = pytest.importorskip("mido")
torch = pytest.importorskip("torch")
pytest.importorskip("fluidsynth", exc_type=ImportError)

from training.beats import clips, commands, sources, trainer  # noqa: E402
from training.renders import genres, read_arrangement, render_arrangement, render_file, synthesizer, voice  # noqa: E402

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _use_one_sound_font():
    """The other sound fonts take seconds to load."""
    installed = [name for name in synthesizer.FONTS if (synthesizer.FONT_DIRECTORY / name).exists()]
    if not installed:
        pytest.skip("needs a General MIDI sound font")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthesizer, "FONTS", {installed[0]: 1})
        yield


@pytest.fixture(scope="module")
def midi_file(tmp_path_factory):
    """24 bars at 120 beats per minute, with a melody and its lyrics in the second half."""
    events = []

    def add_note(beat, length, channel, pitch):
        note_on = mido.Message("note_on", channel=channel, note=pitch, velocity=100)
        events.extend([(beat, note_on), (beat + length, note_on.copy(velocity=0))])

    events.append((0, mido.Message("program_change", channel=1, program=33)))
    for beat in range(96):
        root = [36, 41, 43, 38][beat // 4 % 4]
        add_note(beat, 0.2, 9, 38 if beat % 2 else 36)
        add_note(beat + 0.5, 0.2, 9, 42)
        add_note(beat, 0.9, 1, root)
        for step in (24, 28, 31):
            add_note(beat, 0.9, 0, root + step)
        if beat >= 48:
            add_note(beat, 0.9, 3, root + 24 + [0, 2, 4, 2][beat % 4])
            events.append((beat, mido.MetaMessage("lyrics", text=["Hel", "lo, ", "my ", "dear"][beat % 4])))
    events.sort(key=lambda event: event[0])
    ticks = np.diff([0, *(round(480 * beat) for beat, _ in events)])
    track = mido.MidiTrack(message.copy(time=int(tick)) for (_, message), tick in zip(events, ticks, strict=True))
    path = tmp_path_factory.mktemp("arrangements") / "Some_Band" / "song.mid"
    path.parent.mkdir()
    mido.MidiFile(tracks=[track]).save(path)
    return path


def test_read_arrangement_returns_bars_lead_and_lyrics(midi_file):
    piece = read_arrangement(midi_file)
    assert piece.beats == pytest.approx(np.arange(96) / 2)
    assert piece.positions.tolist() == [1, 2, 3, 4] * 24
    assert piece.lead.notes[:, 0] == pytest.approx(np.arange(48, 96) / 2)
    assert piece.syllables[:4] == ["hel", "lo", "my", "dear"]


def test_render_file_preserves_timing_and_is_seeded(midi_file):
    first = render_file(midi_file, 0, codec=1)
    assert (first.samples == render_file(midi_file, 0, codec=1).samples).all()
    assert not np.allclose(first.samples, render_file(midi_file, 1, codec=1).samples, atol=0.01)
    features = extract_features(first.samples, sr=first.rate)
    assert features.edges[:-1][features.pulse.is_beat][:96] == pytest.approx(np.arange(96) / 2, abs=0.04)


def test_voice_is_detected_in_the_sung_half(midi_file):
    sung = render_file(midi_file, 0, codec=0)
    assert not sung.is_sung[: 23 * voice.CONTROL_RATE].any()
    probability = extract_features(sung.samples, sr=sung.rate).pulse.voice
    assert probability[:46].mean() < 0.3 < 0.6 < probability[50:94].mean()


@pytest.mark.parametrize("genre", genres.GENRES, ids=lambda genre: genre.arrange.__name__)
def test_every_genre_renders_audible_samples(midi_file, genre):
    rng = np.random.default_rng(0)
    samples = render_arrangement(
        genre.arrange(read_arrangement(midi_file).extract_excerpt(24, 4), rng), rng, codec=0, ring=0
    ).samples
    assert len(samples) == 4 * 16000
    assert samples.std() > 0.02


def test_speech_has_no_pulse():
    clip = clips.make_speech_clip([], np.random.default_rng(2027))
    assert np.median(compute_activations(clip.frames).pulse) < -2


def test_artist_exclusion_ignores_case_and_word_order(tmp_path):
    for artist in ("Elton_John", "JOHN_ELTON", "John_Lennon", "Beach_Boys"):
        (tmp_path / artist).mkdir()
        (tmp_path / artist / "song.mid").touch()
    paths = sources.find_midi_files(tmp_path, ["John Elton", "The Beach Boys", ""])
    assert [path.parent.name for path in paths] == ["John_Lennon"]


def test_pytorch_network_matches_numpy():
    clip = clips.make_metronome_clip(np.random.default_rng(0))
    example = trainer.Example.from_clip(clip)
    network = trainer.BeatNetwork(example, load_default_weights())
    fine, _ = network(*(torch.from_numpy(rows)[None] for rows in example[:2]))
    np.testing.assert_allclose(fine[0, :, 0].detach(), compute_activations(clip.frames).beat, atol=1e-3)


def test_fit_command_writes_weights_of_the_default_shapes(midi_file, tmp_path):
    soundfile.write(tmp_path / "song.wav", demo.synthesise("ABC")[0], demo.SAMPLE_RATE)
    output = tmp_path / "tracker.npz"
    arguments = [midi_file.parents[1], "--recordings", tmp_path, "--effort", "1e-4", "-o", output]
    CliRunner().invoke(commands.beats, ["fit", *map(str, arguments)], catch_exceptions=False)
    with np.load(output, allow_pickle=False) as stored:
        for name, expected in load_default_weights().items():
            assert stored[name].shape == expected.shape
            assert np.isfinite(stored[name]).all()


def test_score_command_prints_both_trackers(tmp_path, add_track):
    add_track(tmp_path, "song.wav", "AB")
    result = CliRunner().invoke(commands.beats, ["score", str(tmp_path)], catch_exceptions=False)
    rows = [line.split(" | ") for line in result.stdout.splitlines()[-2:]]
    assert [row[0] for row in rows] == ["| msaf-scluster", "| librosa"]
    assert float(rows[0][1]) > 0.98
