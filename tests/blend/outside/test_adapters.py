from dataclasses import replace

import joblib
import numpy as np
import pytest
import surprise
from model_suite import TEST, TRAIN, ModelSuite
from planted import rmse
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import blend
from base_models import Baseline
from base_models.core.state import flatten, restore
from blend import Blend, BlendError, Recipe
from blend.outside import SklearnModel, SurpriseModel
from blend.storage.cache import JobCache


class AdapterSuite(ModelSuite):
    def test_restored_state_predicts_the_same(self, fitted):
        copy = restore(flatten(fitted, allow_pickle=True), trust=True)
        np.testing.assert_array_equal(copy.predict(TEST.pairs), fitted.predict(TEST.pairs))

    def test_the_job_cache_neither_pickles_nor_unpickles(self, fitted, tmp_path):
        JobCache(tmp_path).put("key", fitted)
        assert not list(tmp_path.iterdir())
        with pytest.raises(BlendError, match="trust"):
            restore(flatten(fitted, allow_pickle=True))


class TestSklearnModel(AdapterSuite):
    model = SklearnModel(estimator=Ridge(alpha=100))
    max_rmse = 0.9


class TestSurpriseModel(AdapterSuite):
    model = SurpriseModel(algorithm=surprise.SVD(n_factors=8, lr_all=0.02))
    max_rmse = 0.6


def test_a_rows_features_have_not_seen_its_rating():
    noise = TRAIN.with_values(np.random.default_rng(0).normal(size=len(TRAIN)).astype(np.float32))
    features, targets = SklearnModel(estimator=Ridge()).training_rows(noise)
    assert Ridge().fit(features, targets).score(features, targets) < 0.02


def test_a_regressor_predicts_unrated_items_from_attributes():
    quality = np.random.default_rng(0).normal(size=(TRAIN.n_items, 1)).astype(np.float32)
    train = replace(TRAIN, values=quality[TRAIN.items, 0], item_features=csr_array(quality))
    model = SklearnModel(estimator=Ridge(alpha=1e-3)).fit(train.subset(train.items > 10))
    assert rmse(model, train.subset(train.items <= 10)) < 0.3


@pytest.mark.parametrize(
    "algorithm", [surprise.NMF(random_state=0), surprise.SlopeOne(), surprise.KNNBasic()]
)
def test_surprise_predicts_as_it_does_on_the_raw_stars(algorithm, generated, capsys):
    train, test = generated[0].head(2000).sort("user", "timestamp", "item"), generated[1].head(200)
    ours = Blend(models=[SurpriseModel(algorithm=algorithm)], stacker=None).fit(train).predict(test)
    assert not hasattr(algorithm, "trainset")
    assert not capsys.readouterr().out
    algorithm.fit(surprise.Dataset(surprise.Reader()).construct_trainset(train.rows()))
    theirs = [algorithm.predict(*pair).est for pair in test["user", "item"].iter_rows()]
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    "model", [SurpriseModel(algorithm=surprise.NMF(n_epochs=2)), SklearnModel(estimator=ExtraTreeRegressor())]
)
def test_the_global_random_state_is_left_alone(model):
    before = str(np.random.get_state())  # noqa: NPY002
    first, second = (model.unfitted().fit(TRAIN).predict(TEST.pairs) for _ in range(2))
    assert str(np.random.get_state()) == before  # noqa: NPY002
    np.testing.assert_array_equal(first, second)


def test_a_saved_blend_loads_only_with_trust(generated, tmp_path, monkeypatch, command):
    train, test = generated
    models = [
        Baseline(),
        SklearnModel(estimator=DecisionTreeRegressor(max_depth=4)),
        SurpriseModel(algorithm=surprise.SVD(n_factors=5)),
    ]
    model = Blend(models, "linear", "random", recipe=Recipe(n_folds=3)).fit(train)
    model.save(folder := tmp_path / "model")
    assert list(model.models_) == ["Baseline", "DecisionTreeRegressor", "SurpriseSVD"]
    np.testing.assert_array_equal(blend.load(folder, trust=True).predict(test), model.predict(test))
    test.write_csv(tmp_path / "pairs.csv")
    score = "score", folder, tmp_path / "pairs.csv", "-o", tmp_path / "out.csv"
    assert command(*score, "--trust")[0] == 0

    monkeypatch.setattr(joblib, "load", lambda *_: pytest.fail("Something was unpickled."))
    with pytest.raises(BlendError, match="trust=True"):
        blend.load(folder)
    assert command(*score)[0] == 2
    assert "SurpriseSVD" in command("inspect", folder)[1]


def test_a_blend_of_built_in_models_holds_no_pickle(generated, tmp_path, monkeypatch):
    monkeypatch.setattr(joblib, "dump", lambda *_: pytest.fail("Something was pickled."))
    Blend([Baseline()], "linear").fit(generated[0]).save(tmp_path)
    assert "pickle" not in next(tmp_path.rglob("state.json")).read_text()


@pytest.mark.parametrize(
    "attempt, message",
    [
        (lambda: SklearnModel(estimator=Ridge), "needs a regressor"),
        (lambda: SklearnModel(estimator=LogisticRegression()).fit(TRAIN), "is a classifier"),
        (lambda: SurpriseModel(algorithm=Ridge()), "needs an algorithm"),
        (lambda: SurpriseModel(algorithm=surprise.NormalPredictor()), "at random"),
        (
            lambda: flatten(
                SklearnModel(estimator=make_pipeline(FunctionTransformer(lambda x: x), Ridge())),
                allow_pickle=True,
            ),
            "Cannot save SklearnModel.estimator",
        ),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(BlendError, match=message):
        attempt()
