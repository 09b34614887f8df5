import os
import sys
from types import ModuleType

import numpy as np
import pytest
from planted import planted_ratings

from base_models import Baseline, Model, ResidualKNN
from base_models.core.errors import BlendError
from blend import Blend, generate_ratings
from blend.storage.cache import JobCache, code_version, fingerprint


def entries(cache):
    return list(cache.folder.glob("*.blend-job"))


@pytest.fixture
def cache(tmp_path):
    return JobCache(tmp_path / "cache", 1e6)


def test_fingerprints_follow_content_alone():
    ratings, grid = planted_ratings(), np.arange(6).reshape(2, 3)
    assert fingerprint(ratings, Baseline(), grid) == fingerprint(
        planted_ratings(), Baseline(), grid.copy("F")
    )
    nudged = ratings.values.copy()
    nudged[1234] += 1e-3
    things = [ratings, ratings.with_values(nudged), Baseline(), Baseline(n_epochs=5), 1, 1.0, "1", True, None]
    things += [grid, grid.reshape(3, 2), grid.view(np.uint64), grid[:0], grid[:, 0], ["a", "b"], ["ab"]]
    assert len({fingerprint(thing) for thing in things}) == len(things)


def test_a_users_model_is_fitted_again_unless_its_version_vouches_for_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLEND_CACHE_DIR", str(tmp_path))
    helpers = ModuleType("helpers")

    class CallsAModule(Model):
        def _fit(self, ratings):
            self.level_ = helpers.level()

        def _predict(self, pairs):
            return np.full(len(pairs), self.level_)

    def fitted_level(level):
        helpers.level = lambda: level
        model = Blend([CallsAModule()], "mean", "random").fit(generate_ratings(300, 20, 20))
        return model.models_["CallsAModule"].level_

    assert [fitted_level(0.1), fitted_level(0.2)] == [0.1, 0.2]
    CallsAModule.cache_version = 1
    assert [fitted_level(0.3), fitted_level(0.4)] == [0.3, 0.3]
    CallsAModule.cache_version = 2
    assert fitted_level(0.4) == 0.4


def test_every_outside_class_in_a_model_must_declare_its_own_version():
    class Versioned(Baseline):
        cache_version = 0

    class FromBuiltIn(Baseline):
        pass

    class FromVersioned(Versioned):
        pass

    class AlsoVersioned(Versioned):
        cache_version = "a"

    for model in FromBuiltIn(), FromVersioned(), ResidualKNN(base=ResidualKNN(base=FromBuiltIn())):
        assert code_version(model) is None
    models = Versioned(), AlsoVersioned(), ResidualKNN(base=Versioned())
    before = {code_version(model) for model in models}
    Versioned.cache_version = 1
    assert not before & {None, code_version(Baseline()), *map(code_version, models)}
    assert code_version(ResidualKNN()) is not None


def test_classes_of_one_name_in_two_scripts_are_told_apart(monkeypatch):
    model = type("InAScript", (Model,), {"__module__": "__main__", "cache_version": 1})()
    first = code_version(model)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "another.py", raising=False)
    assert code_version(model) != first


def test_a_key_of_none_is_not_cached(cache):
    cache.put(None, 1)
    assert cache.get(None) is None
    assert not cache.folder.exists()


def test_a_fitted_model_returns_from_a_private_entry(cache):
    ratings = planted_ratings()
    model = Baseline().fit(ratings)
    assert cache.get("job") is None
    cache.put("job", model)
    again = JobCache(cache.folder, 1e6).get("job")
    assert again.user_bias_.flags.writeable
    np.testing.assert_array_equal(again.predict(ratings.pairs), model.predict(ratings.pairs))
    [entry] = entries(cache)
    assert not (entry.stat().st_mode | cache.folder.stat().st_mode) & 0o077


def test_a_damaged_entry_is_never_a_wrong_answer(cache):
    value = [np.arange(2000), np.arange(3)]
    cache.put("job", value)
    [entry] = entries(cache)
    data = entry.read_bytes()
    for damaged in b"", data[:-1], data[:9000], data.replace(b"(2000,)", b"(1000,)"):
        entry.write_bytes(damaged)
        assert cache.get("job") is None
    for at in [*range(0, 600, 3), 9000, *range(len(data) - 400, len(data), 3)]:
        entry.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        found = cache.get("job")
        assert found is None or fingerprint(found) == fingerprint(value)


def test_the_least_recently_used_go_first_and_other_files_stay(cache):
    cache.folder.mkdir()
    own = cache.folder / "holiday.npz"
    own.write_bytes(bytes(2_000_000))
    os.utime(own, (0, 0))
    for key in "abcd":
        cache.put(key, np.zeros(30_000))
    for entry in entries(cache):
        os.utime(entry, (1, 1))
    cache.get("a")
    cache.get("c")
    cache.put("e", np.zeros(30_000))
    cache.put("too big", np.zeros(200_000))
    assert [key for key in [*"abcde", "too big"] if cache.get(key) is not None] == ["a", "c", "e"]
    assert own.exists()


def test_a_put_with_room_to_spare_does_not_list_the_folder(cache, monkeypatch):
    cache.put("first", 1)
    monkeypatch.setattr(JobCache, "_evict", pytest.fail)
    cache.put("second", 2)
    assert cache.get("second") == 2


def test_trouble_never_fails_a_run(cache, tmp_path, full_disk):
    cache.put("unsaveable", object())
    with full_disk():
        cache.put("no room", np.zeros(10_000))
    assert entries(cache) == []
    (tmp_path / "file").touch()
    blocked = JobCache(tmp_path / "file" / "cache", 1e6)
    blocked.put("job", 1)
    assert blocked.get("job") is None


def test_processes_share_a_cache_within_its_bound(cache, in_processes):
    code = (
        f"jobs = cache.JobCache({str(cache.folder)!r}, 1e6)\n"
        "for n in np.random.default_rng({seed}).integers(20, size=60):\n"
        "    found = jobs.get(str(n))\n"
        "    assert found is None or (found == n).all()\n"
        "    jobs.put(str(n), np.full(10_000, n))"
    )
    assert in_processes(*(code.format(seed=seed) for seed in range(3))) == [0, 0, 0]
    assert 5e5 < sum(entry.stat().st_size for entry in entries(cache)) <= 1e6


def test_the_environment_places_bounds_and_disables_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLEND_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("BLEND_CACHE_GB", raising=False)
    assert (JobCache().folder, JobCache().max_bytes) == (tmp_path, 5e9)
    JobCache().put("before", 1)
    monkeypatch.setenv("BLEND_CACHE_GB", "0")
    JobCache().put("after", 1)
    assert JobCache().get("before") is None
    assert len(entries(JobCache())) == 1
    monkeypatch.setenv("BLEND_CACHE_GB", "lots")
    with pytest.raises(BlendError, match="BLEND_CACHE_GB is 'lots'"):
        JobCache()
