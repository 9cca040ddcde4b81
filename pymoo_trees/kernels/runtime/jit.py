"""The one home of the compiler's options, and of all that reaches into Numba's private parts.

With PYMOO_TREES_DEBUG=1, an index outside an array raises an IndexError, and nothing is kept on disk.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite
import numba
from numba import extending
from numba.core import event

from pymoo_trees.kernels.runtime import prebuilt

DEBUG = os.environ.get("PYMOO_TREES_DEBUG") == "1"
_PACKAGE = Path(__file__).parents[2]
_COMPILED_IN = "kernels/**/*.py", "functions/*.py", "trees/nodes.py"
SOURCES = tuple(sorted(path for pattern in _COMPILED_IN for path in _PACKAGE.glob(pattern)))
"""Every file whose code or values may be compiled in."""

KERNELS: list[Any] = []
"""Those of the modules that have been imported."""

_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()
_PREBUILT = prebuilt.folder_for(_STAMP, numba.__version__, llvmlite.__version__)
# No fast-math: NaN marks a failed candidate.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "boundscheck": DEBUG, "no_cfunc_wrapper": True}
with suppress(AttributeError):  # kernels allocate nothing, so they need no reference counts
    _OPTIONS |= {"_nrt": False} if numba.core.cpu.CPUTargetOptions._nrt else {}


def stamp_of(function: Callable[..., Any]) -> str:
    """A digest of a kernel's file and of all `SOURCES` that it imports, so an edit compiles only what it can change."""
    pending, reached = [Path(function.__code__.co_filename)], set()
    while pending:
        if (path := pending.pop()) not in reached:
            reached.add(path)
            pending += _imported_by(path)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(reached))).hexdigest()


@cache
def _imported_by(path: Path) -> list[Path]:
    found = []
    for module, names in re.findall(r"from pymoo_trees\.(\S+) import (\([^)]*|.*)", path.read_text("utf-8")):
        place = _PACKAGE.joinpath(*module.split("."))
        found += [place.with_suffix(".py"), *(place / f"{name}.py" for name in re.findall(r"\w+", names))]
    return [each for each in found if each in SOURCES]


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. Unless the wheel brought it, it is compiled on first use and kept on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    if not DEBUG:
        try:
            compiled.enable_caching()
            del compiled._cache._cache_file._source_stamp  # Numba's own covers only the kernel's file
            compiled._cache._cache_file._source_stamp = stamp_of(function)
        except (RuntimeError, AttributeError):  # no folder can be written, or the cache could go stale
            compiled = numba.njit(**_OPTIONS)(function)
        with suppress(AttributeError):
            compiled._cache = _PrebuiltFirst(_prebuilt_file(compiled), compiled._cache)
    KERNELS.append(compiled)
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A function that kernels call. A call from Python, as in a test, compiles a copy that stands alone."""
    return _make_inner(function)


def intrinsic(typer: Callable[..., Any]) -> Any:
    """A function that writes its own instructions. Callers omit the typer's first argument, unlike in Numba's hints."""
    return extending.intrinsic(typer)


def write_prebuilt(compiled: Any) -> None:
    """Put into the package what this process has compiled of a kernel, for each processor that it can serve."""
    contents = {}
    for arguments, result in compiled.overloads.items():
        (name, _, (code, bitcode)), *description = result._replace(type_annotation="")._reduce()
        target = prebuilt.targets_for(*result.codegen.magic_tuple()[1:])[0]
        codes = {target: code}
        if target == prebuilt.PORTABLE:
            codes[prebuilt.WIDEST] = prebuilt.widened(result.library.get_llvm_str())
        contents[arguments] = name, codes, bitcode, description
    prebuilt.write(_prebuilt_file(compiled), contents)


def _prebuilt_file(compiled: Any) -> Path:
    return _PREBUILT / f"{compiled.__module__.removeprefix('pymoo_trees.kernels.')}.{compiled.__name__}.bin"


class _PrebuiltFirst:
    """Stands in front of Numba's own cache."""

    def __init__(self, path: Path, cache: Any) -> None:
        self._path, self._cache = path, cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)

    def load_overload(self, arguments: Any, context: Any) -> Any:
        with suppress(Exception):  # whatever is missing or does not fit can be compiled
            name, codes, bitcode, description = prebuilt.read(self._path)[arguments]
            code = next(codes[at] for at in prebuilt.targets_for(*context.codegen().magic_tuple()[1:]) if at in codes)
            context.refresh()
            library = name, "object", (code, bitcode)
            return numba.core.compiler.CompileResult._rebuild(context, library, *description)
        return self._cache.load_overload(arguments, context)


def _link_only() -> Callable[..., Any]:
    """Numba would optimise each function with all that it calls, and make machine code of it that nothing runs.

    Leaving both to the kernel that links it in saves most of the time of compiling.
    """
    from numba.core import codegen, compiler, registry

    class Library(codegen.JITCodeLibrary):
        codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            self._ensure_finalized()
            return 0

    class Compiler(compiler.Compiler):
        def compile_extra(self, func: Any) -> Any:
            self.state.library = Library(self.state.targetctx.codegen(), func.__qualname__)
            return super().compile_extra(func)

    class Inner(registry.CPUDispatcher):
        def get_call_template(self, args: Any, kws: Any) -> Any:
            # Numba would otherwise compile a copy for every constant that a caller passes.
            return super().get_call_template(tuple(numba.types.unliteral(arg) for arg in args), kws)

        @cached_property
        def standalone(self) -> Any:
            return numba.njit(**_OPTIONS)(self.py_func)

        def __call__(self, *arguments: Any) -> Any:
            return self.standalone(*arguments)

    for kind in Library, Compiler, Inner:  # an override of a method that is gone would never be called
        for name in vars(kind).keys() - {"standalone"}:
            if not name.startswith("__"):
                getattr(kind.__mro__[1], name)
    options = {"nopython": True, "no_cpython_wrapper": True, **_OPTIONS}
    return lambda function: Inner(function, locals={}, targetoptions=dict(options), pipeline_class=Compiler)


try:
    _make_inner = _link_only()
except (ImportError, AttributeError):  # this compiles more slowly, to the same result
    _make_inner = numba.njit(**_OPTIONS)


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever a kernel that is not on disk starts to compile."""

    class Listener(event.Listener):
        def on_start(self, happening: Any) -> None:
            if happening.data["dispatcher"] in KERNELS:
                callback()

        def on_end(self, happening: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
