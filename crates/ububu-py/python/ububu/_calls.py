"""The package's functions."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _callbacks, _frames, _native
from ._callbacks import Compiled
from ._density import Density, called, job
from ._draws import Origin
from ._extras import require
from ._options import Options, Path, checked, encoded, listed
from ._result import Result
from ._run import announced, run
from ._stan import stan_values

if TYPE_CHECKING:
    import pymc as pm
    from typing_extensions import Unpack

    from ._frames import Data
    from ._native import Source


def fit(
    formula: str,
    data: Data,
    *,
    family: str = "gaussian",
    link: str | None = None,
    weights: str | None = None,
    where: str | None = None,
    prior: str | Iterable[str] | None = None,
    prior_sd: float | None = None,
    predict: Data | None = None,
    new_levels: Literal["sample", "zero"] | None = None,
    average: bool = False,
    average_by: str | None = None,
    average_weights: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    missing: str | Iterable[str] | None = None,
    labels: Literal["exact", "ignore-case"] | None = None,
    legacy_rules: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Fit a Bayesian regression.

    Args:
        formula: The model in R's notation, such as `"y ~ x + log(z) + (1 | g)"`.
        data: A pandas or polars DataFrame, a dict of arrays or lists, or the path of a table.
        family: `gaussian`, `student`, `gamma`, `lognormal`, `beta`, `bernoulli`, `binomial`, `ordinal`,
            `categorical`, `poisson`, `negative-binomial`, or one of the last two after `zero-inflated-`.
        link: The link, if not the family's usual one.
        weights: A column that multiplies each row's log likelihood.
        where: Keep only the rows that meet a condition, such as `"earn > 0"`.
        prior: Priors on single parameters, such as `"x ~ normal(0, 5)"`.
        prior_sd: The sd of independent normal priors on the coefficients, in place of the scaled defaults.
        predict: New rows, whose expected responses are estimated too.
        new_levels: Whether a new row's unseen group is drawn from the population, or has no effect.
        average: Report the mean of the predictions, in place of each.
        average_by: A column of `predict`, for each level of which that mean is taken.
        average_weights: A column of `predict` that weighs its rows in that mean.
        decimal: The decimal mark of a file that leaves it in doubt.
        missing: Further spellings of a missing value, such as `"#N/A"` or `"-99"`.
        labels: Take every label as it stands, or merge those that differ only in case.
        legacy_rules: Keep the priors, formulas and labels of format 1, to go on with an older checkpoint or plan.
        **options: See `Options`.
    """
    settings = checked("fit", options, fit.__annotations__)
    specification = {
        "formula": formula,
        "family": family,
        "link": link,
        "weights": weights,
        "where": where,
        "new_levels": new_levels,
        "average": average,
        "average_by": average_by,
        "average_weights": average_weights,
        "priors": listed("prior", prior),
        "prior_sd": prior_sd,
        "missing": listed("missing", missing),
        "labels": labels,
        "legacy_rules": legacy_rules,
    }
    table = _frames.source(data, "data")
    new_rows = None if predict is None else _frames.source(predict, "predict")
    if decimal is not None and not (isinstance(table, str) or isinstance(new_rows, str)):
        raise TypeError("decimal= is for a table in a file")
    model = encoded(specification)
    pointwise = None
    if "draws" in settings:
        pointwise = partial(_native.pointwise, _kept(table), new_rows and _kept(new_rows), decimal, model)
    work = partial(_native.fit, table, new_rows, decimal, model)
    return run(work, settings, inputs=[table, new_rows], origin=Origin(pointwise=pointwise))


def _kept(rows: Source) -> Source:
    """A table that a later change to the user's frame or working folder leaves alone."""
    return os.path.abspath(rows) if isinstance(rows, str) else deepcopy(rows)


def estimate(
    log_density: Callable[[NDArray[np.float64]], tuple[Any, Any]] | Compiled,
    init: ArrayLike,
    *,
    batched: bool = False,
    names: Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Estimate the means, sds and quantiles of a distribution.

    Args:
        log_density: A function from a point to its log density, up to a constant, and that function's gradient.
            A log density of -inf or NaN means zero density. It may instead be a Numba `cfunc`, a ctypes function
            or a `Compiled`, which run on all cores.
        init: A point where the density is finite. Its length is the dimension, d.
        batched: Whether the function takes n points as an n × d array, and returns n values and n × d gradients.
        names: One for each coordinate. The default is `x[1]`, `x[2]`, ….
        **options: See `Options`.
    """
    settings = checked("estimate", options, estimate.__annotations__)
    function = _callbacks.recognised(log_density)
    if batched and isinstance(function, Compiled):
        raise TypeError("a compiled function takes one point, so it cannot be batched")
    point = np.atleast_1d(np.asarray(init, np.float64))
    if point.ndim != 1 or not point.size:
        raise ValueError(f"init must be one point, but it has shape {point.shape}")
    labels = None if names is None else listed("names", names)
    return run(job(Density(called(function, batched), point.tolist(), labels), settings), settings)


def pymc(
    model: pm.Model | None = None,
    *,
    init: Mapping[str, ArrayLike] | None = None,
    var_names: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Estimate the free variables and deterministics of a PyMC model. Its gradient runs on all cores.

    Args:
        model: The model, or by default that of the enclosing `with` block. It must have no discrete unknown.
        init: Initial values for some or all of the free variables, on their constrained scale.
        var_names: The only variables to report, in the table and in any draws.
        **options: See `Options`.
    """
    settings = checked("pymc", options, pymc.__annotations__)
    program = _extra("pymc").compiled(model, dict(init or {}), listed("var_names", var_names))
    return run(job(program, settings), settings, origin=Origin(program.variables))


def numpyro(
    model: Callable[..., object],
    args: tuple[Any, ...] | list[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    init: Mapping[str, ArrayLike] | None = None,
    var_names: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Estimate the latent and deterministic sites of a NumPyro model. It runs in batches, in double precision.

    Args:
        model: The model, which must have no discrete latent site.
        args: Its positional arguments.
        kwargs: Its keyword arguments.
        init: Initial values for some or all of the latent sites, on their constrained scale.
        var_names: The only sites to report, in the table and in any draws.
        **options: See `Options`.
    """
    settings = checked("numpyro", options, numpyro.__annotations__)
    if not isinstance(args, (tuple, list)):
        raise TypeError(f"args must be a tuple of the model's arguments, but it is a {type(args).__name__}")
    program = _extra("numpyro").compiled(
        model, tuple(args), dict(kwargs or {}), dict(init or {}), listed("var_names", var_names)
    )
    return run(job(program, settings), settings, origin=Origin(program.variables))


def _extra(name: str) -> ModuleType:
    """The module that works with an optional package."""
    require(name, f"ububu.{name}")
    return importlib.import_module(f"._{name}", __package__)


def stan(
    program: Path,
    data: Mapping[str, Any] | Path | None = None,
    *,
    init: Mapping[str, Any] | Path | None = None,
    generated: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Estimate the parameters and transformed parameters of a Stan program.

    Args:
        program: A Stan file, which your CmdStan compiles once, or a library that BridgeStan built.
        data: A dict of numbers, lists and arrays, or the path of a file in Stan's JSON format.
        init: Initial values for some or all of the parameters, in the same forms, on their constrained scale.
        generated: Whether to estimate the generated quantities too.
        **options: See `Options`.
    """
    settings = checked("stan", options, stan.__annotations__)
    model = {"program": os.fspath(program), "generated": generated}
    model |= stan_values("data", data) | stan_values("init", init)
    return run(partial(_native.stan, encoded(model)), settings, inputs=[program, data, init])


def load(path: Path) -> Result:
    """Read a result that `json=`, `Result.to_json` or the command wrote."""
    return announced(_native.Report.open(path))


def merge(results: Iterable[Result | Path]) -> Result:
    """Combine the shards of one job, given as results or as the paths of their JSON files, in any order."""
    if isinstance(results, (Result, str, os.PathLike)):
        raise TypeError("merge takes a list of results or paths")
    results = list(results)
    parts = [part._report if isinstance(part, Result) else _native.Report.open(part) for part in results]
    origin = next((part._origin for part in results if isinstance(part, Result)), None)
    return announced(_native.Report.merge(parts), origin)
