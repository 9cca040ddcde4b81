"""The machine code in a wheel loads where it fits, and nowhere else."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import pymoo_trees as pt
from pymoo_trees.kernels.runtime import jit, prebuilt

REPOSITORY = Path(__file__).parents[2]
V3 = "+cmov,+cx8,+cx16,+fxsr,+mmx,+popcnt,+sahf,+sse,+sse2,+sse3,+sse4.1,+sse4.2,+ssse3"
V3 += ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
V4 = f"{V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
TOY = """
import numpy as np
from pymoo_trees.kernels.runtime.jit import kernel
from pymoo_trees.kernels.runtime.simd import pointer, rowsum

squares = rowsum(lambda x: x * x)

@kernel
def total(values):
    return squares(len(values), pointer(values, 0))

def compiles():
    assert total(np.arange(32.0)) == 31 * 32 * 63 / 6
    return bool(total.stats.cache_misses)
"""
BUILD = """
import os
from pymoo_trees.kernels.runtime import prebuilt
os.environ.update(prebuilt.portable_settings())
from pymoo_trees.kernels import toy
from pymoo_trees.kernels.runtime import jit
assert toy.compiles()
jit.write_prebuilt(toy.total)
[(_, codes, *_)] = prebuilt.read(jit._prebuilt_file(toy.total)).values()
assert len(set(codes.values())) == (2 if prebuilt.portable_settings() else 1)
"""


def run(site, code, cache, **variables):
    variables = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(cache), **variables}
    return subprocess.check_output([sys.executable, "-P", "-c", code], env=variables, text=True).strip()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A copy of the package, with the machine code of one small kernel."""
    site = tmp_path_factory.mktemp("built")
    shutil.copytree(Path(pt.__file__).parent, site / "pymoo_trees", ignore=shutil.ignore_patterns("__pycache__"))
    (site / "pymoo_trees/kernels/toy.py").write_text(TOY)
    run(site, BUILD, tmp_path_factory.mktemp("cache"))
    return site


@pytest.fixture
def site(built, tmp_path):
    """The same, at another path and with other times."""
    return shutil.copytree(built, tmp_path / "site", copy_function=shutil.copy)


def compiles(site, before="", **variables):
    code = f"{before}\nfrom pymoo_trees.kernels import toy\nprint(toy.compiles())"
    return run(site, code, site.parent / "cache", **variables) == "True"


def test_an_install_folder_that_cannot_be_written_and_is_then_edited(site, tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    (blocked := site / "pymoo_trees/kernels/__pycache__").touch()

    def compiles_with(home):
        return compiles(site, HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR="")

    def edit():
        with (site / "pymoo_trees/kernels/runtime/simd.py").open("a") as source:
            source.write("# An edit outside the kernel's own file.\n")

    assert not compiles_with(blocked)
    edit()
    assert compiles_with(tmp_path)
    assert not compiles_with(tmp_path)
    edit()
    assert compiles_with(tmp_path)


@pytest.mark.skipif(not prebuilt.portable_settings(), reason="needs an x86-64 processor with AVX2")
def test_it_serves_other_processors_that_have_its_instructions(site):
    assert not compiles(site, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=V3)
    assert compiles(site, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="+sse2")


def test_a_level_needs_every_one_of_its_features():
    assert prebuilt.targets_for("new", V4)[:-1] == ["x86-64-v4", "x86-64-v3"]
    for feature in V4.split(","):
        levels = prebuilt.targets_for("old", V4.replace(f"{feature},", "").removesuffix(feature))[:-1]
        assert levels == (["x86-64-v3"] if "512" in feature else [])
    assert set(prebuilt.targets_for("apple-m1", "")).isdisjoint(prebuilt.targets_for("apple-m3", ""))


def test_code_of_another_numba_is_not_loaded(site):
    assert compiles(site, "import numba; numba.__version__ += '.1'")


def test_a_damaged_file_is_passed_over_and_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(jit, "_PREBUILT", tmp_path)
    monkeypatch.setattr(jit, "KERNELS", [])

    def double(x):
        return 2 * x

    path = jit._prebuilt_file(double)
    prebuilt.write(path, list(range(100)))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.warns(RuntimeWarning, match="machine code did not load"):
        assert jit.kernel(double)(21) == 42


WORKS = """
from pathlib import Path
def prebuild():
    (folder := Path(__file__).parent / "kernels/runtime/machine_code/key").mkdir(parents=True)
    (folder / "kernel.bin").touch()
def check_prebuilt(): pass
"""


@pytest.mark.parametrize(
    ("precompile", "has_code"),
    [
        (WORKS, True),
        (WORKS.replace("pass", "__import__('os')._exit(139)"), False),
    ],
    ids=["works", "crashes"],
)
def test_a_wheel_is_tagged_for_its_code_and_builds_even_without(precompile, has_code, tmp_path):
    (tmp_path / "pymoo_trees").mkdir()
    (tmp_path / "pymoo_trees/__init__.py").touch()
    (tmp_path / "pymoo_trees/precompile.py").write_text(precompile)
    shutil.copytree(REPOSITORY / ".ci", tmp_path / ".ci")
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(REPOSITORY / name, tmp_path)
    code = f"import os, build_wheel as b; os.chdir({str(tmp_path)!r}); print(b.build_wheel('.'))"
    name = run(tmp_path / ".ci", code, tmp_path, PYMOO_TREES_PRECOMPILE="1")
    assert name.endswith("-py3-none-any.whl") != has_code
    with zipfile.ZipFile(tmp_path / name) as wheel:
        assert ("pymoo_trees/kernels/runtime/machine_code/key/kernel.bin" in wheel.namelist()) == has_code


@pytest.mark.parametrize(("version", "is_kept"), [("0.62.1", True), ("0.50.0", False), ("0.63.0.dev0", False)])
def test_the_build_takes_the_numba_that_will_run_the_kernels(version, is_kept, tmp_path, monkeypatch):
    for name, release in ("numba", version), ("llvmlite", "0.45.1"):
        (folder := tmp_path / f"{name}-{release}.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {release}\n")
    monkeypatch.setattr("site.getsitepackages", lambda: [str(tmp_path)])
    monkeypatch.delenv("PYMOO_TREES_PRECOMPILE", raising=False)
    monkeypatch.chdir(REPOSITORY)
    needs = runpy.run_path(".ci/build_wheel.py")["get_requires_for_build_wheel"]()
    assert [need for need in needs if "==" in need] == (["numba==0.62.1", "llvmlite==0.45.1"] if is_kept else [])
