"""Long NumPyro runs of the regressions that the tests compare with.

    pip install numpyro pandas
    python tests/reference/regressions.py > tests/reference/regressions.json

Each model is written out by hand, under the default priors of the manual.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

ROOT = Path(__file__).resolve().parents[2]
DRAWS = 60_000


@dataclass
class Case:
    data: str
    arguments: list[str]
    family: str
    y: Any
    columns: dict[str, Any]
    offset: Any = 0.0
    trials: Any = 1
    # Each grouping factor's labels, with the name and values of its slope, if any.
    groups: dict[str, tuple[Any, tuple[str, Any] | None]] = field(default_factory=dict)
    classes: tuple[str, ...] = ("",)
    new_row: list[float] | None = None
    # Where the data pin the effects down, NUTS diverges unless it moves in them directly.
    centred: bool = False


def model(case: Case) -> None:
    x = np.column_stack(list(case.columns.values())).astype(float)
    y, offset = np.asarray(case.y), np.asarray(case.offset)
    gaussian = case.family == "gaussian"
    m_y, s_y = (y.mean(), y.std(ddof=1)) if gaussian else (-offset.mean(), 1.0)
    etas = []
    for k, label in enumerate(case.classes):
        level = numpyro.sample(f"_level{k}", dist.Normal(m_y, 2.5 * s_y))
        prior = dist.Normal(0, 2.5 * s_y).expand([x.shape[1]])
        beta = numpyro.sample(f"_beta{k}", prior) / x.std(axis=0, ddof=1)
        intercept = numpyro.deterministic(label + "Intercept", level - x.mean(0) @ beta)
        for j, name in enumerate(case.columns):
            numpyro.deterministic(label + name, beta[j])
        etas.append(intercept + x @ beta + offset)
    eta = etas[0]
    if case.new_row:
        numpyro.deterministic(
            "prediction[1]", intercept + jnp.array(case.new_row) @ beta
        )
    for name, (labels, slope) in case.groups.items():
        levels, codes = np.unique(labels, return_inverse=True)
        unit = dist.Normal().expand([len(levels)])
        sd = numpyro.sample(f"sd({name})", dist.Exponential(1 / s_y))
        size = sd if case.centred else 1.0
        effects = dist.Normal(0, size).expand([len(levels)])
        first = numpyro.sample(f"_first{name}", effects) / size
        eta += (sd * first)[codes]
        for j in (0, len(levels) - 1):
            numpyro.deterministic(f"{name}[{levels[j]}]", sd * first[j])
        if slope:
            label, z = f"{slope[0]}:{name}", np.asarray(slope[1])
            sd = numpyro.sample(f"sd({label})", dist.Exponential(z.std(ddof=1) / s_y))
            rho = numpyro.sample(f"cor({name}, {label})", dist.Uniform(-1, 1))
            second = numpyro.sample(f"_second{name}", unit)
            slopes = sd * (rho * first + jnp.sqrt(1 - rho**2) * second)
            numpyro.deterministic(f"{label}[{levels[0]}]", slopes[0])
            eta += slopes[codes] * z
    match case.family:
        case "gaussian":
            law = dist.Normal(eta, numpyro.sample("sigma", dist.Exponential(1 / s_y)))
        case "logit":
            law = dist.Binomial(np.asarray(case.trials), logits=eta)
        case "probit":
            law = dist.Binomial(np.asarray(case.trials), jax.scipy.special.ndtr(eta))
        case "poisson":
            law = dist.Poisson(jnp.exp(eta))
        case "negative-binomial":
            shape = numpyro.sample("shape", dist.Exponential(1))
            law = dist.NegativeBinomial2(jnp.exp(eta), shape)
        case _:
            law = dist.Categorical(logits=jnp.column_stack([0 * eta, *etas]))
    numpyro.sample("_y", law, obs=y)


def published_cases() -> Iterator[Case]:
    """Examples of Gelman, Hill and Vehtari's Regression and Other Stories."""

    def read(name: str) -> tuple[str, pd.DataFrame]:
        path = f"../shared/data/tables/{name}"
        return path, pd.read_csv(ROOT / path, sep=r"\s+" if ".dat" in name else ",")

    path, t = read("hibbs.dat")
    arguments = ["vote ~ growth", "--predict", "tests/reference/growth.csv"]
    yield Case(path, arguments, "gaussian", t.vote, {"growth": t.growth}, new_row=[2.0])

    path, t = read("wells.csv")
    formula = "switch ~ dist100 * log(arsenic) + educ4"
    columns = {
        "dist100": t.dist100,
        "log(arsenic)": np.log(t.arsenic),
        "educ4": t.educ4,
        "dist100:log(arsenic)": t.dist100 * np.log(t.arsenic),
    }
    for link in ("logit", "probit"):
        arguments = [formula, "--family", "bernoulli", "--link", link]
        yield Case(path, arguments, link, t.switch, columns)

    path, t = read("roaches.csv")
    formula = "y ~ I(roach1/100) + treatment + senior + offset(log(exposure2))"
    columns = {
        "I(roach1/100)": t.roach1 / 100,
        "treatment": t.treatment,
        "senior": t.senior,
    }
    family = "negative-binomial"
    yield Case(
        path, [formula, "--family", family], family, t.y, columns, np.log(t.exposure2)
    )

    path, t = read("earnings.csv")
    t = t[t.earn > 0].dropna(subset=["height", "male", "education"])
    arguments = ["log(earn) ~ height * male + education", "--where", "earn > 0"]
    columns = {name: t[name] for name in ("height", "male", "education")}
    columns["height:male"] = t.height * t.male
    yield Case(path, arguments, "gaussian", np.log(t.earn), columns)

    path, t = read("mesquite.dat")
    volume = "log(diam1 * diam2 * canopy_height)"
    columns = {
        volume: np.log(t.diam1 * t.diam2 * t.canopy_height),
        "group[MCD]": t.group == "MCD",
    }
    yield Case(
        path, [f"log(weight) ~ {volume} + group"], "gaussian", np.log(t.weight), columns
    )

    path, t = read("electric.csv")
    arguments = ["post_test ~ treatment * pre_test + (1 | pair_id)"]
    columns = {name: t[name] for name in ("treatment", "pre_test")}
    columns["treatment:pre_test"] = t.treatment * t.pre_test
    yield Case(
        path,
        arguments,
        "gaussian",
        t.post_test,
        columns,
        groups={"pair_id": (t.pair_id, None)},
    )


def loan_cases() -> Iterator[Case]:
    path = "examples/data/loans.csv"
    t = pd.read_csv(ROOT / path)
    wealth = np.log(t.income)
    columns = {"age": t.age, "log(income)": wealth}
    right = "~ age + log(income)"
    branch, region = (t.branch, None), (t.region, None)
    slope = (t.branch, ("scale(log(income))", (wealth - wealth.mean()) / wealth.std()))

    arguments = [f"default {right} + (1 | branch)", "--family", "bernoulli"]
    yield Case(
        path,
        arguments,
        "logit",
        1 * (t.default == "yes"),
        columns,
        groups={"branch": branch},
    )
    for link in ("logit", "probit"):
        arguments = [
            f"cbind(late, months - late) {right}",
            "--family",
            "binomial",
            "--link",
            link,
        ]
        yield Case(path, arguments, link, t.late, columns, trials=t.months)
    classes = ("purpose[home]:", "purpose[study]:")
    codes = t.purpose.map({"car": 0, "home": 1, "study": 2})
    yield Case(
        path,
        [f"purpose {right}", "--family", "categorical"],
        "categorical",
        codes,
        columns,
        classes=classes,
    )
    arguments = [f"rate {right} + (1 + scale(log(income)) | branch)"]
    yield Case(path, arguments, "gaussian", t.rate, columns, groups={"branch": slope})
    formula = f"late {right} + offset(log(months)) + (1 | branch) + (1 | region)"
    crossed: dict[str, Any] = {"branch": branch, "region": region}
    yield Case(
        path,
        [formula, "--family", "poisson"],
        "poisson",
        t.late,
        columns,
        np.log(t.months),
        groups=crossed,
        centred=True,
    )


def figures_of(name: str, draws: np.ndarray) -> dict[str, Any]:
    def error(values: np.ndarray) -> float:
        return float(values.std() / np.sqrt(effective_sample_size(values[None])))

    low, median, high = np.quantile(draws, [0.025, 0.5, 0.975])
    figures = {
        "mean": draws.mean(),
        "se": error(draws),
        "sd": draws.std(),
        "sd_se": error((draws - draws.mean()) ** 2) / (2 * draws.std()),
        "q_low": low,
        "median": median,
        "q_high": high,
    }
    return {"name": name} | {
        key: float(f"{value:.7g}") for key, value in figures.items()
    }


def summary(head: dict[str, Any], samples: dict[str, Any]) -> str:
    """A run as JSON, with a line for each quantity whose name has no leading underscore."""
    print(head, file=sys.stderr)
    rows = [
        json.dumps(figures_of(name, np.asarray(x)))
        for name, x in samples.items()
        if name[0] != "_"
    ]
    return json.dumps(head)[:-1] + ', "quantities": [\n  ' + ",\n  ".join(rows) + "\n]}"


def reference(case: Case) -> str:
    acceptance = 0.95 if case.groups else 0.8
    kernel = NUTS(
        lambda: model(case),
        dense_mass=case.centred or not case.groups,
        target_accept_prob=acceptance,
    )
    draws = DRAWS // 2 if case.groups else DRAWS
    run = MCMC(kernel, num_warmup=1000, num_samples=draws, progress_bar=False)
    run.run(jax.random.PRNGKey(1))
    head = {
        "arguments": [case.data, "--formula", *case.arguments],
        "draws": draws,
        "divergences": int(run.get_extra_fields()["diverging"].sum()),
    }
    return summary(head, run.get_samples())


if __name__ == "__main__":
    numpyro.enable_x64()
    cases = [*published_cases(), *loan_cases()]
    print("[\n" + ",\n".join(map(reference, cases)) + "\n]")
