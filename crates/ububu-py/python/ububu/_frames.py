"""Data frames as columns of NumPy arrays. Neither pandas nor polars is imported here."""

from __future__ import annotations

import numbers
import os
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from ._native import Column, Source

    Data = pd.DataFrame | pl.DataFrame | Mapping[str, Any] | str | os.PathLike[str]

# As in a file, a whole number this long may be an identifier, which a float would merge with its neighbours.
_IDENTIFIER = 10**15
_NUMBERS = (numbers.Real, np.bool_, Decimal)


def source(data: Data, name: str) -> Source:
    """The path of a table, or its named columns."""
    if isinstance(data, (str, os.PathLike)):
        return os.fspath(data)
    frame: Any = data
    if _is(data, "polars", "DataFrame"):
        columns = [(series.name, series) for series in frame.get_columns()]
    elif _is(data, "pandas", "DataFrame") or isinstance(data, Mapping):
        columns = frame.items()
    else:
        raise TypeError(
            f"{name} must be a pandas or polars DataFrame, a dict of columns or a path, "
            f"but it is a {type(data).__name__}"
        )
    return [(str(label), _column(str(label), values)) for label, values in columns]


def _is(value: object, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and any(isinstance(value, getattr(module, kind)) for kind in kinds)


def _column(name: str, values: Any) -> Column:  # noqa: ANN401
    if _is(values, "polars", "Series"):
        return _from_polars(values)
    if _is(values, "pandas", "Series", "Index", "Categorical") or _is(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        return _from_pandas(sys.modules["pandas"].Series(values, copy=False))
    if isinstance(values, (str, bytes, Mapping, set)) or not np.iterable(values):
        raise TypeError(f"column {name!r} must be an array or a list, but it is a {type(values).__name__}")
    if not hasattr(values, "__array__"):
        return _from_objects(list(values))
    array = np.asanyarray(values)
    if array.ndim != 1:
        return len(array), f"it must have one dimension, but its shape is {array.shape}"
    if array.dtype.kind in "biuf":
        floats = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
        if array.dtype.kind == "b":
            return _logical(floats)
        if array.dtype.kind == "f" or not _has_identifiers(floats):
            return np.require(floats, requirements="A")
    if array.dtype.kind in "iuOUT":
        return _from_objects(array.tolist())
    return _unusable(len(array), array.dtype)


def _from_pandas(series: pd.Series[Any]) -> Column:
    dtype: Any = series.dtype
    if dtype.name.startswith("dictionary") and dtype.pyarrow_dtype.ordered:
        return _from_pandas(sys.modules["pyarrow"].array(series).to_pandas())
    if dtype.name == "category":
        return _coded(series.cat.categories.tolist(), series.cat.codes.to_numpy(), "ordered")
    if dtype.kind in "biuf":
        floats = series.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind == "b":
            return _logical(floats)
        if dtype.kind == "f" or not _has_identifiers(floats):
            return np.require(floats, requirements="A")
    elif dtype.kind not in "OU":
        return _unusable(len(series), dtype)
    try:
        codes, distinct = series.factorize()
    except (TypeError, NotImplementedError):
        return _unusable(len(series), "lists or other containers")
    return _coded(distinct.tolist(), codes, "labels" if dtype.name.startswith("dictionary") else "text")


def _from_polars(series: pl.Series) -> Column:
    polars = sys.modules["polars"]
    dtype: Any = series.dtype
    if dtype == polars.Enum:
        codes = series.to_physical().cast(polars.Int64).fill_null(-1)
        return _coded(dtype.categories.to_list(), codes.to_numpy(), "ordered")
    if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
        floats = series.cast(polars.Float64).to_numpy()
        if dtype == polars.Boolean:
            return _logical(floats)
        if not (dtype.is_integer() and _has_identifiers(floats)):
            return floats
    elif dtype not in (polars.Categorical, polars.String):
        return _unusable(len(series), dtype)
    text = series.cast(polars.String)
    distinct = text.drop_nulls().unique()
    codes = text.cast(polars.Enum(distinct)).to_physical().cast(polars.Int64).fill_null(-1)
    return _coded(distinct.to_list(), codes.to_numpy(), "labels" if dtype == polars.Categorical else "text")


def _from_objects(values: list[Any]) -> Column:
    if set(map(type, values)) <= {float, np.float64, type(None)}:
        return np.array(values, np.float64)
    known: dict[Any, int] = {}
    try:
        codes = [known.setdefault(value, len(known)) for value in values]
    except TypeError:
        return _unusable(len(values), "lists or other containers")
    return _coded(list(known), np.array(codes, np.int64), "text")


def _logical(floats: NDArray[np.float64]) -> Column:
    return np.where(np.isnan(floats), -1, floats).astype(np.int8)


def _coded(distinct: list[Any], codes: NDArray[Any], meaning: Literal["text", "labels", "ordered"]) -> Column:
    """The column whose rows index `distinct`, with -1 for a missing value."""
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    distinct = [None if value is absent else value for value in distinct]
    if meaning == "text":
        kinds = set(map(type, distinct)) - {type(None)}
        if odd := [kind for kind in kinds if not issubclass(kind, (str, *_NUMBERS))]:
            return _unusable(len(codes), odd[0].__name__)
        if not any(issubclass(kind, str) for kind in kinds) and not any(
            isinstance(value, numbers.Integral) and abs(int(value)) >= _IDENTIFIER for value in distinct
        ):
            values = np.array([*distinct, None], np.float64)
            present = [
                value for value, missing in zip(distinct, np.isnan(values), strict=False) if not missing
            ]
            is_logical = present and all(isinstance(value, (bool, np.bool_)) for value in present)
            return _logical(values[codes]) if is_logical else values[codes]
    return list(map(_label, distinct)), codes.astype(np.int64), meaning


def _label(value: object) -> str:
    if value is None or (isinstance(value, (float, np.floating)) and np.isnan(value)):
        return ""
    if isinstance(value, (bool, float)):
        return str(float(value)).removesuffix(".0")
    # A lone surrogate has no UTF-8 form.
    return str(value).encode(errors="backslashreplace").decode()


def _has_identifiers(floats: NDArray[np.float64]) -> bool:
    return bool((np.abs(floats) >= _IDENTIFIER).any())


def _unusable(rows: int, kind: object) -> Column:
    return rows, f"it holds {kind}; convert it to numbers, strings or categories"
