"""Interpreted, batched and compiled log densities."""

import ctypes
import math
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numba
import numpy as np
import pytest
from numba import types
from targets import INIT, MEAN, PROTOTYPE, SD, assert_right, log_gamma

import ububu

DOUBLES = types.CPointer(types.float64)
SIGNATURE = types.float64(types.uintp, DOUBLES, DOUBLES, types.voidptr)

C_SOURCE = """
#include <math.h>
#include <stddef.h>

double log_gamma(size_t dim, const double *x, double *gradient, const double *shape) {
    double sum = 0;
    for (size_t i = 0; i < dim; i++) {
        sum += *shape * x[i] - exp(x[i]);
        gradient[i] += *shape - exp(x[i]);
    }
    return sum;
}

int PyGILState_Check(void);

double needs_no_lock(size_t dim, const double *x, double *gradient, const double *shape) {
    return PyGILState_Check() ? NAN : log_gamma(dim, x, gradient, shape);
}
"""


class Fault(Exception):
    pass


def pointer_form(dim: int, x: object, gradient: object, _data: object) -> float:
    total = 0.0
    for i in range(dim):
        total += 3 * x[i] - np.exp(x[i])
        gradient[i] = 3 - np.exp(x[i])
    return total


def failing_pointer_form(_dim: int, x: object, gradient: object, _data: object) -> float:
    gradient[0] = -x[0]
    if x[0] > 2:
        raise Fault("too far")
    return -(x[0] ** 2) / 2


@pytest.fixture(scope="module")
def library(tmp_path_factory: pytest.TempPathFactory) -> ctypes.CDLL:
    path = tmp_path_factory.mktemp("c") / "density.so"
    flags = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    words = ["cc", "-shared", "-fPIC", *flags, "-x", "c", "-", "-lm", "-o", path]
    subprocess.run(words, input=C_SOURCE, text=True, check=True)
    return ctypes.CDLL(path)


@pytest.mark.parametrize("method", ["auto", "coupled-hmc"])
def test_batching_and_threads_change_no_number(method: str) -> None:
    options = {"method": method, "seed": 1, "precision": 0.04}
    result = ububu.estimate(log_gamma, INIT, **options)
    assert_right(result)
    assert ububu.estimate(log_gamma, INIT, batched=True, **options) == result
    assert ububu.estimate(log_gamma, INIT, batched=True, threads=3, **options) == result


def test_the_check_of_the_moments_has_power() -> None:
    with pytest.raises(AssertionError):
        assert_right(ububu.estimate(lambda x: log_gamma(x + 0.05), INIT, batched=True, seed=1))


def test_a_batch_is_a_whole_block_on_the_calling_thread() -> None:
    widths, threads = [], set()

    def density(x: np.ndarray) -> tuple:
        widths.append(len(x))
        threads.add(threading.get_ident())
        return log_gamma(x)

    ububu.estimate(density, INIT, batched=True, seed=1)
    assert np.average(widths, weights=widths) > 16
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("batched", [False, True])
def test_a_function_may_keep_or_change_its_argument(batched: bool) -> None:
    kept = []

    def density(x: np.ndarray) -> tuple:
        answer = log_gamma(x)
        x[...] = len(kept)
        kept.append(x)
        return answer

    options = {"batched": batched, "seed": 1, "precision": 0.05}
    assert ububu.estimate(density, INIT, **options) == ububu.estimate(log_gamma, INIT, **options)
    assert all((x == call).all() for call, x in enumerate(kept))


@pytest.mark.parametrize("threads", [None, 2])
def test_jax_runs_in_double_precision_and_compiles_a_few_times(threads: int | None) -> None:
    traced = []
    gradient = jax.vmap(jax.value_and_grad(lambda x: jnp.sum(3 * x - jnp.exp(x)) + 1e6))

    @jax.jit
    def density(x: jax.Array) -> tuple:
        traced.append(x)
        return gradient(x)

    for method in ("ububu", "coupled-hmc"):
        options = {"method": method, "seed": 1, "precision": 0.03, "threads": threads}
        assert_right(ububu.estimate(density, INIT, batched=True, **options))
    assert {x.dtype for x in traced} == {np.dtype(float)}
    assert len({x.shape for x in traced}) <= 7
    assert jnp.zeros(1).dtype == np.float32


def test_one_coordinate_with_math_exp_which_overflows_in_tuning() -> None:
    def density(x: np.ndarray) -> tuple:
        return 3 * x[0] - math.exp(x[0]), 3 - math.exp(x[0])

    result = ububu.estimate(density, 0, names=["log_rate"], estimate="rate = exp(log_rate)", seed=1)
    assert abs(result["log_rate"].mean - MEAN) < 4 * result["log_rate"].se
    assert abs(result["rate"].mean - 3) < 4 * result["rate"].se


def test_a_gradient_in_column_order_is_read_by_row() -> None:
    def density(x: np.ndarray) -> tuple:
        values, gradients = log_gamma(x)
        return values.tolist(), np.asfortranarray(gradients)

    options = {"batched": True, "seed": 1}
    assert ububu.estimate(density, INIT, **options) == ububu.estimate(log_gamma, INIT, **options)


def test_single_precision_is_pointed_out() -> None:
    with pytest.warns(RuntimeWarning, match="float32"):
        ububu.estimate(lambda x: log_gamma(x.astype("f4")), INIT, batched=True, seed=1, precision=0.1)


def test_numba_and_ctypes_functions() -> None:
    compiled = numba.cfunc(SIGNATURE)(pointer_form)
    result = ububu.estimate(compiled, INIT, seed=1, precision=0.05)
    assert_right(result)
    for form in (compiled.ctypes, ububu.Compiled(compiled.address)):
        assert ububu.estimate(form, INIT, seed=1, precision=0.05) == result
    wrapped = ububu.estimate(PROTOTYPE(pointer_form), INIT, seed=1, precision=0.05)
    assert_right(wrapped)
    threads = [run.to_dict()["job"]["options"].get("threads") for run in (result, wrapped)]
    assert threads == [None, 1]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_c_function_gets_its_data_and_holds_no_lock(library: ctypes.CDLL, threads: int) -> None:
    function = ububu.Compiled(library.needs_no_lock, data=np.array([4.0]))
    result = ububu.estimate(function, INIT, seed=1, threads=threads)
    assert_right(result, MEAN + 1 / 3, math.sqrt(SD**2 - 1 / 9))


def test_a_c_function_matches_the_binary(library: ctypes.CDLL, command: Callable) -> None:
    # The built-in target rounds differently and promises to be smooth, so the runs agree only within their errors.
    expected = command("example", "log-gamma", "--dim", 3, "--shape", 3, "--seed", 1)["quantities"]
    result = ububu.estimate(ububu.Compiled(library.log_gamma, np.array([3.0])), INIT, seed=1)
    for other in expected:
        own = result[other["name"]]
        assert abs(own.mean - other["mean"]) < 4 * math.hypot(own.se, other["se"])


@pytest.mark.parametrize(
    "function",
    [
        numba.cfunc("float64(float64)")(lambda x: x),
        ctypes.CFUNCTYPE(ctypes.c_float, *PROTOTYPE._argtypes_)(pointer_form),
        ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, *PROTOTYPE._argtypes_[1:])(pointer_form),
        ctypes.CFUNCTYPE(ctypes.c_double, *PROTOTYPE._argtypes_[:3])(pointer_form),
        ctypes.CFUNCTYPE(None)(print),
    ],
)
def test_a_wrong_signature_is_refused(function: object) -> None:
    with pytest.raises(TypeError, match=r"must be `double f\(size_t dim.*but it is"):
        ububu.estimate(function, INIT)


@pytest.mark.parametrize("options", [{}, {"batched": True}, {"batched": True, "threads": 2}])
@pytest.mark.parametrize("calls", [0, 300])
def test_an_exception_comes_back_as_itself(options: dict, calls: int) -> None:
    fault, countdown = Fault("mine"), iter(range(calls))

    def faulty(x: np.ndarray) -> tuple:
        if next(countdown, None) is None:
            raise fault
        return log_gamma(x)

    with pytest.raises(Fault) as caught:
        ububu.estimate(faulty, INIT, seed=1, **options)
    assert caught.value is fault
    assert traceback.extract_tb(caught.tb)[-1].name == "faulty"


@pytest.mark.parametrize("compile_", [PROTOTYPE, numba.cfunc(SIGNATURE)])
def test_an_exception_behind_a_pointer_comes_back_too(compile_: Callable) -> None:
    hook = sys.unraisablehook
    with pytest.raises(Fault, match="too far"):
        ububu.estimate(compile_(failing_pointer_form), [0.0], seed=1)
    assert sys.unraisablehook is hook


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (lambda x: int(math.inf), {}, OverflowError, "infinity"),
        (lambda x: 0.0, {}, TypeError, "must return a tuple.*returned 0.0"),
        (lambda x: (0.0, None), {}, TypeError, "gradient must hold real numbers"),
        (lambda x: (0.0, x + 1j), {}, TypeError, "gradient must hold real numbers"),
        (lambda x: (0.0, x[:2]), {}, ValueError, r"gradient must have shape \(3,\).*\(2,\)"),
        (lambda x: (x, x), {}, ValueError, r"log density must have shape \(\)"),
        (lambda x: (x.sum(), x), {"batched": True}, ValueError, "log density must have shape"),
        (lambda x: (x.sum(1), x.ravel()), {"batched": True}, ValueError, "gradient must have shape"),
        (lambda x: (-np.inf, x), {}, ValueError, "-inf at the initial point"),
        (log_gamma, {"init": [np.nan]}, ValueError, "initial point must be finite"),
        (log_gamma, {"init": []}, ValueError, "init must be one point"),
        (log_gamma, {"init": np.zeros((2, 2))}, ValueError, "init must be one point"),
        (log_gamma, {"names": ["a"]}, ValueError, "names must be 3.*it is 1"),
        (log_gamma, {"names": ["a", "b", "a"]}, ValueError, "two quantities are named `a`"),
        (log_gamma, {"names": [1, 2, 3]}, TypeError, "names must be a string or a list of strings"),
        (12345, {}, TypeError, "ububu.Compiled"),
        (PROTOTYPE(), {}, ValueError, "address 0"),
        (PROTOTYPE(pointer_form), {"batched": True}, TypeError, "cannot be batched"),
    ],
)
def test_a_bad_function_is_named(
    function: Callable, arguments: dict, error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        ububu.estimate(function, **({"init": INIT} | arguments))
