from model_suite import ModelSuite

from base_models.knn import ItemKNN, UserKNN


class TestItemKNN(ModelSuite):
    model = ItemKNN()
    max_rmse = 0.68


class TestUserKNN(ModelSuite):
    model = UserKNN(time_boost=3)
    max_rmse = 0.68
