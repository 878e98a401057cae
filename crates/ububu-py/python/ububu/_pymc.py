"""A PyMC model as C functions, which PyTensor and Numba compile."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import cloudpickle
import numba
import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.initial_point import make_initial_point_fn
from pytensor.compile import SharedVariable
from pytensor.graph import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from ._callbacks import Compiled
from ._density import Function
from ._program import Program, check_unknowns, chosen, coordinates, reported
from ._variables import Variable

Tensor: TypeAlias = Any
Node: TypeAlias = Any

_SIGNATURE = "float64(uintp, CPointer(float64), CPointer(float64), voidptr)"
# The operations that jump although they give real numbers. A decomposition may change its signs.
_JUMPING = (
    ps.Floor,
    ps.Ceil,
    ps.Trunc,
    ps.RoundHalfToEven,
    ps.RoundHalfAwayFromZero,
    ps.Sign,
    ps.IntDiv,
    ps.Mod,
    ps.ArcTan2,
)
_DECOMPOSITIONS = ("Eig", "Eigh", "QR", "SVD")


def compiled(model: pm.Model | None, init: dict[str, Any], var_names: list[str]) -> Program:
    """The model with its data as they are now."""
    if not (model is None or isinstance(model, pm.Model)):
        raise TypeError(
            f"the model must be a pymc.Model, but it is a {type(model).__name__}. "
            "For a Bambi model, call model.build() and pass model.backend.model"
        )
    model = pm.modelcontext(model)
    discrete = [model.values_to_rvs[value].name for value in model.discrete_value_vars]
    check_unknowns([variable.name for variable in model.free_RVs], discrete, init)
    inputs = model.value_vars
    for value in inputs:
        if value.dtype != "float64":
            name = model.values_to_rvs[value].name
            raise ValueError(f"`{name}` is {value.dtype}; set pytensor.config.floatX to 'float64'")

    first = make_initial_point_fn(model=model, overrides=init)(0)
    start = np.concatenate([first[value.name].ravel() for value in inputs])
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    named = [model[name] for name in chosen(names, var_names)]
    arrays = list(map(_as_tensor, model.replace_rvs_by_values(named)))
    graphs = {"the log density": model.logp(), "its gradient": model.dlogp()}
    graphs |= {f"`{variable.name}`": array for variable, array in zip(named, arrays, strict=True)}
    _refuse_randomness(graphs)
    joined, point = pm.pytensorf.join_nonshared_inputs(first, _frozen(list(graphs.values())), inputs)
    log_density, gradient, *arrays = joined

    with model:
        lengths = [array.shape for array in arrays]
        shapes = pm.pytensorf.compile([point], lengths, mode="FAST_COMPILE", on_unused_input="ignore")(start)
        values = pt.concatenate([array.ravel().astype("float64") for array in arrays])
        density = _c_function(point, log_density, gradient, start)
        quantities = _c_function(point, pt.constant(0.0, dtype="float64"), values, start)
    variables = [
        Variable(
            variable.name,
            *_axes(model, variable.name, shape),
            may_jump=variable not in model.free_RVs and _may_jump(array, point),
            is_indicator=array.dtype == "bool",
        )
        for variable, array, shape in zip(named, arrays, shapes, strict=True)
    ]
    return Program(
        density,
        start.tolist(),
        coordinates({value.name: first[value.name].shape for value in inputs}),
        reported(quantities, variables),
        variables=variables,
        recipe=lambda: (_unpickled, (cloudpickle.dumps((model, init, var_names)),)),
    )


def _unpickled(arguments: bytes) -> Program:
    return compiled(*cloudpickle.loads(arguments))


def _as_tensor(array: Tensor) -> Tensor:
    return pt.as_tensor(array, allow_xtensor_conversion=True)


def _refuse_randomness(graphs: dict[str, Tensor]) -> None:
    for name, graph in graphs.items():
        if any(isinstance(source.type, RandomType) for source in graph_inputs([graph])):
            raise ValueError(f"{name} draws random numbers, as a minibatch does, so it cannot be estimated")


def _frozen(graphs: list[Tensor]) -> list[Tensor]:
    """The graphs with constants for their data, which threads can then read without Python."""
    shared = [source for source in graph_inputs(graphs) if isinstance(source, SharedVariable)]
    constants = {data: data.type.filter_variable(data.get_value()) for data in shared}
    return list(clone_replace(graphs, constants))


def _c_function(point: Tensor, number: Tensor, vector: Tensor, start: NDArray[np.float64]) -> Function:
    """Compile a number and a vector, as functions of the point."""
    function = pm.pytensorf.compile([point], [number, vector], mode="NUMBA", on_unused_input="ignore")
    # A fault in the model is raised here, with PyTensor's own account of it.
    length = len(function(start)[1])
    jitted = function.vm.jit_fn

    def evaluate(dim: int, x: int, out: int, _data: int) -> float:
        written = numba.carray(out, length)
        try:
            value, values = jitted(numba.carray(x, dim))
            written[:] = values
            return value.item()  # type: ignore[no-any-return]
        except Exception:  # noqa: BLE001
            # Linear algebra raises at the far points that tuning tries, where it might have given NaN.
            written[:] = np.nan
            return -np.inf

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function", numba.NumbaWarning)
        return Function(Compiled(numba.cfunc(_SIGNATURE)(evaluate)), "compiled")


def _axes(model: pm.Model, name: str, shape: Sequence[int]) -> tuple[list[Sequence[Any]], list[str | None]]:
    """The labels and the name of each axis. Positions stand in for labels that would not tell elements apart."""
    dims = list(model.named_vars_to_dims.get(name) or [None] * len(shape))
    labels: list[Sequence[Any]] = []
    for dim, length in zip(dims, shape, strict=True):
        own = model.coords.get(dim)
        is_usable = own is not None and len(own) == len(set(map(str, own))) == length
        labels.append(list(own) if is_usable else range(length))
    return labels, dims


def _may_jump(array: Tensor, point: Tensor) -> bool:
    """Whether an array may jump as the point moves. It errs towards jumps, which cost only time."""
    moving = {point}
    for node in toposort([array]):
        if not isinstance(node.op, (Shape, Shape_i)) and moving.intersection(node.inputs):
            if any(map(_jumps, _within(node))):
                return True
            moving.update(node.outputs)
    return False


def _within(node: Node) -> Iterator[Node]:
    """A node, and those of its inner graph if it has one."""
    yield node
    for inner in toposort(getattr(node.op, "inner_outputs", [])):
        yield from _within(inner)


def _jumps(node: Node) -> bool:
    def is_real(array: Tensor) -> bool:
        return str(getattr(array.type, "dtype", "")).startswith("float")

    operation = getattr(node.op, "scalar_op", None) or getattr(node.op, "core_op", node.op)
    if isinstance(operation, (Shape, Shape_i)) or not any(map(is_real, node.inputs)):
        return False
    is_named = isinstance(operation, _JUMPING) or type(operation).__name__ in _DECOMPOSITIONS
    return is_named or not all(map(is_real, node.outputs))
