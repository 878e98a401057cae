"""NumPyro runs of a grouped model in each further family, for the tests to compare with.

    pip install numpyro pandas
    python tests/reference/families.py > tests/reference/families.json

It also writes families.csv, whose rows it simulates.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS
from regressions import ROOT, summary

DATA = "tests/reference/families.csv"
ROWS, GROUPS, DRAWS = 160, 10, 10_000
COMMON = ["--prior-sd", "2", "--prior", "sd ~ lognormal(-1, 0.5)"]
# Each family's own parameters, with their priors as ububu and NumPyro spell them.
SIGMA = ("sigma", "cauchy(0, 1)", dist.HalfCauchy(1))
SHAPE = ("shape", "inv_gamma(4, 8)", dist.InverseGamma(4, 8))
ZI = ("zi", "beta(2, 3)", dist.Beta(2, 3))
CASES: list[tuple[str, str, list[Any], list[str]]] = [
    ("student", "real", [SIGMA], ["--weights", "weight"]),
    ("lognormal", "positive", [SIGMA], ["--weights", "weight"]),
    ("gaussian", "positive", [SIGMA], ["--link", "log"]),
    ("gamma", "positive", [SHAPE], []),
    ("beta", "share", [("phi", "gamma(2, 0.2)", dist.Gamma(2, 0.2))], []),
    ("bernoulli", "event", [], ["--link", "cloglog"]),
    ("zero-inflated-poisson", "count", [ZI], []),
    ("zero-inflated-negative-binomial", "count", [SHAPE, ZI], ["--weights", "weight"]),
    ("ordinal", "rank", [], []),
    ("categorical", "kind", [], []),
]


def simulate() -> pd.DataFrame:
    random = np.random.default_rng(1)
    x, g = random.normal(0.5, 1, ROWS), random.integers(GROUPS, size=ROWS)
    eta = 0.5 * x + random.normal(0, 0.5, GROUPS)[g]
    mean = np.exp(eta)
    columns = {
        "x": x,
        "g": g,
        "weight": random.uniform(0.5, 2, ROWS),
        "real": eta + random.standard_t(4, ROWS),
        "positive": random.gamma(3, mean / 3),
        "share": random.beta(5 * mean, 5),
        "event": 1 * (random.exponential(size=ROWS) < 0.5 * mean),
        "count": random.poisson(random.gamma(4, mean)) * (random.random(ROWS) > 0.3),
        "rank": np.digitize(eta + random.logistic(size=ROWS), [-1, 0.5, 2]),
        "kind": np.argmax(np.outer(eta, [0, 1, -1]) + random.gumbel(size=(ROWS, 3)), 1),
    }
    return pd.DataFrame(columns).round(3)


def predictor(table: pd.DataFrame, prefix: str, has_intercept: bool) -> jax.Array:
    eta = numpyro.sample(f"{prefix}x", dist.Normal(0, 2)) * table.x.to_numpy()
    if has_intercept:
        eta += numpyro.sample(f"{prefix}Intercept", dist.Normal(0, 2))
    sd = numpyro.sample(f"sd({prefix}g)", dist.LogNormal(-1, 0.5))
    effects = sd * numpyro.sample(f"_{prefix}", dist.Normal().expand([GROUPS]))
    numpyro.deterministic(f"{prefix}g[0]", effects[0])
    return eta + effects[table.g.to_numpy()]


def law(table: pd.DataFrame, family: str, own: dict[str, Any]) -> dist.Distribution:
    if family == "categorical":
        etas = [predictor(table, f"kind[{k}]:", True) for k in (1, 2)]
        return dist.Categorical(logits=jnp.column_stack([jnp.zeros(ROWS), *etas]))
    eta = predictor(table, "", family != "ordinal")
    mean = jnp.exp(eta)
    match family:
        case "student":
            above_one = dist.ImproperUniform(dist.constraints.greater_than(1), (), ())
            nu = numpyro.sample("nu", above_one)
            numpyro.factor("_nu", dist.Gamma(2, 0.1).log_prob(nu))
            return dist.StudentT(nu, eta, own["sigma"])
        case "lognormal":
            return dist.LogNormal(eta, own["sigma"])
        case "gaussian":
            return dist.Normal(mean, own["sigma"])
        case "gamma":
            return dist.Gamma(own["shape"], own["shape"] / mean)
        case "beta":
            return dist.BetaProportion(jax.nn.sigmoid(eta), own["phi"])
        case "bernoulli":
            return dist.Bernoulli(-jnp.expm1(-mean))
        case "zero-inflated-poisson":
            return dist.ZeroInflatedPoisson(own["zi"], mean)
        case "zero-inflated-negative-binomial":
            return dist.ZeroInflatedNegativeBinomial2(
                mean, own["shape"], gate=own["zi"]
            )
        case _:
            ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,))
            thresholds = numpyro.sample("_thresholds", ordered)
            numpyro.factor("_prior", dist.Normal(0, 2).log_prob(thresholds).sum())
            for k in range(3):
                numpyro.deterministic(f"threshold[{k + 1}]", thresholds[k])
            return dist.OrderedLogistic(eta, thresholds)


def reference(
    table: pd.DataFrame, family: str, y: str, priors: list[Any], options: list[str]
) -> str:
    def model() -> None:
        own = {name: numpyro.sample(name, prior) for name, _, prior in priors}
        weights = table.weight.to_numpy() if "--weights" in options else 1.0
        terms = law(table, family, own).log_prob(table[y].to_numpy())
        numpyro.factor("_y", (weights * terms).sum())

    kernel = NUTS(model, dense_mass=True, target_accept_prob=0.9)
    run = MCMC(kernel, num_warmup=1000, num_samples=DRAWS, progress_bar=False)
    run.run(jax.random.PRNGKey(1))
    stated = [f"--prior={name} ~ {prior}" for name, prior, _ in priors]
    formula = ["--formula", f"{y} ~ x + (1 | g)", "--family", family]
    head = {
        "arguments": [DATA, *formula, *COMMON, *stated, *options],
        "draws": DRAWS,
        "divergences": int(run.get_extra_fields()["diverging"].sum()),
    }
    return summary(head, run.get_samples())


if __name__ == "__main__":
    numpyro.enable_x64()
    rows = simulate()
    rows.to_csv(ROOT / DATA, index=False)
    print("[\n" + ",\n".join(reference(rows, *case) for case in CASES) + "\n]")
