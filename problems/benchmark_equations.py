"""How often the 95% limits of `fit_equations` hold the true constants, when a state is hidden and there is no guess."""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import pymoo_trees as pt

# The rates as text and as code, their constants, the true start, what is known of it, the times, and the noise.
CASES = {
    "epidemic, from the infected": (
        {"I": "beta*S*I/763 - gamma*I", "S": "-beta*S*I/763"},
        lambda i, s, beta, gamma: [beta * s * i / 763 - gamma * i, -beta * s * i / 763],
        {"beta": 1.67, "gamma": 0.44},
        [1, 762],
        {"S": 762},
        np.arange(15.0),
        15.0,
    ),
    "pendulum, from its angle": (
        {"x": "v", "v": "-g*sin(x) - c*v"},
        lambda x, v, g, c: [v, -g * np.sin(x) - c * v],
        {"g": 3.3, "c": 0.27},
        [2.0, 0.5],
        {},
        np.linspace(0, 12, 40),
        0.08,
    ),
    "oral dose, from the blood": (
        {"conc": "ka*gut - ke*conc", "gut": "-ka*gut"},
        lambda conc, gut, ka, ke: [ka * gut - ke * conc, -ka * gut],
        {"ka": 1.5, "ke": 0.09},
        [0, 10],
        {"conc": 0, "gut": 10},
        np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]),
        0.4,
    ),
}


def coverage(case, n_draws):
    rates, function, constants, start, initial, t, noise = case
    clean = solve_ivp(lambda _, z: function(*z, **constants), t[[0, -1]], start, t_eval=t, rtol=1e-10, atol=1e-12).y
    truth = pd.Series(constants)
    hits = []
    began = time.process_time()
    for seed in range(n_draws):
        observed = {next(iter(rates)): clean[0] + np.random.default_rng(seed).normal(0, noise, len(t))}
        model = pt.fit_equations(rates, t, observed, initial=initial)
        limits = model.constants.loc[truth.index]
        band = model.simulate_interval(t[[len(t) // 2]]).iloc[0]
        holds_hidden = band["low"].iloc[1] <= clean[1, len(t) // 2] <= band["high"].iloc[1]
        hits.append([*truth.between(limits.low, limits.high), holds_hidden])
    shares = dict(zip([*truth.index, "band of the hidden state"], np.mean(hits, axis=0).round(3).tolist(), strict=True))
    return shares | {"seconds a fit": round((time.process_time() - began) / n_draws, 2)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    for name, case in CASES.items():
        print(name, coverage(case, options.draws), flush=True)
