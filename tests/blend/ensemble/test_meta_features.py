from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START

from base_models import Ratings
from blend.ensemble.meta_features import MetaFeatures


class TestMetaFeatures(ModelSuite):
    model = MetaFeatures()
    max_rmse = 0.9


def test_features_equal_a_plain_computation():
    times = START + np.random.default_rng(0).integers(0, 12, len(TRAIN)) * 20
    ratings = Ratings.build(replace(TRAIN.pairs, times=times), TRAIN.values, TRAIN.n_users, TRAIN.n_items)
    model = MetaFeatures().fit(ratings)
    residuals = ratings.values - model.baseline_.predict(ratings.pairs) + model.baseline_.mean_
    light = ratings.user_counts[TEST.users] <= 24
    queries = replace(TEST.pairs, times=np.full(len(TEST), START + 100)).take(np.flatnonzero(light)[:30])
    features = model.forecast(queries).signals
    for row, (user, item) in enumerate(zip(queries.users, queries.items, strict=True)):
        own, gaps = ratings.users == user, ratings.times - (START + 100)
        weights = own / (1 + np.abs(gaps) / 100) ** 2
        of_item = ratings.items == item
        expected = {
            "user_count": np.log1p(own.sum()),
            "support": np.log1p(min(own.sum(), of_item.sum())),
            "item_deviation": np.sqrt((residuals[of_item] ** 2).sum() / (of_item.sum() + 3)),
            "user_level_4": (ratings.values[own] == ratings.values.max()).sum() / (own.sum() + 3),
            "minute_weight": np.log(weights.sum() + 0.02),
            "minute_residual": weights @ residuals / (weights.sum() + 1),
            "gap_after": np.log(gaps[own & (gaps > 0)].min()),
            "minute_level_0": weights @ (ratings.values == ratings.values.min()) / (weights.sum() + 0.3),
        }
        assert {name: features[name][row] for name in expected} == pytest.approx(expected, abs=1e-4)
