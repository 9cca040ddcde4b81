"""Every kernel can be compiled beforehand, and is keyed on all that it is made from."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pymoo_trees as pt
from pymoo_trees.kernels.runtime import jit

FITS = """
for problem, algorithm in [
    (regression(), pt.MMTGP()),
    (regression(pt.ModularTrees.paper()), pt.MMTGP("paper")),
    (classification(), pt.MONT()),
    (classification(pt.NeuralTrees.paper(max_depth=3)), pt.MONT("paper")),
]:
    pt.Front.from_result(run(problem, algorithm))
"""
HELPERS = "from search_helpers import *\n"


def test_precompiling_misses_no_kernel_and_no_signature():
    script = f"""{HELPERS}
from pymoo_trees import precompile
precompile.rehearse()
def counts():
    return {{kernel.__name__: len(kernel.signatures) for kernel in precompile.all_kernels()}}
rehearsed = counts()
assert all(rehearsed.values()), f"precompile.rehearse() must call every kernel: {{rehearsed}}"
{FITS}
assert counts() == rehearsed, counts()
"""
    paths = os.pathsep.join(map(str, [Path(pt.__file__).parents[1], Path(__file__).parents[1]]))
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": paths}, check=True)


def test_the_stamp_covers_all_that_kernels_import():
    uncompiled = {
        "engine.py": None,
        "table.py": {"pymoo_trees.statistics.domain"},
        "likelihood.py": {"pymoo_trees.errors", "pymoo_trees.statistics.likelihood"},
    }
    for source in jit.SOURCES:
        if (allowed := uncompiled.get(source.name, set())) is None:
            assert "@inner" not in source.read_text() and "@kernel" not in source.read_text()
            continue
        for statement in ast.walk(ast.parse(source.read_text())):
            if isinstance(statement, ast.ImportFrom) and statement.module.startswith("pymoo_trees"):
                for name in {f"{statement.module}.{alias.name}" for alias in statement.names}:
                    is_stamped = name.startswith(
                        ("pymoo_trees.kernels.", "pymoo_trees.functions.", "pymoo_trees.trees.nodes")
                    )
                    assert is_stamped or statement.module in allowed, (source.name, name)


def test_kernels_run_without_numbas_private_parts():
    without = """
import numba.core.codegen, numba.core.registry
numba.njit(lambda: 0)()
library = numba.core.codegen.JITCodeLibrary
del numba.core.codegen.JITCodeLibrary
from pymoo_trees.kernels.runtime import jit
numba.core.codegen.JITCodeLibrary = library
double = jit.inner(lambda x: 2 * x)
assert type(double) is numba.core.registry.CPUDispatcher
assert jit.kernel(lambda x: double(x) + 1)(20) == 41
"""
    subprocess.run([sys.executable, "-c", without], check=True)
