import subprocess
import sys

import pytest

from support.command import environment

CODE = (
    "import numpy as np; from streamod.features.clock import Clock, _advance;"
    "print(Clock().advance(np.array([5.0]))[0][0], sum(_advance.stats.cache_hits.values()))"
)


def run(cache):
    variables = environment(NUMBA_CACHE_DIR=str(cache))
    return subprocess.check_output([sys.executable, "-c", CODE], env=variables, text=True).split()


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, ending):
    run(tmp_path)
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(path.read_bytes()[:200])
    assert [run(tmp_path), run(tmp_path)] == [["5.0", "0"], ["5.0", "1"]]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == ["5.0", "0"]
