"""Most samples here have 3 predictors and 129 to 192 rows, so that they share their programs."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import jax_ell as ell
from tests.depth import greatest_regression_depth, regression_depth
from tests.helpers import shared_table

RANDOM = np.random.default_rng(0)
X, TRUTH = RANDOM.normal(size=(180, 3)), np.array([0.5, 1.0, -0.5, 0.25])
ETA, NOISE = TRUTH[0] + X @ TRUTH[1:], RANDOM.normal(size=180)
Y = ETA + NOISE + 30 * (np.arange(180) < 18)
RESPONSES = {
    "normal": (ETA + NOISE, sm.families.Gaussian()),
    "logistic": (1.0 * (RANDOM.logistic(size=180) < ETA), sm.families.Binomial()),
    "poisson": (RANDOM.poisson(np.exp(ETA)), sm.families.Poisson()),
    "exponential": (RANDOM.exponential(np.exp(ETA)), sm.families.Gamma(sm.families.links.Log())),
}


def robust(X, y, **options):
    return ell.reweight(X, y, ell.regress(X, y, **options))


def stacked(result):
    return np.append(result.intercept, result.coef)


def flagged_rows(result):
    return list(np.flatnonzero(result.outliers) + 1)


@pytest.mark.parametrize("family", RESPONSES)
def test_kl_is_the_glm_and_reweighting_is_the_glm_of_the_good_rows(family):
    y, glm = RESPONSES[family]
    likeliest = ell.regress(X, y, family=family, loss="kl")
    np.testing.assert_allclose(
        stacked(likeliest), sm.GLM(y, sm.add_constant(X), glm).fit(tol=1e-13).params, atol=1e-7
    )

    moved, spoiled = (
        X + (np.arange(180) < 18)[:, None] * ([15, 0, 0] if family == "logistic" else 12),
        np.where(np.arange(180) < 18, 0, y),
    )
    clean = ell.reweight(moved, spoiled, ell.regress(moved, spoiled, family=family, loss="kl"))
    good = sm.GLM(y[18:], sm.add_constant(X[18:]), glm).fit(
        tol=1e-13, scale=None if family == "normal" else 1.0
    )
    assert flagged_rows(clean) == list(range(1, 19))
    np.testing.assert_allclose(stacked(clean), good.params, atol=1e-5)
    np.testing.assert_allclose(clean.to_frame().stderr, good.bse, rtol=1e-4)
    np.testing.assert_allclose(clean.predict(X[18:]), good.fittedvalues, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("family", "loss"), [("normal", "tv"), ("poisson", "tv"), ("normal", "hellinger")])
def test_the_criterion_is_exact_and_the_estimate_resists_outliers(family, loss):
    y = RESPONSES[family][0] + 100 * (np.arange(180) < 18)
    result = ell.regress(X, y, family=family, loss=loss)
    assert np.abs(stacked(result) - TRUTH).max() < 0.5 and result.status is ell.Status.OK
    assert result.criterion == pytest.approx(
        ell.compare(y, result.dist, result.challenger, loss=loss).statistic
    )
    assert 0 < result.criterion < 25


def test_with_a_fixed_scale_the_estimate_is_the_deepest_regression():
    random = np.random.default_rng(1)
    for trial in range(6):
        t = random.normal(size=40).round(1 if trial < 2 else 9)
        y = t + random.standard_t(2, 40)
        t[: 7 * (trial % 2)] += 5
        result = ell.regress(t, y, fixed={"scale": 1.0})
        depth = regression_depth(t, y - result.predict(t))
        assert depth == greatest_regression_depth(t, y) and result.criterion == pytest.approx(20 - depth)


def test_laplace_errors_under_kl_give_the_median_regression():
    result = ell.regress(X, Y, family="laplace", loss="kl")
    expected = sm.QuantReg(Y, sm.add_constant(X)).fit(p_tol=1e-9, max_iter=5000).params
    np.testing.assert_allclose(stacked(result), expected, atol=1e-4)


def test_errors_of_your_own_need_not_be_symmetric():
    class Gumbel(ell.Distribution):
        loc: float = ell.parameter()
        scale: float = ell.parameter(ell.positive)

        def log_prob(self, x):
            z = (x - self.loc) / self.scale
            return -z - jax.numpy.exp(-z) - jax.numpy.log(self.scale)

    y = ETA + np.random.default_rng(2).gumbel(0, 0.2, 180) - 5 * (np.arange(180) < 18)
    clean = robust(X, y, family=Gumbel, loss="rho")
    assert flagged_rows(clean) == list(range(1, 19)) and clean.scale == pytest.approx(0.2, rel=0.15)
    assert (np.abs(stacked(clean) - TRUTH) < 3 * clean.to_frame().stderr).all()


def test_the_classic_data_sets():
    stars, phones, hbk = map(shared_table, ("stars_cyg", "phones", "hbk"))
    clean = robust(stars[["log_te"]], stars.log_light)
    assert 2 <= clean.coef[0] <= 3.5 and flagged_rows(clean) == [11, 20, 30, 34]
    assert robust(phones.year, phones.calls).coef[0] == pytest.approx(1.1, abs=0.1)
    # Weightless copies bring it to the size that the other tests share.
    padded = pd.concat([hbk, hbk])
    clean = robust(padded[["x1", "x2", "x3"]], padded.y, weights=np.arange(150) < 75)
    assert flagged_rows(clean) == list(range(1, 11))


def test_overdispersed_counts_are_near_glmrob():
    table = pd.concat([shared_table("epilepsy")] * 3)
    design = np.column_stack([np.log(table.base), table.age, table.progabide])
    clean = robust(design, table.seizures, family="poisson", weights=np.arange(177) < 59)
    assert (np.abs(stacked(clean) - [-0.672, 1.031, 0.0201, -0.249]) < clean.to_frame().stderr).all()
    assert 49 in flagged_rows(clean) and clean.dispersion > 4


@pytest.mark.parametrize("line", [(-2, 3), (0, 0)])
def test_a_perfect_fit(line):
    t = np.arange(12.0)
    y = line[0] + line[1] * t
    y[7] = 500 * any(line)
    clean = robust(t, y)
    for result in clean, clean.raw:
        np.testing.assert_allclose(stacked(result), line, atol=1e-6)
        assert result.status is ell.Status.EXACT_FIT and np.isfinite([result.scale, result.criterion]).all()


def test_units_offsets_and_enormous_values():
    clean, units = robust(X, Y), np.array([1e-9, 1e12, 1.0])
    moved = robust(X * units + [0, 0, 1.7e9], Y * 1e-3 + 1e3)
    np.testing.assert_allclose(moved.coef * units * 1e3, clean.coef, rtol=1e-5)
    np.testing.assert_allclose(moved.raw.coef * units * 1e3, clean.raw.coef, atol=0.15)
    wild_x, wild_y = X.copy(), Y.copy()
    wild_x[0, 0], wild_x[1, 1], wild_y[2] = 1e17, -1e300, 1e300
    np.testing.assert_allclose(robust(wild_x, wild_y).coef, clean.coef)
    np.testing.assert_allclose(robust(np.insert(X, 0, 1, 1), Y, intercept=False).coef, stacked(clean))


def test_a_leverage_cluster_close_to_the_plane_does_not_tilt_it():
    moved = X + 15 * (np.arange(180) < 30)[:, None] * [1, 0, 0]
    y = TRUTH[0] + moved @ TRUTH[1:] + NOISE - 12 * (np.arange(180) < 30)
    assert flagged_rows(robust(moved, y)) == list(range(1, 31))
    assert not robust(moved, y + 12 * (np.arange(180) < 30)).outliers.any()


def test_rare_categories_keep_their_own_coefficients():
    groups = np.repeat([1, 2, 0], [5, 7, 168])
    design = np.column_stack([X[:, 0], groups == 1, groups == 2])
    y = design @ [1, 20, -20] + NOISE + 50 * np.isin(np.arange(180), [0, 5, 6, 50, 51])
    assert flagged_rows(robust(design, y)) == [1, 6, 7, 51, 52]


def test_weights_are_multiplicities_and_nan_can_be_left_out():
    counts = np.tile([0, 1, 2], 60)
    weighted, repeated = robust(X, Y, weights=counts), robust(X.repeat(counts, 0), Y.repeat(counts))
    np.testing.assert_allclose(weighted.to_frame().iloc[:, :5], repeated.to_frame().iloc[:, :5], atol=1e-9)
    holed = robust(X, np.where(counts == 0, np.nan, Y), weights=np.maximum(counts, 1), nan_policy="omit")
    np.testing.assert_array_equal(holed.weights, weighted.weights)


def test_names_reach_the_result_and_survive_a_file(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "<b>", "c"])
    clean = robust(frame, pd.Series(Y))
    assert list(clean.to_frame().index) == ["intercept", "a", "<b>", "c"] and "<b>" not in clean._repr_html_()
    clean.save(tmp_path / "fit.json")
    loaded = ell.load(tmp_path / "fit.json")
    np.testing.assert_array_equal(loaded.predict(frame[["c", "a", "<b>"]]), clean.predict(frame))
    np.testing.assert_allclose(ell.reweight(frame, Y, loaded).stderr, clean.stderr)
    assert loaded.plot(frame, Y).get_xlabel() == "linear predictor"
    with pytest.raises(ValueError, match="lacks the column 'c'"):
        clean.predict(frame.rename(columns={"c": "d"}))


def test_a_trace_gives_the_same_estimate_or_nan():
    batch = jax.vmap(robust, (None, 0))(X, np.stack([Y, Y * np.nan]))
    np.testing.assert_allclose(batch.coef[0], robust(X, Y).coef, rtol=1e-4)
    assert list(batch.status) == [ell.Status.OK, ell.Status.BAD_DATA] and np.isnan(batch.coef[1]).all()


def test_the_bootstrap_agrees_with_the_standard_errors():
    clean = robust(X, Y)
    interval = clean.interval((X, Y), replicates=63)
    np.testing.assert_allclose(interval.samples.coef.std(0), clean.stderr, rtol=0.35)


def test_separated_outcomes_are_named():
    result = ell.regress(X, X[:, 0] > 0, family="logistic", loss="kl")
    assert result.status is ell.Status.SEPARATED and ((result.predict(X) > 0.5) == (X[:, 0] > 0)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ell.regress(pd.DataFrame(X, columns=[*"abc"]).eval("d = b"), Y),
            "'d' is a linear function of 'b'",
        ),
        (lambda: ell.regress(np.insert(X, 1, 7, 1), Y), "'1' is constant"),
        (lambda: ell.regress(X[:4], Y[:4]), "at least 5 rows, got 4"),
        (lambda: ell.regress(X, Y[1:]), "X has 180 rows but y has 179"),
        (lambda: ell.regress(X, Y, family="poisson"), "must be whole numbers"),
        (lambda: ell.regress(X, 1 + (Y > 0), family="logistic"), "must be 0 or 1"),
        (lambda: ell.regress(X, Y, family="gamma"), "family must be one of"),
        (lambda: ell.regress(X, Y, family=ell.Gamma), "need their shape"),
        (lambda: ell.regress(X, Y, fixed={"df": 3}), "have only scale"),
        (lambda: ell.regress(X, Y, fixed={"scale": -1}), "scale must be one positive"),
        (lambda: ell.regress(X, Y, loss="l2"), "loss must be 'tv'"),
        (lambda: ell.regress(np.ones((600, 513)), np.ones(600)), "the limit is 512"),
        (lambda: ell.reweight(Y, ell.regress(X, Y)), r"reweight\(X, y, result\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
