"""Design matrices from formulaic, which the tests compare with.

pip install formulaic pandas
python tests/reference/designs.py > tests/reference/designs.json
"""

import json
import re
from pathlib import Path

import pandas as pd
from formulaic import model_matrix

FORMULAS = [
    "x + z",
    "0 + x + z",
    "x * z - z",
    "a + b",
    "a + b - 1",
    "x * a",
    "x:a",
    "0 + a + x:a",
    "a * b",
    "a:b",
    "0 + a:b",
    "a / b",
    "x * a * b",
    "(x + z + a)^2",
    "(x + z):b + b",
    "factor(k) + log(x) + sqrt(x):exp(z)",
    'factor(a, ref = "mid") * z',
    "I(x * z / 2 - 1) + I(x^2) + scale(z) + `odd name`",
    ". - k - b",
]


def in_formulaic(formula: str) -> str:
    formula = re.sub(r'ref = ("\w+")', r"contr.treatment(\1)", formula)
    formula = formula.replace("factor(", "C(").replace("x^2", "x**2")
    return "y ~ " + formula.replace("sqrt(", "np.sqrt(")


def in_ububu(name: str) -> str:
    name = re.sub(r"C\((\w+).*\)\[", r"\1[", name)
    return name.replace("[T.", "[").replace("np.", "").replace("x ** 2", "x^2")


def design(formula: str, table: pd.DataFrame) -> str:
    matrix = model_matrix(in_formulaic(formula), table).rhs
    columns = {
        in_ububu(name): [float(f"{x:.10g}") for x in matrix[name]] for name in matrix
    }
    return json.dumps(
        {"formula": "y ~ " + formula, "columns": columns}, separators=(",", ":")
    )


if __name__ == "__main__":
    rows = pd.read_csv(Path(__file__).with_name("designs.csv"))
    print("[\n" + ",\n".join(design(formula, rows) for formula in FORMULAS) + "\n]")
