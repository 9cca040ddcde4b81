"""Runs the command in this process."""

import contextlib
import io
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from pymoo_trees.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def write_decay(path):
    """Two runs of dx/dt = -0.4x."""
    hours = np.tile(np.linspace(0, 4, 25), 2)
    table = pd.DataFrame({"flask": np.repeat(["a", "b"], 25), "hours": hours})
    table.assign(mass=np.repeat([5, 2], 25) * np.exp(-0.4 * hours)).to_csv(path, index=False)


def run(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), warnings.catch_warnings(action="default"):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())
