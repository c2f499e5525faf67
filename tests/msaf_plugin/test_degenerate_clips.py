"""Degenerate audio and undecodable files, through MSAF."""

from pathlib import Path

import msaf
import numpy as np
import pytest

from msaf_scluster import InputError
from msaf_scluster.demo import SAMPLE_RATE

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")

TIME = np.arange(12 * SAMPLE_RATE) / SAMPLE_RATE
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, len(TIME))
CLIPS = {
    "silence": 0 * TIME,
    "offset": 0 * TIME + 0.5,
    "tone": 0.5 * np.sin(2 * np.pi * 440 * TIME),
    "noise": NOISE,
    "loop": np.tile(NOISE[:10240] * np.exp(-20 * TIME[:10240]), 30),
    "one click": 1.0 * (TIME == 6),
    "gap": NOISE * np.exp(-20 * (TIME % 0.5)) * (np.abs(TIME - 6) > 3),
    "one second": NOISE[:SAMPLE_RATE],
    "less than a beat": NOISE[:8000],
    "ten samples": NOISE[:10],
}


@pytest.mark.parametrize("feature", ["pcp", "laplacian"])
@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.slow
def test_degenerate_clip_gives_valid_segmentation(write_audio, run_process, assert_covers_duration, clip, feature):
    write_audio("clip.wav", CLIPS[clip])
    for hier, framesync in ((False, False), (True, False), (True, True)):
        result = run_process("clip.wav", feature=feature, hier=hier, framesync=framesync)
        assert_covers_duration(result, len(CLIPS[clip]) / SAMPLE_RATE, hier)


@pytest.mark.parametrize("method", ["refined", "paper"])
@pytest.mark.slow
def test_small_beat_counts_give_valid_segmentation(dataset, assert_covers_duration, method):
    files = msaf.io.FileStruct(dataset / "audio/song.wav")
    config = {"feature": "pcp", "annot_beats": True, "framesync": False, "lap_method": method, "lap_levels": 3}
    for count in range(41):
        with pytest.MonkeyPatch.context() as patch:
            times = np.linspace(0, 96, count + 2)[1:-1]
            beats = times, (times * SAMPLE_RATE / 1024).astype(int)
            patch.setattr(msaf.features.Features, "read_ann_beats", lambda _, beats=beats: beats)
            for boundaries_id, hier in (("laplacian", True), ("gt", False)):
                config |= {"features": msaf.features.Features.select_features("pcp", files, True, False), "hier": hier}
                assert len(config["features"].features) == count + bool(count)
                assert_covers_duration(msaf.run.run_algorithms(files, boundaries_id, "laplacian", config), 96, hier)


def test_corrupt_file_has_same_duration_with_both_features(write_audio, run_process):
    path = Path(write_audio("song.mp3", 20))
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : 3 * len(content) // 4] = bytes(len(content) // 4)
    path.write_bytes(content)
    with pytest.warns(UserWarning, match="could not be decoded"):
        ends = [run_process(path, feature=feature)[0][-1] for feature in ("pcp", "laplacian")]
    assert ends[0] == pytest.approx(ends[1], abs=1e-3)
    assert ends[0] > 13


@pytest.mark.parametrize("feature", ["pcp", "laplacian"])
@pytest.mark.parametrize("content", [b"", b"These are the lyrics.\n" * 50])
def test_non_audio_file_raises_with_its_path(run_process, feature, content):
    Path("song.mp3").write_bytes(content)
    with pytest.raises(InputError, match=r"^song\.mp3: "):
        run_process("song.mp3", feature=feature)
    assert [path.name for path in Path().iterdir()] == ["song.mp3"]
