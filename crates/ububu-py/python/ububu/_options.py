"""The keyword arguments that every estimating call takes."""

from __future__ import annotations

import difflib
import json
import numbers
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from datetime import timedelta
from typing import Any, TypedDict

import numpy as np

Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The command line's options, and three that it lacks. `None` leaves the default."""

    precision: float | None
    """The largest standard error wanted, in posterior sds. The default is 0.01."""
    replicas: int | None
    """A fixed budget instead."""
    time: str | float | timedelta | None
    """A time budget instead, such as `"10m"`, or a number of seconds."""
    method: str | None
    """The estimator. The default is `"auto"`."""
    estimate: str | Iterable[str] | None
    """Further quantities, such as `"odds = exp(age)"`."""
    only: str | Iterable[str] | None
    """The only quantities or arrays to estimate, such as `"beta"` or `"M[2,1]"`. The draws still hold all."""
    draws: int | bool | None
    """The number of posterior draws to keep, over all chains. `True` is 4,000."""
    evidence: bool | None
    """Whether to estimate the log marginal likelihood."""
    confidence: float | None
    """The confidence of the Monte Carlo intervals. The default is 0.95."""
    interval: float | None
    """The mass of the posterior intervals. The default is 0.95."""
    seed: int | None
    """By default one is drawn, and recorded in the result."""
    threads: int | None
    """It changes no result. The default is every core, or one for an interpreted function."""
    checkpoint: Path | None
    """A file that is saved as the run goes and at Ctrl-C. The same call resumes from it."""
    checkpoint_every: str | float | timedelta | None
    """The time between checkpoints."""
    shard: str | tuple[int, int] | None
    """One of several independent parts, as `"0/4"` or `(0, 4)`, for `merge`. It needs a seed."""
    save_plan: Path | None
    """A file for the outcome of tuning."""
    use_plan: Path | None
    """Such a file, which replaces tuning."""
    json: Path | None
    """A file for the result, which `load` reads."""
    csv: Path | None
    """A file for the table."""
    html: Path | None
    """A file for the report."""
    executor: Executor | None
    """Runs the job as shards, which are then merged."""
    shards: int | None
    """The number of those shards. The default is 8."""
    progress: bool | None
    """`False` hides the progress bar."""


def checked(call: str, options: Mapping[str, object], own: Iterable[str]) -> dict[str, Any]:
    """The options that are set. `own` names the call's other arguments, for a suggestion."""
    for name in options.keys() - Options.__annotations__:
        nearest = difflib.get_close_matches(name, [*Options.__annotations__, *own], n=1)
        advice = f"; did you mean {nearest[0]!r}?" if nearest else ""
        raise TypeError(f"{call}() got an unexpected keyword argument {name!r}{advice}")
    return {name: value for name, value in options.items() if value is not None}


def encoded(fields: Mapping[str, object]) -> dict[str, str]:
    """Each field that is set, as JSON in the form that the engine reads."""
    texts = {}
    for name, value in fields.items():
        if value is None:
            continue
        if name in ("time", "checkpoint_every"):
            value = _duration(name, value)
        elif name == "shard" and isinstance(value, tuple):
            value = "/".join(map(str, value))
        try:
            texts[name] = json.dumps(value, default=_plain)
        except TypeError:
            raise TypeError(f"{name} cannot be a {type(value).__name__}") from None
    return texts


def listed(name: str, texts: str | Iterable[str] | None) -> list[str]:
    """The values of an option that the command line lets you repeat."""
    if texts is None:
        return []
    if isinstance(texts, str):
        return [texts]
    if not isinstance(texts, Mapping) and isinstance(texts, Iterable):
        texts = list(texts)
        if all(isinstance(text, str) for text in texts):
            return texts
    raise TypeError(f"{name} must be a string or a list of strings, but it is {texts!r:.200}")


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError


def _duration(name: str, value: object) -> object:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, numbers.Real):
        return value
    if not 0 < float(value) < 1e12:
        raise ValueError(f"{name} must be a positive number of seconds, but it is {value}")
    return f"{round(float(value) * 1e6)}us"
