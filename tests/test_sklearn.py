import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jax_ell.sklearn import EllClassifier, EllCovariance, EllDensity, EllRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 3))
BAD = np.arange(100) < 10


# Two that share their programs are checked in one process.
@pytest.mark.parametrize("kinds", [[EllRegressor], [EllClassifier], [EllCovariance, EllDensity]])
def test_the_conventions_hold(kinds):
    for kind in kinds:
        assert {each["status"] for each in check_estimator(kind(), on_skip=None)} <= {"passed", "skipped"}


def test_a_pipeline_with_redundant_one_hot_columns():
    frame = pd.DataFrame({"size": X[:, 0], "kind": RANDOM.choice([*"abc"], 100)})
    truth = 2 * frame["size"] + 5 * (frame.kind == "b")
    encoder = make_column_transformer(
        (StandardScaler(), ["size"]), (OneHotEncoder(sparse_output=False), ["kind"])
    )
    pipeline = make_pipeline(encoder, EllRegressor()).set_output(transform="pandas")
    pipeline.fit(frame, truth + X[:, 1] / 10 + 50 * BAD)
    assert np.abs(pipeline.predict(frame) - truth).max() < 0.1 and (pipeline[-1].outliers_ == BAD).all()
    assert pipeline[-1].result_.names[0] == "standardscaler__size" and list(
        pipeline[-1].unused_features_
    ) == [3]


def test_the_classifier_ignores_mislabelled_leverage_points():
    labels = np.where((3 * X[:, 0] > RANDOM.logistic(size=100)) & ~BAD, "yes", "no")
    model = EllClassifier().fit(X + 12 * BAD[:, None] * [1, 0, 0], labels)
    assert model.outliers_[BAD].all() and model.score(X[~BAD], labels[~BAD]) > 0.8


def test_covariance_and_density():
    x = X + 9 * BAD[:, None]
    redundant = np.column_stack([x, x[:, 0] - x[:, 1]])
    model = EllCovariance().fit(redundant)
    np.testing.assert_allclose(model.covariance_, np.cov(redundant[~BAD].T, bias=True), atol=1e-9)
    assert (model.support_ == ~BAD).all() and model.dist_[BAD].min() > 5 * model.dist_[~BAD].max()
    density = EllDensity().fit(x)
    assert density.score_samples(x)[BAD].max() < -50 and density.sample(7, 0).shape == (7, 3)
