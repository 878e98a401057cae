"""PyMC models."""

import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import schools
from scipy import stats

import ububu
from ububu import _pymc


@pytest.fixture(scope="module")
def model() -> pm.Model:
    with pm.Model(coords={"school": list("ABCDEFGH")}) as model:
        errors = pm.Data("errors", np.ones(8), dims="school")
        mu = pm.Normal("mu", 0, schools.MU_SD)
        tau = pm.HalfNormal("tau", schools.TAU_SD)
        theta = pm.Normal("theta", mu, tau, dims="school")
        pm.Deterministic("variance", tau**2)
        pm.Deterministic("is_wide", tau > schools.THRESHOLD)
        pm.Deterministic("grid", theta[:6].reshape((2, 3)))
        pm.Normal("y", theta, errors, observed=schools.EFFECTS, dims="school")
        pm.set_data({"errors": schools.ERRORS})
    return model


@pytest.fixture(scope="module")
def result(model: pm.Model) -> ububu.Result:
    return ububu.pymc(model, seed=1, threads=2, draws=400, evidence=True)


def test_a_centred_hierarchy_agrees_with_quadrature(result: ububu.Result) -> None:
    schools.assert_right(result, first="theta[A]")


def test_variables_have_their_own_names_and_order(result: ububu.Result) -> None:
    assert list(result)[:4] == ["mu", "tau", "theta[A]", "theta[B]"]
    assert len(result) == 18
    assert result["grid[1,0]"].mean == pytest.approx(result["theta[D]"].mean)


def test_pymc_takes_the_draws(model: pm.Model, result: ububu.Result) -> None:
    data = result.to_arviz()
    assert data.posterior["theta"].dims == ("chain", "draw", "school")
    assert np.array_equal(data.posterior["grid"][..., 1, 0], data.posterior["theta"].sel(school="D"))
    pm.compute_log_likelihood(data, model=model, progressbar=False)
    expected = stats.norm.logpdf(schools.EFFECTS, result.draws["theta"], schools.ERRORS)
    assert data.log_likelihood["y"].values == pytest.approx(expected)


def test_one_thread_gives_the_same_numbers(model: pm.Model, result: ububu.Result) -> None:
    with model:
        assert ububu.pymc(seed=1, threads=1) == result


def test_a_compiled_model_pickles_with_its_options() -> None:
    with pm.Model() as model:
        rate = pm.Gamma("rate", 3, 1)
        pm.Deterministic("whole", pt.floor(rate))
        pm.Deterministic("doubled", pt.repeat(2 * rate, 2))
        pm.Deterministic("unwanted", -rate)
    program = _pymc.compiled(model, {"rate": 5.0}, ["whole", "doubled"])
    copy = pickle.loads(pickle.dumps(program))
    assert copy.initial_point == pytest.approx([np.log(5)])
    assert copy.reported.names == ["whole", "doubled[0]", "doubled[1]"]
    assert copy.reported.may_jump == [True, False, False]


def test_a_discrete_unknown_is_refused_by_name() -> None:
    with pm.Model() as model:
        pm.Poisson("count", pm.Gamma("rate", 3, 1))
    with pytest.raises(ValueError, match="discrete ones: `count`"):
        ububu.pymc(model)


def test_a_minibatch_is_refused() -> None:
    with pm.Model() as model:
        batch = pm.Minibatch(schools.EFFECTS, batch_size=2)
        pm.Normal("y", pm.Normal("mu"), 1, observed=batch, total_size=8)
    with pytest.raises(ValueError, match="the log density draws random numbers"):
        ububu.pymc(model)


def test_bad_arguments_are_named(model: pm.Model) -> None:
    with pytest.raises(TypeError, match="it is a str"):
        ububu.pymc("model")
    with pytest.raises(ValueError, match="no unknowns"):
        ububu.pymc(pm.Model())
    with pytest.raises(ValueError, match="init has `sigma`"):
        ububu.pymc(model, init={"sigma": 1})
    with pytest.raises(ValueError, match="var_names has `y`"):
        ububu.pymc(model, var_names="y")
