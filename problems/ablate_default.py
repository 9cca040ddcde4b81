"""What each part of the default regression search is worth, by switching off one at a time.

Each run fits three quarters of a set's rows, unscaled. A set's score is its median test R-squared over the seeds,
clipped at 0. The table has the mean of those scores, and the median over all runs of the size and the time.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from pymoo.core.mutation import Mutation
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding

import pymoo_trees as pt


class BlindMutation(Mutation):
    """Subtree mutation, after a change of gate in half the children: alone, it could never add or drop a term."""

    def do(self, problem, pop, **keywords):
        return pt.SubtreeMutation()(problem, pt.GateMutation(prob=0.5)(problem, pop, **keywords), **keywords)


ONLY_MUTATION = pt.EitherMating(mutation=pt.TreeMutation(), repair=pt.ConstantTuning(), crossover_share=0)
VARIANTS = {
    "default": {},
    "no proposers": {"algorithm_params": {"sampling": pt.TreeSampling()}},
    "no evolution": {"n_gen": 0},  # the proposals, and a random first population
    "no gates": {"space": {"gates": False, "init_depth": (0, 0)}},  # all 20 trees count, so they start as leaves
    "no fitted constants": {"space": {"fit_constants": False}},  # screening and term crossover go with them
    "the paper's functions": {"space": {"functions": ["paper-code"]}},
    "blind mutation": {"algorithm_params": {"mutation": BlindMutation()}},
    "no crossover": {"algorithm_params": {"mating": ONLY_MUTATION}},
    "stock survival": {"algorithm_params": {"survival": RankAndCrowding()}},
    "lowest error chosen": {"select": "error"},
    "the paper's preset": {"preset": "paper"},
}


def ablate(files, seeds, out, jobs):
    methods = {name: pt.ModularTreeRegressor(**params) for name, params in VARIANTS.items()}
    study = pt.Study(data=list(map(str, files)), task="regression", methods=methods, seeds=seeds, test_size=0.25)
    runs = study.run(out, jobs=jobs, report=False).runs
    runs["score"] = runs.test_score.fillna(0).clip(lower=0)  # a failed run scores 0
    scores = runs.pivot_table("score", "dataset", "method", aggfunc="median")
    medians = runs.groupby("method")[["formula_size", "cpu_seconds"]].median()
    table = pd.DataFrame({"test R²": scores.mean(), "formula size": medians.formula_size, "CPU s": medians.cpu_seconds})
    print(table.loc[list(VARIANTS)].rename_axis(None).round({"test R²": 3, "CPU s": 2}))
    print(f"Sets: {len(files)}. Seeds: {seeds}. Failed runs: {(runs.status != 'ok').sum()}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="of PMLB's regression sets, as NAME.tsv.gz")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth set")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=0, help="worker processes")
    parser.add_argument("--out", type=Path, help="keep the runs in this folder, and go on from those that it holds")
    given = parser.parse_args()
    if not (files := sorted(given.folder.glob("*.tsv.gz"))[:: given.every]):
        parser.error(f"{given.folder} has no .tsv.gz files")
    with tempfile.TemporaryDirectory() as scratch:
        ablate(files, given.seeds, given.out or scratch, given.jobs)
