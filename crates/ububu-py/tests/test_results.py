"""Options, and what can be done with a result."""

import copy
import csv
import io
import json
import pickle
import subprocess
import sys
from datetime import timedelta
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from targets import INIT, log_gamma, two_modes

import ububu

NAMES = ["<script>alert(1)</script>", "=1+1", "a\x1b[2Jb"]


@pytest.fixture(scope="module")
def result() -> ububu.Result:
    return ububu.estimate(log_gamma, INIT, batched=True, names=NAMES, seed=1, estimate="one = 1 + 0 * `=1+1`")


class Page(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag: str, _attributes: object) -> None:
        self.tags.append(tag)

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


def test_quantities_are_found_by_name(result: ububu.Result) -> None:
    record = json.loads(result.to_json())
    assert list(result) == [*NAMES, "one"]
    for row in record["quantities"]:
        assert {field: getattr(result[row["name"]], field) for field in row} == row
    assert (result.status, result.seed, result.replicas) == ("ok", 1, record["replicas"])
    assert "other" not in result


def test_frames_hold_the_same_numbers(result: ububu.Result) -> None:
    pandas, polars = result.to_frame(), result.to_frame("polars")
    assert list(pandas.index) == polars["name"].to_list() == list(result)
    assert list(pandas["mean"]) == polars["mean"].to_list() == [own.mean for own in result.values()]
    assert np.isnan(pandas.loc["one", "ess"])
    assert polars["ess"][-1] is None


def test_names_stay_text(result: ububu.Result) -> None:
    assert "posterior interval" in str(result)
    assert "\x1b" not in str(result)
    page = Page(result._repr_html_())
    assert NAMES[0] in page.texts
    assert set(page.tags) <= {"div", "table", "tr", "th", "td", "p", "br"}
    assert NAMES[0] not in result.to_html()
    assert not any(row[0].startswith("=") for row in csv.reader(io.StringIO(result.to_csv())))


def test_a_notebook_shows_the_ends_of_a_long_table() -> None:
    long = ububu.estimate(log_gamma, np.zeros(70), batched=True, seed=1, precision=0.1)
    texts = Page(long._repr_html_()).texts
    assert {"x[30]", "… 10 more", "x[41]", "x[70]"} <= set(texts)
    assert "x[31]" not in texts


def test_a_result_pickles_and_copies(result: ububu.Result) -> None:
    for other in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert other.to_json() == result.to_json()
    assert pickle.loads(pickle.dumps(result["one"])) == result["one"]


def test_results_are_written_and_loaded(tmp_path: Path) -> None:
    files = {kind: tmp_path / f"result.{kind}" for kind in ("json", "csv", "html")}
    result = ububu.estimate(log_gamma, INIT, batched=True, **files)
    for kind, path in files.items():
        assert path.read_bytes().decode() == getattr(result, f"to_{kind}")()
    assert ububu.load(files["json"]) == result
    assert ububu.estimate(log_gamma, INIT, batched=True, seed=result.seed) == result
    with pytest.raises(ValueError, match="result.csv"):
        ububu.load(files["csv"])


def test_a_bad_destination_is_found_before_the_run(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="cannot write"):
        ububu.estimate(lambda x: 1 / 0, INIT, json=tmp_path / "absent" / "result.json")
    table = tmp_path / "table.csv"
    table.write_text("y,x\n1,2\n2,3\n4,3\n")
    with pytest.raises(ValueError, match="also"):
        ububu.fit("y ~ x", table, csv=table)
    with pytest.raises(ValueError, match="also"):
        ububu.fit("y ~ x", table, json=tmp_path / "same", checkpoint=tmp_path / "same")


def test_separate_modes_are_weighed() -> None:
    result = ububu.estimate(two_modes, [1.0], precision=0.03, seed=1)
    x = result["x[1]"]
    assert abs(x.mean) < 4 * x.se
    assert abs(x.sd - 37**0.5) < 4 * x.sd_se
    assert any("2 modes" in message for message in result.messages)


def test_an_unreliable_result_is_never_silent(tmp_path: Path) -> None:
    with pytest.warns(ububu.UnreliableWarning, match="mode") as caught:
        result = ububu.estimate(two_modes, [1.0], method="coupled-hmc", seed=1, json=tmp_path / "result.json")
    assert caught[0].filename == __file__
    assert result.status == "unreliable"
    assert f"unreliable: {result.messages[-1]}" in str(result)
    assert f"unreliable: {result.messages[-1]}" in Page(result._repr_html_()).texts
    assert result.to_frame().empty
    with pytest.raises(KeyError, match="unreliable"):
        result["x[1]"]
    with pytest.warns(ububu.UnreliableWarning):
        ububu.load(tmp_path / "result.json")


def test_every_unreliable_run_of_a_loop_warns() -> None:
    call = "ububu.estimate(targets.two_modes, [1.0], method='coupled-hmc', seed=1)"
    code = f"import ububu, targets\nfor _ in range(2): {call}"
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parent, capture_output=True, check=True
    )
    assert run.stderr.count(b"UnreliableWarning") == 2


@pytest.mark.parametrize("time", ["200ms", 0.2, timedelta(seconds=0.2)])
def test_a_time_budget(time: object) -> None:
    result = ububu.estimate(log_gamma, INIT, batched=True, time=time)
    assert result.status == "ok"
    assert result.to_dict()["job"]["options"]["time"] in ("200ms", "200000us")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"precison": 0.1}, TypeError, "unexpected keyword argument 'precison'; did you mean 'precision'"),
        ({"priors": []}, TypeError, "did you mean 'prior'"),
        ({"precision": "high"}, TypeError, 'precision cannot be "high"'),
        ({"precision": object()}, TypeError, "precision cannot be"),
        ({"precision": float("nan")}, ValueError, "precision cannot be NaN"),
        ({"precision": 2}, ValueError, "precision must be from"),
        ({"precision": 0.1, "replicas": 100}, ValueError, "precision"),
        ({"seed": -1}, ValueError, "seed cannot be -1"),
        ({"threads": 0}, ValueError, "threads must be from 1"),
        ({"time": -1}, ValueError, "time must be a positive number"),
        ({"time": "soon"}, ValueError, "soon"),
        ({"shard": (4, 4), "seed": 1}, ValueError, "from 0 to 3"),
        ({"shard": "0/4"}, ValueError, "seed"),
        ({"shards": 4}, TypeError, "needs executor="),
        ({"method": "nuts"}, ValueError, "nuts.*coupled-hmc"),
        ({"family": "gausian"}, ValueError, "gausian.*gaussian"),
        ({"estimate": {"a": "x"}}, TypeError, "estimate must be a string or a list"),
        ({"estimate": "a = exp(z)"}, ValueError, "z"),
        ({"json": "-"}, TypeError, "json must be the path of a file"),
        ({"decimal": "comma"}, TypeError, "in a file"),
    ],
)
def test_a_bad_option_is_named(options: dict, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        ububu.fit("y ~ x", {"y": [1, 2, 4, 3], "x": [1, 2, 3, 4]}, **options)


def test_numpy_is_the_only_package_needed() -> None:
    code = (
        "import sys, ububu; ububu.fit('y ~ g', {'y': [1, 2, 4, 3] * 5, 'g': list('ab') * 10});"
        "assert not {'pandas', 'polars', 'jax', 'numba', 'IPython', 'typing_extensions'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_quantiles_have_errors_and_awkward_quantities_are_marked() -> None:
    estimates = ["rate = exp(a)", "ratio = 1 / (a - 1)", "high = a > 1"]
    found = ububu.estimate(log_gamma, INIT, batched=True, names=["a", "b", "c"], seed=1, estimate=estimates)
    rate = found["rate"]
    # The median of Gamma(3).
    assert abs(rate.median - 2.674060) < 4.5 * rate.median_se < 0.1
    assert rate.mean_trusted
    assert not found["ratio"].mean_trusted
    assert found["high"].is_probability
    frame = found.to_frame("pandas")
    assert frame["mean_trusted"].dtype == bool
    assert frame.loc["rate", "q_high_se"] == rate.q_high_se
