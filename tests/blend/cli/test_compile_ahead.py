import functools
import multiprocessing
import time

import numba
import pytest

import blend
from base_models import Baseline, BiasedMF
from blend.api.rehearsal import train_later_stages
from blend.cli.compile_ahead import compiling_ahead, rehearse_scoring
from blend.stackers import FeatureWeighted


def compile_a_kernel():
    numba.njit(lambda: 1)()


@pytest.mark.parametrize(("jobs", "compiles", "n_helpers"), [(2, True, 1), (2, False, 0), (1, True, 0)])
def test_a_helper_starts_only_for_a_missing_kernel_and_ends_with_the_command(jobs, compiles, n_helpers):
    before = len(multiprocessing.active_children())
    with pytest.raises(blend.BlendError), compiling_ahead(functools.partial(time.sleep, 600), jobs):
        for _ in range(2 * compiles):
            compile_a_kernel()
        assert len(multiprocessing.active_children()) == before + n_helpers
        raise blend.BlendError("The command failed.")
    assert len(multiprocessing.active_children()) == before


def test_scoring_is_rehearsed_from_the_stacker_back_to_the_first_model(generated, tmp_path, monkeypatch):
    model = blend.Blend([BiasedMF(), Baseline()], "feature_weighted", "random").fit(generated[0])
    model.save(tmp_path / "model")
    steps = []
    for kind in BiasedMF, FeatureWeighted:
        predict = kind._predict
        monkeypatch.setattr(
            kind,
            "_predict",
            lambda self, rows, predict=predict: steps.append(self.label) or predict(self, rows),
        )
    rehearse_scoring(tmp_path / "model")
    assert steps == ["feature_weighted", "BiasedMF"]


def test_training_is_rehearsed_up_to_the_trees(monkeypatch):
    trained, fit = [], blend.Blend.fit
    monkeypatch.setattr(blend.Blend, "fit", lambda self, table: trained.append(fit(self, table)))
    train_later_stages()
    assert {"ItemKNN", "TemporalMF", "gbdt", "neural"} <= set(trained[0].leaderboard_["name"])
