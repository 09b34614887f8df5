"""The fitted models and stacker of a blend, on integer codes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, InstanceOf

from base_models.core import (
    NO_TIME,
    BlendError,
    Component,
    Doubles,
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
    """What an `Ensemble` says about each pair. Nothing is clipped."""

    values: Doubles
    by_model: Doubles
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

    def known(self, pairs: Pairs) -> Pairs:
        """The pairs with `UNKNOWN` for the codes that only events with no rating have."""
        users, items = pairs.users, pairs.items
        return Pairs(
            users * (users < self.history.n_users), items * (items < self.history.n_items), pairs.times
        )

    def score(
        self, pairs: Pairs, outside: Mapping[str, Doubles] | None = None, level: float | None = None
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
        labels, shape = (
            label_queries(pairs, self.history, self.time_span),
            (len(pairs), len(self.model_names)),
        )
        scores = Scores(
            np.empty(len(pairs)),
            np.empty(shape),
            np.empty(shape, bool),
            labels.statuses,
            np.zeros(len(pairs)),
        )
        # With a user's queries side by side, models find that user's history in the processor's cache.
        order = np.argsort(pairs.users) if stacker else np.arange(len(pairs))
        meta_features = self.meta_features if level or (stacker and stacker.reads_features) else None

        def score_block(block: tuple[int, int]) -> None:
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
            scores.values[rows] = values = self.objective.inverse_link(linked)
            scores.by_model[rows] = self.objective.inverse_link(inputs.predictions)
            scores.covered[rows] = inputs.covered
            if level and stacker:
                members, clipped = stacker.members_of(inputs), self.scale.clip(values)
                for member in np.unique(members):
                    own, intervals = members == member, self.intervals[member]
                    scores.half_widths[rows[own]] = intervals.half_widths(
                        inputs.take(own), clipped[own], level
                    )

        parallel_map(score_block, even_blocks(len(pairs), 8192))
        return scores

    def updated(self, new: Ratings) -> tuple[Self, int]:
        """A copy that has folded in `new`, given on the raw scale, and how many of its rows were fresh."""
        scale = self.scale.widened(new.values)
        if self.time_span is None:
            new = replace(new, times=np.full(len(new), NO_TIME))
        history, fresh = merge(self.history, scale.standardise(new))
        if not fresh.any():
            return self, 0
        updated = self.unfitted(
            scale=scale,
            history=history,
            time_span=time_span_of(history),
            models=[model.update(history, fresh) for model in self.models],
            meta_features=self.meta_features and self.meta_features.update(history, fresh),
        )
        return updated, int(fresh.sum())

    def _without_distant_dates(self, pairs: Pairs) -> Pairs:
        if self.time_span is None:
            return pairs.undated()
        first, last = self.time_span
        near = (pairs.times >= first - self.horizon) & (pairs.times <= last + self.horizon)
        return replace(pairs, times=np.where(near, pairs.times, NO_TIME))
