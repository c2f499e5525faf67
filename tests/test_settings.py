"""Validation of settings, levels and durations."""

import numpy as np
import pytest

from msaf_scluster import InputError
from msaf_scluster.settings import Settings, validate_duration


def test_relative_model_path_is_made_absolute(tmp_path, monkeypatch):
    (tmp_path / "my.npz").touch()
    monkeypatch.chdir(tmp_path)
    assert Settings(model="my.npz").model == str(tmp_path / "my.npz")


@pytest.mark.parametrize("level", [0, 9, np.int64(3), "parts"])
def test_valid_level_is_returned(level):
    assert Settings().validate_level(level) == level


@pytest.mark.parametrize("level", [-1, 10, 11, True, 1.0, "phrase", None])
def test_invalid_level_is_rejected_whatever_the_type_count(level):
    with pytest.raises(InputError, match=r"--level must be .* from 0 to 9"):
        Settings(types=12).validate_level(level, key="--level")


def test_paper_method_rejects_level_names():
    with pytest.raises(InputError, match="requires method='refined'"):
        Settings("paper").validate_level("parts")


def test_duration_mismatch_beyond_tolerance_is_rejected():
    validate_duration(101.5, 100, "song.mp3")
    with pytest.raises(InputError, match=r"song\.mp3 lasts 97\.5 s, but the structure 100\.0 s"):
        validate_duration(97.5, 100, "song.mp3")


def test_paper_settings_are_serialized_only_when_changed():
    assert Settings("paper").to_dict() == {"method": "paper", "types": None, "levels": 10, "model": None}
    settings = Settings("paper", neighbor_count=np.int64(5), vote_width=1, balance=0)
    assert Settings(**settings.to_dict()) == settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vote_width": 4}, "vote_width must be an odd whole number from 1 to 255, not 4"),
        ({"neighbor_count": 0}, "neighbor_count must be None or a whole number from 1 to 256"),
        ({"balance": np.nan}, "balance must be None or a number from 0 to 1"),
        ({"method": "refined", "balance": 0.5}, "balance=0.5 requires method='paper'; got 'refined'"),
    ],
)
def test_invalid_paper_setting_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        Settings(**{"method": "paper"} | arguments)
