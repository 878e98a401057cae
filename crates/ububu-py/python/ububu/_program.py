"""What the models of PyMC and NumPyro have in common, once compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._density import Density, Function, Reported
from ._variables import Variable


@dataclass(frozen=True, kw_only=True)
class Program(Density):
    """A compiled model. Another process compiles it again."""

    variables: Sequence[Variable]
    recipe: Callable[[], tuple[Any, ...]]
    """Gives a function that compiles the model, and its arguments."""

    def __reduce__(self) -> tuple[Any, ...]:
        return self.recipe()


def reported(function: Function, variables: Sequence[Variable]) -> Reported:
    """The elements of these variables, whose values the function gives."""
    elements = [(name, variable) for variable in variables for name in variable.elements]
    return Reported(
        function,
        names=[name for name, _ in elements],
        may_jump=[variable.may_jump for _, variable in elements],
        is_indicator=[variable.is_indicator for _, variable in elements],
    )


def coordinates(shapes: Mapping[str, Sequence[int]]) -> list[str]:
    """The names of the elements of unconstrained arrays."""
    arrays = (Variable(name, list(map(range, shape))) for name, shape in shapes.items())
    return [name for array in arrays for name in array.elements]


def check_unknowns(unknowns: Sequence[str], discrete: Sequence[str], init: Iterable[str]) -> None:
    """Refuse a model that has no gradient, and initial values for what it lacks."""
    if discrete:
        raise ValueError(
            f"every unknown must be continuous, and the model has discrete ones: {_listed(discrete)}. "
            "Sum them out of the likelihood, as a mixture distribution does"
        )
    if not unknowns:
        raise ValueError("the model has no unknowns, so there is no posterior to estimate")
    if strangers := [name for name in init if name not in unknowns]:
        raise ValueError(f"init has {_listed(strangers)}, but the model's unknowns are {_listed(unknowns)}")


def chosen(names: Sequence[str], var_names: Sequence[str]) -> list[str]:
    """The variables to report, in the model's order."""
    if strangers := [name for name in var_names if name not in names]:
        raise ValueError(
            f"var_names has {_listed(strangers)}, but the model's variables are {_listed(names)}"
        )
    return [name for name in names if name in var_names or not var_names]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
