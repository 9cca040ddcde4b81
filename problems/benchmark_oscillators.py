"""Four oscillators from their positions alone, by `DynamicsRegressor(order=2)`.

The noise is a share of the position's standard deviation. "Recovered" is as in a study of known systems.
"""

import argparse
import time

import numpy as np
from scipy.integrate import solve_ivp

import pymoo_trees as pt
from pymoo_trees.studies.known.truth import form_of, is_recovered, values_of

# The acceleration, the start, and how long to run.
OSCILLATORS = {
    "damped spring": ("-2.9*x - 0.34*x_dot", [1.5, 0.0], 14.0),
    "pendulum": ("-3.3*sin(x) - 0.27*x_dot", [2.6, 0.0], 14.0),
    "Duffing": ("1.2*x - 0.8*x^3 - 0.22*x_dot", [2.3, 0.0], 18.0),
    "Van der Pol": ("1.4*x_dot - 1.1*x^2*x_dot - 0.9*x", [0.3, 0.0], 20.0),
}


def trial(acceleration, start, duration, seed, options):
    truth = form_of(["x_dot", acceleration], ["x", "x_dot"])
    t = np.linspace(0, duration, options.rows)
    path = solve_ivp(lambda _, z: values_of(truth, z[None])[0], (0, duration), start, t_eval=t, rtol=1e-9, atol=1e-9).y
    random = np.random.default_rng(seed)
    position = path[0] + options.noise * path[0].std() * random.normal(size=len(t))
    model = pt.DynamicsRegressor(order=2, random_state=seed).fit(t, {"x": position}).model_
    return is_recovered(truth, model.formula, random.permuted(path, axis=1).T), str(model).splitlines()[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--noise", type=float, default=0.01)
    options = parser.parse_args()
    for name, oscillator in OSCILLATORS.items():
        began = time.process_time()
        verdicts, texts = zip(*(trial(*oscillator, seed, options) for seed in range(options.seeds)), strict=True)
        seconds = (time.process_time() - began) / options.seeds
        print(f"{name}: {sum(verdicts)} of {options.seeds} recovered, {seconds:.1f} s each. {texts[0]}", flush=True)
