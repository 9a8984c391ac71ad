"""Write examples/data/policies.csv: generated motor policies, whose true rate of claims is known.

`claims` is Poisson with the mean `years` times `true_rate`. `tariff` knows the area and two bands
of age. `boosted` is the true rate with noise of 15%, and `cheap` is 60% of `boosted`.
"""

from pathlib import Path

import numpy as np
import pandas as pd

FILE = Path(__file__).parents[1] / "examples" / "data" / "policies.csv"
POLICIES = 10_000
AREAS = {"rural": 0.7, "town": 1.0, "city": 1.5}


def policies() -> pd.DataFrame:
    rng = np.random.RandomState(0)  # its stream is the same in every version of NumPy
    age, area = rng.randint(18, 81, POLICIES), rng.choice([*AREAS], POLICIES)
    power, noise = rng.normal(size=(2, POLICIES))
    years = np.minimum(rng.uniform(0.1, 1.6, POLICIES), 1).round(2)
    rate = 0.1 * pd.Series(area).map(AREAS) * (1 + 3 * np.exp((18 - age) / 7)) * np.exp(0.5 * power)
    boosted = rate * np.exp(0.15 * noise - 0.15**2 / 2)
    return pd.DataFrame(
        {
            "age": age,
            "area": area,
            "years": years,
            "claims": rng.poisson(rate * years),
            "true_rate": rate,
            "tariff": rate.groupby([area, age < 26]).transform("mean"),
            "boosted": boosted,
            "cheap": 0.6 * boosted,
        }
    )


if __name__ == "__main__":
    policies().to_csv(FILE, index=False, lineterminator="\n", float_format="%.4g")
