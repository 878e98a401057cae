"""The race's tables and its plot."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from costs import PEERS, Cost, Costs
from errors import CONTROLLED, CONTROLLED_MEANS, PLAIN

# The precision at which the targets apply.
HEADLINE = 0.01


@dataclass
class Result:
    """What the Rust half wrote of a problem, and every peer's costs."""

    problem: dict[str, Any]
    costs: Costs

    def name(self) -> str:
        """With * for data drawn afresh, and ‡ for peers' times that rest on a twin."""
        return self.problem["name"] + "*" * self.problem["is_fresh"] + "‡" * bool(self.problem["twin"])

    def target(self) -> int:
        """The speed-up aimed for."""
        if "specification" not in self.problem["model"]:
            return 1
        return 5 if "|" in self.problem["model"]["specification"]["formula"] else 25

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


def figure(value: float) -> str:
    """Two or three digits."""
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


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
    row.append(f"**{figure(ratio)}×**")
    verdict = f"{result.target()}×, {'met' if ratio >= result.target() else 'missed'}"
    return row + [verdict] * (precision == HEADLINE)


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
        headings = ["problem", "seeds", "error", "ububu", *PEERS, "speed-up"] + ["target"] * (
            precision == HEADLINE
        )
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


def plot(results: list[Result], path: Path) -> None:
    """Each problem's speed-up over its fastest peer, on a log scale."""
    canvas = Figure(figsize=(7.5, 1.3 + 0.3 * len(results)), layout="constrained")
    axes, rows = canvas.subplots(), range(len(results))
    precisions = results[0].problem["precisions"]
    ratios = {precision: [result.speed_up(precision) for result in results] for precision in precisions}
    low, high = ([end(row) for row in zip(*ratios.values(), strict=True)] for end in (min, max))
    axes.hlines(rows, low, high, color="0.8", zorder=1)
    for precision, colour, marker in zip(precisions, ["#56B4E9", "#0072B2", "#D55E00"], "soD", strict=True):
        size, layer = (55, 3) if precision == HEADLINE else (20, 2)
        axes.scatter(
            ratios[precision], rows, size, colour, marker=marker, zorder=layer, label=f"precision {precision}"
        )
    axes.axvline(1, color="0.3", linewidth=1, zorder=0)
    axes.set(xscale="log", xlim=(min(*low, 1) / 1.5, max(*high, 1) * 1.5), ylim=(len(results) - 0.4, -0.6))
    axes.set_xlabel("ububu's speed-up over the fastest of nuts-rs, NumPyro and BlackJAX")
    axes.set_yticks(
        rows, [one.problem["name"] + " (peers estimated)" * bool(one.problem["twin"]) for one in results]
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    headline = axes.secondary_yaxis("right")
    headline.set_yticks(rows, [f"{figure(ratio)}×" for ratio in ratios[HEADLINE]], color="#0072B2")
    for side in (axes, headline):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right", "top"]].set_visible(False)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
    canvas.legend(loc="outside upper center", ncols=len(precisions), frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "race"}):
        canvas.savefig(path, metadata={"Date": None})
