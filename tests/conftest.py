import jax
import pytest

from jax_ell.numerics import boundary

# These check formulas, family by family, and spend nearly all their time compiling. The rest, among them all
# that depend on how XLA rounds, run the very programs that users do.
FORMULA_TESTS = {"test_awkward", "test_bounds", "test_distributions", "test_fit_families", "test_losses"}


@pytest.fixture(autouse=True)
def quick_compilation(request, monkeypatch):
    if request.path.stem in FORMULA_TESTS and jax.__version_info__ < (0, 11):
        monkeypatch.setitem(boundary._CPU_OPTIONS, "xla_cpu_use_fusion_emitters", False)
