"""The race's posteriors in JAX, written as a careful user would, and checked against ububu's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, log_ndtr
from scipy.optimize import root

Json = dict[str, Any]
Data = dict[str, Any]


@dataclass
class Model:
    """A density on unconstrained coordinates. Both functions take the data, in the precision to work in."""

    data: Data
    log_density: Callable[[Data, Array], Array]
    report: Callable[[Data, Array], Array]
    has_laplace: bool


def load(problem: Json, folder: Path) -> Model:
    """The model of a problem that the Rust half described."""
    if problem["name"] == "eight_schools":
        return eight_schools(problem["model"])
    if problem["name"] == "garch":
        return garch(problem["model"])
    values = np.fromfile(folder / f"{problem['name']}.f64", "<f8").reshape(-1, problem["model"]["rows"])
    return regression(problem["model"], dict(zip(problem["model"]["columns"], values, strict=True)))


def eight_schools(given: Json) -> Model:
    """Non-centred, as in ububu's catalogue."""

    def report(_: Data, x: Array) -> Array:
        return jnp.concatenate([x[8] + jnp.exp(x[9]) * x[:8], x[8:9], jnp.exp(x[9:])])

    def log_density(data: Data, x: Array) -> Array:
        misfit = (data["y"] - x[8] - jnp.exp(x[9]) * x[:8]) / data["sigma"]
        priors = x[9] - jnp.log1p(jnp.exp(2 * x[9]) / 25) - x[8] ** 2 / 50
        return priors - 0.5 * jnp.sum(misfit**2 + x[:8] ** 2)

    return Model({name: np.array(given[name], float) for name in ("y", "sigma")}, log_density, report, False)


def garch(given: Json) -> Model:
    """GARCH(1, 1) with Stan's transforms."""

    def report(_: Data, x: Array) -> Array:
        alpha1 = jax.nn.sigmoid(x[2])
        return jnp.stack([x[0], jnp.exp(x[1]), alpha1, (1 - alpha1) * jax.nn.sigmoid(x[3])])

    def log_density(data: Data, x: Array) -> Array:
        mu, alpha0, alpha1, beta1 = report(data, x)
        squares = (data["y"] - mu) ** 2
        first = jnp.asarray(given["sigma1"] ** 2, x.dtype)
        _, variances = jax.lax.scan(
            lambda last, push: (push + beta1 * last, last), first, alpha0 + alpha1 * squares
        )
        jacobian = x[1] + x[2] - 3 * jax.nn.softplus(x[2]) + x[3] - 2 * jax.nn.softplus(x[3])
        return jacobian - 0.5 * jnp.sum(squares / variances + jnp.log(variances))

    return Model({"y": np.array(given["y"], float)}, log_density, report, False)


def log_likelihood(family: str, link: str, data: Data, eta: Array, log_scale: Array) -> Array:
    """`eta` has a row for each linear predictor. `log_scale` is that of sigma or of the shape."""
    y = data["y"]
    if family == "categorical":
        top = jax.lax.stop_gradient(jnp.maximum(eta.max(axis=0), 0))
        return jnp.sum(y * eta) - jnp.sum(top + jnp.log(jnp.exp(-top) + jnp.exp(eta - top).sum(axis=0)))
    eta = eta[0]
    if link == "probit":
        return jnp.sum(log_ndtr((2 * y - 1) * eta))
    if family == "gaussian":
        return -0.5 * jnp.sum((y - eta) ** 2) * jnp.exp(-2 * log_scale) - len(y) * log_scale
    if family == "poisson":
        return jnp.sum(y * eta - jnp.exp(eta))
    if family == "negative-binomial":
        shape, odds = jnp.exp(log_scale), eta - log_scale
        constant = data["repeats"] @ (gammaln(data["counts"] + shape) - gammaln(shape))
        return constant + jnp.sum(y * odds - (y + shape) * softplus(odds))
    return jnp.sum(y * eta - data.get("trials", 1) * softplus(eta))


def softplus(x: Array) -> Array:
    """Faster than JAX's own, whose care for overflow these posteriors do not need."""
    return jnp.log(1 + jnp.exp(x))


def design_column(name: str, columns: Data) -> np.ndarray:
    """The column of a coefficient, which is a column of the table or one level of it."""
    level = re.fullmatch(r"(.*)\[(.*)\]", name)
    return np.asarray(columns[level[1]] == float(level[2]) if level else columns[name], float)


def regression(given: Json, columns: Data) -> Model:
    """Coordinates: the coefficients of standardised columns, the scales' logs, and the varying effects."""
    family, formula, priors = (
        given["specification"]["family"],
        given["specification"]["formula"],
        given["priors"],
    )
    normal = [prior for prior in priors if prior["distribution"] == "normal"]
    rates = [prior["rate"] for prior in priors if prior["distribution"] == "exponential"]
    classes = sum(prior["name"].endswith("Intercept") for prior in normal)
    names = [prior["name"].split(":")[-1] for prior in normal[1 : len(normal) // classes]]
    design = np.array([design_column(name, columns) for name in names])
    means, sds = design.mean(axis=1), design.std(axis=1)
    y = columns["y" if "y" in columns else formula.split()[0]]
    data = {
        "design": np.vstack([np.ones_like(y), (design - means[:, None]) / sds[:, None]]),
        "y": np.array([y == label for label in np.unique(y)[1:]], float) if classes > 1 else y,
        "means": means,
        "units": np.append(1, 1 / sds),
        "prior_means": np.array([prior["mean"] for prior in normal]),
        "prior_sds": np.array([prior["sd"] for prior in normal]),
        "rates": np.array(rates),
    }
    if family == "binomial":
        data["trials"] = y + columns["failures"]
    if family == "negative-binomial":
        data["counts"], data["repeats"] = np.array(np.unique(y, return_counts=True), float)
    has_slopes, has_groups = "x1 | g" in formula, "| g" in formula
    if has_groups:
        data |= {"group": columns["g"].astype(np.int32), "x1": columns["x1"]}
    scales, effects = slice(len(normal), len(normal) + len(rates)), slice(len(priors), None)

    def coefficients(data: Data, x: Array, is_centred: bool) -> Array:
        beta = x[: len(normal)].reshape(classes, -1) * data["units"]
        return (beta if is_centred else beta.at[:, 0].add(-beta[:, 1:] @ data["means"])).ravel()

    def varying(x: Array) -> Array:
        """Intercepts alone are well identified, so they are centred. With slopes, both are non-centred."""
        if not has_slopes:
            return x[None, effects]
        (first, second), angle = x[effects].reshape(2, -1), x[scales.stop]
        mixed = jnp.stack([first, jnp.tanh(angle) * first + second / jnp.cosh(angle)])
        return jnp.exp(x[scales])[:, None] * mixed

    def report(data: Data, x: Array) -> Array:
        correlations = jnp.tanh(x[scales.stop : effects.start])
        return jnp.concatenate(
            [coefficients(data, x, False), jnp.exp(x[scales]), correlations, varying(x).ravel()]
        )

    def log_density(data: Data, x: Array) -> Array:
        gaps = (coefficients(data, x, normal[0]["centred"]) - data["prior_means"]) / data["prior_sds"]
        total = jnp.sum(x[scales] - data["rates"] * jnp.exp(x[scales])) - 0.5 * jnp.sum(gaps**2)
        eta = x[: len(normal)].reshape(classes, -1) @ data["design"]
        if has_slopes:
            intercepts, slopes = varying(x)
            eta += intercepts[data["group"]] + slopes[data["group"]] * data["x1"]
            total -= 0.5 * jnp.sum(x[effects] ** 2) + 2 * jnp.log(jnp.cosh(x[scales.stop]))
        elif has_groups:
            eta += x[effects][data["group"]]
            log_sd = x[scales.stop - 1]
            total -= jnp.sum(0.5 * (x[effects] * jnp.exp(-log_sd)) ** 2 + log_sd)
        return total + log_likelihood(family, given["link"], data, eta, x[scales][:1].sum())

    return Model(data, log_density, report, not has_groups)


def locate(model: Model, parameters: list[list[float]]) -> list[tuple[np.ndarray, float]]:
    """For each set of reported parameters, its coordinates and the log determinant of the map there."""
    both = jax.jit(lambda data, x: (model.report(data, x), jax.jacfwd(model.report, 1)(data, x)))
    data = jax.device_put(model.data)

    def solve(wanted: list[float]) -> tuple[np.ndarray, float]:
        def gap(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, jacobian = both(data, x)
            return np.asarray(values) - wanted, np.asarray(jacobian)

        point = root(gap, np.zeros(len(wanted)), jac=True, method="lm", tol=1e-14).x
        return point, np.linalg.slogdet(gap(point)[1])[1]

    return [solve(wanted) for wanted in parameters]


def checked_centre(model: Model, problem: Json) -> np.ndarray:
    """Refuse a model whose density is not ububu's up to a constant. Give the coordinates of the posterior means."""
    means = [quantity["mean"] for quantity in problem["reference"]]
    *places, (centre, _) = locate(model, [probe["parameters"] for probe in problem["probes"]] + [means])
    theirs = np.array([jax.jit(model.log_density)(model.data, point) - volume for point, volume in places])
    ours = np.array([probe["log_density"] for probe in problem["probes"]])
    if not np.ptp(theirs - ours) < 1e-6 + 1e-10 * np.abs(ours).max():
        raise ValueError(f"the log densities differ by {theirs - ours}, which is not a constant")
    return centre
