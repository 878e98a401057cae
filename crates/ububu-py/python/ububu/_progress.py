"""The progress bar, which shows in a terminal or a notebook and nowhere else."""

from __future__ import annotations

import os
import shutil
import sys
import time
from datetime import timedelta
from typing import Any

# A run shorter than this many seconds shows nothing.
_DELAY = 0.3
_PERIOD = 0.15
_WIDTH = 30


class Bar:
    """Call it with the phase and the share of the main run that is done, and close it to clear it."""

    def __init__(self, wanted: bool) -> None:
        ipython = sys.modules.get("IPython")
        self._in_notebook = hasattr(ipython and ipython.get_ipython(), "kernel")
        self._is_shown = wanted and (self._in_notebook or _in_terminal())
        self._began = time.monotonic()
        self._due = self._began + _DELAY
        self._first_share: tuple[float, float] | None = None
        self._display: Any = None
        self._length = 0

    def __call__(self, phase: str, share: float | None) -> None:
        now = time.monotonic()
        if not self._is_shown or now < self._due:
            return
        self._due = now + _PERIOD
        if share is None:
            self._draw(f"{phase} ({_clock(now - self._began)})")
            return
        since, first = self._first_share = self._first_share or (now, share)
        line = f"{phase} [{'=' * int(_WIDTH * share):{_WIDTH}}] {share:4.0%}"
        if share > first:
            line += f" ETA {_clock((now - since) * (1 - share) / (share - first))}"
        self._draw(line)

    def close(self) -> None:
        """Clear whatever was drawn."""
        if self._length:
            self._draw("")

    def _draw(self, line: str) -> None:
        if not self._in_notebook:
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{self._length}}\r", end="", file=sys.stderr, flush=True)
        elif self._display is None:
            display = sys.modules["IPython.display"].display
            self._display = display({"text/plain": line}, raw=True, display_id=True)
        else:
            self._display.update({"text/plain": line}, raw=True)
        self._length = len(line)


def _in_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(min(seconds, 1e9)))
