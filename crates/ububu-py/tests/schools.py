"""Rubin's eight schools, centred, with its posterior by quadrature."""

import numpy as np

import ububu

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
# The sds of the normal prior on `mu`, and of the half-normal one on `tau`.
MU_SD, TAU_SD = 5.0, 10.0
THRESHOLD = 5.0


def exact(has_jacobian: bool = True) -> dict[str, float]:
    """Posterior means and the log evidence. Given `tau`, all else is Gaussian."""
    step = 0.002
    tau = np.arange(step / 2, 80, step)
    variances = ERRORS**2 + tau[:, None] ** 2
    precision = (1 / variances).sum(axis=1) + MU_SD**-2
    mu = (EFFECTS / variances).sum(axis=1) / precision
    squares = (EFFECTS**2 / variances).sum(axis=1) - precision * mu**2
    log_determinant = np.log(2 * np.pi * variances).sum(axis=1) + np.log(precision * MU_SD**2)
    prior = np.sqrt(2 / np.pi) / TAU_SD * np.exp(-((tau / TAU_SD) ** 2) / 2)
    mass = step * prior * np.exp(-(squares + log_determinant) / 2) / (1 if has_jacobian else tau)
    first = (tau**2 * EFFECTS[0] + ERRORS[0] ** 2 * mu) / variances[:, 0]
    values = {"mu": mu, "tau": tau, "first": first, "is_wide": tau > THRESHOLD, "variance": tau**2}
    means = {name: float(np.average(value, weights=mass)) for name, value in values.items()}
    return means | {"log_evidence": float(np.log(mass.sum()))}


def assert_right(result: ububu.Result, first: str) -> None:
    """`first` names the first school's effect."""
    assert result.status == "ok"
    right, wrong = exact(), exact(has_jacobian=False)
    for name in ("mu", "tau", "first", "variance", "is_wide"):
        quantity = result[first if name == "first" else name]
        assert abs(quantity.mean - right[name]) < 4 * quantity.se < 0.05 * quantity.sd, name
    assert abs(result["tau"].mean - wrong["tau"]) > 10 * result["tau"].se
    assert abs(result.log_evidence - right["log_evidence"]) < 4 * result.log_evidence_se < 0.1
    assert result["is_wide"].is_probability
