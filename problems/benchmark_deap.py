"""`MMTGP` beside DEAP on five simulations, with the same functions, simulator and number of evaluations.

Each side's best tree on the training instances is scored on unseen ones. DEAP runs as in its own examples: eaSimple's
variation, tournaments, ramped trees and Koza's limit on depth. Sizes count every node written out, so each of our
weights and offsets adds two. "Own time" is the CPU time for each evaluation that is spent outside the simulator.
"""

import argparse
import random
import time
from functools import partial

import numpy as np
import pandas as pd
from deap import algorithms, base, creator, gp, tools
from pymoo.optimize import minimize
from scipy.stats import mannwhitneyu

import pymoo_trees as pt

# The evaluations, the problem's settings, and the rule that a practitioner would use.
PROBLEMS = {
    "multiplexer": (5000, {"n_address_bits": 3, "n_rows": 256}, None),
    "even_parity": (5000, {"n_bits": 7, "n_rows": 96}, None),
    "job_shop": (1500, {}, lambda duration, *others: -duration),
    "bin_packing": (1500, {}, lambda item, gap: -gap),
    "swing_up": (1500, {}, lambda *state: 0.0),
}
FUNCTIONS = {
    "add": (np.add, 2),
    "sub": (np.subtract, 2),
    "mul": (np.multiply, 2),
    "div": (np.divide, 2),
    "max": (np.maximum, 2),
    "min": (np.minimum, 2),
    "and": (np.logical_and, 2),
    "or": (np.logical_or, 2),
    "xor": (np.logical_xor, 2),
    "not": (np.logical_not, 1),
    "where": (np.where, 3),
}
POP_SIZE, TOURNAMENT, CROSSED, MUTATED, DEEPEST = 100, 7, 0.8, 0.2, 17

creator.create("Cost", base.Fitness, weights=(-1.0,))
creator.create("Individual", gp.PrimitiveTree, fitness=creator.Cost)


class Timed:
    """A problem's simulator, which counts its calls and its CPU time."""

    def __init__(self, costs):
        self.costs, self.calls, self.seconds = costs, 0, 0.0

    def __call__(self, rule):
        start = time.process_time()
        costs = self.costs(rule)
        self.seconds += time.process_time() - start
        self.calls += 1
        return costs


def ours(problem, n_evals, seed):
    best = pt.Front.from_result(minimize(problem, pt.MMTGP(), ("n_eval", n_evals), seed=seed))[-1]
    nodes = best.genome.trees[0].walk()
    size = sum(1 if node.name == "constant" else 1 + 2 * (node.weight != 1) + 2 * (node.offset != 0) for node in nodes)
    return best.function(), size, str(best)


def deap(problem, n_evals, seed):
    random.seed(seed)
    functions = gp.PrimitiveSet("rule", len(problem.inputs))
    for name in problem.space.functions:
        functions.addPrimitive(*FUNCTIONS[name], name=f"{name}_")
    if problem.space.fit_constants:
        functions.addEphemeralConstant("number", partial(random.gauss, 0, 1))
    else:
        functions.addTerminal(0)
        functions.addTerminal(1)
    toolbox = base.Toolbox()
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("mutate", gp.mutUniform, expr=partial(gp.genFull, min_=0, max_=2), pset=functions)
    for name in "mate", "mutate":
        toolbox.decorate(name, gp.staticLimit(lambda tree: tree.height, DEEPEST))
    pop = [creator.Individual(gp.genHalfAndHalf(functions, 2, 4)) for _ in range(POP_SIZE)]
    best = tools.HallOfFame(1)
    while n_evals:
        for one in [one for one in pop if not one.fitness.valid][:n_evals]:
            one.fitness.values = (np.nan_to_num(problem.costs(gp.compile(one, functions)).mean(), nan=np.inf),)
            n_evals -= 1
        pop = [one for one in pop if one.fitness.valid]
        best.update(pop)
        pop = algorithms.varAnd(tools.selTournament(pop, POP_SIZE, TOURNAMENT), toolbox, CROSSED, MUTATED)
    return gp.compile(best[0], functions), len(best[0]), str(best[0])


def unseen_cost(name, problem, rule):
    settings = PROBLEMS[name][1]
    if "n_rows" in settings:  # the rest of the truth table
        whole = pt.get_problem(name, **settings | {"n_rows": None})
        return np.delete(whole.costs(rule), problem.rows).mean()
    return pt.get_problem(name, seed=10**6, n_instances=1000).costs(rule).mean()


def run(name, search, seed):
    n_evals, settings, _ = PROBLEMS[name]
    problem = pt.get_problem(name, seed=seed, **settings)
    problem.costs = simulator = Timed(problem.costs)
    start = time.process_time()
    rule, size, formula = search(problem, n_evals, seed)
    own = (time.process_time() - start - simulator.seconds) / n_evals
    figures = {"cost": unseen_cost(name, problem, rule), "size": size, "simulations": simulator.calls}
    return figures | {
        "own_us": 1e6 * own,
        "simulator_us": 1e6 * simulator.seconds / simulator.calls,
        "formula": formula,
    }


def main(problems, seeds, first_seed):
    ours(pt.get_problem("swing_up"), 200, 0)  # load the kernels
    for name in problems:
        runs = {
            search.__name__: pd.DataFrame(run(name, search, first_seed + seed) for seed in range(seeds))
            for search in (ours, deap)
        }
        print(f"\n{name}: Mann-Whitney's p = {mannwhitneyu(runs['ours'].cost, runs['deap'].cost).pvalue:.2g}")
        print(pd.DataFrame({side: found.mean(numeric_only=True) for side, found in runs.items()}).T.round(4))
        if usual := PROBLEMS[name][2]:
            cost = unseen_cost(name, None, usual)
            print(f"The usual rule costs {cost:.4f}, and {(runs['ours'].cost < cost).sum()} of our {seeds} cost less.")
        print("Our first:", runs["ours"].formula[0], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    with np.errstate(all="ignore"):
        main(**vars(parser.parse_args()))
