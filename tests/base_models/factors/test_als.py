import numpy as np
from model_suite import TRAIN, ModelSuite

from base_models.factors.als import ALS


class TestALS(ModelSuite):
    model = ALS()
    max_rmse = 0.6


def test_converges_to_a_stationary_point():
    model = ALS(n_factors=4, n_epochs=100, reg=0.1).fit(TRAIN)
    errors = np.zeros((TRAIN.n_users, TRAIN.n_items))
    errors[TRAIN.users, TRAIN.items] = TRAIN.values - model.predict(TRAIN.pairs)
    penalty = model._penalties(TRAIN)[0].scaled(0.1)
    pull = penalty.factors[:, None] * model.user_factors_
    np.testing.assert_allclose(errors @ model.item_factors_, pull, atol=0.02)
    np.testing.assert_allclose(errors.sum(axis=1), penalty.bias * model.user_bias_, atol=0.02)
