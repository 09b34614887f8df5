"""A user's model that a released artifact holds. Its name is one that a built-in ranker may take."""

import numpy as np

from base_models import Forecast, Model


class EASE(Model):
    shrinkage: float = 10.0

    def _fit(self, ratings):
        sums = np.bincount(ratings.items, ratings.values, minlength=ratings.n_items)
        self.tables_ = {"kind": "means", "array": sums / (ratings.item_counts + self.shrinkage)}

    def _predict(self, pairs):
        hits = self.history_.item_counts[pairs.items].astype(np.float32)
        return Forecast(self.tables_["array"][pairs.items], signals={"hits": hits})
