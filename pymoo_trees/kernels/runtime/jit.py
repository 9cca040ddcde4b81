"""The one home of the compiler's options."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba import extending
from numba.core import codegen, compiler, event

# Kernels allocate nothing, so they need no reference counts. No fast-math: NaN marks a failed candidate.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is compiled on first use and kept on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        compiled.enable_caching()
        compiled._cache._cache_file._source_stamp = _SOURCES  # Numba watches only the kernel's own file
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A function that only kernels call."""
    options = {"nopython": True, "no_cpython_wrapper": True, **_OPTIONS}
    return _Inner(function, locals={}, targetoptions=options, pipeline_class=_InnerCompiler)


def intrinsic(typer: Callable[..., Any]) -> Any:
    """A function that writes its own instructions. Callers omit the typer's first argument, unlike in Numba's hints."""
    return extending.intrinsic(typer)


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """Numba would optimise each function with all that it calls, and make machine code of it that nothing runs.

    Leaving both to the kernel that links it in saves most of the time of compiling.
    """

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _InnerCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _Inner(numba.core.registry.CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would otherwise compile a copy for every constant that a caller passes.
        return super().get_call_template(tuple(numba.types.unliteral(arg) for arg in args), kws)


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever a kernel that is not on disk starts to compile."""

    class Listener(event.Listener):
        def on_start(self, happening: Any) -> None:
            if not isinstance(happening.data["dispatcher"], _Inner):
                callback()

        def on_end(self, happening: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
