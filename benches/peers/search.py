"""Each JAX peer's cheapest way to each precision on one problem. The search itself is not charged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

import samplers
from costs import HMC, MCLMC, NUMPYRO, Cost, Costs
from errors import Error, errors
from models import Json, Model, checked_centre, load
from samplers import Chains, Posterior, Setting, whitened

KERNELS = {NUMPYRO: samplers.numpyro_nuts, HMC: samplers.blackjax_hmc, MCLMC: samplers.blackjax_mclmc}
# The chains on each core. The first number measures the errors, and the rest are only timed.
CHAINS = {NUMPYRO: (32,), HMC: (64, 16), MCLMC: (64, 16)}


@dataclass
class Trial:
    """One estimator at one setting."""

    setting: Setting
    error: Error
    gradients_per_draw: float


def settings(peer: str, dim: int, is_near_normal: bool) -> list[Setting]:
    """What to try, with the largest steps first."""
    if peer == NUMPYRO:
        return [Setting(step) for step in ((0.8, 0.55) if is_near_normal else (0.6, 0.4, 0.25))]
    steps: tuple[float, ...]
    if peer == HMC:
        times, steps = ((1.4, 2.0), (1.0, 0.7, 0.5)) if is_near_normal else ((1.8, 3.2), (0.6, 0.4, 0.25))
        counts = [(time, round(time / step)) for step in steps for time in times]
        return [Setting(time / count, count) for time, count in counts]
    lengths, steps = (
        ((1.0, 2.0), (1.4, 1.0, 0.7, 0.5)) if is_near_normal else ((1.5, 3.0), (1.0, 0.7, 0.5, 0.3))
    )
    return [Setting(step * dim**0.5, length * dim**0.5) for step in steps for length in lengths]


def laplace(model: Model, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mode, by Newton's method from near it, and a root of the inverse curvature there."""
    gradient = jax.grad(model.log_density, 1)
    both = jax.jit(lambda data, x: (gradient(data, x), jax.jacfwd(gradient, 1)(data, x)))
    for _ in range(6):
        slope, hessian = map(np.asarray, both(model.data, centre))
        centre = centre - np.linalg.solve(hessian, slope)
    return centre, np.linalg.cholesky(np.linalg.inv(-hessian))


def moments(model: Model, posterior: Posterior, chains: Chains) -> Posterior:
    """Whiten by the posterior's own mean and covariance, where the mode is no guide."""
    for _ in range(4):
        whitened_draws = chains.run(posterior, Setting(0.25, 10), warm_up=25, draws=25, seconds=0).positions
        points = posterior.centre + whitened_draws.reshape(-1, len(posterior.root)) @ posterior.root.T
        posterior = whitened(model, points.mean(axis=0), np.linalg.cholesky(np.cov(points.T)))
    return posterior


def with_hidden_bias(trials: list[Trial]) -> Iterator[Trial]:
    """MCLMC's trials, with a bias too small to show taken as the square of the step, and with smaller steps."""
    for length in {trial.setting.length for trial in trials}:
        bias_at_unit_step = 0.0
        for trial in (trial for trial in trials if trial.setting.length == length):
            step, error = trial.setting.step, trial.error
            bias_at_unit_step = error.bias / step**2 or bias_at_unit_step
            yield replace(trial, error=Error(error.variance, bias_at_unit_step * step**2))
        # A chain with a smaller step follows the same path with more draws.
        for shrink in 0.8 ** np.arange(1, 20):
            smaller = Error(error.variance / shrink, bias_at_unit_step * (shrink * step) ** 2)
            yield Trial(Setting(shrink * step, length), smaller, trial.gradients_per_draw)


def costs_of(
    peer: str, trials: list[Trial], paces: dict[int, float], warm_up: int, cores: int, precision: float
) -> Iterator[Cost]:
    """Every chain on every core warms up, and they share the draws that the precision needs."""
    # An exact sampler that shows a bias has chains that stick.
    for trial in with_hidden_bias(trials) if peer == MCLMC else (one for one in trials if not one.error.bias):
        if trial.error.bias < precision:
            draws = trial.error.variance / (precision**2 - trial.error.bias**2)
            for count, pace in paces.items():
                gradients = trial.gradients_per_draw * (cores * count * warm_up + draws)
                label = f"{count} chains a core, step {trial.setting.step:.2f}"
                yield Cost(peer, gradients * pace / cores, gradients, label, count)


def scorer(model: Model, posterior: Posterior, problem: Json) -> Callable[[samplers.Draws], dict[str, Error]]:
    """Judge draws against ububu's finest run."""
    means, sds, *standard_errors = (
        np.array([quantity[field] for quantity in problem["reference"]])
        for field in ("mean", "sd", "se", "sd_se")
    )
    report = jax.jit(jax.vmap(lambda z: model.report(posterior.data, posterior.centre + posterior.root @ z)))

    def score(draws: samplers.Draws) -> dict[str, Error]:
        values = np.array([report(positions) for positions in draws.positions])
        return errors((values - means) / sds, draws.gradients, (np.array(standard_errors) / sds).ravel())

    return score


def search(problem: Json, folder: Path, cores: int, effort: int) -> Costs:
    """By estimator and precision, the costs of every setting that can reach it."""
    model = load(problem, folder)
    with jax.enable_x64():
        centre, root = checked_centre(model, problem), 0.05 * np.eye(len(problem["reference"]))
        centre, root = laplace(model, centre) if model.has_laplace else (centre, root)
    posterior, warm_up = whitened(model, centre, root), 25 if model.has_laplace else 100
    compiled = {
        peer: [Chains(model, posterior, KERNELS[peer](), count) for count in counts]
        for peer, counts in CHAINS.items()
    }
    if not model.has_laplace:
        posterior = moments(model, posterior, compiled[HMC][0])
    score = scorer(model, posterior, problem)

    costs: Costs = {}
    for peer, (main, *others) in compiled.items():
        trials: dict[str, list[Trial]] = {}
        paces: dict[int, float] = {}
        tried = settings(peer, len(centre), model.has_laplace)
        for setting in tried:
            draws = main.run(posterior, setting, warm_up, 100 * effort, 0.25 * effort)
            paces[main.count] = min(draws.seconds / draws.evaluations, paces.get(main.count, np.inf))
            for estimator, error in score(draws).items():
                trials.setdefault(estimator, []).append(Trial(setting, error, draws.evaluations))
        for chains in others:
            draws = chains.run(posterior, tried[-1], 0, 75, 0.1)
            paces[chains.count] = draws.seconds / draws.evaluations
        for estimator, own in trials.items():
            cost_at = partial(costs_of, peer, own, paces, warm_up, cores)
            for precision in problem["precisions"]:
                costs.setdefault((estimator, precision), []).extend(cost_at(precision))
    return costs


def paces(problem: Json, folder: Path) -> dict[int, float]:
    """For a problem too large to search, the seconds for each gradient by the number of chains."""
    model = load(problem, folder)
    with jax.enable_x64():
        centre = checked_centre(model, problem)
    counts = {count for counts in CHAINS.values() for count in counts}
    return {count: samplers.gradient_seconds(model, centre, count) for count in counts}
