"""Arrays, and the names that their elements have in a result."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_ELEMENT = re.compile(r"([^\[\]]+)\[([^\[\]]*)\]")
_INDICES = re.compile(r"(0|[1-9][0-9]{0,17})(,(0|[1-9][0-9]{0,17}))*")


@dataclass(frozen=True)
class Variable:
    """An array, whose elements are listed in row-major order."""

    name: str
    labels: Sequence[Sequence[Any]] = ()
    """Those of each axis."""
    dims: Sequence[str | None] = ()
    """The axes' names, if the model has any."""
    may_jump: bool = False
    is_indicator: bool = False

    @property
    def elements(self) -> list[str]:
        """The name of each element, such as `M[0,1]` or `effect[north]`."""
        if not self.labels:
            return [self.name]
        return [f"{self.name}[{','.join(map(str, index))}]" for index in itertools.product(*self.labels)]


def gathered(names: Sequence[str], known: Sequence[Variable] = ()) -> list[Variable]:
    """The `known` variables, and then those that the other names spell."""
    covered = {name for variable in known for name in variable.elements}
    taken = {*names, *(variable.name for variable in known)}
    groups: dict[str, list[str]] = {}
    for name in itertools.filterfalse(covered.__contains__, names):
        if (match := _ELEMENT.fullmatch(name)) and match[1] not in taken:
            groups.setdefault(match[1], []).append(match[2])
        else:
            groups[name] = []
    return [*known, *(Variable(name, _axes(labels) if labels else ()) for name, labels in groups.items())]


def _axes(labels: list[str]) -> list[list[Any]]:
    """An axis for each index, if these are all the indices of an array. Otherwise one axis with these labels."""
    if all(map(_INDICES.fullmatch, labels)) and len({label.count(",") for label in labels}) == 1:
        indices = zip(*(map(int, label.split(",")) for label in labels), strict=True)
        axes = [list(dict.fromkeys(axis)) for axis in indices]
        if math.prod(map(len, axes)) == len(labels):
            return axes
    return [labels]
