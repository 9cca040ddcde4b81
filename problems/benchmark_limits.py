"""How often 95% limits hold the truth, for rows of several kinds, beside the textbook's errors on the same rows.

Each case is a seeded simulation. "Textbook" is `noise="independent"`, without `groups` or `x_sigma`.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import pymoo_trees as pt

RATE = 0.3
DECAY = "a*exp(-rate*x)"


def decay(x):
    return 20 * np.exp(-RATE * x)


def independent(random):
    x = random.uniform(0, 8, 40)
    return x, decay(x) + random.normal(0, 0.6, 40), {}


def serial(random):
    x = np.linspace(0, 8, 160)
    return x, decay(x) + lfilter([0.4], [1, -0.75], random.normal(size=200))[40:], {}


def replicates(random):
    x = random.uniform(0, 8, 18).repeat(4)
    return x, decay(x) + random.normal(0, 0.6, 18).repeat(4) + random.normal(0, 0.2, 72), {}


def growing(random):
    x = random.uniform(0, 8, 70)
    return x, decay(x) * random.normal(1, 0.1, 70), {}


def wide_counts(random):
    x = random.uniform(0, 8, 90)
    return x, random.poisson(5 * decay(x) * random.gamma(8, 1 / 8, 90)), {"loss": "poisson"}


def subjects(random):
    x, who = np.tile(np.arange(7.0), 15), np.arange(15).repeat(7)
    y = 20 * np.exp(-random.normal(RATE, 0.04, 15)[who] * x) + random.normal(0, 0.3, len(x))
    return x + random.normal(0, 1e-3, len(x)), y, {"groups": who}


def errors_in_x(random):
    x = random.uniform(0, 8, 50)
    known = {"sigma": 0.15, "x_sigma": {"x": 0.15}}
    return x + random.normal(0, 0.15, 50), decay(x) + random.normal(0, 0.15, 50), known


def few_rows(random):
    x = np.array([0.0, 1, 6, 10, 14, 20])
    return x, decay(x) + random.normal(0, 2.5, 6), {}


CASES = independent, serial, replicates, growing, wide_counts, subjects, errors_in_x, few_rows


def known_formula(case, seed):
    x, y, given = case(np.random.default_rng(seed))
    textbook = {name: value for name, value in given.items() if name in ("loss", "sigma")} | {"noise": "independent"}
    fits = (pt.fit_formula(DECAY, pd.DataFrame({"x": x}), y, guess={"rate": 0.2}, **each) for each in (given, textbook))
    return [fit.constants.low["rate"] <= RATE <= fit.constants.high["rate"] for fit in fits]


def searched_mean(seed):
    """The share of the true curve that lies within the band of the mean."""
    x, y, _ = independent(np.random.default_rng(seed))
    model = pt.ModularTreeRegressor(random_state=seed).fit(pd.DataFrame({"x": x}), y).model_
    grid = pd.DataFrame({"x": np.linspace(x.min(), x.max(), 50)})
    band = model.predict_interval(grid, kind="confidence")
    return decay(grid.x).between(band.low, band.high).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=400, help="a search gets a fifth as many")
    seeds = range(parser.parse_args().draws)
    shares = {case.__name__: np.mean([known_formula(case, seed) for seed in seeds], axis=0) for case in CASES}
    print(pd.DataFrame(shares, ["default", "textbook"]).T.round(3))
    print(f"The band of a searched mean: {np.mean([searched_mean(seed) for seed in seeds[::5]]):.3f}")
