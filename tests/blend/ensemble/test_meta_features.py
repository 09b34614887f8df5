from dataclasses import replace

import numpy as np
import pytest
from model_suite import TEST, TRAIN, ModelSuite
from planted import START

from base_models import NO_TIME, Pairs, Ratings
from blend.ensemble.meta_features import MetaFeatures
from blend.ensemble.meta_features.timeline import TIMELINE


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


def plain_timeline(model, user, item, time):
    history, bias, popularity = model.history_, model.baseline_.item_bias_, model.item_log_count_
    rows = np.flatnonzero((history.users == user) & (history.times != NO_TIME))
    gaps, items, values = history.times[rows] - time, history.items[rows], history.values[rows]
    ratings, quality = values - model.baseline_.user_bias_[user], bias[items] - bias[item]
    middle = ((gaps < 0).sum() + (gaps <= 0).sum()) // 2
    near, places = abs(np.arange(len(rows)) + 0.5 - middle) < 24, np.interp(values, model.range_, [0, 4])
    residuals, features = ratings - bias[items], []
    for scale in 1, 100, 20_000:
        weights = near / (1 + abs(gaps) / scale) ** 2
        mass, alike = weights.sum(), weights / (1 + 25 * quality**2)
        features += [np.log(mass + 0.02), weights @ residuals / (mass + 1), weights @ ratings / (mass + 0.02)]
        features += [alike @ ratings / (alike.sum() + 0.1)]
        levels = ((1 - abs(places - level)).clip(0) for level in range(5))
        features += [
            weights @ x / (mass + 0.3) for x in (quality, popularity[items] - popularity[item], *levels)
        ]
    for beside in np.flatnonzero(gaps < 0)[-1:], np.flatnonzero(gaps > 0)[:1]:
        features += [*np.log(abs(gaps[beside])), *residuals[beside]] or [20, 0]
    return [*features, np.log1p(middle), (middle + 0.5) / (len(rows) + 1), np.log1p(-gaps.min(initial=0))]


@pytest.mark.parametrize("in_order", [False, True])
def test_the_timeline_equals_a_plain_computation_on_histories_of_any_length(in_order):
    rng, lengths = np.random.default_rng(0), [1, 24, 49, 65, 300, 900]
    users = np.repeat(np.arange(1, 7), lengths)
    items = np.concatenate([rng.permutation(1000)[:n] + 1 for n in lengths])
    times = np.where(rng.random(len(users)) < 0.05, NO_TIME, START + 7 * rng.integers(0, 400, len(users)))
    model = MetaFeatures().fit(
        Ratings.build(Pairs.of(users, items, times), rng.normal(size=len(users)), 7, 1001)
    )
    queries = Pairs.of(rng.integers(0, 7, 600), rng.choice(items, 600), rng.choice(times[:200], 600))
    queries = queries.take(np.lexsort([queries.times, queries.users])) if in_order else queries
    signals = model.forecast(queries).signals
    for row, query in enumerate(zip(queries.users, queries.items, queries.times, strict=True)):
        expected = 0 if query[2] == NO_TIME else plain_timeline(model, *query)
        np.testing.assert_allclose([signals[name][row] for name in TIMELINE], expected, atol=1e-4)


def test_the_weight_of_remote_ratings_keeps_its_last_digits():
    model = MetaFeatures().fit(Ratings.build(Pairs.of([1], [1], [START]), [0], 2, 2))
    gaps = np.arange(1, 200) * 50_000
    weights = model.forecast(Pairs.of([1] * 199, [1] * 199, START + gaps)).signals["minute_weight"]
    np.testing.assert_array_equal(weights, np.log(0.02 + (1 + gaps / 100) ** -2).astype(np.float32))
