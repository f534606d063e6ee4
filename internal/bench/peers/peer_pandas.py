"""pandas.read_csv with its default engine, which is told the layout and checks no grid of times."""

import io

import numpy as np
import pandas as pd

import common as c

TABLES = {  # rows, columns, decimals
    "csv-small": (500, 3, 4),
    "csv-large": (200_000, 10, 4),
    "csv-exact": (100_000, 10, None),
    "csv-tall": (500_000, 1, 3),
    "csv-dated": (200_000, 3, 2),
}


def read(name):
    rows, columns, decimals = TABLES[name]
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 20, (rows, columns))).add_prefix("x")
    dated = name == "csv-dated"
    if dated or name == "csv-tall":
        frame.insert(0, "time", pd.date_range("2020", periods=rows, freq="min") if dated else range(rows))
    text = frame.to_csv(index=False, float_format=decimals and f"%.{decimals}f").encode()
    return c.Job(lambda: pd.read_csv(io.BytesIO(text), parse_dates=["time"] if dated else None), lambda f: f.x0.sum())


if __name__ == "__main__":
    c.main("pandas", dict.fromkeys(TABLES, read))
