"""Markers and slips stop a run; scales of every shape do not."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import saved

from base_models.core.errors import BlendError
from blend.tables import Columns, check_rating_values, read_batches, read_ratings


def drawn(levels, weights):
    return lambda rng, n: rng.choice(levels, n, p=np.divide(weights, sum(weights)))


SCALES = {
    "stars": drawn(range(1, 6), [6, 11, 27, 34, 21]),
    "half stars": drawn(np.arange(1, 11) / 2, [1, 3, 2, 7, 5, 20, 13, 27, 8, 14]),
    "tens": drawn(range(1, 11), [1, 1, 2, 3, 7, 13, 22, 24, 14, 12]),
    "rare zeros": drawn(range(11), [0.02, 1, 1, 2, 3, 7, 13, 22, 24, 14, 12]),
    "J": drawn(range(1, 6), [10, 5, 8, 19, 58]),
    "J from zero": drawn(range(11), [15, 4, 3, 3, 3, 4, 4, 6, 10, 14, 34]),
    "binary": drawn([0, 1], [95, 5]),
    "thumbs": drawn([-1, 1], [2, 8]),
    "three thumbs": drawn([-1, 0, 1], [1, 7, 2]),
    "signed": drawn([-2, -1, 1, 2], [1, 2, 4, 3]),
    "slider": lambda rng, n: rng.uniform(-10, 10, n).round(2),
    "normal": lambda rng, n: rng.normal(3, 1, n),
    "clipped": lambda rng, n: rng.normal(3, 1.5, n).clip(0, 5),
    "percent": lambda rng, n: rng.normal(70, 18, n).clip(0, 100).round(),
    "share watched": lambda rng, n: rng.normal(50, 90, n).clip(0, 100).round(),
    "plays": lambda rng, n: rng.zipf(1.8, n),
    "plays from zero": lambda rng, n: rng.geometric(0.5, n) - 1,
    "prices": lambda rng, n: rng.choice(rng.lognormal(3, 1, 40).round(2), n),
    "spending": lambda rng, n: rng.lognormal(3, 1.2, n).round(2) * (rng.random(n) < 0.4),
}


def sample(scale, n, seed=0):
    return np.float32(SCALES[scale](np.random.default_rng(seed), n))


def table_of(values):
    return {"user": np.arange(len(values)) // 7, "item": np.arange(len(values)) % 7, "rating": values}


@pytest.mark.parametrize("scale", SCALES)
@given(n=st.sampled_from([3, 9, 200, 5000]), seed=st.integers(0, 1000))
def test_scales_of_every_shape_pass(scale, n, seed):
    check_rating_values(sample(scale, n, seed), Columns(), "here")


@pytest.mark.parametrize(
    ("scale", "marker", "count"),
    [
        *(("stars", marker, count) for marker in (-1, 99, 9, 55, -999) for count in (1, 3000)),
        *(
            ("stars", 0, 500),
            ("tens", 0, 200),
            ("half stars", 0, 3000),
            ("J", 0, 3000),
            ("rare zeros", -1, 9),
        ),
        *(("slider", 99, 3000), ("binary", 99, 2), ("percent", 999, 2), ("percent", -1, 9), ("plays", -1, 9)),
    ],
)
def test_a_marker_stops_the_run_until_it_is_settled(scale, marker, count):
    clean = sample(scale, 2000)
    source = table_of(np.r_[clean, [marker] * count])
    with pytest.raises(BlendError, match=f"{count:,} of .* --unrated {marker}\\. .* --unrated none"):
        read_ratings(source)
    table = read_ratings(source, Columns(unrated=marker))
    assert (table.ratings.values.tolist(), table.skipped) == (clean.tolist(), count)
    assert f"or {marker} skipped: {count:,}" in table.describe()
    assert len(read_ratings(source, Columns(unrated="none")).ratings) == 2000 + count


def test_advice_keeps_the_markers_already_given():
    source = table_of(np.r_[sample("stars", 200), -1, 99])
    with pytest.raises(BlendError, match=r"--unrated -1,99\. .* --unrated -1,none"):
        read_ratings(source, Columns(unrated="-1"))
    for unrated, skipped in ("-1,99", 2), ([-1, 99.0], 2), ("-1,none", 1):
        assert read_ratings(source, Columns(unrated=unrated)).skipped == skipped
    with pytest.raises(BlendError, match="numbers or none"):
        Columns(unrated="many")


def test_constant_ratings_are_refused_in_training_only():
    source = table_of(np.ones(30))
    with pytest.raises(BlendError, match=r"Every rating .* is 1"):
        read_ratings(source)
    assert len(read_ratings(source, trained=sample("stars", 500)).ratings) == 30


@pytest.mark.parametrize("marker", [0, -1, 0.1])
def test_a_marker_is_remembered(tmp_path, marker):
    first = read_ratings(table_of(np.r_[sample("stars", 50), marker]), Columns(unrated=marker))
    remembered = Columns(**json.loads(json.dumps(asdict(first.columns))))
    path = saved(tmp_path, f"user,item,rating\n1,1,{marker}\n1,2,4\n")
    assert read_ratings(path, remembered=remembered).ratings.values.tolist() == [4]
    assert read_ratings([(1, 1), (1, 2)], y=[marker, 4], remembered=remembered).skipped == 1
    assert read_ratings(path, Columns(unrated="none"), remembered=remembered).skipped == 0
    (batch,) = read_batches(path, remembered=remembered, need_rating=True)
    assert np.isnan(batch.values).tolist() == [True, False]


def test_none_is_not_remembered():
    known = {"remembered": Columns(unrated="none"), "trained": sample("stars", 500)}
    with pytest.raises(BlendError, match="--unrated 99"):
        read_ratings([(1, 1, 99)], **known)
    assert len(read_ratings([(1, 1, 99)], Columns(unrated="none"), **known).ratings) == 1


def trained_on(scale):
    return (sample(scale, 3000) - np.float32(3.3)) / np.float32(1.1) * np.float32(1.1) + np.float32(3.3)


@pytest.mark.parametrize(
    ("scale", "values"),
    [
        *(("stars", [*sample("stars", 99), odd]) for odd in (99, -1, 0, 6)),
        *(("stars", [0]), ("stars", sample("tens", 50)), ("stars", [80, 60]), ("stars", [0.2, 0.9])),
        *(("half stars", [0]), ("binary", [-1]), ("binary", [2]), ("slider", [99]), ("plays", [-1])),
        *(("percent", sample("stars", 50)), ("normal", [99]), ("normal", sample("percent", 50))),
    ],
    ids=range(16),
)
def test_later_values_off_the_trained_scale(scale, values):
    with pytest.raises(BlendError, match=r"trained on .* Convert .* --unrated none"):
        check_rating_values(np.float32(values), Columns(), "here", trained_on(scale))


@pytest.mark.parametrize("scale", SCALES)
def test_later_values_on_the_trained_scale(scale):
    trained = trained_on(scale)
    later = sample(scale, 300, seed=0 if scale == "prices" else 1)
    for values in later, later[:1], later[:3], np.repeat(later.min(), 50), np.repeat(later.max(), 3):
        check_rating_values(values[values != 0] if scale == "rare zeros" else values, Columns(), "", trained)


def test_a_scale_may_grow_where_it_has_no_end():
    for scale, factor in ("plays", 5), ("spending", 5), ("normal", 1.2), ("slider", 1.01):
        check_rating_values(np.float32([factor * trained_on(scale).max()]), Columns(), "", trained_on(scale))
    check_rating_values(np.float32([0.5]), Columns(), "", trained_on("half stars").clip(1))
