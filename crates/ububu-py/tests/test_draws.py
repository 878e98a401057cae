"""Draws, the evidence, and ArviZ."""

import math
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz as az
import numpy as np
import pytest
from scipy import special, stats
from targets import INIT, MEAN, log_gamma

import ububu
from ububu._variables import Variable, gathered

ROWS, PRIOR_SD, SIGMA_RATE = 40, 10.0, 1.0
RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=ROWS)
Y = 1 + 2 * X + RANDOM.normal(size=ROWS)
MODEL = {"prior_sd": PRIOR_SD, "prior": f"sigma ~ exponential({SIGMA_RATE})", "seed": 1, "draws": 4000}


def log_evidence(rows: np.ndarray) -> float:
    """That of `y ~ x` on some rows, by quadrature over sigma."""
    design = np.column_stack([np.ones(ROWS), X])[rows]
    variances, axes = np.linalg.eigh(PRIOR_SD**2 * design @ design.T)
    sigma, step = np.linspace(0.2, 4, 1000, retstep=True)
    likelihood = stats.norm.logpdf(Y[rows] @ axes, scale=np.sqrt(variances + sigma[:, None] ** 2)).sum(axis=1)
    return special.logsumexp(likelihood + stats.expon.logpdf(sigma, scale=1 / SIGMA_RATE), b=step)


@pytest.fixture(scope="module")
def result() -> ububu.Result:
    data = {"x": np.append(np.nan, X), "y": np.append(0, Y)}
    fitted = ububu.fit("y ~ x", data, evidence=True, **MODEL)
    data["y"][:] = 0
    return fitted


def test_a_density_gives_draws_and_its_integral() -> None:
    result = ububu.estimate(log_gamma, INIT, batched=True, draws=800, evidence=True, only="x[1]", seed=1)
    assert list(result) == ["x[1]"]
    assert list(result.draws) == ["x[1]", "x[2]", "x[3]"]
    assert result.draws["x"].shape == (4, 200, 3)
    assert np.array_equal(result.draws["x"][..., 2], result.draws["x[3]"])
    assert abs(result.draws["x[3]"].mean() - MEAN) < 4 * az.mcse(result.draws["x[3]"])
    assert abs(result.log_evidence - 3 * math.lgamma(3)) < 4 * result.log_evidence_se < 0.1
    density = log_gamma(result.draws["x"])[0]
    assert result.to_arviz().sample_stats["lp"].values == pytest.approx(density)


def test_the_evidence_of_a_regression_agrees_with_quadrature(result: ububu.Result) -> None:
    assert abs(result.log_evidence - log_evidence(np.arange(ROWS))) < 4 * result.log_evidence_se < 0.1


def test_loo_agrees_with_exact_leave_one_out(result: ububu.Result) -> None:
    rows = np.arange(ROWS)
    exact = log_evidence(rows) - np.array([log_evidence(np.delete(rows, row)) for row in rows])
    data = result.to_arviz()
    # The error of plain importance sampling, row by row, with the draws taken as half as many independent ones.
    likelihood = data.log_likelihood["y"].values.reshape(-1, ROWS)
    weights = np.exp(-likelihood) / np.exp(-likelihood).mean(axis=0)
    errors, error = (own.std(axis=0) / math.sqrt(2000) for own in (weights, weights.sum(axis=1)))
    estimated = az.loo(data, pointwise=True).elpd_i.values
    assert (abs(estimated - exact) < 4.5 * errors).all()
    assert abs(estimated.sum() - exact.sum()) < 4 * error
    in_sample = special.logsumexp(likelihood, axis=0, b=1 / 4000)
    assert abs(in_sample.sum() - exact.sum()) > 8 * error


def test_predictive_draws_have_the_model_s_law(result: ububu.Result) -> None:
    data = result.to_arviz()
    assert data.observed_data["y"].values == pytest.approx(Y)
    assert list(data.observed_data["y_row"]) == list(range(1, ROWS + 1))
    intercept, slope, sigma = (result.draws[name][..., None] for name in ("Intercept", "x", "sigma"))
    residuals = (data.posterior_predictive["y"].values - intercept - slope * X) / sigma
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 1e-4
    assert stats.kstest(1.05 * residuals.ravel(), "norm").pvalue < 1e-4
    assert abs(np.corrcoef(residuals[:, 1:].ravel(), residuals[:, :-1].ravel())[0, 1]) < 4 / 400


def test_compare_and_a_predictive_check_run(result: ububu.Result) -> None:
    flat = ububu.fit("y ~ 1", {"y": np.append(np.nan, Y)}, **MODEL)
    assert list(az.compare({"flat": flat.to_arviz(), "slope": result.to_arviz()}).index) == ["slope", "flat"]
    assert az.plot_ppc_dist(result.to_arviz(), num_samples=5, backend="matplotlib").viz["figure"].item().axes


def test_draws_survive_a_pickle(result: ububu.Result) -> None:
    copy = pickle.loads(pickle.dumps(result))
    for group in ("posterior", "sample_stats", "log_likelihood", "posterior_predictive"):
        assert copy.to_arviz()[group].equals(result.to_arviz()[group])


def test_shards_give_their_draws_to_the_merged_result() -> None:
    job = {"formula": "y ~ x", "data": {"x": X, "y": Y}, "seed": 1, "draws": 800}
    parts = [pickle.loads(pickle.dumps(ububu.fit(**job, shard=(index, 2)))) for index in (1, 0)]
    with ThreadPoolExecutor(1) as pool:
        together = ububu.fit(**job, executor=pool, shards=2)
    assert together.draws["x"].size == 800
    assert ububu.merge(parts).to_arviz().log_likelihood.equals(together.to_arviz().log_likelihood)


def test_groups_and_awkward_names_reach_arviz() -> None:
    data = {"y": Y, "draw": X, "z": X**2, "g": list("abcd") * 10}
    posterior = ububu.fit("y ~ draw + I(z/2) + (1 | g)", data, draws=400, seed=1).to_arviz().posterior
    assert set(posterior.data_vars) == {
        "Intercept",
        "draw_",
        "I(z\N{DIVISION SLASH}2)",
        "sigma",
        "sd(g)",
        "g",
    }
    assert list(posterior["g_dim_0"]) == list("abcd")


def test_names_are_gathered_into_arrays() -> None:
    names = [
        "M[1,1]",
        "M[2,1]",
        "M[1,2]",
        "M[2,2]",
        "g",
        "g[a]",
        "k[007]",
        "k[7]",
        "L[1,1]",
        "L[2,2]",
        "a[x]:b",
    ]
    assert gathered(names) == [
        Variable("M", [[1, 2], [1, 2]]),
        Variable("g"),
        Variable("g[a]"),
        Variable("k", [["007", "7"]]),
        Variable("L", [["1,1", "2,2"]]),
        Variable("a[x]:b"),
    ]


def test_a_file_that_has_changed_is_refused(loans: Path, tmp_path: Path) -> None:
    path = Path(shutil.copy(loans, tmp_path))
    result = ububu.fit("rate ~ age", path, draws=40, seed=1)
    assert result.to_arviz().log_likelihood["rate"].shape[:2] == (4, 10)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(ValueError, match="changed since the fit"):
        result.to_arviz()


def test_the_lack_of_draws_is_explained() -> None:
    result = ububu.estimate(log_gamma, INIT, batched=True, seed=1)
    assert result.log_evidence is None
    with pytest.raises(KeyError, match="draws=4000"):
        result.draws["x[1]"]
    with pytest.raises(ValueError, match="draws=4000"):
        result.to_arviz()
    with pytest.raises(TypeError, match="draws must be a whole number or True, but it is 'out.csv'"):
        ububu.estimate(log_gamma, INIT, draws="out.csv")
