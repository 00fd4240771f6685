import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import jax_ell as ell
from jax_ell.distributions.formula import trace_formula

T = np.linspace(0, 4, 120)
GOOD = np.arange(120) % 8 > 0
Y = 5 * np.exp(-1.3 * T) + np.random.default_rng(0).normal(size=120) * np.exp(-1.5 - T / 2) + 3 * ~GOOD


def decay(p, t=T):
    return ell.Normal(p["size"] * jnp.exp(-p["rate"] * t), jnp.exp(p["noise"][0] + p["noise"][1] * t))


def test_a_nonlinear_heteroscedastic_model_from_poor_starts(tmp_path):
    def deviance(p):
        return -stats.norm.logpdf(Y, p[0] * np.exp(-p[1] * T), np.exp(p[2] + p[3] * T))[GOOD].sum()

    expected = optimize.minimize(deviance, [5, 1.3, -1.5, -0.5]).x
    for size, rate in (1, 1), (0, 0), (40, 5):
        raw = ell.fit(Y, decay, init={"size": size, "rate": rate, "noise": np.zeros(2)})
        clean = ell.reweight(Y, raw)
        assert (clean.outliers == ~GOOD).all() and raw.params["rate"] == pytest.approx(1.3, abs=0.1)
        np.testing.assert_allclose(
            [clean.params["size"], clean.params["rate"], *clean.params["noise"]], expected, atol=1e-4
        )
    assert raw.criterion == pytest.approx(ell.compare(Y, raw.dist, raw.challenger).statistic)
    assert 0.005 < clean.stderr["rate"] < 0.05 and "noise[1]" in clean.to_frame().index
    assert jnp.exp(T).dtype == jnp.float32 and len(clean.plot(Y, against=T).lines) == 3

    clean.save(tmp_path / "fit.json")
    assert ell.load(tmp_path / "fit.json").params["rate"] == clean.params["rate"]
    with pytest.raises(ValueError, match="does not keep its model"):
        ell.reweight(Y, ell.load(tmp_path / "fit.json"))
    # The same program serves other predictors, and reads them.
    halved = ell.fit(Y, lambda p: decay(p, 2 * T), init=raw.params)
    assert halved.params["rate"] == pytest.approx(0.65, abs=0.05)


def test_arrays_inside_a_jitted_model_tell_programs_apart():
    first, again, other = (
        trace_formula(jax.jit(lambda a, t=t: ell.Normal(a * t, 1)), 1.0, 120) for t in (T, T.copy(), 2 * T)
    )
    assert first.trace == again.trace
    assert first.trace != other.trace or not np.array_equal(first.constants, other.constants)


def test_a_support_that_moves():
    y = 2 * T + np.random.default_rng(1).uniform(-1, 1, 120) + 40 * ~GOOD
    result = ell.fit(y, lambda slope: ell.Uniform(slope * T - 1, slope * T + 1), init=0.0)
    assert (np.abs(y - result.params * T) <= 1).sum() == GOOD.sum() and result.criterion < 1e-9


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (decay, {}, "needs its starting parameters"),
        (ell.Normal, {"init": 1.0}, "init does not apply"),
        (lambda a: a * T, {"init": 1.0}, "must return a distribution"),
        (lambda a: ell.Normal(a * T[1:], 1), {"init": 1.0}, "each of the 120 observations"),
        (lambda a: ell.Normal(np.exp(a), 1), {"init": 1.0}, "written with jax.numpy"),
        (lambda a: ell.Normal(a, 1), {"init": np.nan}, "init must be finite"),
        (lambda a: ell.Normal(a, 1), {"init": 1.0, "fixed": {"a": 1}}, "fixed does not apply"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        ell.fit(Y, model, **options)
