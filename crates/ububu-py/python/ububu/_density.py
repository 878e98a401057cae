"""A log density in the form that the engine takes, and the job that runs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _callbacks, _native
from ._callbacks import Compiled

if TYPE_CHECKING:
    from ._native import Keywords, Outcome, Show
    from ._run import Job


class Function(NamedTuple):
    """A function from a point to a number and a vector, and how to call it."""

    body: Compiled | Callable[..., Any]
    kind: Literal["pointwise", "batched", "padded", "compiled"]

    def on_any_thread(self) -> Function:
        """The same, with the settings that the engine's own threads would lack."""
        if isinstance(self.body, Compiled):
            return self
        return Function(_callbacks.numerics()(self.body), self.kind)


@dataclass(frozen=True)
class Reported:
    """Quantities to report in place of the coordinates."""

    function: Function
    """Its vector holds the quantities, and its number is ignored."""
    names: list[str]
    may_jump: list[bool]
    is_indicator: list[bool]


@dataclass(frozen=True)
class Density:
    """A log density with its gradient."""

    function: Function
    initial_point: list[float]
    names: list[str] | None
    reported: Reported | None = None


def called(body: Compiled | Callable[..., Any], batched: bool) -> Function:
    """How to call a function that the user wrote."""
    if isinstance(body, Compiled):
        return Function(body, "compiled")
    return Function(body, ("padded" if _callbacks.uses_jax() else "batched") if batched else "pointwise")


def job(density: Density, settings: dict[str, Any]) -> Job:
    """The job that estimates a density. It may set the default number of threads."""
    # Threads that must take turns at the interpreter lock are slower than one that keeps it.
    is_alone = _callbacks.needs_interpreter(density.function.body) and settings.setdefault("threads", 1) == 1
    return partial(_estimate, density, is_alone)


def _estimate(density: Density, is_alone: bool, options: Keywords, show: Show) -> Outcome:
    if not is_alone:
        reported = density.reported
        if reported is not None:
            reported = replace(reported, function=reported.function.on_any_thread())
        density = replace(density, function=density.function.on_any_thread(), reported=reported)
    with _callbacks.numerics(), _callbacks.catching():
        return _native.estimate(density, is_alone, options, show)
