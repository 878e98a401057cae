"""What the tests share."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def command(tmp_path: Path) -> Callable[..., dict]:
    """Runs the binary in the test's folder, and gives its result JSON."""
    binary = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "ububu"

    def run(*arguments: object) -> dict:
        words = [binary, *map(str, arguments), "--json", "-"]
        return json.loads(subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout)

    return run


@pytest.fixture
def loans() -> Path:
    """The example table."""
    return ROOT / "examples" / "data" / "loans.csv"


@pytest.fixture
def cmdstan() -> None:
    """Skips a test that compiles Stan, unless CmdStan has been named."""
    if "CMDSTAN" not in os.environ:
        pytest.skip("CMDSTAN is not set")
