"""Writes loans.csv, a table of invented loans: python3 generate.py > loans.csv"""

import math
import random

ROWS = 600
BRANCHES = 24
REGIONS = {"east": 0.0, "north": 0.6, "south": -0.4, "west": 0.2}


def main() -> None:
    draw = random.Random(1)
    risks = [draw.gauss(0, 0.5) for _ in range(BRANCHES)]
    margins = [draw.gauss(0, 0.4) for _ in range(BRANCHES)]
    print("default,age,income,region,branch,rate,months,late,purpose")
    for _ in range(ROWS):
        # Squaring makes some branches large and others small.
        branch = int(BRANCHES * draw.random() ** 2)
        region = draw.choice(list(REGIONS))
        age = draw.randint(20, 70)
        wealth = draw.gauss(0.01 * (age - 45), 0.5)
        income = round(40000 * math.exp(wealth), -2)
        risk = -1 - 0.03 * (age - 45) - 0.8 * wealth + REGIONS[region] + risks[branch]
        default = "yes" if draw.random() < 1 / (1 + math.exp(-risk)) else "no"
        rate = draw.gauss(7 + margins[branch] - (1 + risks[branch]) * wealth, 0.6)
        months = draw.choice([12, 24, 36, 48])
        lateness = 1 / (1 + math.exp(1.5 - risk - draw.gauss(0, 0.6)))
        late = sum(draw.random() < lateness for _ in range(months))
        odds = [1, math.exp(wealth), math.exp(-0.04 * (age - 35))]
        purpose = draw.choices(["car", "home", "study"], odds)[0]
        print(
            f"{default},{age},{income:.0f},{region},b{branch + 1:02},{rate:.2f},"
            f"{months},{late},{purpose}"
        )


if __name__ == "__main__":
    main()
