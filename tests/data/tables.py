"""Tables on which a careless split gives a wrong score."""

from itertools import product

import numpy as np
import pandas as pd


def titanic():
    """The 2,201 people aboard, from the counts that Dawson (1995) took from the Board of Trade's report."""
    counts = [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3]
    counts += [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20]
    cells = product(
        ["no", "yes"], ["child", "adult"], ["male", "female"], ["first", "second", "third", "crew"]
    )
    table = pd.DataFrame(cells, columns=["survived", "age", "sex", "deck"])
    return table.loc[table.index.repeat(counts)].reset_index(drop=True)


def patients(width=8, seed=0):
    """60 patients with 10 similar rows each. A coin gives each patient's label, so nothing can be learned."""
    draw = np.random.default_rng(seed)
    x = draw.normal(size=(60, width)).repeat(10, 0) + 0.1 * draw.normal(size=(600, width))
    table = pd.DataFrame(x.round(3), columns=[f"m{chr(97 + at % 26)}{at}" for at in range(width)])
    table.insert(0, "patient_id", np.arange(600) // 10)
    return table.assign(label=draw.permutation(np.arange(60) % 2).repeat(10))
