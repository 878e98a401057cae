"""Posterior means with no burn-in bias and no step-size bias.

`fit` takes a regression, `estimate` a log density, and `stan`, `pymc` and `numpyro` a program in those
languages. Each takes the `Options`, and returns a `Result`.
"""

from ._callbacks import Compiled
from ._calls import estimate, fit, load, merge, numpyro, pymc, stan
from ._native import VERSION as __version__
from ._options import Options
from ._result import Quantity, Result, UnreliableWarning

__all__ = [
    "Compiled",
    "Options",
    "Quantity",
    "Result",
    "UnreliableWarning",
    "__version__",
    "estimate",
    "fit",
    "load",
    "merge",
    "numpyro",
    "pymc",
    "stan",
]

# Pickles and tracebacks should name the package, whose private modules may move.
for _public in (Compiled, Options, Quantity, Result, UnreliableWarning):
    _public.__module__ = __name__
Result.from_json.__module__ = __name__
