"""Logarithms of independent Gamma(3) variables, whose moments are known."""

import ctypes
import math

import numpy as np

import ububu

MEAN = 1.5 - np.euler_gamma
SD = math.sqrt(math.pi**2 / 6 - 1.25)
INIT = np.zeros(3)

DOUBLES = ctypes.POINTER(ctypes.c_double)
PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_size_t, DOUBLES, DOUBLES, ctypes.c_void_p)


def log_gamma(x: np.ndarray) -> tuple:
    """For one point or for a block."""
    rate = np.exp(x)
    return (3 * x - rate).sum(axis=-1), 3 - rate


def two_modes(x: np.ndarray) -> tuple:
    """Modes at ±6, between which chains can only jump."""
    return np.logaddexp(-((x[0] - 6) ** 2) / 2, -((x[0] + 6) ** 2) / 2), 6 * np.tanh(6 * x) - x


def divide_by_zero(_x: np.ndarray) -> float:
    return 1 / 0


def assert_right(result: ububu.Result, mean: float = MEAN, sd: float = SD) -> None:
    assert result.status == "ok"
    assert len(result) == len(INIT)
    for quantity in result.values():
        assert quantity.se < 0.05 * sd
        assert abs(quantity.mean - mean) < 4 * quantity.se
        assert abs(quantity.sd - sd) < 4 * quantity.sd_se
