import subprocess
import sys

import pytest

from support.command import environment

CODE = (
    "import numpy as np; from streamod.detectors.calibration import threshold_of;"
    "print(threshold_of(np.ones(9), 5.0, 1.0), sum(threshold_of.stats.cache_hits.values()))"
)


def run(cache):
    variables = environment(NUMBA_CACHE_DIR=str(cache))
    return subprocess.check_output([sys.executable, "-c", CODE], env=variables, text=True).split()


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, ending):
    run(tmp_path)
    (path,) = tmp_path.rglob(f"*threshold_of*.{ending}")
    path.write_bytes(path.read_bytes()[:200])
    assert [run(tmp_path), run(tmp_path)] == [["5.0", "0"], ["5.0", "1"]]


def test_machine_code_with_a_hole_in_it_is_not_run(tmp_path):
    run(tmp_path)
    (path,) = tmp_path.rglob("*threshold_of*.nbc")
    data = path.read_bytes()
    hole = data.index(b"ELF") + 128
    path.write_bytes(data[:hole] + bytes(512) + data[hole + 512 :])
    assert [run(tmp_path), run(tmp_path)] == [["5.0", "0"], ["5.0", "1"]]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache") == ["5.0", "0"]


def test_a_user_without_a_home_does_without_a_cache(tmp_path):
    homeless = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    variables = {name: text for name, text in environment().items() if name not in homeless}
    command = [sys.executable, "-c", "import pwd; pwd.getpwuid = {}.__getitem__;" + CODE]
    assert subprocess.check_output(command, env=variables, cwd=tmp_path).split() == [b"5.0", b"0"]
    assert not list(tmp_path.iterdir())
