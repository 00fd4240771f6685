"""scikit-learn estimators. Each fits an ℓ-estimate and then, by default, reweights it."""

try:
    from jax_ell.sklearn.density import EllCovariance, EllDensity
    from jax_ell.sklearn.linear import EllClassifier, EllRegressor
except ModuleNotFoundError as error:
    if error.name != "sklearn":
        raise
    raise ModuleNotFoundError("jax_ell.sklearn needs scikit-learn: pip install scikit-learn") from error

__all__ = ["EllClassifier", "EllCovariance", "EllDensity", "EllRegressor"]
