"""The cost of gradients and of a study: python -m benchmarks.study_speed."""

import jax
import numpy as np
from scipy import stats

import jax_ell as ell
from benchmarks.tables import header, row, seconds, warm


def on_line(**options):
    return lambda x, weights: ell.fit(x[:, 0], ell.Normal, weights=weights, **options).dist.scale


def reweighted(x, weights):
    return ell.reweight(x[:, 0], ell.fit(x[:, 0], ell.Normal, weights=weights)).dist.scale


def regression(x, weights):
    return ell.regress(x[:, 1:], x[:, 0], weights=weights).coef[0]


def covariance(x, weights):
    return ell.fit(x, ell.MultivariateNormal, weights=weights).dist.cov[0, 0]


def gradients():
    header(
        "Under `jit`", "Size", "Fit", "Fit and gradient", "Ratio", "Workspace of the fit", "With the gradient"
    )
    for label, estimator, n, columns in (
        ("`fit`, TV", on_line(), 10**3, 1),
        ("`fit`, TV", on_line(), 10**5, 1),
        ("`fit`, ρ", on_line(loss="rho"), 10**4, 1),
        ("`fit`, TV, `smoothing=0.2`", on_line(smoothing=0.2), 10**4, 1),
        ("`fit` and `reweight`", reweighted, 10**4, 1),
        ("`regress`", regression, 10**4, 11),
        ("`fit`, multivariate", covariance, 5000, 20),
    ):
        samples = np.random.default_rng(0).normal(size=(7, n, columns)).astype(np.float32)
        samples[:, : n // 10, 0] += 8
        weights = np.ones(n, np.float32)
        programs = [
            jax.jit(each).lower(samples[0], weights).compile()
            for each in (estimator, jax.value_and_grad(estimator, (0, 1)))
        ]
        plain, both = (
            warm(lambda x, each=each, w=weights: jax.block_until_ready(each(x, w)), samples)
            for each in programs
        )
        memory = (f"{each.memory_analysis().temp_size_in_bytes / 1e6:.1f} MB" for each in programs)
        row(
            label,
            f"{n:,} × {columns}",
            f"{1e3 * plain:.1f} ms",
            f"{1e3 * both:.1f} ms",
            f"{both / plain:.1f}",
            *memory,
        )


def study():
    estimator = {"fit": {"method": "fit", "family": "normal"}}
    config = {"replicates": 10**4, "n": 1000, "truth": {"normal": ell.Normal(0, 1)}, "estimator": estimator}
    ours = seconds(ell.run_study, config)
    samples = np.random.default_rng(0).normal(size=(100, 1000))
    loop = 100 * seconds(lambda: [stats.t.fit(x) for x in samples])
    header("10⁴ Normal fits, n = 10³", "Loop of `t.fit`, from 100 of them", "Ratio", "Target")
    row(f"{ours:.0f} s, with compilation", f"{loop:.0f} s", f"{loop / ours:.0f}", 5)


if __name__ == "__main__":
    gradients()
    study()
