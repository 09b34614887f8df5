from dataclasses import replace
from typing import Any

import numpy as np
import pytest
from planted import planted_ratings
from pydantic import Field

import blend
from base_models import NO_TIME, Baseline, BiasedMF, ResidualKNN
from blend import Blend, BlendError, Recipe
from blend.storage.cache import fingerprint
from blend.training.budget import training_seconds
from blend.training.choosing import best_within
from blend.training.presets import LADDER, PRESETS
from blend.training.recipe import read_recipe

RATINGS = planted_ratings()


@pytest.mark.parametrize("name", PRESETS)
def test_a_recipe_survives_toml(name, tmp_path):
    for recipe in PRESETS[name](RATINGS), PRESETS[name](RATINGS).unfitted(stacker=None):
        recipe.write(tmp_path / "recipe.toml")
        assert fingerprint(read_recipe(tmp_path / "recipe.toml")) == fingerprint(recipe)


@pytest.mark.parametrize(
    "text, message",
    [
        ("stackr = 'linear'", "Did you mean 'stacker'"),
        ("models = ['BiasMF']", "Did you mean 'BiasedMF'"),
        ("[[models]]\nkind = 'BiasedMF'\nn_factor = 3", "Did you mean 'n_factors'"),
        ("[[models]]\nkind = 'BiasedMF'\nn_factors = -3", "n_factors=-3"),
        ("[[models]]\nn_factors = 3", "needs a `kind`"),
        ("stacker = 'BiasedMF'", "Unknown stacker"),
        ("stacker = 'Corrector'", "Unknown stacker"),
        ("stacker = '_Corrector'", "Unknown stacker"),
        ("models = ['Ensemble']", "Unknown model"),
        ("models = [", "recipe.toml"),
    ],
)
def test_a_faulty_recipe_says_what_to_mend(text, message, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(BlendError, match=message):
        read_recipe(tmp_path / "recipe.toml")


class Configurable(Baseline):
    cap: float | None = 5.0
    table: dict[str, Any] = Field(default_factory=dict)


def test_none_and_dicts_survive_toml(tmp_path):
    model = Configurable(cap=None, table={"kind": "a", "inner": {"array": [1, None]}, "n": 2})
    Recipe(models=[ResidualKNN(base=model)]).write(tmp_path / "recipe.toml")
    assert read_recipe(tmp_path / "recipe.toml").models[0].base.settings() == model.settings()
    with pytest.raises(BlendError, match="cannot hold"):
        Recipe(models=[Configurable(table={"weights": np.ones(3)})]).write(tmp_path / "other.toml")


def test_models_of_one_kind_get_distinct_names():
    recipe = Recipe(models=[Baseline(), Baseline(name="Baseline-2"), Baseline()]).named_apart()
    assert [model.label for model in recipe.models] == ["Baseline", "Baseline-2", "Baseline-3"]


def test_presets_spend_nothing_on_time_without_timestamps():
    undated = replace(RATINGS, times=np.full(len(RATINGS), NO_TIME))
    for preset in PRESETS.values():
        assert "TemporalMF" not in [model.kind for model in preset(undated).models]


def test_more_time_buys_a_larger_recipe():
    costs = [training_seconds(rung(RATINGS), RATINGS) for rung in LADDER]
    assert costs == sorted(costs)
    for rung, cost in zip(LADDER, costs, strict=True):
        assert fingerprint(best_within(cost, RATINGS, None)) == fingerprint(rung(RATINGS))


@pytest.mark.parametrize("search", ["grid", "optuna"])
def test_tuning_mends_a_bad_setting(generated, search):
    start = Blend([Baseline(user_reg=1e4)], validation="random")
    tuned = blend.tune(
        generated[0], start, space={"Baseline": {"user_reg": [2.0, 1e5]}}, search=search, n_trials=5
    )
    assert tuned.recipe.models[0].user_reg < 100
    assert tuned.trials.filter("chosen")["rmse"].item() < tuned.trials["rmse"][0]


def test_tuning_keeps_settings_without_a_clear_gain(generated):
    start = Blend([BiasedMF(n_epochs=3)])
    tuned = blend.tune(generated[0], start, space={"BiasedMF": {"learning_rate": [1e-6, 1e6]}})
    assert tuned.recipe.models[0].settings() == start.models[0].settings()
