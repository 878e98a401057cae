"""Measure what Python adds: to each call of a log density, and to a fit of a large frame."""

import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numba
import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

import ububu

DIM = 10
ROWS, COLUMNS = 1_000_000, 20


def log_gamma(x: NDArray[np.float64]) -> tuple[Any, Any]:
    rate = np.exp(x)
    return (3 * x - rate).sum(axis=-1), 3 - rate


def pointer_form(dim: int, x: list[float], gradient: list[float], _data: int) -> float:
    total = 0.0
    for i in range(dim):
        rate = np.exp(x[i])
        total += 3 * x[i] - rate
        gradient[i] = 3 - rate
    return total


def per_gradient(function: Callable[..., Any], batched: bool = False) -> float:
    """The least microseconds a gradient, the engine's share included, over five runs on one thread."""
    call = partial(ububu.estimate, function, np.zeros(DIM), batched=batched, seed=1, threads=1)
    runs = [call(precision=0.003, progress=False) for _ in range(5)]
    return min(1e6 * run.seconds / run.gradient_evaluations for run in runs)


def callbacks() -> None:
    signature = "float64(uintp, CPointer(float64), CPointer(float64), voidptr)"
    compiled = per_gradient(numba.cfunc(signature)(pointer_form))
    pointwise = per_gradient(log_gamma)
    alone = min(timeit.repeat(partial(log_gamma, np.zeros(DIM)), number=10_000)) * 100
    with_jax = jax.jit(jax.vmap(jax.value_and_grad(lambda x: (3 * x - jax.numpy.exp(x)).sum())))
    print(f"µs a gradient, in {DIM} dimensions")
    print(f"  Numba cfunc      {compiled:6.2f}")
    print(f"  batched NumPy    {per_gradient(log_gamma, batched=True):6.2f}")
    print(f"  batched JAX      {per_gradient(with_jax, batched=True):6.2f}")
    print(f"  pointwise NumPy  {pointwise:6.2f}, of which the function takes {alone:.2f}")


def frames() -> None:
    random = np.random.default_rng(1)
    columns: dict[str, Any] = {f"x{i}": random.normal(size=ROWS) for i in range(COLUMNS)}
    columns["g"] = random.choice(list("abcde"), ROWS)
    columns["y"] = columns["x0"] + random.normal(size=ROWS)
    print(f"seconds to fit {ROWS:,} rows of {COLUMNS} numbers and a string")
    for name, frame in [
        ("pandas", pd.DataFrame(columns)),
        ("polars", pl.DataFrame(columns)),
        ("dict", columns),
    ]:
        times = []
        for _ in range(3):
            began = time.perf_counter()
            result = ububu.fit("y ~ .", frame, seed=1, progress=False)
            times.append((time.perf_counter() - began, result.seconds))
        whole, library = min(times)
        print(f"  {name:16} {whole:6.2f}, of which the library takes {library:.2f}")


if __name__ == "__main__":
    callbacks()
    frames()
