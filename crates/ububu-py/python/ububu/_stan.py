"""A dict as data in Stan's JSON format."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def stan_values(keyword: str, values: object) -> dict[str, Any]:
    """The job's field for `data=` or `init=`."""
    if isinstance(values, Mapping):
        return {f"{keyword}_json": stan_json(values)}
    if values is None or isinstance(values, (str, os.PathLike)):
        return {keyword: values}
    raise TypeError(f"{keyword} must be a dict or a path, but it is a {type(values).__name__}")


def stan_json(data: Mapping[str, Any]) -> str:
    """Stan reads `NaN` and `Infinity` as Python writes them."""
    return json.dumps({name: _plain(name, value) for name, value in data.items()})


def _plain(name: str, value: object) -> object:
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, bool) else value
    if isinstance(value, Mapping):
        return {str(place): _plain(name, part) for place, part in value.items()}
    if isinstance(value, complex):
        return [value.real, value.imag]
    if hasattr(value, "__array__"):
        array = np.asanyarray(value)
        if array.dtype.kind in "iuf" and not np.ma.is_masked(array):
            return array.tolist()
        if array.dtype.kind in "biufcO":
            return _plain(name, array.tolist())
    elif isinstance(value, Iterable) and not isinstance(value, (str, bytes, set)):
        return [_plain(name, part) for part in value]
    raise TypeError(f"Stan's values must be numbers, but {name!r} holds {value!r:.80}")
