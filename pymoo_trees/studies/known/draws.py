"""A law or a system as a data set, whose rows and noise each seed draws afresh."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from pymoo_trees.errors import InputError
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.dynamics.equations import DynamicsModel, rate_name
from pymoo_trees.results.model import Model
from pymoo_trees.studies.fingerprint import digest
from pymoo_trees.studies.known.truth import form_of, values_of
from pymoo_trees.studies.sources import Dataset

CLEAN_ROWS = 400


@dataclass(frozen=True, kw_only=True)
class Known(Dataset):
    """`noise` is a share of a result's standard deviation, and `relative_noise` of each value."""

    formulas: tuple[str, ...]
    names: tuple[str, ...]
    n_rows: int
    noise: float
    relative_noise: float

    @cached_property
    def digest(self) -> str:
        return digest([self.formulas, self.names, self.n_rows, self.noise, self.relative_noise, self._scope()])

    @property
    def truth(self) -> Formula:
        return form_of(self.formulas, self.names)

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.n_rows), np.arange(self.n_rows, len(self.y))

    def clean_rows(self) -> np.ndarray:
        """Where a formula is held against the truth."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        facts = {"digest": self.digest, "task": self.task, "constant_error": None, "truth": self._written()}
        return facts | {"rows": self.n_rows, "columns": len(self.names)}

    def _noisy(self, clean: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        absolute, relative = generator.standard_normal((2, *clean.shape))
        return clean * (1 + self.relative_noise * relative) + self.noise * clean.std(axis=0) * absolute

    def _scope(self) -> Any:
        raise NotImplementedError

    def _written(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Law(Known):
    """The noisy training rows are followed by clean ones for testing."""

    ranges: tuple[tuple[float, float], ...]
    log: bool

    def drawn(self, seed: int) -> Self:
        generator = np.random.default_rng(seed)
        count = self.n_rows
        low, high = np.transpose(np.log(self.ranges) if self.log else self.ranges)
        rows = generator.uniform(low, high, (count + CLEAN_ROWS, len(self.names)))
        rows = np.exp(rows) if self.log else rows
        y = values_of(self.truth, rows)[:, 0]
        if not np.isfinite(y).all():
            point = ", ".join(map("{} = {:.4g}".format, self.names, rows[np.isfinite(y).argmin()]))
            raise InputError(f"The formula is not finite at {point}. Narrow its ranges.")
        y[:count] = self._noisy(y[:count], generator)
        return replace(self, X=pd.DataFrame(rows, columns=list(self.names)), y=pd.Series(y, name="y"))

    def clean_rows(self) -> np.ndarray:
        return self.X.to_numpy()[self.n_rows :]

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"constant_error": float(self.y.var(ddof=0))}

    def _scope(self) -> Any:
        return self.ranges, self.log

    def _written(self) -> str:
        return self.formulas[0]


@dataclass(frozen=True, kw_only=True)
class System(Known):
    """`X` has the times, and `y` the noisy states from the first start. `paths` are the clean ones from every start."""

    starts: tuple[tuple[float, ...], ...]
    duration: float
    paths: Any = None

    def drawn(self, seed: int) -> Self:
        times = np.linspace(0, self.duration, self.n_rows)
        paths = self.paths
        if paths is None:
            model = DynamicsModel.of(Model.of_formula(self.truth, tuple(map(rate_name, self.names))))
            paths = np.array([model.simulate(times, start) for start in self.starts])
            if not np.ptp(paths, axis=1).any(axis=1).all():
                raise InputError("The system rests at one of its starts, where there is no motion to follow.")
        states = pd.DataFrame(self._noisy(paths[0], np.random.default_rng(seed)), columns=list(self.names))
        return replace(self, X=times, y=states, paths=paths)

    def clean_rows(self) -> np.ndarray:
        """Each state is taken from another point of the paths, lest what holds only along them pass for the law."""
        points = self.paths[:, 1:].reshape(-1, len(self.names))
        picks = np.random.default_rng(0).integers(len(points), size=(CLEAN_ROWS, len(self.names)))
        rows = np.take_along_axis(points, picks, axis=0)
        return rows[np.isfinite(values_of(self.truth, rows)).all(axis=1)]

    def _scope(self) -> Any:
        return self.starts, self.duration

    def _written(self) -> str:
        return "; ".join(f"{rate_name(name)} = {text}" for name, text in zip(self.names, self.formulas, strict=True))
