import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib import pyplot

import jax_ell as ell
from jax_ell.numerics import boundary

# Most tests check formulas, family by family, and would spend nearly all their time in XLA's optimiser.
# These modules run the very programs that users do, and with --optimised so do all the others.
OPTIMISED = {
    "test_golden",
    "test_numerics",
    "test_reweight",
    "test_search",
    "test_select",
    "test_cli",
    "test_cli_fit",
}
QUICK = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    QUICK["xla_cpu_use_fusion_emitters"] = False


def pytest_addoption(parser):
    parser.addoption("--optimised", action="store_true", help="compile every program as for users")


def pytest_configure(config):
    pyplot.switch_backend("Agg")
    if not config.getoption("optimised"):
        flags = (f"--{name}={str(value).lower()}" for name, value in QUICK.items())
        os.environ["XLA_FLAGS"] = " ".join([os.environ.get("XLA_FLAGS", ""), *flags]).strip()


@pytest.fixture(autouse=True, scope="module")
def _compiler_options(request):
    optimised = request.config.getoption("optimised") or request.path.stem in OPTIMISED
    options = (
        dict.fromkeys(QUICK, True) | boundary._CPU_OPTIONS if optimised else boundary._CPU_OPTIONS | QUICK
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boundary, "_CPU_OPTIONS", options)
        yield


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(ell=ell, np=np, jnp=jnp)


@pytest.fixture(autouse=True)
def _figures_closed():
    yield
    pyplot.close("all")
