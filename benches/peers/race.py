"""The second half of `just race`: runs the JAX peers on what the first half wrote, and reports on them all."""

import json
import os
import sys
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

from costs import NUTS_RS, Cost, Costs
from errors import PLAIN
from report import Result, plot, tables, write_csv


def pin(cores: "SimpleQueue[int]") -> None:
    """Give this worker a core of its own. JAX is imported later, and so sizes its thread pool to that."""
    os.sched_setaffinity(0, {cores.get()})


def work(problem: dict[str, Any], folder: Path, cores: int, effort: int) -> object:
    """A problem's costs, or only its paces if it has a twin."""
    import search

    print(f"JAX peers: {problem['name']}", file=sys.stderr)
    return search.paces(problem, folder) if problem["twin"] else search.search(problem, folder, cores, effort)


def gather(problem: dict[str, Any], found: "Future[Any]", earlier: dict[str, Result], cores: int) -> Costs:
    """Every peer's costs. A large problem takes its twin's counts of gradients, at its own pace."""
    if problem["twin"]:
        paces = {1: problem["seconds_per_gradient"], **found.result()}
        return {
            key: [replace(cost, seconds=cost.gradients * paces[cost.chains] / cores) for cost in costs]
            for key, costs in earlier[problem["twin"]].costs.items()
        }
    costs: Costs = found.result()
    for precision, metrics in zip(problem["precisions"], problem["nuts"], strict=True):
        costs[PLAIN, precision] += [
            Cost(NUTS_RS, one["seconds"], one["gradients"], one["label"], 1) for one in metrics
        ]
    return costs


def main(folder: Path) -> None:
    """Write race.md, race.csv and race.svg in `folder`. A problem that fails is listed, and the rest still count."""
    race = json.loads((folder / "rust.json").read_text())
    cores, context = race["cores"], get_context("spawn")
    free = context.SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[:cores]:
        free.put(core)
    results: dict[str, Result] = {}
    with ProcessPoolExecutor(cores, context, pin, (free,)) as pool:
        futures = [pool.submit(work, problem, folder, cores, race["effort"]) for problem in race["problems"]]
        for problem, found in zip(race["problems"], futures, strict=True):
            try:
                results[problem["name"]] = Result(problem, gather(problem, found, results, cores))
            except (ValueError, KeyError) as error:
                race["failures"].append(f"{problem['name']}: {error!r}")
    text = tables(race, list(results.values()))
    print(text)
    (folder / "race.md").write_text(text)
    write_csv(list(results.values()), folder / "race.csv")
    if results:
        plot(list(results.values()), folder / "race.svg")
    sys.exit(bool(race["failures"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
