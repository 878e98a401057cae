"""The result of a run."""

from __future__ import annotations

import html
import importlib
import importlib.util
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._draws import Draws, Origin

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

# A notebook shows every row up to this many, and otherwise half as many at each end.
_ROWS = 60


class UnreliableWarning(UserWarning):
    """A result cannot be trusted. The message gives the cause."""


# By default Python would show it only once for a loop of runs. The user's own filters still come first.
warnings.simplefilter("always", UnreliableWarning, append=True)


@dataclass(frozen=True, slots=True)
class Quantity:
    """What is known of one quantity. `mean` is unbiased; `sd` and the quantiles are consistent."""

    name: str
    mean: float
    """The posterior mean."""
    se: float
    """The Monte Carlo standard error of `mean`."""
    ci_low: float
    """The lower end of the Monte Carlo interval for `mean`. It is not a posterior interval."""
    ci_high: float
    sd: float
    """The posterior standard deviation."""
    sd_se: float
    """The Monte Carlo standard error of `sd`."""
    sd_ci_low: float
    sd_ci_high: float
    sd_trusted: bool
    """False where heavy tails or a rare event make `sd_se` untrustworthy."""
    ess: float | None
    """The number of independent draws whose mean would be as precise."""
    q_low: float | None
    """The lower end of the central posterior interval."""
    median: float | None
    q_high: float | None
    q_low_se: float | None = None
    """The Monte Carlo standard error of `q_low`."""
    median_se: float | None = None
    q_high_se: float | None = None
    mean_trusted: bool = True
    """False where the mean may not exist, or its error cannot be known. The quantiles still hold."""
    is_probability: bool = False
    """Whether the quantity is always 0 or 1, so that its mean is a probability."""


_FIELDS = [field.name for field in fields(Quantity)]


class Result(Mapping[str, Quantity]):
    """The estimates by name. It prints as the table, renders in a notebook, and pickles."""

    status: Literal["ok", "unreliable", "interrupted"]
    """Unless it is `"ok"`, the last message gives the cause."""
    messages: list[str]
    """Which method ran and why, and anything else that you should know."""
    method: str
    """The method that ran."""
    seed: int
    """The seed that reproduces the run."""
    replicas: int
    gradient_evaluations: int
    """The number of gradients, tuning included."""
    seconds: float
    log_evidence: float | None
    """The log marginal likelihood, if `evidence=True` asked for it and it can be trusted."""
    log_evidence_se: float | None
    """Its Monte Carlo standard error."""

    def __init__(self, report: _native.Report, origin: Origin | None = None) -> None:
        self._report, self._origin = report, origin or Origin()
        record: dict[str, Any] = {"log_evidence": None, "log_evidence_se": None} | self.to_dict()
        for name in Result.__annotations__:
            setattr(self, name, record[name])
        self._interval: float = record["interval"]
        self._rows: list[dict[str, Any]] = record["quantities"]

    @staticmethod
    def from_json(text: str) -> Result:
        """The result that `to_json` wrote."""
        return Result(_native.Report.from_json(text))

    def __reduce__(self) -> tuple[Any, ...]:
        draws = self._report.draws()
        return Result.from_json, (self.to_json(),), draws and (draws, self._origin)

    def __setstate__(self, state: tuple[_native.Draws, Origin]) -> None:
        draws, self._origin = state
        self._report = self._report.with_draws(*draws)

    @cached_property
    def draws(self) -> Mapping[str, NDArray[np.float64]]:
        """The draws that `draws=` asked for, by name. Unlike the means, they are not exactly unbiased."""
        absence = self._verdict() or self._shortfall() or "there are no draws; ask for them with draws=4000"
        return Draws(self._report, self._origin, absence)

    def to_arviz(self) -> Any:  # noqa: ANN401
        """The draws for ArviZ. A regression's come with all that `loo` and predictive checks need."""
        return cast(Draws, self.draws)._to_arviz()

    @cached_property
    def _quantities(self) -> dict[str, Quantity]:
        return {row["name"]: Quantity(*(row[field] for field in _FIELDS)) for row in self._rows}

    def __getitem__(self, name: str) -> Quantity:
        if not self._rows:
            raise KeyError(f"{name}: {self._verdict()}")
        return self._quantities[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._quantities)

    def __len__(self) -> int:
        return len(self._rows)

    def to_json(self) -> str:
        """The result JSON, as the command writes it."""
        return self._report.to_json()

    def to_dict(self) -> dict[str, Any]:
        """The result JSON, parsed. It also holds the levels, the plan and the priors."""
        record: dict[str, Any] = json.loads(self.to_json())
        return record

    def to_csv(self) -> str:
        """The table as CSV that is safe to open in a spreadsheet."""
        return self._report.to_csv()

    def to_html(self) -> str:
        """The report as one self-contained page."""
        return self._report.to_html()

    @overload
    def to_frame(self, library: Literal["pandas"] | None = None) -> pd.DataFrame: ...
    @overload
    def to_frame(self, library: Literal["polars"]) -> pl.DataFrame: ...
    def to_frame(self, library: str | None = None) -> Any:
        """One row for each quantity: in pandas, indexed by name, or in polars if asked or if pandas is absent."""
        if library is None:
            installed = filter(importlib.util.find_spec, ("pandas", "polars"))
            library = next(installed, "pandas")
        if library not in ("pandas", "polars"):
            raise ValueError(f"library must be 'pandas' or 'polars', but it is {library!r}")
        kinds: dict[str, Any] = {
            "name": np.str_,
            **dict.fromkeys(("sd_trusted", "mean_trusted", "is_probability"), np.bool_),
        }
        columns: dict[str, Any] = {
            field: np.array([row[field] for row in self._rows], kinds.get(field, np.float64))
            for field in _FIELDS
        }
        frame = importlib.import_module(library).DataFrame(columns)
        return frame.set_index("name") if library == "pandas" else frame.fill_nan(None)

    def _verdict(self) -> str:
        """Why the result cannot be trusted, if that is so."""
        return "" if self.status == "ok" else f"{self.status}: {''.join(self.messages[-1:])}"

    def _shortfall(self) -> str:
        """What was asked for beside the estimates and refused, if anything, with the cause."""
        shortfall = self._report.shortfall()
        return f"{shortfall}: {''.join(self.messages[-1:])}" if shortfall else ""

    def _notes(self) -> list[str]:
        notes = [f"note: {message}" for message in self.messages]
        return notes if self.status == "ok" else [*notes[:-1], self._verdict()]

    def __repr__(self) -> str:
        # A message may quote the user's text, which must not drive the terminal.
        notes = (re.sub("[\0-\t\v-\x1f\x7f-\x9f]", "\ufffd", note) for note in self._notes())
        return "\n".join([self._report.to_text(), *notes])

    def _repr_html_(self) -> str:
        count, interval = len(self), f"{100 * self._interval:g}% posterior interval"
        rows = [
            '<tr><td colspan="5"></td><th colspan="3">Monte Carlo error of the</th></tr>',
            _row("th", ["", "mean", "posterior sd", "median", interval, "mean", "sd", "quantiles"]),
        ]
        ends = [*range(_ROWS // 2), *range(count - _ROWS // 2, count)]
        for index in range(count) if count <= _ROWS else ends:
            if count > _ROWS and index == count - _ROWS // 2:
                rows.append(_row("td", [f"… {count - _ROWS} more"]))
            rows.append(_row("td", [self._rows[index]["name"], *self._report.cells(index)]))
        table = f"<table>{''.join(rows)}</table>" if count else ""
        run = self._report.to_text().rpartition("\n")[2]
        lines = "<br>".join(html.escape(line) for line in [run, *self._notes()])
        # The classes keep MathJax from reading a name with dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{lines}</p></div>'


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"
