"""BlackJAX's HMC and MCLMC and NumPyro's NUTS, each as many chains at once on a whitened posterior."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.hmc import hmc

from models import Data, Model

Density = Callable[[Array], Array]
State = Any
# A move's new state, position and gradient, and the gradients that it took.
Move = tuple[State, Array, Array, Any]
# The draws in one call from Python.
BATCH = 25


class Setting(NamedTuple):
    """A step size, and HMC's leapfrog steps or MCLMC's decoherence length."""

    step: float
    length: float = 0.0


@dataclass
class Kernel:
    """One chain's start and move. A move gets its own key, and a number near 1 that all chains share."""

    start: Callable[[Density, Array, Array], State]
    move: Callable[[Density, Setting, State, Array, Array], Move]


def blackjax_hmc() -> Kernel:
    """The step is jittered, so that no trajectory's length resonates."""

    def move(density: Density, setting: Setting, state: State, key: Array, jitter: Array) -> Move:
        steps, metric = jnp.int32(setting.length), jnp.ones_like(state.position)
        state, _ = blackjax.hmc.build_kernel()(key, state, density, setting.step * jitter, metric, steps)
        return state, state.position, state.logdensity_grad, steps

    return Kernel(lambda density, z, _: blackjax.hmc.init(z, density), move)


def blackjax_mclmc() -> Kernel:
    """The default integrator takes two gradients a step."""

    def move(density: Density, setting: Setting, state: State, key: Array, _: Array) -> Move:
        state, _ = blackjax.mclmc(density, L=setting.length, step_size=setting.step).step(key, state)
        return state, state.position, state.logdensity_grad, 2

    return Kernel(lambda density, z, key: blackjax.mclmc.init(z, density, key), move)


def numpyro_nuts() -> Kernel:
    """Adaptation is off, since the whitening and the step are given."""
    initialise, sample = hmc(potential_fn_gen=lambda density: lambda z: -density(z))

    def start(density: Density, z: Array, key: Array) -> State:
        return initialise(
            z, 0, adapt_step_size=False, adapt_mass_matrix=False, model_args=(density,), rng_key=key
        )

    def move(density: Density, setting: Setting, state: State, key: Array, _: Array) -> Move:
        state = state._replace(rng_key=key, adapt_state=state.adapt_state._replace(step_size=setting.step))
        state = sample(state, model_args=(density,))
        return state, state.z, -state.z_grad, state.num_steps

    return Kernel(start, move)


class Posterior(NamedTuple):
    """A model's data, and the map x = centre + root z from whitened coordinates, all in float32."""

    data: Data
    centre: Array
    root: Array


def whitened(model: Model, centre: np.ndarray, root: np.ndarray) -> Posterior:
    """Arrays made while 64-bit mode is off are float32."""
    return Posterior(*jax.tree.map(jnp.asarray, (model.data, centre, root)))


class Draws(NamedTuple):
    """Whitened positions and gradients by draw and chain, and what one draw of one chain cost."""

    positions: np.ndarray
    gradients: np.ndarray
    seconds: float
    evaluations: float


class Chains:
    """A kernel compiled for a number of chains."""

    def __init__(self, model: Model, posterior: Posterior, kernel: Kernel, count: int) -> None:
        def density_of(posterior: Posterior) -> Density:
            return lambda z: model.log_density(posterior.data, posterior.centre + posterior.root @ z)

        def start(posterior: Posterior, key: Array) -> State:
            def one(key: Array) -> State:
                first, second = jax.random.split(key)
                return kernel.start(
                    density_of(posterior), jax.random.normal(first, posterior.centre.shape), second
                )

            return jax.vmap(one)(jax.random.split(key, count))

        def advance(posterior: Posterior, setting: Setting, states: State, key: Array) -> tuple[State, Any]:
            def draw(states: State, key: Array) -> tuple[State, Any]:
                keys = jax.random.split(key, count + 1)
                jitter = jax.random.uniform(keys[0], minval=0.8, maxval=1.2)
                move = jax.vmap(
                    lambda state, key: kernel.move(density_of(posterior), setting, state, key, jitter)
                )
                states, *outputs = move(states, keys[1:])
                return states, outputs

            return jax.lax.scan(draw, states, jax.random.split(key, BATCH))

        self.count, self.random = count, np.random.default_rng(count)
        self.start, self.advance = jax.jit(start), jax.jit(advance)
        # Compiling is not timed.
        self.run(posterior, Setting(0.5, 1), warm_up=0, draws=1, seconds=0)

    def key(self) -> Array:
        """A key that nothing else uses."""
        return jax.random.key(self.random.integers(2**31))

    def run(self, posterior: Posterior, setting: Setting, warm_up: int, draws: int, seconds: float) -> Draws:
        """After the warm-up, keep `draws` draws, or up to ten times as many while `seconds` last."""
        states, setting = self.start(posterior, self.key()), Setting(*map(np.float32, setting))
        batches: list[Any] = []
        times: list[float] = []
        while (kept := BATCH * len(times) - warm_up) < draws or (sum(times) < seconds and kept < 10 * draws):
            key, clock = self.key(), time.process_time()
            states, batch = jax.block_until_ready(self.advance(posterior, setting, states, key))
            times.append(time.process_time() - clock)
            batches.append(batch)
        positions, gradients, evaluations = (
            np.concatenate(part)[warm_up:] for part in zip(*batches, strict=True)
        )
        return Draws(
            positions, gradients, float(np.median(times)) / BATCH / self.count, float(evaluations.mean())
        )


def gradient_seconds(model: Model, centre: np.ndarray, count: int) -> float:
    """The time for each gradient, when this many are taken at once."""
    gradient = jax.jit(jax.vmap(jax.value_and_grad(model.log_density, 1), (None, 0)))
    data, points = jax.tree.map(jnp.asarray, (model.data, np.tile(centre, (count, 1))))
    times = []
    for _ in range(3):
        clock = time.process_time()
        jax.block_until_ready(gradient(data, points))
        times.append(time.process_time() - clock)
    return min(times) / count
