"""Times a new environment's first `pymoo-trees fit --example diabetes` against its later ones.

Each environment has an empty home, and so no font cache or kernel cache. It needs uv and a package index.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

INSTALLERS = {
    "pip": lambda python: [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"],
    "uv": lambda python: ["uv", "pip", "install", "--quiet", "--python", python],
    "uv-bytecode": lambda python: ["uv", "pip", "install", "--quiet", "--python", python, "--compile-bytecode"],
}


def timed(command, **options):
    """CPU seconds, and seconds on the clock."""

    def now():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()

    before = now()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return [after - start for after, start in zip(now(), before, strict=True)]


def build(folder):
    cpu, seconds = timed(
        ["uv", "build", "--wheel", "--python", sys.executable, "-o", folder, Path(__file__).parents[1]]
    )
    wheel = next(folder.glob("*.whl"))
    print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.1f} MB, built in {seconds:.0f} s ({cpu:.0f} CPU s)")
    return wheel


def time_fits(wheel, installer, folder):
    timed([sys.executable, "-m", "venv", folder, *([] if installer == "pip" else ["--without-pip"])])
    timed([*INSTALLERS[installer](folder / "bin/python"), wheel])
    variables = {"PATH": os.defpath, "HOME": str(folder), "LANG": "C.UTF-8"}
    command = [folder / "bin/pymoo-trees", "fit", "--example", "diabetes", "--seed", "0", "--out"]
    first, second = (timed([*command, out], cwd=folder, env=variables, stderr=subprocess.DEVNULL) for out in "ab")
    figures = (
        f"{a:.1f} and {b:.1f} {unit}, or {a / b:.2f}" for a, b, unit in zip(first, second, ["CPU s", "s"], strict=True)
    )
    print(f"{installer}: {'; '.join(figures)}; {len(list(folder.rglob('*.nbi')))} kernels compiled", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--wheel", type=Path, help="by default, one is built")
    parser.add_argument("--installers", nargs="+", choices=INSTALLERS, default=list(INSTALLERS))
    options = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as scratch:
        wheel = options.wheel or build(Path(scratch))
        for installer in options.installers:
            time_fits(wheel, installer, Path(scratch, installer))
