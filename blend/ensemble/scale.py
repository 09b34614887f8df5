"""The rating scale: models see standardised ratings, and users see their own units."""

from typing import Self

import numpy as np

from base_models.core import Component, Doubles, Floats, Ratings


class Scale(Component):
    """The mean, deviation and range of one fit's ratings."""

    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        mean = float(values.mean(dtype=np.float64))
        chunks = np.array_split(values, len(values) // 1_000_000 + 1)
        variance = sum(float(np.square(chunk - np.float64(mean)).sum()) for chunk in chunks) / len(values)
        # Through text, so that a lowest rating of 0.1 is not 0.10000000149.
        low, high = float(str(values.min())), float(str(values.max()))
        return cls(mean=mean, deviation=variance**0.5 or 1.0, low=low, high=high)

    def standardise(self, ratings: Ratings) -> Ratings:
        values = ratings.values - np.float32(self.mean)
        values /= np.float32(self.deviation)
        return ratings.with_values(values)

    def restore(self, standardised: Floats) -> Doubles:
        return standardised.astype(np.float64) * self.deviation + self.mean

    def clip(self, predictions: Doubles) -> Doubles:
        return np.clip(predictions, self.low, self.high)

    def widened(self, values: Floats) -> Self:
        """The same units, with a range that holds `values`."""
        other = self.of(values)
        return self.unfitted(low=min(self.low, other.low), high=max(self.high, other.high))
