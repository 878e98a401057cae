"""NumPyro models."""

import gc
import pickle
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import schools
from numpyro.infer import MCMC, NUTS

import ububu
from ububu import _callbacks, _numpyro


def hierarchy(errors: np.ndarray, effects: np.ndarray | None = None) -> None:
    mu = numpyro.sample("mu", dist.Normal(0, schools.MU_SD))
    tau = numpyro.sample("tau", dist.HalfNormal(schools.TAU_SD))
    with numpyro.plate("school", len(errors)):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
        numpyro.sample("y", dist.Normal(theta, errors), obs=effects)
    numpyro.deterministic("variance", tau**2)
    numpyro.deterministic("is_wide", tau > schools.THRESHOLD)
    numpyro.deterministic("grid", theta[:6].reshape(2, 3))


def gamma() -> None:
    rate = numpyro.sample("rate", dist.Gamma(3, 1))
    numpyro.deterministic("whole", jnp.floor(rate))
    numpyro.deterministic("doubled", jnp.array([rate, 2 * rate])[np.array([1, 1])])


@pytest.fixture(scope="module")
def result() -> ububu.Result:
    return ububu.numpyro(
        hierarchy, (schools.ERRORS,), {"effects": schools.EFFECTS}, seed=1, draws=400, evidence=True
    )


def test_a_centred_hierarchy_agrees_with_quadrature(result: ububu.Result) -> None:
    schools.assert_right(result, first="theta[0]")


def test_sites_have_their_own_names_and_order(result: ububu.Result) -> None:
    assert list(result)[:4] == ["mu", "tau", "theta[0]", "theta[1]"]
    assert len(result) == 18
    assert np.array_equal(result.draws["grid"][..., 1, 0], result.draws["theta[3]"])
    assert result["grid[1,0]"].mean == pytest.approx(result["theta[3]"].mean)


def test_a_compiled_model_pickles_and_takes_blocks_of_any_width() -> None:
    program = pickle.loads(pickle.dumps(_numpyro.compiled(gamma, (), {}, {"rate": 5}, ["whole", "doubled"])))
    assert program.initial_point == pytest.approx([np.log(5)], rel=1e-14)
    assert program.reported.names == ["whole", "doubled[0]", "doubled[1]"]
    assert program.reported.may_jump == [True, False, False]
    for width in (1, 3, 8, 9, 32, 33, 83):
        x = np.linspace(-1, 2, width)
        with _callbacks.numerics():
            values, gradients = program.function.body(x[:, None])
        assert values == pytest.approx(3 * x - np.exp(x) - np.log(2), rel=1e-12)
        assert gradients[:, 0] == pytest.approx(3 - np.exp(x), rel=1e-12)


def test_more_threads_give_the_same_numbers() -> None:
    job = {"var_names": "rate", "estimate": "twice = 2 * rate", "seed": 1}
    one, two = (ububu.numpyro(gamma, **job, threads=threads) for threads in (1, 2))
    assert one["twice"].mean == pytest.approx(2 * one["rate"].mean)
    assert one == two
    assert abs(one["rate"].mean - 3) < 4 * one["rate"].se


@pytest.fixture
def no_collector() -> Iterator[None]:
    """A cycle that held a trace would otherwise be freed only some of the time."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_single_precision_runs_on_the_same_arrays_before_and_after() -> None:
    group, y = np.arange(1000) % 2, np.full(1000, 0.1)

    def model() -> None:
        numpyro.sample("y", dist.Normal(numpyro.sample("x", dist.Normal().expand([2]))[group]), obs=y)

    def run_nuts() -> MCMC:
        chain = MCMC(NUTS(model), num_warmup=2, num_samples=2, progress_bar=False)
        chain.run(jax.random.key(1))
        assert chain.get_samples()["x"].dtype == np.float32
        return chain

    _earlier = run_nuts()
    result = ububu.numpyro(model, seed=1)
    assert result["x[1]"].mean == pytest.approx(50 / 501, abs=4 * result["x[1]"].se + 1e-12)
    run_nuts()


def test_a_discrete_site_is_refused_by_name() -> None:
    with pytest.raises(ValueError, match="discrete ones: `count`"):
        ububu.numpyro(lambda: numpyro.sample("count", dist.Poisson(3.0)))


def test_a_subsample_is_refused() -> None:
    def subsampled() -> None:
        mu = numpyro.sample("mu", dist.Normal())
        with numpyro.plate("rows", 8, subsample_size=2) as rows:
            numpyro.sample("y", dist.Normal(mu), obs=schools.EFFECTS[rows])

    with pytest.raises(ValueError, match="plate `rows` takes a subsample"):
        ububu.numpyro(subsampled)


def test_bad_arguments_are_named() -> None:
    with pytest.raises(TypeError, match="args must be a tuple"):
        ububu.numpyro(hierarchy, schools.ERRORS)
    with pytest.raises(ValueError, match="init has `sigma`"):
        ububu.numpyro(gamma, init={"sigma": 1})
