import json
from pathlib import Path

import numpy as np
import pytest

import jax_ell as ell
from tests.helpers import all_distances, assert_within

CASES = json.loads(Path(__file__).with_name("golden.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_golden(case):
    candidates = getattr(ell, case["family"])(**case["params"])
    loss = (
        {"kl": ell.KL, "lp": ell.Lp}[case["loss"]](**case["loss_args"]) if case["loss_args"] else case["loss"]
    )
    assert_within(ell.pairwise(case["x"], candidates, loss=loss), np.array(case["T"]), len(case["x"]), 1e-5)
    assert_within(all_distances(candidates, loss), np.array(case["distance"]), 1, 1e-5)
