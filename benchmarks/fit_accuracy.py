"""Simulations of how accurate `fit`, `reweight` and `bootstrap` are, printed as Markdown tables.

Run `python -m benchmarks.fit_accuracy [table ...]` from the root of the repository.
"""

import sys

import numpy as np
from scipy import stats

import jax_ell as ell
from benchmarks.contaminations import CONTAMINATIONS, HELD_OUT, contaminate, normal_error
from benchmarks.families import FAMILIES, total_variation
from benchmarks.judge import judge
from benchmarks.tables import header, row


def both(x, family=ell.Normal, **options):
    return ell.reweight(x, ell.fit(x, family, **options))


def contamination():
    from sklearn.covariance import MinCovDet

    header("Contamination", "raw", "MinCovDet", "reweighted")
    for name in CONTAMINATIONS | HELD_OUT:
        errors = []
        for seed in range(1000, 1020):
            x = contaminate(name, 1000, seed)
            result, peer = both(x), MinCovDet(random_state=0).fit(x[:, None])
            fits = [(dist.loc, dist.scale) for dist in (result.raw.dist, result.dist)]
            fits.insert(1, (peer.location_[0], peer.covariance_[0, 0] ** 0.5))
            errors.append([normal_error(*each) for each in fits])
        row(name + (" †" if name in HELD_OUT else ""), *(f"{error:.3f}" for error in np.mean(errors, 0)))


def efficiency():
    header("Family", "error of the MLE", "reweighted ÷ MLE", "flagged")
    for name, case in FAMILIES.items():
        family, measures = type(case.truth), []
        for seed in range(1000, 1100):
            x = case.draw(1000, seed)
            result, likeliest = both(x, family, **case.options), ell.fit(x, family, loss="kl", **case.options)
            errors = [total_variation(case, each.dist) for each in (likeliest, result)]
            measures.append([*errors, result.outliers.mean()])
        likelihood, ours, flagged = np.mean(measures, 0)
        row(name, f"{likelihood:.4f}", f"{ours / likelihood:.2f}", f"{flagged:.2%}")


def minimax():
    header("Family", "samples", "worst understatement", "worst shortfall", "over 1")
    for name in "Normal", "Cauchy", "Laplace", "Uniform", "Gamma", "Beta", "LogNormal", "Weibull", "Gumbel":
        case, gaps = FAMILIES[name], []
        for n in 30, 120, 1000:
            for seed in range(1000, 1006):
                x = case.draw(n, seed)
                lower, middle, upper = np.quantile(x, [0.25, 0.5, 0.75])
                start, width = [(None, None), (upper, 0.3), (middle + 3 * (upper - lower), 5)][seed % 3]
                if start is not None:
                    x[: n // 10] = start + width * (upper - lower) * np.random.default_rng(seed).random(
                        n // 10
                    )
                result = ell.fit(x, type(case.truth))
                own, best = judge(x, result, min(2.5 / n**0.5, 0.4) * _steps(result.dist))
                gaps.append(np.array([own - result.criterion, own - best]) / (1 + 0.002 * n))
        row(name, len(gaps), *(f"{gap:.2f}" for gap in np.max(gaps, 0)), (np.max(gaps, 1) > 1).sum())


def _steps(dist):
    first, second = dist.parameters.values()
    along_ridge = [[first, second], [0, 0.6 * second]]
    steps = {
        "Gamma": along_ridge,
        "Beta": along_ridge,
        "Weibull": [[first, 0], [0, second / max(first, 1)]],
        "Uniform": np.eye(2) * (second - first) / 2,
    }
    return np.array(steps.get(dist.family, [[1.3 * second, 0], [0, second]]))


def rates():
    header("Model", "n = 10²", "10³", "10⁴", "10⁵")
    for label, base, power, share in (
        ("Uniform, 10% outliers", ell.Uniform(0, 1), 1, 0.1),
        ("Power(½), clean", ell.Power(0.5), 0.5, 0),
    ):
        medians = []
        for n in 10**2, 10**3, 10**4, 10**5:
            errors = []
            for seed in range(40):
                random = np.random.default_rng(seed)
                x = np.where(
                    random.random(n) < share, random.uniform(-5, 5, n), random.random(n) ** (1 / power)
                )
                errors.append(abs(ell.fit(x, ell.Shifted, fixed={"base": base}).dist.shift) ** power)
            medians.append(f"{n * np.median(errors):.2f}")
        row(label, *medians)


def coverage():
    def shifted(x):
        return ell.fit(x, ell.Shifted, fixed={"base": ell.Uniform(0, 1)})

    header("Estimate", "n", "coverage of 300", "median width")
    for label, n, estimate, law, outliers in (
        ("Normal, raw", 100, lambda x: ell.fit(x, ell.Normal), stats.norm(), 0),
        ("Normal, reweighted", 20, both, stats.norm(), 0),
        ("Normal, reweighted", 100, both, stats.norm(), 0),
        ("Normal, reweighted, 10% at 8", 100, both, stats.norm(), 10),
        ("Shifted uniform, raw", 100, shifted, stats.uniform(), 0),
    ):
        ends = []
        for seed in range(300):
            x = law.rvs(n, random_state=seed) + 8 * (np.arange(n) < outliers)
            interval = estimate(x).interval(x, replicates=63, key=seed)
            ends.append(
                [getattr(end, "loc", getattr(end, "shift", None)) for end in (interval.low, interval.high)]
            )
        low, high = np.transpose(ends)
        row(label, n, f"{np.mean((low <= 0) & (high >= 0)):.1%}", f"{np.median(high - low):.3f}")


TABLES = {table.__name__: table for table in (contamination, efficiency, minimax, rates, coverage)}

if __name__ == "__main__":
    for table in sys.argv[1:] or TABLES:
        TABLES[table]()
