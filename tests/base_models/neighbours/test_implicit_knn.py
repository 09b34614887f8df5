import numpy as np
from model_suite import TEST, TRAIN, ModelSuite

from base_models import ImplicitKNN, Pairs, Ratings


class TestImplicitKNN(ModelSuite):
    model = ImplicitKNN()
    max_rmse = 0.86


def test_the_correction_is_a_mean_weighted_by_the_cosines():
    model, pairs = ImplicitKNN(n_factors=20).fit(TRAIN), TEST.pairs.take(slice(None, None, 20))
    residuals = TRAIN.values - model.baseline_.predict(TRAIN.pairs)
    cosines = (model.directions_ @ model.directions_.T)[pairs.items][:, TRAIN.items]
    weights = cosines.clip(0) ** 5 * (pairs.users[:, None] == TRAIN.users)
    expected = model.baseline_.predict(pairs) + weights @ residuals / (0.7 + weights.sum(axis=1))
    np.testing.assert_allclose(model.predict(pairs), expected, atol=0.02)


def test_items_are_alike_if_the_same_people_choose_them_whatever_the_ratings():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 40)) < 0.4)
    users, items = (codes[users % 2 == items % 2] + 1 for codes in (users, items))
    ratings = Ratings.build(Pairs.of(users, items), rng.normal(size=len(users)), 301, 41)
    directions = ImplicitKNN(n_factors=2).fit(ratings).directions_[1:]
    same_audience = np.equal.outer(np.arange(40) % 2, np.arange(40) % 2)
    np.testing.assert_allclose(directions @ directions.T, same_audience, atol=0.05)
