"""Stan programs. Each takes many seconds to compile, so these are the manual's and one of the command's tests."""

import json
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_docs import MANUAL

import ububu
from ububu._stan import stan_json

DATA = {"N": 6, "events": [2, 0, 3, 1, 4, 2], "years": [1.0, 0.5, 2.0, 1.0, 2.5, 1.0]}
AWKWARD = Path(__file__).parents[3] / "tests" / "stan" / "awkward.stan"
NORMAL = {"centre": 0, "spread": 1, "width": np.inf, "fault": 0, "edge": 1, "N": 2}


@pytest.fixture
def program(cmdstan: None, tmp_path: Path) -> Path:
    (source,) = re.findall(r'write_text\("""(.*?)"""\)', MANUAL, re.DOTALL)
    (tmp_path / "rate.stan").write_text(source)
    (tmp_path / "data.json").write_text(json.dumps(DATA))
    return tmp_path / "rate.stan"


def test_a_dict_and_a_file_give_the_binarys_numbers(program: Path, command: Callable) -> None:
    expected = command("stan", "rate.stan", "--data", "data.json", "--generated", "--seed", 1)
    arrays = {"N": np.int32(6), "events": pd.Series(DATA["events"]), "years": np.array(DATA["years"])}
    for data in (DATA, arrays, program.with_name("data.json")):
        result = ububu.stan(program, data, generated=True, seed=1)
        assert result.to_dict()["quantities"] == expected["quantities"]
    # The posterior is Gamma(2 + 12, 1 + 8).
    assert abs(result["rate"].mean - 14 / 9) < 4 * result["rate"].se
    assert pickle.loads(pickle.dumps(result)) == result


def test_only_selects_and_an_executor_shares(program: Path) -> None:
    with ThreadPoolExecutor(2) as pool:
        result = ububu.stan(program, DATA, generated=True, only="next_year", seed=1, executor=pool, shards=2)
    assert list(result) == ["next_year"]
    assert abs(result["next_year"].mean - 14 / 9) < 4 * result["next_year"].se


def test_faults_are_named(program: Path) -> None:
    with pytest.raises(ValueError, match="years"):
        ububu.stan(program, DATA | {"years": [1.0]})
    with pytest.raises(ValueError, match="years.* is -inf"):
        ububu.stan(program, DATA | {"years": np.full(6, -np.inf)})
    with pytest.raises(ValueError, match="absent.stan"):
        ububu.stan("absent.stan")
    with pytest.raises(TypeError, match="dict or a path"):
        ububu.stan(program, [1, 2])


def test_initial_values_come_from_a_dict_or_a_file(cmdstan: None, tmp_path: Path) -> None:
    far = NORMAL | {"centre": 55, "spread": 0.5, "width": 5}
    with pytest.raises(ValueError, match="`init=`"):
        ububu.stan(AWKWARD, far)
    with pytest.raises(TypeError, match="init must be a dict or a path"):
        ububu.stan(AWKWARD, far, init=54)
    (tmp_path / "init.json").write_text('{"x": 54}')
    for init in ({"x": np.float64(54)}, tmp_path / "init.json"):
        x = ububu.stan(AWKWARD, far, init=init, only="x", seed=1)["x"]
        assert abs(x.mean - 55) < 4 * x.se


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [(1, 1, "x is over the edge"), (4, 1, "the Stan model crashed"), (0, -signal.SIGABRT, "")],
)
def test_only_a_models_own_crash_is_laid_to_it(cmdstan: None, fault: int, code: int, message: str) -> None:
    call = f"ububu.stan({str(AWKWARD)!r}, {NORMAL | {'fault': fault}}, only='x', seed=1)"
    script = f"import os, resource, ububu\nfrom math import inf\n{call}\n"
    script += "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\nos.abort()"
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert outcome.returncode == code
    assert message in outcome.stderr
    assert ("crashed" in outcome.stderr) == (fault == 4)


def test_data_take_stans_forms() -> None:
    data = {
        "flags": np.array([True, False]),
        "flag": True,
        "matrix": np.asfortranarray([[1, 2, 3], [4, 5, 6]]),
        "frame": pd.DataFrame({"a": [0.1], "b": [2.0]}),
        "rows": [np.arange(2), range(2)],
        "complex": np.array([1 + 2j]),
        "pair": {1: np.float32(0.5), 2: (1, 2)},
    }
    assert stan_json(data) == (
        '{"flags": [1, 0], "flag": 1, "matrix": [[1, 2, 3], [4, 5, 6]], "frame": [[0.1, 2.0]], '
        '"rows": [[0, 1], [0, 1]], "complex": [[1.0, 2.0]], "pair": {"1": 0.5, "2": [1, 2]}}'
    )


@pytest.mark.parametrize(
    "value",
    ["3", None, [1, None], np.array(["a"]), np.ma.array([1, 2], mask=[0, 1]), pd.array([1, None, "a"])],
)
def test_what_is_not_a_number_is_refused(value: object) -> None:
    with pytest.raises(TypeError, match="'y' holds"):
        ububu.stan("model.stan", {"y": value})
