"""The Python column of `just routes`: times `ububu.fit` on columns that are already in memory."""

import json
import sys
import time

import numpy as np
import ububu


def main(path: str, keywords: str) -> None:
    """Print the fastest of as many fits as start within a tenth of a second, and its gradients."""
    with open(path) as file:
        names = file.readline().strip().split(",")
        columns = dict(zip(names, np.loadtxt(file, delimiter=",").T.copy(), strict=True))
    times: list[float] = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        result = ububu.fit(data=columns, **json.loads(keywords))
        times.append(time.perf_counter() - start)
    print(json.dumps([min(times), result.gradient_evaluations]))


if __name__ == "__main__":
    main(*sys.argv[1:])
