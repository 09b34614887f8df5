"""Plain oracles for the figures that the product reports."""

import numpy as np


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
