import numpy as np
import pandas as pd
import pytest
from estimator_helpers import every_kind, table, tiny
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import pymoo_trees as pt

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Leaving one row out differs from leaving one of its copies out.",
    "check_sample_weight_equivalence_on_sparse_data": "scikit-learn 1.6 runs it even if sparse input is not supported.",
}

pytestmark = pytest.mark.usefixtures("brief_law_search")


@every_kind
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(kind):
    # The solvers would take most of the time of these hundreds of fits. They meet odd tables in their own tests.
    sampling = {"sampling": pt.TreeSampling()} if kind == "ModularTreeRegressor" else None
    results = estimator_checks.check_estimator(
        tiny(kind, n_gen=1, algorithm_params=sampling), expected_failed_checks=EXPECTED_FAILURES, on_fail=None
    )
    assert {r["check_name"]: repr(r["exception"]) for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 50


@every_kind
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
    ],
)
def test_checks_of_feature_names(kind, check):
    getattr(estimator_checks, check)(kind, tiny(kind, n_gen=1))


def test_constructed_features_feed_a_pipeline():
    X, y = table()
    X = pd.DataFrame(X, columns=["a", "b", "c"], index=range(100, 160))
    pipeline = make_pipeline(tiny(), LinearRegression()).set_output(transform="pandas").fit(X, y)
    features = pipeline[0].transform(X)
    assert list(features) == list(pipeline[0].get_feature_names_out()) == list(pipeline[1].feature_names_in_)
    assert features.index.equals(X.index)
    assert isinstance(pipeline[0].predict(X), np.ndarray)
    assert pipeline.score(X, y) >= pipeline[0].score(X, y) - 1e-9  # least squares on the same features
