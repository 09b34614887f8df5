"""The fitted models and stackers of a blend, on integer codes."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import InstanceOf

from base_models import NO_TIME, Model, Pairs, Ratings
from base_models.core.arrays import Doubles, Floats, Longs, Mask
from base_models.core.component import Component
from base_models.core.errors import BlendError
from base_models.core.ratings import DAY
from base_models.core.threads import even_blocks, parallel_map
from blend.blender import Blender, status_codes
from blend.history import merge
from blend.meta_features import MetaFeatures
from blend.out_of_fold import Evidence, as_matrix
from blend.scale import Scale
from blend.validation import last_times


class Scores(NamedTuple):
    """What an `Ensemble` says about each pair. Nothing is clipped."""

    values: Doubles
    by_model: Doubles
    half_widths: Doubles
    """Of the interval, or zeros if none was asked for."""


def signal_name(model: Model, signal: str) -> str:
    return signal if isinstance(model, MetaFeatures) else f"{model.label}/{signal}"


class Ensemble(Component):
    """Models fitted on one standardised `history`, and a blender for each kind of query.

    The "main" blender learned from the validation scheme's rows. "undated" learned from held-out rows with
    their dates hidden, and "backdated" from random earlier rows, which a probe in time lacks.
    With no blenders, the result is the mean of the models.
    """

    scale: InstanceOf[Scale]
    history: InstanceOf[Ratings]
    models: list[InstanceOf[Model]]
    meta_features: InstanceOf[MetaFeatures] | None
    blenders: dict[str, InstanceOf[Blender]]
    outside_names: list[str]
    """Columns of predictions that other tools supply."""
    time_span: tuple[int, int] | None
    horizon: int
    """A date more than this many seconds outside `time_span` says nothing, and is treated as none."""

    @property
    def model_names(self) -> list[str]:
        return [model.label for model in self.models] + self.outside_names

    def statuses(self, pairs: Pairs) -> Longs:
        return status_codes(
            self.history.user_counts[pairs.users] > 0, self.history.item_counts[pairs.items] > 0
        )

    def score(
        self, pairs: Pairs, outside: Mapping[str, Doubles] | None = None, level: float | None = None
    ) -> Scores:
        """Predict `pairs` on all of the job's threads, with intervals that cover the share `level`."""
        outside = outside or {}
        if missing := [name for name in self.outside_names if name not in outside]:
            raise BlendError(f"This blend also needs outside predictions from: {', '.join(missing)}.")
        if level is not None and not 0 < level < 1:
            raise BlendError(f"An interval's level lies between 0 and 1, such as 0.9, and not {level:g}.")
        if level is not None and not self.blenders:
            raise BlendError("Intervals are calibrated on held-out rows: train with a stacker.")
        pairs = self._without_distant_dates(pairs)
        scores = Scores(
            np.empty(len(pairs)), np.empty((len(pairs), len(self.model_names))), np.zeros(len(pairs))
        )
        # With a user's queries side by side, models find that user's history in the processor's cache.
        order = np.argsort(pairs.users) if self.blenders else np.arange(len(pairs))
        with_features = level is not None or any(b.stacker_.reads_features for b in self.blenders.values())

        def score_block(block: tuple[int, int]) -> None:
            rows = order[slice(*block)]
            queries = pairs.take(rows)
            given = {name: outside[name][rows] for name in self.outside_names}
            evidence, statuses = self._evidence(queries, given, with_features), self.statuses(queries)
            later = queries.times > (self.time_span or (0, 0))[1]
            scores.by_model[rows] = evidence.predictions
            if not self.blenders:
                scores.values[rows] = evidence.predictions.mean(axis=1)
            for blender, own in self._route(queries, later):
                part = evidence if own.all() else evidence.take(own)
                scores.values[rows[own]] = values = blender.predict(part, statuses[own], later[own])
                if level is not None:
                    scores.half_widths[rows[own]] = blender.half_widths(part, self.scale.clip(values), level)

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
        updated = copy.copy(self)
        updated.scale, updated.history, updated.time_span = scale, history, history.time_span
        updated.models = [model.update(history, fresh) for model in self.models]
        updated.meta_features = self.meta_features and self.meta_features.update(history, fresh)
        return updated, int(fresh.sum())

    def _without_distant_dates(self, pairs: Pairs) -> Pairs:
        if self.time_span is None:
            return pairs.undated()
        first, last = self.time_span
        near = (pairs.times >= first - self.horizon) & (pairs.times <= last + self.horizon)
        return replace(pairs, times=np.where(near, pairs.times, NO_TIME))

    def _evidence(self, pairs: Pairs, outside: Mapping[str, Doubles], with_features: bool) -> Evidence:
        forecasts = {model: model.forecast(pairs) for model in self.models}
        predictions = {model.label: self.scale.restore(own.values) for model, own in forecasts.items()}
        features: dict[str, Floats] = {}
        if with_features and self.meta_features:
            for model, own in ({self.meta_features: self.meta_features.forecast(pairs)} | forecasts).items():
                features |= {signal_name(model, name): hint for name, hint in own.signals.items()}
        return Evidence(
            model_names=self.model_names,
            predictions=as_matrix({**predictions, **outside}, len(pairs), np.float64),
            feature_names=list(features),
            features=as_matrix(features, len(pairs), np.float32),
        )

    def _route(self, pairs: Pairs, after_training: Mask) -> list[tuple[Blender, Mask]]:
        """Each blender with the rows that are its kind."""
        forward = "main" in self.blenders and self.blenders["main"].forward_
        suits = {
            "undated": pairs.times == NO_TIME,
            "backdated": ~after_training if forward else pairs.times < last_times(self.history, pairs.users),
            "main": np.ones(len(pairs), bool),
        }
        routes, left = [], suits["main"]
        for kind, rows in suits.items():
            if kind in self.blenders and (own := rows & left).any():
                routes.append((self.blenders[kind], own))
                left = left & ~own
        return routes


def horizon_of(ratings: Ratings) -> int:
    """A quarter of the time that the ratings span, and at least a month."""
    first, last = ratings.time_span or (0, 0)
    return max((last - first) // 4, 30 * DAY)
