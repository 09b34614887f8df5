"""The fitted models and stacker of a blend, on integer codes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, InstanceOf

from base_models.core import (
    NO_TIME,
    UNKNOWN,
    BlendError,
    Codes,
    Component,
    Doubles,
    Floats,
    Forecast,
    Histories,
    Longs,
    Mask,
    Model,
    Pairs,
    Ratings,
    even_blocks,
    parallel_map,
)
from blend.ensemble.history import merge, time_span_of
from blend.ensemble.inputs import QueryLabels, build_inputs, label_queries
from blend.ensemble.intervals import Intervals
from blend.ensemble.meta_features import MetaFeatures
from blend.ensemble.scale import Scale
from blend.stackers import Routed
from blend.stackers.objective import Objective
from blend.stackers.out_of_fold import Labels


class Scores(NamedTuple):
    """What an `Ensemble` says about each pair. Nothing is clipped or rounded."""

    values: Doubles
    by_model: Doubles
    """Like `covered`, it has a column for each model only if they were asked for."""
    covered: Mask
    """Per pair and model: was it predicted without a fallback?"""
    statuses: Labels
    half_widths: Doubles
    """Of the interval, or zeros if none was asked for."""


class Ensemble(Component):
    """Models fitted on one standardised `history`, and their stacker. With none, the result is their mean."""

    objective: InstanceOf[Objective]
    scale: InstanceOf[Scale]
    history: InstanceOf[Ratings]
    models: list[InstanceOf[Model]]
    meta_features: InstanceOf[MetaFeatures] | None
    stacker: InstanceOf[Routed] | None = None
    intervals: list[InstanceOf[Intervals]] = Field(default_factory=list)
    """For each of the stacker's members."""
    outside_names: list[str] = Field(default_factory=list)
    """Columns of predictions that other tools supply."""
    time_span: tuple[int, int] | None
    horizon: int
    """A date more than this many seconds outside `time_span` says nothing, and is treated as none."""

    @property
    def model_names(self) -> list[str]:
        return [model.label for model in self.models] + self.outside_names

    def finish(self, values: Doubles) -> Doubles:
        """The predictions that people get for the `values` of `Scores`."""
        return self.scale.clip(self.objective.rounded(values))

    def known(self, pairs: Pairs) -> Pairs:
        """The pairs with `UNKNOWN` for the codes that only events with no rating have."""
        users, items = pairs.users, pairs.items
        return Pairs(
            users * (users < self.history.n_users), items * (items < self.history.n_items), pairs.times
        )

    def score(
        self,
        pairs: Pairs,
        outside: Mapping[str, Doubles] | None = None,
        level: float | None = None,
        by_model: bool = False,
    ) -> Scores:
        """Predict `pairs` on all of the job's threads, with intervals that cover the share `level`."""
        outside, stacker = outside or {}, self.stacker
        if missing := [name for name in self.outside_names if name not in outside]:
            raise BlendError(f"This blend also needs outside predictions from: {', '.join(missing)}.")
        if level is not None and not 0 < level < 1:
            raise BlendError(f"An interval's level lies between 0 and 1, such as 0.9, and not {level:g}.")
        if level is not None and not stacker:
            raise BlendError("Intervals are calibrated on held-out rows: train with a stacker.")
        pairs = self._without_distant_dates(self.known(pairs))
        labels = label_queries(pairs, self.history, self.time_span)
        order = _scoring_order(pairs, labels.statuses) if stacker else np.arange(len(pairs))
        meta_features = self.meta_features if level or (stacker and stacker.reads_features) else None

        def score_block(block: tuple[int, int]) -> Scores:
            rows = order[slice(*block)]
            queries = pairs.take(rows)
            inputs = build_inputs(
                QueryLabels(labels.kinds[rows], labels.statuses[rows]),
                {model.label: model.forecast(queries) for model in self.models},
                meta_features.forecast(queries) if meta_features else None,
                {name: outside[name][rows] for name in self.outside_names},
                self.scale,
                self.objective,
            )
            linked = stacker.predict(inputs) if stacker else inputs.predictions.mean(axis=1)
            values, half_widths = self.objective.response(linked), np.zeros(len(rows))
            if level and stacker:
                members, clipped = stacker.members_of(inputs), self.finish(values)
                for member in np.unique(members):
                    own = members == member
                    half_widths[own] = self.intervals[member].half_widths(
                        inputs.take(own), clipped[own], level
                    )
            shown = slice(None if by_model else 0)
            predictions = self.objective.inverse_link(inputs.predictions[:, shown])
            return Scores(values, predictions, inputs.covered[:, shown], inputs.statuses, half_widths)

        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        blocks = parallel_map(score_block, even_blocks(len(pairs)) or [(0, 0)])
        return Scores(*(np.concatenate(parts).take(places, axis=0) for parts in zip(*blocks, strict=True)))

    def updated(self, new: Ratings) -> tuple[Self, int]:
        """A copy that has folded in `new`, given on the raw scale, and how many of its rows were fresh.

        Any attributes of `new` replace the known ones.
        """
        scale = self.scale.widened(new.values) if len(new) else self.scale
        history, fresh = self._merged(self.history, new)
        attributes = {
            name: matrix
            for name in ("user_features", "item_features")
            if (matrix := getattr(new, name)) is not None
        }
        if not (fresh.any() or attributes):
            return self, 0
        history = replace(history, **attributes)
        updated = self._with_models(history, lambda model: model.update(history, fresh))
        return updated.unfitted(scale=scale, time_span=time_span_of(history)), int(fresh.sum())

    def for_visitors(self, users: Codes, added: Histories) -> tuple[Self, Codes]:
        """An ensemble in which `users` have also given the raw ratings in `added`, and their codes in it.

        Items learn nothing, and the work does not grow with the other users, except in a model that cannot
        update a user alone. That one is updated on the whole history.
        """
        whole = self.history
        codes = np.append(np.int32(UNKNOWN), users * (users < whole.n_users))
        before = replace(whole.of_users(codes), whole=whole)
        pairs = self.known(Pairs(added.owners + 1, added.items, added.times))
        rated = (whole.item_counts[pairs.items] > 0) & ~np.isnan(added.values)
        new = Ratings.build(pairs.take(rated), added.values[rated], len(codes), whole.n_items)
        history, fresh = self._merged(before, new)
        if not fresh.any():
            return self, codes[1:]

        def visited(model: Model) -> Model:
            if not model.updates_users_alone:
                return _Renumbered(name=model.label).learn(model, *self._merged_as(codes, new))
            return model.for_users(codes, before).update(history, fresh)

        return self._with_models(history, visited), np.arange(1, len(codes), dtype=np.int32)

    def for_users(self, users: Codes) -> Self:
        """A copy that holds nothing of the other users. The codes `users` become their positions."""
        users = users[users < self.history.n_users]
        history = self.history.of_users(users)
        if not len(history):
            raise BlendError("That would forget every rating. Delete the artifact instead.")
        return self._with_models(history, lambda model: model.for_users(users, history))

    def _with_models(self, history: Ratings, changed: Callable[[Model], Model]) -> Self:
        meta_features = self.meta_features and changed(self.meta_features)
        return self.unfitted(
            history=history, models=list(map(changed, self.models)), meta_features=meta_features
        )

    def _merged(self, history: Ratings, new: Ratings) -> tuple[Ratings, Mask]:
        if self.time_span is None:
            new = replace(new, times=np.full(len(new), NO_TIME))
        return merge(history, self.scale.standardise(new), (self.time_span or (0, 0))[1])

    def _merged_as(self, codes: Codes, new: Ratings) -> tuple[Codes, Ratings, Mask]:
        """The users' codes in the whole history, with a further one for each newcomer, and that history."""
        n_known = self.history.n_users
        newcomers = (codes == UNKNOWN) & (new.user_counts > 0)
        codes = np.where(newcomers, n_known - 1 + np.cumsum(newcomers), codes).astype(np.int32)
        pairs = replace(new.pairs, users=codes[new.users])
        renumbered = Ratings.build(pairs, new.values, n_known + int(newcomers.sum()), new.n_items)
        return codes, *self._merged(self.history, renumbered)

    def _without_distant_dates(self, pairs: Pairs) -> Pairs:
        if self.time_span is None:
            return pairs.undated()
        first, last = self.time_span
        near = (pairs.times >= first - self.horizon) & (pairs.times <= last + self.horizon)
        return replace(pairs, times=np.where(near, pairs.times, NO_TIME))


def _scoring_order(pairs: Pairs, statuses: Labels) -> Longs:
    """By user and time, so that models share work between queries and find their data in the cache.

    The few with an unknown id go last, so that most blocks have one stacker.
    """
    groups = (statuses > 0).astype(np.int64) << 31 | pairs.users
    return np.argsort(groups << 31 | pairs.times & (1 << 31) - 1)


class _Renumbered(Model, kind="_Renumbered"):
    """An updated copy of a model, in which the user at position k has the code `codes[k]`."""

    def learn(self, model: Model, codes: Codes, history: Ratings, fresh: Mask) -> Self:
        self.model_, self.codes_ = model.update(history, fresh), codes
        return self

    def forecast(self, pairs: Pairs) -> Forecast:
        return self.model_.forecast(replace(pairs, users=self.codes_[pairs.users]))

    def factors(self) -> tuple[Floats, Floats] | None:
        factors = self.model_.factors()
        return factors and (factors[0][self.codes_], factors[1])
