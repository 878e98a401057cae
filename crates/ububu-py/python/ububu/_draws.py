"""A result's draws, and their form in ArviZ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._extras import require
from ._variables import Variable, gathered

if TYPE_CHECKING:
    from ._native import Pointwise, Report

_SAMPLE_DIMS = ("chain", "draw")
# Stan's users give this name to the pointwise log likelihood.
_LOG_LIKELIHOOD = "log_lik"


@dataclass(frozen=True)
class Origin:
    """What the draws of a model need, beside their numbers, to go into ArviZ."""

    variables: Sequence[Variable] = ()
    pointwise: Callable[[Report], Pointwise] | None = None


class Draws(Mapping[str, NDArray[np.float64]]):
    """Each quantity's draws, as chains × draws. The name of an array gives it whole, with its axes last."""

    def __init__(self, report: Report, origin: Origin, absence: str) -> None:
        self._report, self._origin, self._absence = report, origin, absence
        names, self._values, self._log_density = report.draws() or ([], np.empty((0, 0, 0)), np.empty((0, 0)))
        self._values.flags.writeable = False
        self._columns = {name: column for column, name in enumerate(names)}

    @cached_property
    def _variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in gathered(list(self), self._origin.variables)}

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        if not self._columns:
            raise KeyError(f"{name}: {self._absence}")
        if name in self._columns:
            return self._values[:, :, self._columns[name]]
        return self._array(self._variables[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        chains, length, count = self._values.shape
        return f"<{chains} chains of {length} draws of {count} quantities>" if self else f"<{self._absence}>"

    def _array(self, variable: Variable) -> NDArray[np.float64]:
        flat = self._values.take([self._columns[name] for name in variable.elements], axis=2)
        return flat.reshape(*flat.shape[:2], *map(len, variable.labels))

    def _to_arviz(self) -> Any:  # noqa: ANN401
        if not self:
            raise ValueError(self._absence)
        require("arviz", "to_arviz")
        import arviz

        groups: dict[str, dict[str, NDArray[Any]]] = {"sample_stats": {"lp": self._log_density}}
        dims: dict[str, list[str]] = {}
        coords: dict[str, list[Any]] = {}
        for variable in self._variables.values():
            name = _allowed(variable.name)
            is_likelihood = name == _LOG_LIKELIHOOD and variable.labels and not self._origin.pointwise
            group = groups.setdefault("log_likelihood" if is_likelihood else "posterior", {})
            group[name] = self._array(variable)
            given = variable.dims or [None] * len(variable.labels)
            dims[name] = [_allowed(dim or f"{name}_dim_{axis}") for axis, dim in enumerate(given)]
            coords |= zip(dims[name], map(list, variable.labels), strict=True)
        if self._origin.pointwise is not None:
            response, rows, observed, log_likelihood, predictive = self._origin.pointwise(self._report)
            name = _allowed(response)
            while name in dims:
                name += "_"
            dims[name], coords[f"{name}_row"] = [f"{name}_row"], rows
            shape = (*self._log_density.shape, len(rows))
            groups["log_likelihood"] = {name: log_likelihood.reshape(shape)}
            groups["posterior_predictive"] = {name: predictive.reshape(shape)}
            groups["observed_data"] = {name: observed}
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, coords=coords, dims=dims)
        return arviz.from_dict(groups, coords=coords, dims=dims)


def _allowed(name: str) -> str:
    """A name that xarray takes. It reads a slash as a path, and keeps a dimension's name for its labels."""
    return f"{name}_" if name in _SAMPLE_DIMS else name.replace("/", "\N{DIVISION SLASH}")
