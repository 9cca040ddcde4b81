import numpy as np
import pytest
from search_helpers import scored, shares

import pymoo_trees as pt


@pytest.mark.parametrize("size", [2, 3, 8, 31, 32, 33, 64, 65, 66, 150, 301])
@pytest.mark.parametrize("n_levels", [3, 40, 100_000])
def test_one_case_keeps_those_within_the_median_absolute_deviation(size, n_levels):
    for seed in range(5):
        errors = np.random.default_rng(seed).integers(-n_levels, n_levels, size).astype(float)
        picked = shares(pt.EpsilonLexicase(), scored(errors, errors, cases=errors[:, None]), 4000) > 0
        assert picked.tolist() == (errors <= errors.min() + np.median(abs(errors - np.median(errors)))).tolist()
