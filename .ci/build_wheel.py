"""The build backend: Hatchling's, with a hook that puts the compiled kernels into a wheel.

PYMOO_TREES_PRECOMPILE=0 leaves them out, as does any failure to compile. That wheel runs anywhere, and compiles on use.
"""

import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from hatchling import build
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.requirements import Requirement

_IS_WANTED = os.environ.get("PYMOO_TREES_PRECOMPILE") != "0"
_MACHINE_CODE = "pymoo_trees/kernels/runtime/machine_code"
_MOST_SECONDS = 1800


def __getattr__(name: str) -> Any:
    return getattr(build, name)


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    """Compiling runs small fits. Hatchling's own option for this would burden editable installs too."""
    own = build.get_requires_for_build_wheel(config_settings)
    needs = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    return [*own, *needs, *_installed_compiler(needs)] if _IS_WANTED else own


def _installed_compiler(needs: list[str]) -> list[str]:
    """pip builds in the Python that it installs into, and keeps any Numba that is there. The kernels must fit it."""
    allowed = next(need.specifier for need in map(Requirement, needs) if need.name == "numba")
    found = {
        name: each.version
        for name in ("numba", "llvmlite")
        for each in distributions(name=name, path=site.getsitepackages())
        if re.fullmatch(r"[0-9.]+", each.version) and not each.read_text("direct_url.json")  # no index has any other
    }
    fits = len(found) == 2 and found["numba"] in allowed
    return [f"{name}=={version}" for name, version in found.items()] if fits else []


class PrecompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        if version == "editable" or not _IS_WANTED:
            return
        folder = Path(self.scratch.name)
        self.app.display_info("Compiling the kernels, which takes a minute or two...")
        try:
            left_out = shutil.ignore_patterns("__pycache__", Path(_MACHINE_CODE).name)
            shutil.copytree(Path(self.root, "pymoo_trees"), folder / "pymoo_trees", ignore=left_out)
            _run("prebuild", folder)
            _run("check_prebuilt", folder)
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"The kernels are left out, and will be compiled on first use: {error}")
            return
        build_data["force_include"][str(folder / _MACHINE_CODE)] = _MACHINE_CODE
        # With this Python's and this platform's tag, an installer's cache never hands the wheel to another.
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def _run(step: str, folder: Path) -> None:
    """In a process of its own, so that a crash spares the build, and with none of the builder's compiler settings."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "PYMOO_TREES_"))}
    variables |= {"NUMBA_CACHE_DIR": str(folder / step), "NUMBA_DISABLE_INTEL_SVML": "1"}
    code = f"import sys; sys.path.insert(0, ''); from pymoo_trees import precompile; precompile.{step}()"
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=variables, check=True, timeout=_MOST_SECONDS)
