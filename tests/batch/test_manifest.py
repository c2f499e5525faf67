"""Concurrent claims of one result path."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from msaf_scluster.batch.manifest import Claim, Manifest, Record

THREAD_COUNT = 4


@pytest.mark.parametrize("was_deleted", [False, True], ids=["new name", "name of a deleted result"])
@pytest.mark.slow
def test_only_one_of_several_concurrent_claims_is_granted(tmp_path, was_deleted):
    barrier = Barrier(THREAD_COUNT)

    def reserve_path(path, song):
        barrier.wait()
        return Manifest(path).reserve_path(song, "fingerprint")

    songs = [tmp_path / f"{index}.wav" for index in range(THREAD_COUNT)]
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for path in (tmp_path / f"{index}.json" for index in range(20)):
            if was_deleted:
                Manifest(path).write_result(Record("earlier.wav"), lambda temporary_path: temporary_path.touch())
                path.unlink()
            claims = list(pool.map(reserve_path, [path] * THREAD_COUNT, songs))
            assert claims.count(Claim.GRANTED) == 1
            assert Manifest(path).read_record().song == songs[claims.index(Claim.GRANTED)].name
