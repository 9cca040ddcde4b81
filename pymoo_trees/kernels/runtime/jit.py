"""The one home of the compiler's options, and of all that reaches into Numba's private parts.

With PYMOO_TREES_DEBUG=1, an index outside an array raises an IndexError, and nothing is kept on disk.
"""

import ast
import hashlib
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import llvmlite
import numba
from numba import extending, types
from numba.core import event

from pymoo_trees.kernels.runtime import prebuilt

DEBUG = os.environ.get("PYMOO_TREES_DEBUG") == "1"
_PACKAGE = Path(__file__).parents[2]
_COMPILED_IN = "kernels/**/*.py", "functions/*.py", "trees/nodes.py"
SOURCES = tuple(sorted(path for pattern in _COMPILED_IN for path in _PACKAGE.glob(pattern)))
"""Every file whose code or values may be compiled in."""

KERNELS: list[Any] = []
"""Those of the modules that have been imported."""


@cache
def _compiled_part(path: Path) -> bytes:
    """A file's text. The table of functions counts without its prices and spellings, which no kernel holds."""
    if path != _PACKAGE / "functions/table.py":
        return path.read_bytes()
    module = ast.parse(path.read_bytes())
    module.body = [part for part in module.body if "spelling" not in getattr(part, "name", "")]
    for node in ast.walk(module):
        if isinstance(node, ast.Call):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in ("price", "spellings")]
    return ast.dump(module).encode()


def _fall_back(reason: object, outcome: str) -> None:
    warnings.warn(f"With Numba {numba.__version__}, {outcome} ({reason}).", RuntimeWarning, stacklevel=1)


_STAMP = hashlib.sha256(b"".join(map(_compiled_part, SOURCES))).hexdigest()
_PREBUILT = prebuilt.folder_for(_STAMP, numba.__version__, llvmlite.__version__)
# No fast-math: NaN marks a failed candidate.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "boundscheck": DEBUG, "no_cfunc_wrapper": True}
if hasattr(numba.core.cpu.CPUTargetOptions, "_nrt"):  # kernels allocate nothing, so they need no reference counts
    _OPTIONS["_nrt"] = False
else:
    _fall_back("reference counts cannot be switched off", "searches run more slowly")


def stamp_of(function: Callable[..., Any]) -> str:
    """A digest of a kernel's file and of all `SOURCES` that it imports, so an edit compiles only what it can change."""
    pending, reached = [Path(function.__code__.co_filename)], set()
    while pending:
        if (path := pending.pop()) not in reached:
            reached.add(path)
            pending += _imported_by(path)
    return hashlib.sha256(b"".join(map(_compiled_part, sorted(reached)))).hexdigest()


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
        except (RuntimeError, AttributeError):
            compiled = numba.njit(**_OPTIONS)(function)
            if not _prebuilt_file(compiled).exists():
                _fall_back("no cache could be set up; try NUMBA_CACHE_DIR", "each process compiles the search afresh")
        try:
            compiled._cache = _PrebuiltFirst(_prebuilt_file(compiled), compiled._cache)
        except AttributeError as error:
            _fall_back(error, "the package's machine code cannot be used")
    KERNELS.append(compiled)
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A function that kernels call. A call from Python, as in a test, compiles a copy that stands alone."""
    return _make_inner(function)


def generated(returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM's instructions, a function that kernels call.

    Whole numbers arrive in 64 bits, and an array as the pointer to its first item.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
            values = []
            for at, kind in enumerate(signature.args[0]):
                value = builder.extract_value(arguments[0], at)
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value).data
                elif isinstance(kind, types.Integer | types.Boolean):
                    value = context.cast(builder, value, kind, types.int64)
                values.append(value)
            result = emit(builder, *values)
            return context.get_dummy_value() if result is None else result

        def typer(_: Any, *given: Any) -> Any:
            return returns(types.StarArgTuple.from_types(given)), generate

        return extending.intrinsic(typer)

    return decorate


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
        try:
            loaded = self._load(arguments, context) if self._path.exists() else None
        except Exception as error:  # whatever is damaged or does not fit can be compiled
            _fall_back(type(error).__name__, "the package's machine code did not load, and is compiled afresh")
            loaded = None
        return loaded or self._cache.load_overload(arguments, context)

    def _load(self, arguments: Any, context: Any) -> Any:
        """None if the package has no code for these arguments or for this processor."""
        name, codes, bitcode, description = prebuilt.read(self._path).get(arguments, ("", {}, b"", ()))
        for target in prebuilt.targets_for(*context.codegen().magic_tuple()[1:]):
            if target in codes:
                context.refresh()
                library = name, "object", (codes[target], bitcode)
                return numba.core.compiler.CompileResult._rebuild(context, library, *description)
        return None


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
except (ImportError, AttributeError) as error:
    _fall_back(error, "compiling takes longer, to the same result")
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
