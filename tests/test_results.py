import dataclasses
import json
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest

import jax_ell as ell
from tests.families import Gumbel
from tests.helpers import scattered_normals, with_outliers

matplotlib.use("Agg")
X, CANDIDATES = with_outliers(60, 0), scattered_normals(40, 0)


def test_results_are_immutable_and_readable():
    result = ell.select(X, CANDIDATES)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.index = 0
    assert f"dist={result.dist}" in repr(result)
    row = result.to_frame().iloc[0]
    assert (row["family"], row["loc"], row["criterion"]) == ("Normal", result.dist.loc, result.criterion)


def test_a_mapped_result_gives_a_row_each():
    results = jax.vmap(lambda x: ell.compare(x, CANDIDATES[0], CANDIDATES[1]))(np.stack([X, -X, 2 * X]))
    assert results.to_frame()["statistic"].tolist() == results.statistic.tolist()


def test_html_shows_names_as_text():
    odd = type("<b>odd", (ell.Normal,), {})
    page = ell.select(X, odd([0, 1], 1), loss="kl")._repr_html_()
    assert "&lt;b&gt;odd" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    "make",
    [
        lambda: ell.select(X, CANDIDATES, epsilon=3),
        lambda: ell.select(X, Gumbel([0, 1], 1), loss=ell.KL(2)),
        lambda: ell.compare(X, ell.Normal(1.7e9 + 0.1, 1), ell.Normal(1, 1), loss=ell.Lp(2)),
    ],
)
def test_save_and_load(make, tmp_path):
    result = make()
    result.save(tmp_path / "result.json")
    loaded = ell.load(tmp_path / "result.json")
    assert loaded.to_frame().equals(result.to_frame())
    assert loaded.assumptions == result.assumptions
    if isinstance(result, ell.Selection):
        assert np.array_equal(loaded.minimizers, result.minimizers)
        assert loaded.risk_bound() == result.risk_bound()


def test_format_version_one_still_loads():
    result = ell.load(Path(__file__).with_name("selection_v1.json"))
    assert result.dist == ell.Normal(1, 1)
    assert result.minimizers.tolist() == [False, True, False]
    assert result.risk_bound() == pytest.approx(np.sqrt(8 * np.log(3 / 0.05) / 3))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([1], "not a saved result"),
        ({"format": "jax_ell", "version": 99}, "upgrade jax_ell"),
        ({"format": "jax_ell", "version": 1, "value": {"type": "Path", "fields": {}}}, "define or import"),
    ],
)
def test_load_refuses_other_files(document, message, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        ell.load(tmp_path / "other.json")


@pytest.mark.parametrize("candidates", [CANDIDATES, ell.Poisson([1, 2, 3])], ids=["normal", "poisson"])
def test_one_enormous_value_does_not_stretch_the_plot(candidates):
    x = np.append(np.round(np.abs(X)), 1e17)
    ax = ell.select(x, candidates).plot(x)
    assert np.ptp(ax.get_xlim()) < 50
    assert "n = 61, 1 outside this view" in ax.get_legend().get_texts()[0].get_text()
    matplotlib.pyplot.close(ax.figure)
