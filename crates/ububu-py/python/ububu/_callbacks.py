"""The three kinds of log density, and the settings that they run under."""

from __future__ import annotations

import ctypes
import operator
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

_DOUBLES = ctypes.POINTER(ctypes.c_double)
_ARGUMENTS = [
    (ctypes.c_size_t, ctypes.c_ssize_t),
    (_DOUBLES, ctypes.c_void_p),
    (_DOUBLES, ctypes.c_void_p),
]
_SIGNATURE = "double f(size_t dim, const double *x, double *gradient, void *data)"


class Compiled:
    """A C function `double f(size_t dim, const double *x, double *gradient, void *data)`.

    It returns the log density and writes the gradient, which starts as zeros. Many threads call it at once.
    `function` is a Numba `cfunc`, a ctypes function or an address. `data` is a NumPy array or an address.
    """

    def __init__(self, function: object, data: NDArray[Any] | int = 0) -> None:
        self._function, self._data = function, data
        pointer = function.ctypes if _is_cfunc(function) else function  # type: ignore[attr-defined]
        if isinstance(pointer, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            _check_signature(pointer)
            self.address = ctypes.cast(pointer, ctypes.c_void_p).value or 0
        elif isinstance(pointer, int):
            self.address = pointer
        else:
            raise TypeError(
                "a compiled function must be a Numba cfunc, a ctypes function or an address, "
                f"but it is a {type(function).__name__}"
            )
        if self.address <= 0:
            raise ValueError(f"a function cannot have the address {self.address}")
        if isinstance(data, np.ndarray):
            if not (data.flags.c_contiguous and data.flags.aligned):
                raise ValueError("data must be contiguous; use numpy.ascontiguousarray")
            self.data_address = data.ctypes.data
        else:
            self.data_address = operator.index(data)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a Numba function as Python code, to be compiled again. An address means nothing elsewhere."""
        function: Any = self._function
        if not _is_cfunc(function) or (self.data_address and not isinstance(self._data, np.ndarray)):
            raise TypeError(
                "a C pointer cannot be sent to another process; load it there, "
                "call ububu.estimate with shard=, and merge the results"
            )
        # Numba's own reducer for a `jit` function carries the code and the globals that it uses.
        jitted = sys.modules["numba"].njit(function.__wrapped__)
        return _recompile, (pickle.dumps(jitted), function._sig, self._data)


def _recompile(code: bytes, signature: object, data: NDArray[Any] | int) -> Compiled:
    import numba

    return Compiled(numba.cfunc(signature)(pickle.loads(code).py_func), data)


def _is_cfunc(function: object) -> bool:
    module = sys.modules.get("numba.core.ccallback")
    return module is not None and isinstance(function, module.CFunc)


def _check_signature(pointer: Any) -> None:  # noqa: ANN401
    """Refuse a signature that is declared and wrong. A symbol fresh from a library declares none."""
    arguments, result = pointer.argtypes, pointer.restype
    if arguments is None and result in (ctypes.c_int, ctypes.c_double):
        return
    arguments = list(arguments or [])
    if (
        result is ctypes.c_double
        and len(arguments) == 4
        and all(map(operator.contains, _ARGUMENTS, arguments))
        and issubclass(arguments[3], (ctypes.c_void_p, ctypes._Pointer))
    ):
        return
    result, *names = (getattr(kind, "__name__", "void") for kind in (result, *arguments))
    raise TypeError(f"a compiled function must be `{_SIGNATURE}`, but it is `{result} f({', '.join(names)})`")


def recognised(function: object) -> Compiled | Callable[..., Any]:
    """The function as it should be called: through its pointer if it has one."""
    if _is_cfunc(function) or isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return Compiled(function)
    if isinstance(function, Compiled) or callable(function):
        return function
    raise TypeError(
        f"the log density must be a function, but it is a {type(function).__name__}; "
        "wrap an address in ububu.Compiled"
    )


def needs_interpreter(function: Compiled | Callable[..., Any]) -> bool:
    """Whether every call takes the interpreter lock, as it does in a ctypes wrapper of Python code."""
    if not isinstance(function, Compiled):
        return True
    kept = getattr(function._function, "_objects", None) or {}
    return any(type(part).__name__ == "CThunkObject" for part in kept.values())


def as_doubles(returned: object, name: str, shape: list[int]) -> NDArray[np.float64]:
    """What a function returned, as the engine reads it. Only an unusual form comes here."""
    array = np.asarray(returned)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"the {name} must hold real numbers, but it is {returned!r:.200}")
    # With one coordinate it is natural to get a scalar and a vector of one the wrong way round.
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"the {name} must have shape {tuple(shape)}, but it has shape {array.shape}")
    if array.dtype.kind == "f" and array.itemsize < 8:
        warnings.warn(
            f"the {name} is {array.dtype}, whose rounding can look like a wrong gradient; compute it in float64",
            RuntimeWarning,
            stacklevel=1,
        )
    return np.require(array, np.float64, ["C", "A"])


def uses_jax() -> bool:
    """Whether a function may be using JAX. One that converts its results to NumPy shows no other sign."""
    return "jax" in sys.modules


@contextmanager
def numerics() -> Iterator[None]:
    """Double precision in JAX, and silence from NumPy when tuning tries a far point. Both are per thread."""
    with ExitStack() as stack:
        quiet: Any = {kind: "ignore" for kind, action in np.geterr().items() if action == "warn"}
        stack.enter_context(np.errstate(**quiet))
        if uses_jax():
            import jax.experimental

            # It moved in JAX 0.8.
            home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
            stack.enter_context(home.enable_x64(True))
        yield


@contextmanager
def catching() -> Iterator[None]:
    """End the run at an exception in a compiled function, which would otherwise return zero and go on."""
    previous = sys.unraisablehook

    def hook(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_value is None or not _native.catch(unraisable.exc_value):
            previous(unraisable)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        # A run on another thread may have put its own hook on top, and still need it.
        if sys.unraisablehook is hook:
            sys.unraisablehook = previous
