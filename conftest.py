import jax.numpy as jnp
import numpy as np
import pytest

import jax_ell as ell


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(ell=ell, np=np, jnp=jnp)
