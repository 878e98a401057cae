"""Every kind of frame gives the numbers that the binary gives for the same data in a file."""

import csv
import datetime
import decimal
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ububu

ROWS = 240
FORMULA = "y ~ x + count + flag + count:x:flag + region + digits + factor(account)"


def lists() -> dict[str, list]:
    """A table with a few missing values in every column."""
    random = np.random.default_rng(1)
    columns = {
        "y": random.normal(size=ROWS),
        "x": random.normal(size=ROWS) * 1e3,
        "count": random.poisson(3, ROWS),
        "flag": random.random(ROWS) < 0.4,
        "region": random.choice(["south", "north", "Åland", "a, b"], ROWS),
        "digits": random.choice(["1", "2.5", "10"], ROWS),
        # As floats these would be one number.
        "account": 2**60 + random.integers(3, size=ROWS),
    }
    return {
        name: [None if random.random() < 0.02 else value for value in column.tolist()]
        for name, column in columns.items()
    }


def masked(values: list) -> np.ndarray:
    filler = next(value for value in values if value is not None)
    filled = [filler if value is None else value for value in values]
    return np.ma.array(filled, mask=[value is None for value in values])


def nullable(table: dict[str, list]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.array(values) for name, values in table.items()})


FRAMES = {
    "lists": lambda table: table,
    "object arrays": lambda table: {name: np.array(values, object) for name, values in table.items()},
    "masked arrays": lambda table: {name: masked(values) for name, values in table.items()},
    "pandas": lambda table: pd.DataFrame(table | {"account": pd.array(table["account"])}),
    "pandas objects": lambda table: pd.DataFrame(table, dtype=object),
    "pandas nullable": nullable,
    "pandas arrow": lambda table: nullable(table).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda table: nullable(table).astype(
        {"region": pd.CategoricalDtype(["a, b", "unused", "north", "south", "Åland"]), "account": "category"}
    ),
    "pandas columns": lambda table: {name: pd.array(values) for name, values in table.items()},
    "pandas lists": lambda table: {name: list(pd.array(values)) for name, values in table.items()},
    "polars": pl.DataFrame,
    "polars categories": lambda table: pl.DataFrame(table).cast({"region": pl.Categorical}),
    "polars enum": lambda table: pl.DataFrame(table).cast(
        {"region": pl.Enum(["a, b", "unused", "north", "south", "Åland"])}
    ),
    "polars columns": lambda table: pl.DataFrame(table).to_dict(),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_gives_the_numbers_of_its_file(kind: str, command: Callable, tmp_path: Path) -> None:
    table = lists()
    with open(tmp_path / "table.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    expected = command("fit", "table.csv", "--formula", FORMULA, "--seed", 1)
    result = ububu.fit(FORMULA, FRAMES[kind](table), seed=1)
    assert len(result) == 13
    assert result.to_dict()["quantities"] == expected["quantities"]
    assert result.messages == expected["messages"]


@pytest.mark.parametrize("read_data", [pd.read_csv, pl.read_csv, Path])
@pytest.mark.parametrize("read_new", [pd.read_csv, str])
def test_every_option_of_fit_matches_the_binary(
    read_data: Callable, read_new: Callable, command: Callable, loans: Path
) -> None:
    formula, new = "default ~ age + log(income) + region", loans.with_name("applicants.csv")
    options = {
        "family": "bernoulli",
        "link": "probit",
        "where": "age > 21",
        "prior": "age ~ normal(0, 0.01)",
        "prior_sd": 3,
        "estimate": "odds = exp(age)",
        "precision": 0.02,
        "confidence": 0.9,
        "interval": 0.5,
        "method": "ububu",
        "seed": np.int64(5),
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = command("fit", loans, "--formula", formula, "--predict", new, *flags)
    result = ububu.fit(formula, read_data(loans), predict=read_new(new), **options).to_dict()
    for key in ("quantities", "regression", "gradient_evaluations"):
        assert result[key] == expected[key]


def test_the_layout_of_an_array_changes_nothing() -> None:
    block = np.random.default_rng(2).integers(9, size=(50, 2)).astype(float)
    packed = np.zeros(50, [("pad", "u1"), ("x", "f8")])
    packed["x"] = block[:, 1]
    x = block[:, 1]
    forms = [x, packed["x"], x.astype(">f8"), x.astype("f4"), x.astype("u1"), x[::-1].copy()[::-1]]
    forms += [tuple(x), [decimal.Decimal(value) for value in x]]
    expected = ububu.fit("y ~ x", {"y": block[:, 0].tolist(), "x": x.tolist()}, seed=1)
    for form in forms:
        assert ububu.fit("y ~ x", {"y": block[:, 0], "x": form}, seed=1) == expected


@pytest.mark.parametrize("categories", [[1, 2, 10], [1.0, 2.0, 10.0], ["1", "2", "10"]])
def test_categories_that_look_like_numbers_are_a_factor(categories: list) -> None:
    frame = pd.DataFrame({"y": np.sin(np.arange(30)), "g": [1, 2, 10] * 10})
    expected = ububu.fit("y ~ factor(g)", frame, seed=1)
    assert ububu.fit("y ~ g", frame.assign(g=pd.Categorical(categories * 10, categories)), seed=1) == expected


ARMS = ["case", "control"] * 20
ORDERED = {
    "pandas": lambda: pd.Categorical(ARMS, ["control", "case"]),
    "arrow": lambda: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(pd.Categorical(ARMS, ["control", "case"], ordered=True)))
    ),
    "polars": lambda: pl.Series(ARMS, dtype=pl.Enum(["control", "case"])),
}


@pytest.mark.parametrize("kind", ORDERED)
def test_a_declared_order_holds(kind: str) -> None:
    frame = {"arm": ORDERED[kind](), "x": np.sin(np.arange(40)) + np.equal(ARMS, "case")}
    predictor = ububu.fit("x ~ arm", frame, seed=1)
    assert predictor["arm[case]"].q_low > 0
    assert "the base level of arm is control" in predictor.messages
    assert ububu.fit("arm ~ x", frame, family="bernoulli", seed=1)["x"].q_low > 0


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame])
def test_distinct_strings_never_merge(build: Callable) -> None:
    plots = ["1.1", "1.10", "007", "7", "100", "1E2"]
    noise = np.random.default_rng(3).normal(size=60)
    result = ububu.fit(
        "y ~ (1 | plot)", build({"plot": plots * 10, "y": np.arange(60) % 6 * 5 + noise}), seed=1
    )
    assert [name for name in result if name.startswith("plot")] == [f"plot[{plot}]" for plot in plots]
    assert result["sigma"].q_low < 1 < result["sigma"].q_high


def test_doubtful_strings_are_refused_until_settled() -> None:
    frame = {"y": np.sin(np.arange(40)), "g": ["east", "north", "North", "north", "#N/A"] * 8}
    with pytest.raises(ValueError, match="(?s)'#N/A'.*'North'"):
        ububu.fit("y ~ g", frame)
    settled = ububu.fit("y ~ g", frame, missing="#N/A", labels="ignore-case", seed=1)
    assert list(settled) == ["Intercept", "g[north]", "sigma"]
    assert ububu.fit("y ~ g", frame, labels="exact", seed=1) == ububu.fit(
        "y ~ g", frame, legacy_rules=True, seed=1
    )


def test_awkward_labels() -> None:
    frame = {
        "y": np.sin(np.arange(30)),
        "flag": pd.Categorical([True, False] * 15),
        "g": ["a", "\ud800", "a"] * 10,
    }
    result = ububu.fit("y ~ flag + g", frame, predict={"flag": [True], "g": ["\ud800"]}, seed=1)
    assert list(result) == ["Intercept", "flag[1]", "g[a]", "sigma", "prediction[1]"]


@pytest.mark.parametrize("build", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("value", [datetime.datetime(2020, 1, 1), datetime.date(2020, 1, 1), [1, 2], b"a"])
def test_another_type_is_an_error_only_if_it_is_used(build: Callable, value: object) -> None:
    frame = build({"y": [1.0, 3.0, 2.0, 5.0, 4.0] * 4, "x": list(range(20)), "odd": [value] * 20})
    assert ububu.fit("y ~ x", frame, seed=1).status == "ok"
    with pytest.raises(ValueError, match="column 'odd': it holds .*; convert it"):
        ububu.fit("y ~ .", frame)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (np.zeros((3, 2)), TypeError, "data must be a pandas or polars DataFrame.* ndarray"),
        (pl.LazyFrame({"y": [1]}), TypeError, "LazyFrame"),
        ({"y": [1, 2], "x": 3}, TypeError, "column 'x' must be an array or a list"),
        ({"y": [1, 2], "x": [1, 2, 3]}, ValueError, "'x' has 3 rows"),
        ({"y": [1, 2], "x": np.ones((2, 2))}, ValueError, r"its shape is \(2, 2\)"),
        ({"y": [1, 2], "x": np.array([1j, 2])}, ValueError, "complex128"),
        ({"y": [1, 2, 3], "x": ["1", "2", "?"]}, ValueError, r"row 3 has '\?'"),
        ({"y": [1, 2, 3], "x": [1, 2, np.inf]}, ValueError, "not finite in row 3"),
        ({"y": [], "x": []}, ValueError, "rows"),
        ({}, ValueError, "there is no column"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), ValueError, "more than one column"),
        ("absent.csv", ValueError, "cannot read absent.csv"),
    ],
)
def test_bad_data_is_named(data: object, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        ububu.fit("y ~ x", data)


def test_weights_and_averages_are_those_of_the_command(
    command: Callable[..., dict], loans: Path, tmp_path: Path
) -> None:
    frame = pd.read_csv(loans).head(6).assign(branch="unseen")
    frame.to_csv(tmp_path / "new.csv", index=False)
    options = {"family": "student", "weights": "months", "new_levels": "zero", "average_by": "region"}
    options |= {"average_weights": "age", "formula": "rate ~ age + (1 | branch)", "precision": 0.1, "seed": 1}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = command("fit", loans, "--predict", "new.csv", *words)["quantities"]
    assert ububu.fit(data=loans, predict=frame, **options).to_dict()["quantities"] == expected
    assert expected[-1]["name"].startswith("average[")
