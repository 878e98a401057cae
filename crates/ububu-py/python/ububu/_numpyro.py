"""A NumPyro model as batched functions, which JAX compiles."""

from __future__ import annotations

import gc
import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Var, jaxprs_in_params
from jaxlib.xla_client import make_cpu_client
from numpy.typing import NDArray
from numpyro import handlers
from numpyro.infer import init_to_value
from numpyro.infer.util import initialize_model

from ._callbacks import numerics
from ._density import Function
from ._program import Program, check_unknowns, chosen, coordinates, reported
from ._variables import Variable

Array: TypeAlias = Any
Equation: TypeAlias = Any
Model: TypeAlias = Callable[..., object]

# Each width of a block takes time to compile, so any block is cut or filled to one of these.
_WIDTHS = (1, 8, 32)
_ROWS = [np.arange(width) for width in _WIDTHS]
# The primitives that jump although they give real numbers. A decomposition may change its signs.
_JUMPING = {"floor", "ceil", "round", "sign", "rem", "atan2", "eig", "eigh", "qr", "svd"}


def compiled(
    model: Model, args: tuple[Any, ...], kwargs: dict[str, Any], init: dict[str, Any], var_names: list[str]
) -> Program:
    """The model with these arguments."""
    if not callable(model):
        raise TypeError(f"the model must be a function, but it is a {type(model).__name__}")
    _drop_traces()
    try:
        with numerics():
            return _program(model, args, kwargs, init, var_names)
    finally:
        _drop_traces()


def _drop_traces() -> None:
    """Keep our double precision apart from the user's single precision.

    While a trace lives, JAX keeps the precision that it gave to each NumPy array in it. Code in the other precision
    then fails on those arrays, or gets them rounded.
    """
    jax.clear_caches()
    gc.collect()


def _program(
    model: Model, args: tuple[Any, ...], kwargs: dict[str, Any], init: dict[str, Any], var_names: list[str]
) -> Program:
    strategy = init_to_value(values={name: jnp.asarray(value, float) for name, value in init.items()})
    seeded = handlers.substitute(handlers.seed(model, 0), substitute_fn=strategy)
    order = chosen(_reportable(handlers.trace(seeded).get_trace(*args, **kwargs), init), var_names)
    # The key is fixed, since checkpoints and shards recognise a model by its values near the start.
    prepared = initialize_model(
        jax.random.key(0), model, init_strategy=strategy, model_args=args, model_kwargs=kwargs
    )
    first = prepared.param_info.z
    shapes = {name: jnp.shape(value) for name, value in first.items()}
    start = np.concatenate([np.ravel(value) for value in first.values()], dtype=np.float64)
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])

    def sites(point: Array) -> dict[str, Array]:
        parts = zip(shapes.items(), jnp.split(point, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def arrays(point: Array) -> list[Array]:
        constrained = prepared.postprocess_fn(sites(point))
        return [jnp.asarray(constrained[name]) for name in order]

    def quantities(point: Array) -> tuple[float, Array]:
        return 0.0, jnp.concatenate([array.ravel().astype(float) for array in arrays(point)])

    traced = jax.make_jaxpr(arrays)(start)
    variables = [
        Variable(
            name,
            list(map(range, array.shape)),
            may_jump=name not in first and may_jump,
            is_indicator=array.dtype == bool,
        )
        for name, array, may_jump in zip(order, traced.out_avals, _may_jump(traced.jaxpr), strict=True)
    ]
    density = jax.value_and_grad(lambda point: -prepared.potential_fn(sites(point)))
    return Program(
        _in_blocks(density, len(start)),
        start.tolist(),
        coordinates(shapes),
        reported(_in_blocks(quantities, len(start)), variables),
        variables=variables,
        recipe=lambda: (compiled, (model, args, kwargs, init, var_names)),
    )


def _reportable(sites: dict[str, Any], init: dict[str, Any]) -> list[str]:
    """The latent and deterministic sites in the model's order, unless it must be refused."""
    latent = [name for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]]
    check_unknowns(latent, [name for name in latent if sites[name]["fn"].support.is_discrete], init)
    for name, site in sites.items():
        if site["type"] == "plate" and len(site["value"]) != site["args"][0]:
            raise ValueError(f"the plate `{name}` takes a subsample, which would change the posterior")
    return [name for name, site in sites.items() if name in latent or site["type"] == "deterministic"]


@cache
def _device() -> jax.Device:
    """JAX's default device, but a CPU that computes on the calling thread.

    JAX's own hands each call to another thread, which takes longer than a small model's gradient. Its setting for
    that cannot be changed once JAX has run.
    """
    device = jax.devices()[0]
    return make_cpu_client(asynchronous=False).devices()[0] if device.platform == "cpu" else device


def _in_blocks(function: Callable[[Array], tuple[Any, Array]], dim: int) -> Function:
    """Compile a function of one point for blocks of any width."""
    # One array comes back sooner than two, and XLA's loops are quickest with the chains innermost.
    by_column = jax.vmap(lambda point: jnp.hstack(function(point)), in_axes=1, out_axes=1)
    batched = jax.jit(lambda points: by_column(points.T).T)
    with jax.default_device(_device()):
        kernels = [batched.lower(np.zeros((width, dim))).compile() for width in _WIDTHS]

    def rows(points: NDArray[np.float64]) -> NDArray[np.float64]:
        count = len(points)
        index = bisect_left(_WIDTHS, count)
        if count < _WIDTHS[index]:
            points = points.take(_ROWS[index], axis=0, mode="wrap")
        return np.asarray(kernels[index](points))[:count]

    def evaluate(points: NDArray[np.float64]) -> tuple[Any, Any]:
        most = _WIDTHS[-1]
        both = np.concatenate([rows(points[start : start + most]) for start in range(0, len(points), most)])
        return both[:, 0].copy(), both[:, 1:].copy()

    return Function(evaluate, "batched")


def _may_jump(jaxpr: Any) -> list[bool]:  # noqa: ANN401
    """Whether each output may jump as the input moves. It errs towards jumps, which cost only time."""
    moving = set(jaxpr.invars)
    jumping: set[Var] = set()
    for equation in jaxpr.eqns:
        inputs = [source for source in equation.invars if isinstance(source, Var)]
        if moving.intersection(inputs):
            moving.update(equation.outvars)
            if jumping.intersection(inputs) or _jumps(equation):
                jumping.update(equation.outvars)
    return [isinstance(output, Var) and output in jumping for output in jaxpr.outvars]


def _jumps(equation: Equation) -> bool:
    def is_real(array: Array) -> bool:
        return bool(jnp.issubdtype(array.aval.dtype, jnp.floating))

    if inner := list(jaxprs_in_params(equation.params)):
        return any(_jumps(part) for jaxpr in inner for part in jaxpr.eqns)
    return any(map(is_real, equation.invars)) and (
        equation.primitive.name in _JUMPING or not all(map(is_real, equation.outvars))
    )
