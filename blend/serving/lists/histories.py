"""Events that come with a request, as `Histories` in a blend's item codes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from base_models.core import NO_TIME, UNKNOWN, BlendError, Codes, Events, Floats, Histories, Longs, Pairs
from blend.ensemble import Artifact
from blend.tables import RatingTable, check_rating_values
from blend.tables.frames import to_series
from blend.tables.numbers import parse_ratings
from blend.tables.times import TimeReader


def histories_in(
    table: RatingTable, users: pl.Series, artifact: Artifact, say: Callable[[str], None]
) -> Histories:
    """A history for each of the ids `users`, from a table that `artifact` has read."""
    events = table.events
    if table.rows is table.ratings:  # The events then lack the rated rows.
        rated = Events.build(table.ratings.pairs, table.ratings.values, len(table.users), len(table.items))
        events = events.merged(rated) if events else rated
    assert events is not None
    histories = events.histories(table.users.encode(users))
    known = histories.items < len(artifact.items)
    if not known.all():
        say(f"Ignoring {np.count_nonzero(~known):,} of the {len(known):,} events: their items are unknown.")
    histories = replace(histories.subset(known), n_items=len(artifact.items))
    return replace(histories, times=_dated(histories.times, 0, artifact))


def history_of(
    artifact: Artifact, items: Iterable[Any], ratings: Iterable[Any] | None, times: Iterable[Any] | None
) -> tuple[Histories, int]:
    """One visitor's history, and how many of its events were ignored because the item is unknown."""
    codes = artifact.items.encode_few(listed(items, "items"))
    values = (
        np.full(len(codes), np.nan, np.float32) if ratings is None else _ratings(artifact, ratings, codes)
    )
    known = codes != UNKNOWN
    seconds = _dated(read_times(artifact, times, codes), np.arange(len(codes)), artifact)
    pairs = Pairs.of(np.ones(len(codes)), codes, seconds).take(known)
    history = Events.build(pairs, values[known], 2, len(artifact.items)).histories()
    return replace(history, starts=history.starts[1:]), len(codes) - len(pairs)


def listed(values: Iterable[Any], name: str, items: Codes | None = None) -> list[Any]:
    """`values` as a list, which must have an entry for each of any `items`."""
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise BlendError(f"Give the {name} as a list, and not as {values!r:.80}.")
    cells = list(values) if isinstance(values, Sequence) else to_series(values).to_list()
    if items is not None and len(cells) != len(items):
        raise BlendError(f"There are {len(items):,} items but {len(cells):,} {name}.")
    return cells


def read_times(artifact: Artifact, times: Iterable[Any] | None, items: Codes) -> Longs:
    """A time for each of `items`, read as those of training were."""
    if times is None:
        return np.full(len(items), NO_TIME)
    reader = TimeReader(usual_order=artifact.columns.date_order, ordinal=artifact.columns.ordinal_time)
    return reader.read(to_series(listed(times, "times", items)), "times[{}]".format)


def _ratings(artifact: Artifact, ratings: Iterable[Any], items: Codes) -> Floats:
    values = parse_ratings(to_series(listed(ratings, "ratings", items)), "ratings[{}]".format)
    if artifact.columns.unrated:
        values[np.isin(values, artifact.columns.markers)] = np.nan
    if artifact.rating_range is None:
        return np.full_like(values, np.nan)
    low, high = np.array(artifact.rating_range, np.float32)
    if ((values < low) | (values > high)).any():
        check_rating_values(
            values[~np.isnan(values)], artifact.columns, "the history", artifact.sample_ratings()
        )
    return values


def _dated(times: Longs, order: Longs | int, artifact: Artifact) -> Longs:
    """An event with no time is the newest: it comes just after all others, in the given order."""
    if artifact.history.time_span is None:
        return np.full(len(times), NO_TIME)
    return np.where(times == NO_TIME, artifact.history.time_span[1] + 1 + order, times)
