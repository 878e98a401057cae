"""Signals, `fork` and the progress bar, each in a process of its own."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import nbclient
import nbformat
import pytest

import ububu

# Far more than any test needs. It only turns a hang into a failure.
PATIENCE = 60

PRELUDE = f"""
import itertools, os, signal, sys, threading, time
sys.path.insert(0, {str(Path(__file__).parent)!r})
import numpy as np, ububu
from targets import *

signal.signal(signal.SIGINT, signal.default_int_handler)
random = np.random.default_rng(1)
data = dict(y=random.poisson(2, 50), x=random.normal(size=50))
"""
NUMBA = """
import numba

@numba.cfunc("float64(uintp, CPointer(float64), CPointer(float64), voidptr)")
def compiled(dim, x, gradient, data):
    gradient[0] = 3 - np.exp(x[0])
    return 3 * x[0] - np.exp(x[0])
"""
CALLS = {
    "fit": "ububu.fit('y ~ x', data, family='poisson', **options)",
    "pointwise": "ububu.estimate(log_gamma, INIT, **options)",
    "batched": "ububu.estimate(log_gamma, INIT, batched=True, **options)",
    "threaded": "ububu.estimate(log_gamma, INIT, batched=True, threads=2, **options)",
    "compiled": "ububu.estimate(compiled, [0.0], **options)",
}
# Its pauses make it long enough for a bar on any machine.
BRIEF_RUN = """
def slow(x, calls=itertools.count()):
    if next(calls) % 100 == 0:
        time.sleep(0.03)
    return log_gamma(x)

result = ububu.estimate(slow, INIT, batched=True, seed=1, method="coupled-hmc", precision=0.002, {})
"""


@contextlib.contextmanager
def start(code: str, folder: Path, **streams: object) -> Iterator[subprocess.Popen]:
    words = [sys.executable, "-c", PRELUDE + code]
    with subprocess.Popen(words, cwd=folder, text=True, **streams) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_for(path: Path, child: subprocess.Popen) -> None:
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        assert child.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("mode", CALLS)
def test_ctrl_c_stops_an_endless_run_and_saves_it(mode: str, tmp_path: Path) -> None:
    code = f"""
{NUMBA if mode == "compiled" else ""}
options = dict(replicas=10**11, seed=1, checkpoint="run", checkpoint_every="1h", json="result.json")
try:
    {CALLS[mode]}
except KeyboardInterrupt as interruption:
    print(interruption.result.status)
"""
    with start(code, tmp_path, stdout=subprocess.PIPE) as child:
        # The first checkpoint marks the end of tuning. Only the interruption can write another.
        wait_for(tmp_path / "run", child)
        (tmp_path / "run").unlink()
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE)[0] == "interrupted\n"
    assert (tmp_path / "run").exists()
    with pytest.warns(ububu.UnreliableWarning, match="interrupted"):
        ububu.load(tmp_path / "result.json")


@pytest.mark.parametrize(
    "call",
    [
        "ububu.estimate(lambda x: open('began', 'w').close() or time.sleep(1000), INIT)",
        # Nothing ever writes to the pipe, so the engine never gets past opening it.
        "os.mkfifo('pipe'); threading.Timer(0.3, os.mkdir, ['began']).start(); ububu.fit('y ~ x', 'pipe')",
    ],
)
def test_ctrl_c_does_not_wait_for_a_call_that_hangs(call: str, tmp_path: Path) -> None:
    with start(call, tmp_path, stderr=subprocess.PIPE) as child:
        wait_for(tmp_path / "began", child)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")


def test_a_run_works_after_fork(tmp_path: Path, loans: Path) -> None:
    code = f"""
def runs():
    options = dict(seed=1, precision=0.05)
    from_file = ububu.fit("age ~ region", {str(loans)!r}, predict=dict(region=["north"]), **options)
    return [from_file, {CALLS["fit"]}, {CALLS["batched"]}, {CALLS["threaded"]}]

before = runs()
if os.fork() == 0:
    signal.alarm({PATIENCE})
    os._exit(7 if runs() == before else 1)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    with start(code, tmp_path) as child:
        assert child.wait(2 * PATIENCE) == 7


@pytest.mark.parametrize("is_wanted", [True, False])
def test_a_terminal_shows_a_bar_and_clears_it(is_wanted: bool, tmp_path: Path) -> None:
    reader, terminal = pty.openpty()
    code = BRIEF_RUN.format(f"progress={is_wanted}")
    shown = b""
    with start(code, tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(terminal)
        with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as screen:
            while more := screen.read(4096):
                shown += more
        assert child.wait(PATIENCE) == 0
    if is_wanted:
        assert b"[=" in shown
        assert shown.split(b"\r")[-2].isspace()
    else:
        assert shown == b""


def test_a_pipe_shows_no_bar(tmp_path: Path) -> None:
    with start(BRIEF_RUN.format(""), tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.communicate(timeout=PATIENCE) == ("", "")


def test_a_notebook_shows_a_bar_and_then_the_table() -> None:
    updates = []

    class Client(nbclient.NotebookClient):
        def process_message(self, message: dict, *rest: object) -> object:
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, *rest)

    cell = nbformat.v4.new_code_cell(PRELUDE + BRIEF_RUN.format("") + "\nresult")
    Client(nbformat.v4.new_notebook(cells=[cell]), timeout=PATIENCE).execute()
    assert any("[=" in update for update in updates)
    bar, table = (output["data"] for output in cell.outputs)
    assert bar["text/plain"] == ""
    assert "<td>x[3]</td>" in table["text/html"]
