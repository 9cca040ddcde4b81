"""Times `pymoo-trees fit --example diabetes` here and under another interpreter, such as an earlier release's.

The two take turns, after one run each that fills the caches. Use an idle machine.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

COMMAND = ["-m", "pymoo_trees", "fit", "--example", "diabetes", "--overwrite"]


def timed(python, folder, variables):
    """Seconds until the formula is printed, until the end, and of CPU time."""
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start = time.monotonic()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([python, *COMMAND], cwd=folder, env=variables, **streams) as process:
        process.stdout.read(1)
        printed = time.monotonic() - start
        process.stdout.read()
    if process.returncode:
        sys.exit(f"The command failed under {python}.")
    return printed, time.monotonic() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", help="the Python of an environment with the other version installed")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--bytecode", help="a folder for both versions' bytecode; by default, a new one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ours = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": options.bytecode or scratch}
        theirs = {name: value for name, value in ours.items() if not name.startswith(("PYTHONPATH", "NUMBA_"))}
        pairs = [
            (timed(sys.executable, scratch, ours), timed(os.path.abspath(options.other), scratch, theirs))
            for _ in range(options.repeats + 1)
        ][1:]
    for at, name in enumerate(["to the formula", "to the end", "CPU"]):
        here, there = (statistics.median(pair[side][at] for pair in pairs) for side in (0, 1))
        print(f"{name}: {here:.2f} s against {there:.2f} s, or {here / there:.2f}")
