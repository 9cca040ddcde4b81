"""The machine code that a wheel brings: where it lies, and which processors it serves."""

import hashlib
import pickle
import sysconfig
import zlib
from pathlib import Path
from typing import Any

from llvmlite import binding as llvm

ROOT = Path(__file__).parent / "machine_code"

# The levels of the x86-64 psABI that have 256-bit and 512-bit vectors, in LLVM's names.
PORTABLE, WIDEST = "x86-64-v3", "x86-64-v4"
_V2 = "cmov cx8 cx16 fxsr mmx popcnt sahf sse sse2 sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_LEVELS = {WIDEST: f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl", PORTABLE: _V3}


def folder_for(*versions: str) -> Path:
    """Code that other sources, another compiler or another Python made lies elsewhere, and so is never opened."""
    key = (*versions, sysconfig.get_config_var("EXT_SUFFIX"), llvm.get_process_triple())
    return ROOT / hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def targets_for(processor: str, features: str) -> list[str]:
    """What this processor can run, best first. `features` is as LLVM lists them: "+avx,-avx2"."""
    present = set(features.split(","))
    levels = [level for level in _LEVELS if present.issuperset(_features(level))]
    return [*levels, f"{processor} {features}"]


def portable_settings() -> dict[str, str]:
    """Numba's settings for code that is not tied to this very processor, if it can run such code."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on some systems
        return {}
    if PORTABLE not in targets_for("", features):
        return {}
    return {"NUMBA_CPU_NAME": PORTABLE, "NUMBA_CPU_FEATURES": ",".join(_features(PORTABLE))}


def widened(module: str) -> bytes:
    """Machine code for the widest level, from LLVM code that was optimised for the portable one."""
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(WIDEST, opt=3, reloc="static", codemodel="jitdefault", jit=True)
    return machine.emit_object(llvm.parse_assembly(module))


def write(path: Path, contents: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(zlib.compress(pickle.dumps(contents)))


def read(path: Path) -> Any:
    """A damaged file fails zlib's checksum, and so raises."""
    return pickle.loads(zlib.decompress(path.read_bytes()))


def _features(level: str) -> list[str]:
    return [f"+{name}" for name in _LEVELS[level].split()]
