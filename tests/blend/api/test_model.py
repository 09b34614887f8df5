import builtins
import inspect
import re
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from measures import rmse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

import blend
from base_models import SVD, Baseline, BayesianMF, BiasedMF, Cost, Forecast, ItemKNN, Model, TemporalMF
from base_models.core import component
from blend import Blend, BlendError, Recipe
from blend.stackers import GBDT, Auto, Bagged, FeatureWeighted, Linear, Neural
from blend.training.presets import PRESETS

MODELS = [BayesianMF(n_epochs=20), ItemKNN(), TemporalMF(n_epochs=8), Baseline()]
STACKER = Auto(stackers=[Linear(), FeatureWeighted(), GBDT(n_trees=10), Neural(hidden=(8,), n_epochs=2)])
RECIPE = Recipe(models=MODELS, stacker=STACKER, n_folds=4)


def cheap(*models, **options):
    return Blend(
        list(models) or [BiasedMF(n_epochs=5), Baseline()], **{"stacker": "linear", "cache": False} | options
    )


@pytest.fixture(scope="module")
def fitted(generated):
    return Blend(recipe=RECIPE, validation="random", n_jobs=2, cache=False).fit(generated[0])


def error(model, table):
    return rmse(model.predict(table) - table["rating"].to_numpy())


def test_the_leaderboard_lists_models_their_mean_and_stackers(fitted):
    board = fitted.leaderboard_
    stackers = {"linear", "feature_weighted", "gbdt", "neural", "combined"}
    assert set(board["name"]) == {model.label for model in MODELS} | {"mean"} | stackers
    assert board["rmse"].is_sorted()
    assert board.filter(role="stacker", used=True).height == 1
    assert board["coverage"].is_between(0.8, 1).all()


def test_the_blend_beats_its_best_model():
    ratings = blend.generate_ratings(40_000, 800, 200)
    models = [ItemKNN(), TemporalMF(n_epochs=8), BiasedMF(n_epochs=8), Baseline()]
    recipe = Recipe(models=models, stacker=FeatureWeighted(), validation="random", n_folds=4)
    found = Blend(recipe=recipe, cache=False).fit(ratings.head(30_000)).evaluate(ratings.tail(10_000))
    assert found.rmse < 0.995 * min(each.rmse for each in found.models.values())


def test_the_leaderboard_measures_undated_queries_too(fitted, generated):
    served = fitted.leaderboard_.filter(role="stacker", used=True).row(0, named=True)
    assert served["rmse"] < served["rmse_undated"]
    assert served["rmse_undated"] == pytest.approx(
        error(fitted, generated[1].drop("timestamp").with_columns(rating=generated[1]["rating"])), rel=0.07
    )


def test_a_reloaded_artifact_predicts_exactly_the_same(fitted, generated, tmp_path):
    fitted.save(tmp_path / "artifact")
    loaded = blend.load(tmp_path / "artifact")
    for table in generated[1], generated[1].drop("timestamp"):
        options = {"explain": True, "interval": 0.8}
        assert loaded.predict_table(table, **options).equals(fitted.predict_table(table, **options))
    assert loaded.leaderboard_.equals(fitted.leaderboard_)
    np.testing.assert_array_equal(loaded.oof_.predictions, fitted.oof_.predictions)
    assert loaded.oof_.feature_names == ["user_count", "item_count", "support"]


def test_jobs_row_order_and_id_types_change_nothing(fitted, generated):
    train, test = generated
    shuffled = train.sample(fraction=1, shuffle=True, seed=1).cast({"user": pl.String})
    alone = clone(fitted).set_params(n_jobs=1).fit(shuffled)
    np.testing.assert_array_equal(alone.predict(test), fitted.predict(test))


@pytest.mark.parametrize("validation", ["random", "latest", "future"])
def test_a_held_out_rating_reaches_neither_its_predictions_nor_its_features(generated, validation):
    recipe = RECIPE.unfitted(stacker=Linear(), held_out_rows=2000)
    model = Blend(recipe=recipe, validation=validation, cache=False).fit(generated[0])
    before = model.oof_
    held = pl.DataFrame(
        {
            "user": model.fitted.users.decode(before.users),
            "item": model.fitted.items.decode(before.items),
            "held": True,
        }
    )
    flagged = (
        generated[0].cast({"user": pl.Int64, "item": pl.Int64}).join(held, on=["user", "item"], how="left")
    )
    changed = flagged.with_columns(rating=pl.when("held").then(100).otherwise("rating")).drop("held")
    after = model.fit(changed, columns=blend.Columns(unrated="none")).oof_
    assert (after.targets == 100).all()
    np.testing.assert_array_equal(after.predictions, before.predictions)
    np.testing.assert_array_equal(after.features, before.features)


def test_unknown_ids_get_a_fallback_and_a_status(fitted, generated):
    pairs = pl.DataFrame(
        {"user": ["1", "new", "1", "new"], "item": ["1", "1", "new", "new"], "status": "mine"}
    )
    table = fitted.predict_table(pairs, interval=0.9)
    assert table["status"].to_list() == ["ok", "unknown_user", "unknown_item", "unknown_both"]
    assert table["status_input"].to_list() == ["mine"] * 4
    assert table["prediction"].is_between(1, 5).all()
    reach = np.maximum(table["upper"] - table["prediction"], table["prediction"] - table["lower"])
    known = fitted.predict_table(generated[1], interval=0.9)
    assert reach[1:].min() > (known["upper"] - known["lower"]).mean() / 2


def test_newcomers_are_not_taken_for_the_users_who_rated_once(generated):
    train = generated[0].cast({"user": pl.Int64})
    once = train.head(1500).with_columns(user=1000 + pl.int_range(1500), rating=pl.col("rating").clip(5))
    model = cheap(Baseline(), stacker="feature_weighted", validation="random").fit(pl.concat([train, once]))
    last = train["timestamp"].max()
    pairs = pl.DataFrame({"user": -1, "item": 1, "timestamp": [last - 86_400, last + 86_400]})
    inside, after = model.predict_table(pairs, explain=True).iter_rows(named=True)
    usual = train.filter(item=1)["rating"].mean()
    assert abs(after["prediction"] - usual) < 0.35 < inside["prediction"] - usual


def test_a_distant_date_counts_as_none(fitted, generated):
    distant = generated[1].with_columns(pl.col("timestamp") + 20 * 365 * 86_400)
    np.testing.assert_array_equal(fitted.predict(distant), fitted.predict(generated[1].drop("timestamp")))


def test_intervals_cover_their_share(fitted, generated):
    table = fitted.predict_table(generated[1], interval=0.9)
    assert 0.87 < table.select(pl.col("rating").is_between("lower", "upper").mean()).item() < 0.93


def test_any_scale_gives_the_same_predictions_in_its_own_units(generated):
    train, test = generated
    stretched = cheap().fit(train.with_columns(pl.col("rating") * 25.0 - 60)).predict(test)
    np.testing.assert_allclose((stretched + 60) / 25, cheap().fit(train).predict(test), atol=1e-3)


def test_update_learns_new_users_once(generated, tmp_path):
    train, test = generated
    new = pl.col("user") % 5 == 0
    model = Blend(recipe=RECIPE, stacker="linear", validation="random").fit(train.filter(~new))
    cold = error(model, test.filter(new))
    retrained = error(clone(model).fit(train), test.filter(new))
    model.update(train.filter(new)).save(tmp_path / "updated")
    assert cold - error(model, test.filter(new)) > 0.8 * (cold - retrained) > 0
    again = blend.load(tmp_path / "updated").update(train.filter(new))
    np.testing.assert_array_equal(again.predict(test), model.predict(test))
    with pytest.raises(BlendError, match="trained on ratings from 1 to 5"):
        model.update(test.with_columns(pl.col("rating") * 2))


def test_attributes_predict_items_that_have_no_rating():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((80, 120)) < 0.4)
    table = pl.DataFrame(
        {"user": users, "item": items, "rating": 2 + 2 * (items % 2) + rng.normal(0, 0.3, len(users))}
    )
    genres = pl.DataFrame({"item": range(120), "genres": ["drama|old", "comedy|old"] * 60})
    model = Blend([BayesianMF(n_epochs=30), Baseline()], "linear").fit(
        table.filter(pl.col("item") < 100), item_features=genres
    )
    unrated = table.filter(pl.col("item") >= 100)
    assert error(model, unrated) < 0.5
    assert error(model.update(pl.DataFrame({"user": [500], "item": [500], "rating": [3]})), unrated) < 0.5


def test_grid_search_works(generated):
    table = generated[0].to_pandas()
    search = GridSearchCV(cheap(Baseline(), stacker=None), {"Baseline__user_reg": [1e6, 3]}, cv=KFold(2))
    assert search.fit(table[["user", "item"]], table["rating"]).best_params_ == {"Baseline__user_reg": 3}
    assert 0 < search.best_score_ < 1
    assert search.best_estimator_.score(table) == pytest.approx(
        search.score(table[["user", "item"]], table["rating"])
    )


class Counting(Baseline):
    cache_version = 1
    fits = []  # noqa: RUF012

    def _fit(self, ratings):
        self.fits.append(self.label)
        if self.fits.count("crash") == 3:
            raise KeyboardInterrupt
        super()._fit(ratings)


def test_finished_jobs_are_never_repeated(generated):
    def fits(*names, stacker="linear", table=generated[0]):
        before = len(Counting.fits)
        Blend([Counting(name=name) for name in names], stacker, "random", n_jobs=1).fit(table)
        return Counting.fits[before:]

    assert fits("a") == ["a"] * 11
    assert fits("a", stacker="greedy") == []
    assert fits("a", "b") == ["b"] * 11
    assert fits("a", table=generated[0].head(-1)) == ["a"] * 11
    with pytest.raises(KeyboardInterrupt):
        fits("crash")
    assert fits("crash") == ["crash"] * 9


class Hungry(Baseline):
    def cost(self, ratings):
        return Cost(seconds=1e6, memory=1e15 if self.name else 1)


def test_a_time_limit_leaves_out_what_would_not_finish(generated):
    assert list(cheap(Baseline(), Hungry(), time_limit=600).fit(generated[0]).models_) == ["Baseline"]


def test_time_that_is_too_short_for_the_next_recipe_goes_to_sweeps(generated, monkeypatch, capsys):
    clock = count()
    monkeypatch.setattr("base_models.bayesian_mf.model.time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr("blend.training.deadline.Deadline.seconds_left", 200)
    monkeypatch.setattr(
        "blend.training.planning.best_within", lambda _, ratings, __: PRESETS["fast"](ratings)
    )
    filled = Blend(time_limit=200, cache=False).fit(generated[0]).models_["BayesianMF"]
    assert (filled.n_epochs, filled.time_limit, len(filled.curve_)) == (180, None, 180)
    whole = Blend(time_limit=200, recipe="fast", cache=False, verbose=True).fit(generated[0])
    assert whole.models_["BayesianMF"].n_epochs == 25
    assert "best recipe allowed has fitted" in capsys.readouterr().err


def test_folds_run_a_share_of_the_sweeps(generated, monkeypatch):
    sweeps, fit = [], BayesianMF._fit
    monkeypatch.setattr(
        BayesianMF, "_fit", lambda self, rows: sweeps.append(self.n_epochs) or fit(self, rows)
    )
    recipe = Recipe(models=[BayesianMF(n_epochs=40)], stacker=Linear(), n_folds=2, fold_effort=0.5)
    Blend(recipe=recipe, validation="random", cache=False).fit(generated[0])
    assert sweeps == [20, 20, 40]


def test_pairs_to_score_are_evidence_of_taste_and_their_ratings_are_not_read():
    rng = np.random.default_rng(0)
    users, items = np.repeat(np.arange(600), 12), rng.integers(30, size=7200)
    newest = np.arange(7200) % 12 >= 2  # What a user goes on to rate shows which of two kinds they are.
    items += 30 * newest * (1 + users % 2)
    table = pl.DataFrame({"user": users, "item": items, "rating": 2 * (users % 2) + rng.normal(size=7200)})
    table = table.with_columns(pl.col("rating") + pl.Series(rng.normal(size=7200) * 3 * ~newest))
    train = table.filter(pl.Series(~newest | (users < 300))).unique(["user", "item"], maintain_order=True)
    test = table.filter(pl.Series(newest & (users >= 300)))
    model = Blend([BayesianMF(n_epochs=60)], stacker=None)
    without = error(model.fit(train), test)
    predictions = model.fit(train, to_score=test).predict(test)
    assert error(model, test) < 0.97 * without
    np.testing.assert_array_equal(model.fit(train, to_score=test.drop("rating")).predict(test), predictions)
    assert len(model.update([(1, 70, 1.0)]).forget([2]).visitor([1], [2]).recommend(3)) == 3


def test_a_job_too_big_for_memory_is_refused_with_the_figure(generated):
    with pytest.raises(BlendError, match=r"needs about 1,000,000\.\d GB"):
        cheap(Hungry(name="big")).fit(generated[0])


class Exploding(Model):
    def _fit(self, ratings):
        pass

    def _predict(self, pairs):
        return np.full(len(pairs), np.nan)


def test_a_diverging_model_is_named(generated):
    with pytest.raises(BlendError, match="Exploding diverged"):
        cheap(Baseline(), Exploding()).fit(generated[0])


@pytest.mark.parametrize(
    "users, items, ratings",
    [
        ([1, 2, 3, 4] * 5, sorted([1, 2, 3, 4, 5] * 4), [1, 2, 3, 4, 5] * 4),
        ([1] * 20, range(20), [1, 2, 3, 4, 5] * 4),
        (range(20), range(20), [4] * 19 + [3]),
    ],
    ids=["twenty ratings", "one user", "nearly all equal"],
)
def test_tiny_data_trains(users, items, ratings):
    table = pl.DataFrame(
        {"user": users, "item": items, "rating": ratings, "timestamp": range(10**9, 10**9 + 20)}
    )
    predictions = Blend(recipe=RECIPE).fit(table).predict(table)
    assert ((predictions >= min(ratings)) & (predictions <= max(ratings))).all()
    with pytest.raises(BlendError, match="at least 20 ratings"):
        Blend().fit(table.head(5))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"stacker": "gbtd"}, "Did you mean 'gbdt'"),
        ({"recipe": "fats"}, "Did you mean 'fast'"),
        ({"validation": "lastest"}, "'random', 'latest', 'future' or 'next'"),
        ({"models": [BiasedMF]}, "instance of Model"),
        ({"time_limit": 0}, "positive number"),
    ],
)
def test_a_slip_is_refused_before_the_data_is_read(options, message):
    with pytest.raises(BlendError, match=message):
        Blend(**options).fit("missing.csv")


def test_an_untrained_blend_says_so():
    with pytest.raises(BlendError, match="not trained"):
        Blend().predict([(1, 1)])


class Signalling(Baseline):
    def _predict(self, pairs):
        hits = self.history_.item_counts[pairs.items].astype(np.float32)
        return Forecast(super()._predict(pairs), signals={"hits/day": hits})


def test_a_signal_may_have_any_name(generated):
    models = [Signalling(), Baseline(method="global_mean")]
    recipe = Recipe(models=models, stacker=FeatureWeighted(), n_folds=2, prune=True)
    model = Blend(recipe=recipe, validation="random", cache=False).fit(generated[0])
    assert list(model.models_) == ["Signalling"]
    assert "Signalling/hits/day" in model.fitted.ensemble.stacker.feature_names_
    assert error(model, generated[1]) < 1


@pytest.mark.parametrize("name", ["Ensemble", "Scale", "SVD", "linear"])
def test_a_users_model_may_have_any_name(name, generated, tmp_path, monkeypatch):
    monkeypatch.setattr(component, "_users_own", dict(component._users_own))
    own = type(name, (Baseline,), {"__module__": __name__})
    model = cheap(own(), SVD(name="built in", n_epochs=2), recipe=Recipe(n_folds=2)).fit(generated[0])
    model.save(tmp_path / "artifact")
    loaded = blend.load(tmp_path / "artifact")
    assert [type(each) for each in loaded.models_.values()] == [own, SVD]
    np.testing.assert_array_equal(loaded.predict(generated[1]), model.predict(generated[1]))


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "fast", "validation": "future"},
        {"models": [BiasedMF(n_epochs=2, random_state=3)], "stacker": "greedy", "validation": "random"},
        {"models": [Baseline(user_reg=1)], "stacker": None},
    ],
)
def test_a_loaded_blend_refits_as_it_was_trained(options, generated, tmp_path):
    train, test = generated
    Blend(random_state=5, **options).fit(train.head(1500)).save(tmp_path / "artifact")
    expected = Blend(random_state=5, **options).fit(train.head(2000)).predict(test)
    np.testing.assert_array_equal(
        blend.load(tmp_path / "artifact").fit(train.head(2000)).predict(test), expected
    )


@pytest.mark.parametrize("failure", [OSError("libomp.dylib not found"), ImportError("libgomp.so.1")])
def test_without_openmp_training_goes_on_without_trees(failure, generated, monkeypatch, capsys):
    real_import = builtins.__import__

    def failing(name, *arguments, **options):
        if name == "lightgbm":
            raise failure
        return real_import(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", failing)
    stacker = Auto(stackers=[Linear(), GBDT(), Bagged(stacker=GBDT())])
    model = cheap(Baseline(), stacker=stacker, verbose=True).fit(generated[0])
    said = capsys.readouterr().err
    assert said.index("brew install libomp") < said.index("Validation")
    assert model.leaderboard_.filter(role="stacker")["name"].to_list() == ["linear"]
    with pytest.raises(BlendError, match="brew install libomp"):
        cheap(Exploding(), stacker="gbdt").fit(generated[0])


def test_predict_in_a_forked_child_refuses_at_once_or_works(generated, tmp_path):
    cheap(Baseline(), stacker=None).fit(generated[0]).save(tmp_path / "artifact")
    script = f"""
import os, blend
model = blend.load({str(tmp_path / "artifact")!r})
for expected in "worked", "forked":
    if not os.fork():
        try:
            outcome = "worked" * len(model.predict([(1, 1)]))
        except blend.BlendError as error:
            outcome = str(error)
        os._exit(expected not in outcome)
    assert os.wait()[1] == 0, expected
    blend.generate_ratings(100).sort("user")
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_public_names_document_their_parameters():
    methods = [getattr(Blend, name) for name in dir(Blend) if name[0] != "_"]
    for public in [*(getattr(blend, name) for name in blend.__all__ if name != "BlendError"), *methods]:
        if callable(public):
            shared = ["self", "X", "columns", "outside"] * (public in methods)
            words = re.findall(r"\w+", inspect.getdoc(public))
            assert set(inspect.signature(public).parameters) <= {*words, *shared}, public
