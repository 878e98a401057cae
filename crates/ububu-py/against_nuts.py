"""Race nutpie and NumPyro's NUTS to precision 0.01 on centred hierarchical models, compiling aside.

Each time is the median CPU time of three seeds, on one thread. A sampler's is that of one chain, scaled to the
number of draws at which every mean and sd would reach the precision. nutpie has the better of its two metrics.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, TypeAlias

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import nutpie
import pymc as pm
from numpy.typing import NDArray
from numpyro.infer import MCMC, NUTS

from ububu import _density, _numpyro, _pymc, _run

PRECISION = 0.01
SEEDS = (1, 2, 3)
WARM_UP, DRAWS = 1000, 10_000

Array: TypeAlias = NDArray[Any]


def simulated(groups: int, rows: int) -> tuple[Array, Array, None]:
    """Each row's group and response, with a residual sd that is to be estimated."""
    random = np.random.default_rng(1)
    group = np.concatenate([np.arange(groups), random.integers(groups, size=rows - groups)])
    return group, random.normal(random.normal(1, 0.3, groups)[group], 0.8), None


DATA: dict[str, tuple[Array, Array, Array | None]] = {
    "eight schools": (
        np.arange(8),
        np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
        np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    ),
    "85 groups, 919 rows": simulated(85, 919),
}


def in_pymc(group: Array, y: Array, errors: Array | None) -> pm.Model:
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 5), shape=int(group.max()) + 1)
        pm.Normal("y", theta[group], pm.HalfNormal("sigma", 5) if errors is None else errors, observed=y)
    return model


def in_numpyro(group: Array, y: Array, errors: Array | None) -> None:
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfNormal(5))
    theta = numpyro.sample("theta", dist.Normal(mu, tau).expand([int(group.max()) + 1]))
    sigma = numpyro.sample("sigma", dist.HalfNormal(5)) if errors is None else errors
    numpyro.sample("y", dist.Normal(theta[group], sigma), obs=y)


def ububu_seconds(program: _density.Density, seed: int) -> float:
    settings = {"seed": seed, "threads": 1, "precision": PRECISION, "progress": False}
    began = time.process_time()
    assert _run.run(_density.job(program, settings), settings).status == "ok"
    return time.process_time() - began


def sampler_seconds(sample: Callable[[int], Mapping[str, Array]], seed: int) -> float:
    began = time.process_time()
    draws = np.column_stack(list(sample(seed).values()))
    seconds = time.process_time() - began
    error = max(az.mcse(own[None], method=moment) / own.std() for own in draws.T for moment in ("mean", "sd"))
    return seconds * (WARM_UP + DRAWS * (float(error) / PRECISION) ** 2) / (WARM_UP + DRAWS)


def nutpie_seconds(model: pm.Model) -> float:
    compiled = nutpie.compile_pymc_model(model)

    def sample(adaptation: str, seed: int) -> dict[str, Array]:
        options = {"tune": WARM_UP, "draws": DRAWS, "chains": 1, "cores": 1, "progress_bar": False}
        posterior = nutpie.sample(compiled, seed=seed, adaptation=adaptation, **options).posterior
        return {variable.name: posterior[variable.name].values[0] for variable in model.free_RVs}

    return min(median(partial(sampler_seconds, partial(sample, kind))) for kind in ("diag", "low_rank"))


def numpyro_seconds(data: tuple[Any, ...]) -> float:
    def sample(seed: int) -> Any:  # noqa: ANN401
        chain = MCMC(
            NUTS(partial(in_numpyro, *data)), num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False
        )
        chain.run(jax.random.key(seed))
        return chain.get_samples()

    return median(partial(sampler_seconds, jax.jit(sample).lower(0).compile()))


def median(seconds: Callable[[int], float]) -> float:
    return statistics.median(map(seconds, SEEDS))


def compare(label: str, program: _density.Density, peer: float) -> None:
    own = median(partial(ububu_seconds, program))
    print(f"{label:32} {own:8.3f} {peer:8.2f} {peer / own:8.1f}", flush=True)


if __name__ == "__main__":
    print(f"{'CPU seconds':32} {'ububu':>8} {'NUTS':>8} {'ratio':>8}")
    for name, data in DATA.items():
        model = in_pymc(*data)
        compare(f"PyMC, {name}", _pymc.compiled(model, {}, []), nutpie_seconds(model))
        # JAX cannot hold one array in both precisions at once.
        compare(
            f"NumPyro, {name}",
            _numpyro.compiled(in_numpyro, data, {}, {}, []),
            numpyro_seconds(deepcopy(data)),
        )
