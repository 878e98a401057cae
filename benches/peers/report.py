"""The race's tables and its plot."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from costs import PEERS, Cost, Costs
from errors import CONTROLLED, CONTROLLED_MEANS, ESTIMATORS, PLAIN
from plots import HEADLINE, figure, speed_ups


@dataclass
class Result:
    """What the Rust half wrote of a problem, and every peer's costs."""

    problem: dict[str, Any]
    costs: Costs

    def name(self) -> str:
        """With * for data drawn afresh, and ‡ for peers' times that rest on a twin."""
        return self.problem["name"] + "*" * self.problem["is_fresh"] + "‡" * bool(self.problem["twin"])

    def ours(self, precision: float) -> dict[str, Any]:
        """ububu's runs."""
        return self.problem["ububu"][self.problem["precisions"].index(precision)]

    def best(self, precision: float, estimator: str = PLAIN, peers: Iterable[str] = PEERS) -> Cost | None:
        """The fastest of these peers, if any reaches the precision."""
        costs = [cost for cost in self.costs.get((estimator, precision), []) if cost.peer in peers]
        return min(costs, key=lambda cost: cost.seconds, default=None)

    def speed_up(self, precision: float, *estimators: str) -> float:
        """Over the fastest peer, which may use any of these estimators beside the plain one."""
        costs = [self.best(precision, estimator) for estimator in (PLAIN, *estimators)]
        return min(cost.seconds for cost in costs if cost) / self.ours(precision)["cost"]["seconds"]


def table(title: str, headings: list[str], rows: Iterable[list[str]]) -> str:
    """A Markdown table under a heading."""
    lines = [f"| {' | '.join(row)} |" for row in [headings, *rows]]
    return "\n".join([f"### {title}\n", lines[0], "|" + "---|" * len(headings), *lines[1:]])


def times(result: Result, precision: float) -> list[str]:
    """One row of the table of a precision."""
    ours, ratio = result.ours(precision), result.speed_up(precision)
    error = f"{ours['cost']['error']:.2g}" + "†" * (not ours["has_spread"])
    peers = [result.best(precision, peers=[peer]) for peer in PEERS]
    row = [result.name(), str(ours["seeds"]), error, figure(1e3 * ours["cost"]["seconds"])]
    # Chains that hardly move give a time that means nothing.
    limit = 1000 * min(cost.seconds for cost in peers if cost)
    row += [figure(1e3 * cost.seconds) if cost and cost.seconds < limit else "cannot" for cost in peers]
    return [*row, f"**{figure(ratio)}×**"]


def work(result: Result) -> list[str]:
    """One row of the table of gradients."""
    ours, best = result.ours(HEADLINE)["cost"], result.best(HEADLINE)
    assert best, "nuts-rs reaches every precision"
    size = [f"{result.problem['model'].get('rows', '')}", str(len(result.problem["reference"]))]
    counts = [ours["label"], figure(ours["gradients"]), f"{best.peer}, {best.label}", figure(best.gradients)]
    return [result.name(), *size, *counts]


def tables(race: dict[str, Any], results: list[Result]) -> str:
    """The whole report."""
    parts = [f"{race['cores']} cores, `--seed {race['seed']} --effort {race['effort']}`."]
    parts += [f"Failed: {failure}" for failure in race["failures"]]
    precisions = results[0].problem["precisions"] if results else []
    for precision in precisions:
        headings = ["problem", "seeds", "error", "ububu", *PEERS, "speed-up"]
        parts.append(
            table(
                f"Milliseconds to precision {precision}", headings, (times(one, precision) for one in results)
            )
        )
    headings = ["problem", "rows", "d", "method", "gradients", "fastest peer", "gradients"]
    parts.append(table(f"Gradients to precision {HEADLINE}", headings, map(work, results)))

    goals = {"means and sds": CONTROLLED, "means only": CONTROLLED_MEANS}
    columns = {f"{goal}, {precision}": (precision, goals[goal]) for goal in goals for precision in precisions}
    rows = (
        [one.name(), *(f"{figure(one.speed_up(*column))}×" for column in columns.values())] for one in results
    )
    parts.append(table("Speed-up over the fastest peer with control variates", ["problem", *columns], rows))
    parts.append(
        "\\* The data were drawn afresh. † Too few seeds for a spread, so this is the runs' own standard error.\n"
        "‡ The peers' times are their times for a gradient, multiplied by their gradients on a smaller twin."
    )
    return "\n\n".join(parts) + "\n"


def write_csv(results: list[Result], path: Path) -> None:
    """A row for ububu and for each peer's best setting, at each precision and with each estimator."""
    with path.open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["problem", "precision", "sampler", "estimator", "setting", "gradients", "seconds"])
        for result in results:
            for precision in result.problem["precisions"]:
                ours = result.ours(precision)["cost"]
                costs = [(PLAIN, Cost("ububu", ours["seconds"], ours["gradients"], ours["label"], 1))]
                for estimator, peer in product(ESTIMATORS, PEERS):
                    if best := result.best(precision, estimator, [peer]):
                        costs.append((estimator, best))
                for estimator, cost in costs:
                    figures = [cost.label, f"{cost.gradients:.0f}", f"{cost.seconds:.4g}"]
                    rows.writerow([result.problem["name"], precision, cost.peer, estimator, *figures])


def plot(results: list[Result], path: Path) -> None:
    """Each problem's speed-up over its fastest peer, on a log scale."""
    names = [one.problem["name"] + " (peers estimated)" * bool(one.problem["twin"]) for one in results]
    precisions = results[0].problem["precisions"]
    ratios = {precision: [result.speed_up(precision) for result in results] for precision in precisions}
    speed_ups(names, ratios, "the fastest of nuts-rs, NumPyro and BlackJAX", path)
