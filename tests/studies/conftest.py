import sys

import numpy as np
import pandas as pd
import pytest

# Beside the study file, as a user's own estimators are. The file `plan` tells them when to misbehave, so that
# their settings are the same in a broken and an unbroken study.
OWN_MODULE = """
import os, pathlib, signal, time
from sklearn.tree import ExtraTreeRegressor
from sklearn.base import BaseEstimator, RegressorMixin

class Moody(RegressorMixin, BaseEstimator):
    def __init__(self, folder=".", depth=3, random_state=None):
        self.folder, self.depth, self.random_state = folder, depth, random_state

    def fit(self, X, y):
        folder = pathlib.Path(self.folder)
        with open(folder / "fits", "a") as log:
            print(self.depth, self.random_state, os.getpid(), file=log)
        plan = folder / f"plan-{self.random_state}"
        order = plan.read_text() if plan.exists() else ""
        if order == "raise":
            raise ArithmeticError("<b>no</b> luck")
        if order == "die once":
            plan.unlink()
        if order.startswith("die"):
            os.kill(os.getpid(), signal.SIGKILL)
        if order == "hang":
            time.sleep(120)
        self.tree_ = ExtraTreeRegressor(max_depth=self.depth, random_state=self.random_state).fit(X, y)
        return self

    def predict(self, X):
        return self.tree_.predict(X)
"""


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """No test may reach PMLB or the user's cache, or leave its modules to the next."""
    monkeypatch.setenv("PYMOO_TREES_PMLB_URL", (tmp_path / "no mirror").as_uri())
    monkeypatch.setenv("PYMOO_TREES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own", None)


class Bench:
    """A folder with a table, the module `own`, and a study file of one Moody method."""

    def __init__(self, folder):
        self.folder, self.file, self.out = folder, folder / "study.toml", folder / "out"
        X = np.random.default_rng(0).uniform(1, 2, (60, 3))
        self.table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(target=X[:, 0] * X[:, 1] + X[:, 2])
        self.table.to_csv(folder / "table.csv", index=False)
        (folder / "own.py").write_text(OWN_MODULE)
        self.write()

    def write(self, seeds=4, depth=3, top="", more=""):
        params = f"params = {{ folder = '{self.folder}', depth = {depth} }}"
        self.file.write_text(
            f'data = ["table.csv"]\nseeds = {seeds}\n{top}\n'
            f"[methods.moody]\nestimator = 'own.Moody'\n{params}\n{more}"
        )

    def plan(self, seed, order):
        (self.folder / f"plan-{seed}").write_text(order)

    def fits(self):
        """The (depth, seed, process) of each fit begun since the last call."""
        log = self.folder / "fits"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [tuple(map(int, line.split())) for line in lines]

    def run(self, out=None, **options):
        from pymoo_trees import Study

        return Study.from_file(self.file).run(out or self.out, **{"jobs": 0, "report": False, **options})


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
