from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import saved

from base_models import NO_TIME
from base_models.core.errors import BlendError
from blend.tables import Columns, read_batches, read_ratings, text

MIDNIGHT = 1_581_552_000  # 13 February 2020
EVENING = MIDNIGHT + 18 * 3600 + 30 * 60


def times_of(cells, remembered=None, **options):
    source = {"user": [1] * len(cells), "item": [1] * len(cells), "time": cells}
    batches = read_batches(source, Columns(**options), remembered=remembered, batch_rows=2)
    return [time for batch in batches for time in batch.times.tolist()]


@pytest.mark.parametrize(
    "cell",
    [
        *(MIDNIGHT * scale for scale in (1, 1.0, 10**3, 10**6, 10**9)),
        *(f"{MIDNIGHT}.0", f" {MIDNIGHT}000", 20200213, "43874", date(2020, 2, 13)),
        *("2020-02-13", "2020/2/13", "13/02/2020", "2/13/20", "13.02.2020", "02 13, 2020", "13-Feb-20"),
        *("February 13, 2020", "Feb. 13th, 2020", "Thursday, 13 February 2020", "2020年2月13日"),
    ],
)
def test_days(cell):
    assert times_of([cell, None]) == [MIDNIGHT, NO_TIME]


@pytest.mark.parametrize(
    "cell",
    [
        *("2020-02-13 18:30", "2020-02-13T18:30:00.250Z", "2020-02-13 18:30:00 UTC", "2/13/2020 6:30 PM"),
        *("2020-02-14T00:00:00+05:30", "2020-02-13 13:30:00 -0500", "2020-02-13 19:30:00+01", 20200213183000),
        *(
            "Thu, 13 Feb 2020 18:30:00 GMT",
            "Thu Feb 13 18:30:00 +0000 2020",
            "13-Feb-2020 18:30",
            "20200213T183000Z",
        ),
        datetime(2020, 2, 13, 18, 30),
        datetime(2020, 2, 13, 19, 30, tzinfo=timezone(timedelta(hours=1))),
    ],
)
def test_moments(cell, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert times_of([cell]) == [EVENING]


def test_notations_may_mix():
    cells = ["2020-02-13", "2020-02-13 18:30:00", "NaT", str(EVENING), " ", "13/02/2020"]
    assert times_of(cells) == [MIDNIGHT, EVENING, NO_TIME, EVENING, NO_TIME, MIDNIGHT]


def test_day_and_month_that_could_be_swapped():
    with pytest.raises(BlendError, match=r"'01/02/2020'.*--date-order"):
        times_of(["01/02/2020"])
    assert times_of(["01/02/2020"], date_order="day-first") == times_of(["2020-02-01"])
    assert times_of(["01/02/2020"], Columns(date_order="month-first")) == times_of(["2020-01-02"])
    assert times_of(["13/02/2020"], Columns(date_order="month-first")) == [MIDNIGHT]


def test_the_last_line_settles_the_order_for_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 40)
    path = saved(tmp_path, "user,item,date\n" + "1,1,02/12/2020\n" * 20 + "1,1,02/13/2020\n")
    first = next(read_batches(path))
    assert (first.times[0], first.columns.date_order) == (MIDNIGHT - 86_400, "month-first")


@pytest.mark.parametrize(
    "cells",
    [
        ["13/02/2020", "13/02/2020", "02/13/2020"],
        [MIDNIGHT, MIDNIGHT, MIDNIGHT * 1000],
        [MIDNIGHT * 1000, MIDNIGHT * 1000, MIDNIGHT],
        [1.0, 2.0, float("inf")],
        *(["2020-02-13", "", bad] for bad in ("2020-02-30", "soon", "2020-02-13 10:00 EST", "10:30", "%Y")),
    ],
)
def test_a_time_that_does_not_fit_is_refused(cells):
    with pytest.raises(BlendError, match=r"row 2: .* is not a date"):
        times_of(cells)


@given(
    moments=st.lists(st.integers(10**8, 2 * 10**9), min_size=1, max_size=5),
    pattern=st.sampled_from(["%Y-%m-%dT%H:%M:%S%z", "%d/%m/%y %H:%M:%S", "%b %d, %Y %I:%M:%S %p"]),
)
def test_written_dates_come_back(moments, pattern):
    cells = pl.Series([datetime.fromtimestamp(moment, UTC).strftime(pattern) for moment in moments])
    assert times_of(cells, date_order="day-first") == moments


def test_years_are_years_and_other_small_numbers_an_order():
    assert times_of([1970, "2020"]) == times_of(["1970-01-01", "2020-01-01"])
    table = read_ratings({"user": [1, 1], "item": [1, 2], "rating": [1, 2], "time": [3, 2500]})
    assert (table.ratings.times.tolist(), table.summary["time_span"]) == ([3, 2500], None)
    assert "no dates but an order" in table.describe()
    assert times_of([2020], table.columns) + times_of([43874], table.columns) == [2020, 43874]
