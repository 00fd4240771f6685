"""Simulations of the L1 tests, order selection and the minimum distance estimate, printed as Markdown tables.

Run `python -m benchmarks.l1_accuracy [table ...]` from the root of the repository.
"""

import sys

import numpy as np
from scipy import spatial, stats

import jax_ell as ell
from benchmarks.alternatives import ALTERNATIVES
from benchmarks.mixtures import FIXED, OUTLIERS, in_space, separated
from benchmarks.tables import header, row

# With this many resamples a test is as exact as with any other number, and much quicker to repeat.
FEW = 199


def rejections(runs, test):
    """The share of runs in which `test(random, key)` rejects, with its standard error if the level is 5%."""
    rejected = [test(np.random.default_rng(seed), seed).reject for seed in range(runs)]
    return f"{runs:,}", f"{np.mean(rejected):.1%}", f"{np.sqrt(0.05 * 0.95 / runs):.1%}"


def levels():
    laws = {
        "normal": lambda random, n: random.normal(size=n),
        "Poisson(3)": lambda random, n: random.poisson(3, n),
        "binary": lambda random, n: random.integers(2, size=n),
        "normal, d = 3": lambda random, n: random.normal(size=(n, 3)),
        "Poisson(1), d = 2": lambda random, n: random.poisson(1, (n, 2)),
    }
    header("Two samples", "Sizes", "Runs", "Rejected", "Standard error")
    for name, first, second, runs in (
        *(("normal", n, n, runs) for n, runs in ((10, 4000), (100, 4000), (10**4, 4000), (10**6, 400))),
        ("normal", 20, 500, 4000),
        ("normal", 10, 10**5, 2000),
        ("Poisson(3)", 30, 300, 4000),
        ("Poisson(3)", 1000, 10**6, 600),
        ("binary", 25, 25, 4000),
        ("normal, d = 3", 10, 10, 1000),
        ("normal, d = 3", 300, 5000, 600),
        ("Poisson(1), d = 2", 40, 200, 1000),
    ):

        def test(random, key, draw=laws[name], first=first, second=second):
            return ell.two_sample_test(draw(random, first), draw(random, second), resamples=FEW, key=key)

        row(name, f"{first:,} and {second:,}", *rejections(runs, test))


def fit_levels():
    plane = ell.MultivariateNormal([1, 2], [[1, 0.5], [0.5, 2]])
    header("Data", "Tested against", "n", "Runs", "Rejected", "Standard error")
    for truth, refit, sizes, runs in (
        (ell.Normal(3, 2), False, (10, 1000), 2000),
        (ell.Poisson(2), False, (30,), 2000),
        (plane, False, (100,), 400),
        (ell.Normal(3, 2), True, (10, 100, 10**4), 1000),
        (ell.Gamma(2, 3), True, (30, 1000), 400),
        (ell.Uniform(2, 5), True, (20, 1000), 400),
        (ell.Poisson(2), True, (30, 1000), 600),
        (plane, True, (30, 1000), 400),
    ):
        null = type(truth) if refit else truth
        for n in sizes:

            def test(random, key, truth=truth, null=null, n=n):
                return ell.goodness_of_fit(truth.sample(key, n), null, resamples=FEW, key=key)

            row(truth.family, "its family" if refit else "itself", f"{n:,}", *rejections(runs, test))


def _energy_pvalue(x, y, random):
    distances = spatial.distance.squareform(spatial.distance.pdist(np.concatenate([x, y])))
    signs = np.repeat([1.0, -1.0], len(x))
    rows = np.concatenate([signs[None], random.permuted(np.tile(signs, (FEW, 1)), axis=1)])
    energies = -((rows @ distances) * rows).sum(1)
    return np.mean(energies >= energies[0])


def power(runs=1000):
    header("d", "Second sample", "Default", "Target", "Kolmogorov–Smirnov", "Energy")
    for d, name, draw, target in ALTERNATIVES:
        pvalues = []
        for seed in range(runs):
            random = np.random.default_rng(seed)
            x, y = random.normal(size=(256, d)), draw(random, 256, d)
            ours = ell.two_sample_test(x, y, resamples=999 if d == 1 else FEW, key=seed).pvalue
            pvalues.append([ours, stats.ks_2samp(x[:, 0], y[:, 0]).pvalue, _energy_pvalue(x, y, random)])
        ours, smirnov, energy = (f"{100 * each:.0f}" for each in np.mean(np.array(pvalues) <= 0.05, 0))
        row(d, name, ours, target, smirnov if d == 1 else "", energy)


def bic_order(x, most=6):
    from sklearn.mixture import GaussianMixture

    x = x.reshape(len(x), -1)
    return 1 + np.argmin([GaussianMixture(k, random_state=0).fit(x).bic(x) for k in range(1, most + 1)])


def orders():
    def right(samples, split=True):
        rules = [
            lambda x: ell.select_order(x).order,
            lambda x: ell.select_order(x, rule="split").order,
            bic_order,
        ]
        return [
            f"{np.mean([rule(x) == k for x, k in samples]):.0%}" if split or rule is not rules[1] else ""
            for rule in rules
        ]

    header("Mixtures", "N", "Outliers", "Default", '`rule="split"`', "BIC")
    for outliers in OUTLIERS:
        randoms = [np.random.default_rng(seed) for seed in range(1000, 1200)]
        truths = [separated(random) for random in randoms]
        samples = [
            (truth.draw(2000, random, outliers), len(truth.locs))
            for truth, random in zip(truths, randoms, strict=True)
        ]
        row("200 random, separated", "2,000", outliers, *right(samples))
    for n in 500, 5000:
        for outliers in "none", "5% uniform":
            random = np.random.default_rng(n)
            row(
                "8 fixed, half overlapping",
                f"{n:,}",
                outliers,
                *right([(truth.draw(n, random, outliers), len(truth.locs)) for truth in FIXED * 15]),
            )
    for d in 2, 10:
        for share in 0, 0.05:
            samples = [in_space(2000, d, np.random.default_rng(seed), share) for seed in range(1000, 1050)]
            row(f"50 random, d = {d}", "2,000", "5% uniform" if share else "none", *right(samples, d <= 3))


def rates():
    sizes, truth = (10**2, 10**3, 10**4, 10**5), FIXED[1]
    mixture = ell.NormalMixture(*truth)
    header("√n × mean L1 error", "n = 10²", "10³", "10⁴", "10⁵")
    for name, dist, estimate in (
        ("`minimum_distance`, Normal", ell.Normal(3, 2), lambda x: ell.minimum_distance(x, ell.Normal).dist),
        ("Maximum likelihood, Normal", ell.Normal(3, 2), lambda x: ell.Normal(x.mean(), x.std())),
        ("`select_order`, two normals", mixture, lambda x: ell.select_order(x).dist),
    ):
        grid = np.linspace(-12, 18, 6001)
        density, errors = np.exp(dist.log_prob(grid)), []
        for n in sizes:
            fits = (estimate(dist.sample(seed, n)) for seed in range(40))
            errors.append(
                np.mean([np.trapezoid(np.abs(np.exp(fit.log_prob(grid)) - density), grid) for fit in fits])
            )
        row(name, *(f"{np.sqrt(n) * error:.2f}" for n, error in zip(sizes, errors, strict=True)))


TABLES = {table.__name__: table for table in (levels, fit_levels, power, orders, rates)}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
