"""Recovery from a Numba cache that concurrent workers have left inconsistent."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROGRAM = """
import sys
import {}
import {}
import numpy as np

for _ in range(int(sys.argv[1])):  # Numba numbers what it compiles, and so this changes the kernel's name.
    numba.njit(lambda: 1)()

@numba.guvectorize(["void(float64[:], float64[:])"], "(t)->(t)", cache=True)
def doubled(values, out):
    out[:] = 2 * values

print(doubled(np.ones(2)).tolist())
"""


def run_program(function_count):
    environment = os.environ | {"NUMBA_CACHE_DIR": "cache"}
    command = [sys.executable, "program.py", str(function_count)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize("imports", [("msaf", "numba"), ("numba", "msaf")])
def test_mismatched_cached_wrapper_is_recompiled(imports):
    Path("program.py").write_text(PROGRAM.format(*imports))
    run_program(0)
    kernels = list(Path("cache").rglob("program.doubled*"))
    assert kernels
    for kernel in kernels:  # The next process writes its own, beside the first one's wrapper.
        kernel.unlink()
    assert run_program(1) == "[2.0, 2.0]"
    assert run_program(0) == "[2.0, 2.0]"
