"""Shards, plans, checkpoints and executors."""

import itertools
import json
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from targets import INIT, PROTOTYPE, assert_right, divide_by_zero, log_gamma

import ububu

FORMULA = "default ~ age + region"


def shards(count: int, **options: object) -> list[ububu.Result]:
    options = {"batched": True, "seed": 1} | options
    return [ububu.estimate(log_gamma, INIT, shard=(index, count), **options) for index in range(count)]


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request: pytest.FixtureRequest) -> Iterator[Executor]:
    if request.param == "dask":
        from distributed import Client, LocalCluster

        settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
        with LocalCluster(dashboard_address="127.0.0.1:0", **settings) as cluster, Client(cluster) as client:
            yield client.get_executor()
    elif request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        with ThreadPoolExecutor(2) as pool:
            yield pool


def test_shards_merge_in_any_order_and_from_files(tmp_path: Path) -> None:
    parts = shards(3, json=tmp_path / "part-{shard}.json")
    merged = ububu.merge(parts)
    assert_right(merged)
    assert merged.replicas == sum(part.replicas for part in parts)
    assert ububu.merge(reversed(parts)) == merged
    assert ububu.merge(tmp_path.glob("part-*.json")) == merged


def test_wrong_parts_are_refused_and_a_missing_one_is_unreliable() -> None:
    parts = shards(2)
    edited = ububu.estimate(lambda x: log_gamma(x + 0.1), INIT, batched=True, seed=1, shard="1/2")
    for wrong in ([], [parts[0], parts[0]], [parts[0], edited], [parts[0], shards(2, seed=2)[1]]):
        with pytest.raises(ValueError):
            ububu.merge(wrong)
    with pytest.warns(ububu.UnreliableWarning):
        assert ububu.merge(parts[:1]).status == "unreliable"


def test_an_executor_gives_the_binarys_merged_shards(
    executor: Executor, command: Callable, loans: Path, tmp_path: Path
) -> None:
    result = ububu.fit(FORMULA, pd.read_csv(loans), family="bernoulli", executor=executor, shards=3)
    for index in range(3):
        words = ["fit", loans, "--formula", FORMULA, "--family", "bernoulli", "--seed", result.seed]
        part = command(*words, "--shard", f"{index}/3")
        (tmp_path / f"{index}.json").write_text(json.dumps(part))
    assert result.to_dict()["quantities"] == command("merge", "0.json", "1.json", "2.json")["quantities"]


def test_an_executor_runs_a_callback_and_returns_its_exception(executor: Executor) -> None:
    result = ububu.estimate(log_gamma, INIT, batched=True, seed=1, executor=executor)
    assert_right(result)
    assert result == ububu.merge(shards(8))
    with pytest.raises(ZeroDivisionError):
        ububu.estimate(divide_by_zero, INIT, executor=executor, shards=2)


def test_a_numba_function_pickles_and_an_address_does_not() -> None:
    import numba

    def normal(_dim: int, x: object, gradient: object, mean: object) -> float:
        gradient[0] = mean[0] - x[0]
        return -(gradient[0] ** 2) / 2

    signature = "float64(uintp, CPointer(float64), CPointer(float64), CPointer(float64))"
    function = ububu.Compiled(numba.cfunc(signature)(normal), np.array([7.0]))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = ububu.estimate(function, [0.0], seed=1, executor=pool, shards=2)
        assert result["x[1]"].mean == pytest.approx(7, abs=0.01)
        with pytest.raises(TypeError, match="cannot be sent to another process"):
            ububu.estimate(PROTOTYPE(normal), [0.0], executor=pool, shards=2)


def test_a_failed_shard_stops_the_others_in_this_process() -> None:
    calls = itertools.count()

    def faulty(x: np.ndarray) -> tuple:
        if next(calls) == 3000:
            raise OverflowError
        return log_gamma(x)

    # Leaving the pool waits for its tasks, which at this precision would take hours.
    with ThreadPoolExecutor(2) as pool, pytest.raises(OverflowError):
        ububu.estimate(faulty, INIT, batched=True, precision=1e-5, executor=pool, shards=4)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"executor": object()}, TypeError, "get_executor"),
        ({"shards": 0}, ValueError, "shards must be from 1"),
        ({"shard": "0/2", "seed": 1}, TypeError, "not shard="),
        ({"json": "part-{shard}.json"}, ValueError, "one file for the whole job"),
        ({"checkpoint": "run-{shard}"}, ValueError, "needs a seed"),
        ({"checkpoint": "run", "seed": 1}, ValueError, "{shard}"),
    ],
)
def test_a_bad_use_of_an_executor_is_named(options: dict, error: type[Exception], message: str) -> None:
    with ThreadPoolExecutor(1) as pool, pytest.raises(error, match=message):
        ububu.estimate(log_gamma, INIT, **({"executor": pool} | options))


def test_a_plan_replaces_tuning_for_its_own_model_only(tmp_path: Path) -> None:
    options = {"batched": True, "seed": 1}
    tuned = ububu.estimate(log_gamma, INIT, save_plan=tmp_path / "plan", **options)
    planned = ububu.estimate(log_gamma, INIT, use_plan=tmp_path / "plan", **options)
    assert planned == tuned
    assert planned.gradient_evaluations < tuned.gradient_evaluations
    with pytest.raises(ValueError, match="differ"):
        ububu.estimate(lambda x: log_gamma(2 * x), INIT, use_plan=tmp_path / "plan", **options)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_an_exception_saves_the_checkpoint(fault: type[BaseException], tmp_path: Path) -> None:
    rows, limit = 0, np.inf

    def density(x: np.ndarray) -> tuple:
        nonlocal rows
        rows += len(x)
        if rows > limit:
            raise fault
        return log_gamma(x)

    options = {"batched": True, "seed": 1, "precision": 0.002}
    whole = ububu.estimate(density, INIT, **options)
    total, limit, rows = rows, 0.8 * rows, 0
    with pytest.raises(fault):
        ububu.estimate(density, INIT, checkpoint=tmp_path / "run", checkpoint_every="1h", **options)
    limit, rows = np.inf, 0
    assert ububu.estimate(density, INIT, checkpoint=tmp_path / "run", **options) == whole
    assert rows < 0.4 * total


def test_a_file_that_cannot_be_written_loses_neither_the_result_nor_the_other_files(tmp_path: Path) -> None:
    doomed = tmp_path / "doomed"
    doomed.mkdir()

    def density(x: np.ndarray) -> tuple:
        if doomed.exists():
            doomed.rmdir()
        return log_gamma(x)

    with pytest.raises(OSError, match="doomed") as caught:
        ububu.estimate(
            density, INIT, batched=True, seed=1, json=doomed / "out.json", csv=tmp_path / "out.csv"
        )
    assert_right(caught.value.result)
    assert "x[1]" in (tmp_path / "out.csv").read_text()
