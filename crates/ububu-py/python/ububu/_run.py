"""Runs a job here, or as shards on an executor."""

from __future__ import annotations

import numbers
import operator
import os
import secrets
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._options import encoded, listed
from ._progress import Bar
from ._result import Result, UnreliableWarning

if TYPE_CHECKING:
    from ._draws import Origin
    from ._native import Keywords, Outcome, Show

    Job = Callable[[Keywords, Show], Outcome]
    """A model that waits for its options. It pickles if the user's function does."""

# It does not depend on the machine, so that a seed is enough to repeat a run.
_SHARDS = 8
_MOST_SHARDS = 100_000
_FORMATS = ("json", "csv", "html")


def run(
    job: Job, options: dict[str, Any], inputs: Iterable[object] = (), origin: Origin | None = None
) -> Result:
    """Run a job with options that are known and set. No path among its `inputs` may be overwritten."""
    executor, shards = options.pop("executor", None), options.pop("shards", None)
    bar = Bar(options.pop("progress", True))
    _refuse_clashes(options, inputs)
    files = {kind: options.pop(kind) for kind in _FORMATS if kind in options}
    options["estimates"] = listed("estimate", options.pop("estimate", None))
    options["only"] = listed("only", options.pop("only", None))
    options |= _draw_options(options.pop("draws", False))
    if executor is None and shards is not None:
        raise TypeError("shards= needs executor=; to run one part here, use shard=")
    keywords = encoded(options)
    _native.validate(keywords)
    files = {kind: _native.destination(path, keywords) for kind, path in files.items()}
    with closing(bar):
        if executor is None:
            report, error = job(keywords, bar)
        else:
            report, error = _on_executor(job, keywords, executor, shards, bar), None
    if report is not None and (error is None or isinstance(error, (KeyboardInterrupt, SystemExit))):
        # Whatever goes wrong from here on, the error carries the result.
        failures = _write(report, files)
        if error is not None:
            for cause in filter(None, [report.unsaved(), *map(str, failures)]):
                warnings.warn(cause, RuntimeWarning, stacklevel=3)
        error = error or next(iter(failures), None)
        if error is not None:
            vars(error)["result"] = Result(report, origin)
    if error is not None:
        raise error
    assert report is not None
    return announced(report, origin, stacklevel=4)


def _draw_options(draws: object) -> dict[str, Any]:
    if isinstance(draws, (bool, np.bool_)):
        return {"keep_draws": draws}
    if not isinstance(draws, numbers.Integral):
        raise TypeError(f"draws must be a whole number or True, but it is {draws!r:.200}")
    if int(draws) < 1:
        raise ValueError(f"draws must be positive, but it is {draws}")
    return {"keep_draws": True, "draw_count": draws}


def _write(report: _native.Report, files: Mapping[str, str | os.PathLike[str]]) -> list[OSError]:
    """Write every file that can be written."""
    failures = []
    for kind, path in files.items():
        try:
            _native.write(path, getattr(report, f"to_{kind}")())
        except OSError as failure:
            failures.append(failure)
    return failures


def _refuse_clashes(options: dict[str, Any], inputs: Iterable[object]) -> None:
    read = [*inputs, options.get("use_plan")]
    roles = {os.path.realpath(path): "an input" for path in read if isinstance(path, (str, os.PathLike))}
    for name in filter(options.__contains__, (*_FORMATS, "checkpoint", "save_plan")):
        if not isinstance(path := options[name], (str, os.PathLike)) or path == "-":
            raise TypeError(f"{name} must be the path of a file, but it is {path!r:.200}")
        if name in _FORMATS and "{shard}" in str(path) and "shard" not in options:
            raise ValueError(f"{name}= names one file for the whole job, so {path} cannot hold {{shard}}")
        if (role := roles.setdefault(os.path.realpath(path), f"{name}=")) != f"{name}=":
            raise ValueError(f"{name}= cannot write {path}, which is also {role}")


def announced(report: _native.Report, origin: Origin | None = None, stacklevel: int = 3) -> Result:
    """The result, with a warning at the user's call if it cannot be trusted."""
    result = Result(report, origin)
    if cause := report.unsaved():
        warnings.warn(cause, RuntimeWarning, stacklevel=stacklevel)
    if verdict := result._verdict() or result._shortfall():
        warnings.warn(verdict, UnreliableWarning, stacklevel=stacklevel)
    return result


@dataclass
class _Shard:
    """A task for an executor. In this process it can be stopped, which a future that has begun cannot."""

    job: Job
    keywords: Keywords
    stop: threading.Event = field(default_factory=threading.Event)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, (self.job, self.keywords)

    def __call__(self, shard: str) -> tuple[Result, str | None]:
        report, error = self.job(self.keywords | encoded({"shard": shard}), self._watch)
        if error is not None:
            raise error
        assert report is not None
        return Result(report), report.unsaved()

    def _watch(self, _phase: str, _share: float | None) -> None:
        if self.stop.is_set():
            raise CancelledError


def _on_executor(
    job: Job, keywords: Keywords, executor: Executor, shards: int | None, bar: Bar
) -> _native.Report:
    if not isinstance(executor, Executor):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor, but it is a {type(executor).__name__}; "
            "for Dask, pass client.get_executor()"
        )
    count = _SHARDS if shards is None else operator.index(shards)
    if not 1 <= count <= _MOST_SHARDS:
        raise ValueError(f"shards must be from 1 to {_MOST_SHARDS}, but it is {count}")
    if "shard" in keywords:
        raise TypeError("executor= runs every shard, so it takes shards= and not shard=")
    if "checkpoint" in keywords and not ("seed" in keywords and "{shard}" in keywords["checkpoint"]):
        raise ValueError("with executor=, a checkpoint needs a seed, and {shard} in its path")
    # Below 2⁵³ a seed survives readers of JSON that hold every number as a float.
    task = _Shard(job, encoded({"seed": secrets.randbits(53)}) | keywords)
    futures: list[Future[tuple[Result, str | None]]] = []
    try:
        futures.extend(executor.submit(task, f"{index}/{count}") for index in range(count))
        pending = set(futures)
        while pending:
            bar(f"{count} shards", 1 - len(pending) / count)
            done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
    finally:
        task.stop.set()
        for future in futures:
            future.cancel()
    parts, unsaved = zip(*(future.result() for future in futures), strict=True)
    for cause in dict.fromkeys(filter(None, unsaved)):
        warnings.warn(cause, RuntimeWarning, stacklevel=4)
    return _native.Report.merge([part._report for part in parts])
