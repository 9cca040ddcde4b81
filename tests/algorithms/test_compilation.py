"""Kernels are compiled once, wherever the package is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pymoo_trees as pt

FITS = """
for problem, algorithm in [
    (regression(), pt.MMTGP()),
    (regression(pt.ModularTrees.paper()), pt.MMTGP("paper")),
    (classification(), pt.MONT()),
    (classification(pt.NeuralTrees.paper(max_depth=3)), pt.MONT("paper")),
]:
    pt.Front.from_result(run(problem, algorithm))
"""
ONE_KERNEL = "assert shares(pt.EpsilonLexicase(), scored([0, 1], [1, 1], cases=[[0], [1]])).tolist() == [1, 0]"
HELPERS = "from search_helpers import *\n"


def compilations(code, package=Path(pt.__file__).parent, **variables):
    """How many functions a new process compiles to run this code."""
    script = f"""{HELPERS}
from numba.core import event
with event.install_recorder("numba:compile") as record:
    exec({code!r})
print(len(record.buffer), pt.__file__)
"""
    variables["PYTHONPATH"] = os.pathsep.join(map(str, [package.parent, Path(__file__).parents[1]]))
    output = subprocess.check_output([sys.executable, "-P", "-c", script], env=os.environ | variables, text=True)
    count, used = output.strip().split(maxsplit=1)
    assert Path(used).parent == package
    return int(count)


def test_a_second_process_compiles_nothing():
    exec(HELPERS + FITS, {})
    assert compilations(FITS) == 0


def test_an_install_folder_that_cannot_be_written(tmp_path):
    package = tmp_path / "site" / "pymoo_trees"
    shutil.copytree(Path(pt.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop root, but nobody can make a folder where a file is.
    blocked = package / "kernels" / "__pycache__"
    blocked.touch()

    def with_home(home):
        return compilations(ONE_KERNEL, package, HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR="")

    assert with_home(blocked) > 0
    assert with_home(tmp_path) > 0
    assert with_home(tmp_path) == 0
