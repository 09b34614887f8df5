"""Reading what a blend trains on: ratings, attributes, and a sample of the queries to come."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import scipy

from base_models.core import UNKNOWN, BlendError, Pairs
from blend.ensemble import Artifact
from blend.ensemble.history import find_rows
from blend.tables import Attributes, Columns, RatingTable, Source, Vocabulary, read_attributes, read_batches

_LIKE_BATCHES = 8


def with_attributes(
    table: RatingTable, user_features: Source | Attributes | None, item_features: Source | Attributes | None
) -> tuple[RatingTable, dict[str, Any]]:
    """The table with attribute matrices, and what an `Artifact` keeps of them besides.

    Ids that have only attributes get codes.
    """
    titles, rules = None, {}
    for side, source in ("user", user_features), ("item", item_features):
        if source is None:
            continue
        attributes = (
            source if isinstance(source, Attributes) else read_attributes(source, table.columns.encoding)
        )
        known = getattr(table, f"{side}s")
        if not known.encode(attributes.ids).any():
            raise BlendError(
                f"No id in the {side} attributes has a rating: they are like "
                f"{attributes.ids.head(3).to_list()}, and the rated {side}s like "
                f"{known.texts.head(3).to_list()}. The id must be the first column."
            )
        vocabulary = known.extended(attributes.ids)
        changes = {f"n_{side}s": len(vocabulary), f"{side}_features": attributes.matrix(vocabulary)}
        events = table.events and replace(table.events, **changes)
        table = replace(
            table, ratings=replace(table.ratings, **changes), events=events, **{f"{side}s": vocabulary}
        )
        if side == "item":
            titles = attributes.titles(vocabulary)
        rules[side] = attributes.rules
    return table, {"item_titles": titles, "attribute_rules": rules}


def with_implicit_feedback(table: RatingTable) -> RatingTable:
    """The table with its unrated pairs beside the ratings, if they outnumber them. Fewer do not help."""
    ratings, events = table.ratings, table.events
    if not (len(ratings) and events):
        return table
    pairs = events.pairs.take(
        np.isnan(events.values) & (events.users < ratings.n_users) & (events.items < ratings.n_items)
    )
    pairs = pairs.take(find_rows(ratings, pairs) < 0)
    if len(pairs) < len(ratings):
        return table
    return _with_marked(table, pairs)


def with_pairs_to_score(table: RatingTable, source: Source) -> RatingTable:
    """The table with those pairs marked as implicit feedback.

    Its own rated pairs are marked too, so that a fold knows as much of its held-out rows.
    """
    pairs = read_queries(source, table, None)
    pairs = pairs.take((pairs.users != UNKNOWN) & (pairs.items != UNKNOWN))
    if not (len(pairs) and len(table.ratings)):
        raise BlendError("No pair to score has a rated user and item. Check the columns and the ids.")
    return _with_marked(_with_marked(table, table.ratings.pairs), pairs)


def _with_marked(table: RatingTable, pairs: Pairs) -> RatingTable:
    ratings = table.ratings
    pairs = pairs.take((pairs.users < ratings.n_users) & (pairs.items < ratings.n_items))
    marks = scipy.sparse.csr_array(
        (np.ones(len(pairs), bool), (pairs.users, pairs.items)), (ratings.n_users, ratings.n_items)
    )
    marks = marks if ratings.unrated is None else marks + ratings.unrated
    return replace(table, ratings=replace(ratings, unrated=marks))


def attributes_of(artifact: Artifact) -> tuple[Attributes | None, Attributes | None]:
    """The users' and the items' attributes that a blend was trained with, for training it again."""

    def of(side: str, known: Vocabulary, titles: list[str] | None) -> Attributes | None:
        if (features := getattr(artifact.history, f"{side}_features")) is None:
            return None
        codes = np.arange(1, len(titles)) if titles else np.flatnonzero(np.diff(features.indptr))
        rules, named = (artifact.attribute_rules or {}).get(side), pl.Series(titles[1:]) if titles else None
        return Attributes(known.decode(codes), rules, features[codes], named)

    return of("user", artifact.users, None), of("item", artifact.items, artifact.item_titles)


def read_queries(source: Source, table: RatingTable, n_batches: int | None = _LIKE_BATCHES) -> Pairs:
    """The first two million or so pairs of `source`, or all, in the table's codes. No rating is read."""
    parts = [
        (table.users.encode(batch.users), table.items.encode(batch.items), batch.times)
        for batch in islice(read_batches(source, Columns(), remembered=table.columns), n_batches)
    ]
    return Pairs.of(*map(np.concatenate, zip(*parts, strict=True)))
