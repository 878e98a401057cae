"""Each example in the manual runs as a script of its own, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

MANUAL = (Path(__file__).parents[3] / "docs" / "python.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("index", range(len(EXAMPLES)))
def test_an_example_runs(index: int, tmp_path: Path, request: pytest.FixtureRequest) -> None:
    if "ububu.stan(" in EXAMPLES[index]:
        request.getfixturevalue("cmdstan")
    # NumPy loads the system's C++ library, which a Stan model must then be content with.
    strict = "import numpy, ububu, warnings\nwarnings.simplefilter('error', ububu.UnreliableWarning)\n"
    (tmp_path / "example.py").write_text(strict + EXAMPLES[index], encoding="utf-8")
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)


def test_every_call_has_an_example() -> None:
    for call in ("fit", "estimate", "stan", "pymc", "numpyro", "merge", "load", "Compiled"):
        assert any(f"ububu.{call}(" in example for example in EXAMPLES)
