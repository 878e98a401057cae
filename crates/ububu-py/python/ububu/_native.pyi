from collections.abc import Callable
from os import PathLike
from typing import Literal, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

# These five names exist only for type checkers.
Column: TypeAlias = (
    NDArray[np.float64] | NDArray[np.int8] | tuple[list[str], NDArray[np.int64], str] | tuple[int, str]
)
Source: TypeAlias = str | list[tuple[str, Column]]
Keywords: TypeAlias = dict[str, str]
Show: TypeAlias = Callable[[str, float | None], None]
Outcome: TypeAlias = tuple[Report | None, BaseException | None]

VERSION: str

@final
class Report:
    @staticmethod
    def from_json(text: str) -> Report: ...
    @staticmethod
    def open(path: str | PathLike[str]) -> Report: ...
    @staticmethod
    def merge(parts: list[Report]) -> Report: ...
    def unsaved(self) -> str | None: ...
    def to_json(self) -> str: ...
    def to_csv(self) -> str: ...
    def to_html(self) -> str: ...
    def to_text(self) -> str: ...
    def cells(self, index: int) -> list[str]: ...

def catch(exception: BaseException) -> bool: ...
def validate(options: Keywords) -> None: ...
def destination(path: str | PathLike[str], options: Keywords) -> str | PathLike[str]: ...
def write(path: str | PathLike[str], text: str) -> None: ...
def stan(model: Keywords, options: Keywords, show: Show) -> Outcome: ...
def fit(
    data: Source,
    predict: Source | None,
    decimal: str | None,
    specification: Keywords,
    options: Keywords,
    show: Show,
) -> Outcome: ...
def estimate(
    function: object,
    kind: Literal["pointwise", "batched", "padded", "compiled"],
    initial_point: list[float],
    names: list[str] | None,
    run_on_this_thread: bool,
    options: Keywords,
    show: Show,
) -> Outcome: ...
