"""`jax-ell fit`. Compiling is the cost, so every real fit is a Normal with as many values as Newcomb's."""

import csv
import io
import json
import re
from importlib import resources

import duckdb
import numpy as np
import pytest
from typer.testing import CliRunner

import jax_ell as ell
from jax_ell.cli import app
from jax_ell.cli.auto import compare_families
from jax_ell.cli.fit_record import as_record
from jax_ell.cli.fit_text import as_text
from jax_ell.cli.intervals import interval_record
from jax_ell.cli.options import parse_model
from jax_ell.cli.outputs import write_outputs
from jax_ell.cli.ranking import cell_edges, choose, score
from jax_ell.cli.shortlist import plausible_families
from jax_ell.io.flagged import write_flagged
from jax_ell.io.reader import read_column

NEWCOMB = str(resources.files("jax_ell") / "data" / "newcomb.csv")
TIMES = ell.read(NEWCOMB)


def fit(*arguments, **options):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False, **options).stdout


def estimate(x, family=ell.Normal):
    return ell.reweight(x, ell.fit(x, family))


def test_json_and_the_saved_result_equal_the_python_calls(tmp_path):
    options = "--replicates", 30, "--level", 0.9, "--seed", 3, "--save", tmp_path / "result.json"
    record = json.loads(fit(NEWCOMB, "--json", *options))
    clean, loaded = estimate(TIMES), ell.load(tmp_path / "result.json")
    interval = clean.interval(TIMES, replicates=30, level=0.9, key=3)
    assert record["parameters"] == clean.dist.parameters == loaded.dist.parameters
    assert record["raw"]["parameters"] == clean.raw.dist.parameters == loaded.raw.dist.parameters
    assert record["interval"]["low"] == interval.low.parameters
    assert record["interval"]["high"] == interval.high.parameters
    assert [row["value"] for row in record["flagged"]] == TIMES[loaded.outliers].tolist() == [-44, -2]


def test_text_says_which_estimate_is_which():
    text = fit(NEWCOMB, "--replicates", 30)
    assert re.search(r"parameter +reweighted +95% interval +raw\n +loc +27\.75 +2\d\.\d\d to 2", text)
    assert "Use the reweighted estimate" in text
    assert re.search(r"line +value +weight\n +3 +-44 +0\.000", text)


def test_flags_keep_their_lines_in_an_untidy_file(tmp_path):
    rows = [f"run {k};{20 + k % 7},5" for k in range(30)]
    lines = ["Lab notes", "", "note;mass", '"two\nlines";22,5', "", "lost;n/a", "=1+1;-900,5", *rows]
    options = "--missing", "omit", "--replicates", 0, "--json", "--flagged", tmp_path / "out.csv"
    record = json.loads(fit("-", *options, input="\n".join(lines)))
    assert (record["omitted_lines"], record["interval"]) == ([7], None)
    assert [(row["line"], row["value"]) for row in record["flagged"]] == [(8, -900.5)]
    written = read_rows(tmp_path / "out.csv", ";")
    assert [row[:3] for row in written[:4]] == [
        ["note", "mass", "outlier"],
        ["two\nlines", "22,5", "false"],
        ["lost", "n/a", ""],
        ["'=1+1", "-900,5", "true"],
    ]
    assert [";".join(row[:2]) for row in written[4:]] == rows


def test_the_report_is_self_contained_and_escapes_text(tmp_path):
    text = "\n".join(["a<b>$\\x$ &", *map(str, TIMES)])
    fit("-", "--replicates", 0, "--report", tmp_path / "a.html", "--plot", tmp_path / "a.png", input=text)
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "<h1>Normal fit to a&lt;b&gt;$\\x$ &amp;</h1>" in page
    assert "<svg" in page
    assert "flagged (2)" in page
    assert not re.search(r'<script|<link|src=|href="[^#]|url\([^#]', page)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_status_is_a_warning_with_advice():
    text = fit("-", "--replicates", 0, input="x\n" + "5\n" * 20 + "6\n7\n")
    assert re.search("Warning +MOSTLY_TIED.*over half", " ".join(text.split()))


def test_a_long_list_is_cut_in_text_only():
    text = "\n".join(
        map(str, [*np.linspace(-2, 2, 100) ** 3 / 8 + np.linspace(-1, 1, 100), *range(900, 925)])
    )
    assert "And 5 more" in fit("-", "--replicates", 0, input=text)
    record = json.loads(fit("-", "--replicates", 0, "--json", input=text))
    assert len(record["flagged"]) == 25
    assert "20% of the weight is discounted" in record["warnings"][-1]


def test_intervals_from_some_rows_are_rescaled():
    x = np.random.default_rng(0).normal(50, 2, 128)
    clean = estimate(x)
    interval = interval_record(clean, x, replicates=200, level=0.95, seed=0, most_rows=len(TIMES))
    low, high = interval["low"]["loc"], interval["high"]["loc"]
    assert interval["rows"] == len(TIMES)
    assert high - low == pytest.approx(2 * 1.96 * 2 / np.sqrt(128), rel=0.25)
    assert (low + high) / 2 == pytest.approx(clean.dist.loc, abs=0.08)


def test_model_options():
    sizes = {"components": 2, "categories": None, "bins": None}
    family, model = parse_model("Normal-Mixture", ["weights=0.3,0.7", "scales=1"], ["locs=-2:"], sizes)
    assert (family, model["components"], model["bounds"]) == (ell.NormalMixture, 2, {"locs": (-2, None)})
    assert {name: value.tolist() for name, value in model["fixed"].items()} == {
        "weights": [0.3, 0.7],
        "scales": 1,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--family", "gauss"], "unknown family 'gauss'.*auto"),
        (["--family", "normalmixture"], "--components 2"),
        (["--components", "2"], "normalmixture only"),
        (["--family", "auto", "--fixed", "scale=1"], "one family"),
        (["--fixed", "scale"], "--fixed scale: .*NAME=VALUE"),
        (["--fixed", "rate=1"], "Normal has the parameters loc, scale"),
        (["--bounds", "loc=1"], "not a range"),
        (["--bounds", "loc=2:1"], "low < high"),
        (["--replicates", "1"], "--replicates must"),
        (["--level", "95"], "--level must"),
        (["--seed", "-1"], "--seed must"),
        (["--bootstrap-rows", "5"], "--bootstrap-rows must"),
        (["--flagged", "data.csv"], "overwrite the data"),
        (["--save", "link.csv"], "overwrite the data"),
        (["--save", "out", "--report", "folder/../out"], "overwrite the output of --save"),
        (["--report", "absent/out.html"], "no folder"),
        (["--report", "folder"], "not a file"),
        (["--plot", "out.doc"], "must end in"),
        (["--flagged", "out.xlsx"], "must end in"),
    ],
)
def test_bad_options_name_their_cause(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("x\n1\n2\n4\n")
    (tmp_path / "link.csv").symlink_to("data.csv")
    (tmp_path / "folder").mkdir()
    with pytest.raises(ValueError, match=message):
        fit("data.csv", *arguments)


def test_a_failed_output_spares_the_old_file_and_the_other_outputs(tmp_path):
    def fail(path):
        path.write_text("half")
        raise OSError("the disk is full")

    (tmp_path / "a").write_text("old")
    outputs = {"--save": tmp_path / "a", "--report": tmp_path / "b"}
    (failure,) = write_outputs(outputs, {"--save": fail, "--report": lambda path: path.write_text("new")})
    assert re.fullmatch("--save .* was not written: the disk is full", failure)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "new"}


def read_rows(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def flag_the_first(tmp_path, content, name="out.csv", **options):
    (tmp_path / "data").write_bytes(content)
    observed = read_column(tmp_path / "data", missing="omit", **options)
    outliers = np.arange(len(observed.values)) == 0
    write_flagged(tmp_path / name, observed.table, observed.places, outliers, np.where(outliers, 0.25, 1))
    return (tmp_path / name).read_bytes().decode().replace("\r\n", "\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5\n\n-2\n", "column 0,outlier,weight\n1.5,true,0.25\n-2,false,1\n"),
        ("\ufeffx\n1,5\n2,5\n", "\ufeffx;outlier;weight\n1,5;true;0,25\n2,5;false;1\n"),
        ("a\tWeight\t\nb,c\t3\t\n", 'a,Weight,ell_outlier,ell_weight\n"b,c",3,true,0.25\n'),
        (
            "a,x\nb,1\nc,2\nshort\nTotal,3\nsee, if, any\n",
            'a,x,outlier,weight\nb,1,true,0.25\nc,2,false,1\nshort,,,\nTotal,3,,\nsee,"if,any",,\n',
        ),
    ],
)
def test_flagged_text_files(content, expected, tmp_path):
    assert flag_the_first(tmp_path, content.encode()) == expected


def test_formulas_are_neutralised_and_numbers_are_not(tmp_path):
    formulas, others = (
        ["=A1", "=5", "+A1", "-1+2", "@SUM(A1)", "\t=A1"],
        ["-3", "-1e-5", "+2", "-5%", "-", "a=b"],
    )
    content = "=name,x\n" + "".join(f'"{cell}",1\n' for cell in formulas + others)
    flag_the_first(tmp_path, content.encode(), "out.tsv", column="x")
    written = [row[0] for row in read_rows(tmp_path / "out.tsv", "\t")]
    assert written == [f"'{cell}" for cell in ["=name", *formulas]] + others


def test_flagged_binary_files(tmp_path):
    expected = "id,x,outlier,weight\n'=a,-0.1,true,0.25\nb,{},,\n,2.5,false,1\n"
    rows = duckdb.sql("FROM (VALUES ('=a', -0.1), ('b', NULL), (NULL, 2.5)) AS t(id, x)")
    rows.write_parquet(str(tmp_path / "in.parquet"))
    assert flag_the_first(tmp_path, (tmp_path / "in.parquet").read_bytes()) == expected.format("")
    stored = io.BytesIO()
    np.save(stored, np.array([("=a", -0.1), ("b", np.nan), ("", 2.5)], [("id", "S2"), ("x", "f4")]))
    assert flag_the_first(tmp_path, stored.getvalue()) == expected.format("nan")


@pytest.mark.parametrize(
    ("draw", "included", "excluded"),
    [
        (lambda random: random.poisson(4, 200), ell.NegativeBinomial, ell.Normal),
        (lambda random: random.poisson(90, 200), ell.Poisson, ell.Exponential),
        (lambda random: random.gamma(2, 3, 200), ell.Gamma, ell.Beta),
        (lambda random: random.beta(2, 3, 200), ell.Beta, ell.Poisson),
        (lambda random: random.normal(0, 3, 200), ell.Normal, ell.Gamma),
        (lambda random: TIMES, ell.Normal, ell.Poisson),
    ],
)
def test_the_shortlist_follows_the_bulk(draw, included, excluded):
    x = draw(np.random.default_rng(0)).astype(float)
    for values in x, np.append(x, [-999.0] * 5):
        _, families = plausible_families(values)
        assert included in families
        assert excluded not in families


def test_scores_compare_counts_with_densities_and_charge_for_discounts():
    random = np.random.default_rng(0)
    for x, better in (random.poisson(30, 500), ell.Poisson), (random.normal(30, 3, 500).round(), ell.Normal):
        x = np.append(x, [500.0] * 50)
        bulk, edges = x < 500, cell_edges(x)
        dists = ell.Poisson(x[bulk].mean()), ell.Normal(x[bulk].mean(), x[bulk].std())
        assert type(min(dists, key=lambda dist: score(x, dist, 1.0 * bulk, edges))) is better
    assert score(x, dists[1], 0.5 * bulk, edges) > score(x, dists[1], 1.0 * bulk, edges)


def test_a_tie_goes_to_fewer_parameters_and_then_to_the_first():
    assert choose([0, 1.5, 9], [2, 1, 1]) == 1
    assert choose([1, 0], [2, 2]) == 0
    assert choose([5, 0], [1, 2]) == 1


def test_auto_reports_the_families_that_fail():
    def only_normal(family):
        if family is not ell.Normal:
            raise ValueError("no luck")
        return estimate(TIMES)

    chosen, comparison = compare_families(TIMES, only_normal)
    text = as_text(as_record(chosen, read_column(NEWCOMB), "tv", None, comparison))
    assert re.search(r"Normal \(chosen\) +0\.0 +2 +loc=27\.75", text)
    assert "Gamma could not be fitted: no luck" in text
    with pytest.raises(ValueError, match="no family could be fitted"):
        compare_families(TIMES, lambda family: only_normal(None))
