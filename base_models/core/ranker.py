"""The contract of a ranker."""

import copy
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from base_models.core.arrays import Codes, Floats
from base_models.core.component import Component
from base_models.core.errors import BlendError
from base_models.core.events import Events
from base_models.core.histories import Histories
from base_models.core.model import Cost
from base_models.core.threads import serial_blas

Signals = dict[str, Floats]

_STALE_GROWTH = 1.1


class Ranker(Component, kind="_Ranker"):
    """Scores every item for a history of events. It never sees a user's code, so a visitor needs no fit.

    A subclass declares its settings as annotated class attributes, and writes these methods:

    - `_fit(events)` learns from `Events`, and keeps the result in attributes whose names end in `_`.
    - `_score(histories)` returns an array with a row for each of the `Histories` and a column for each item
      code. Higher is better. Items that a history holds are left out of its list afterwards.
    - `_signals(histories, items)` is optional. It returns further inputs for the stacker, as `signals` does.

    Args:
        name: The ranker's name in a blend. By default it is the class name.
        random_state: The seed of the ranker's random numbers.
        stacked: False makes it only a rival of the stack: it is judged, and may be served alone.

    Attributes:
        events_: The events that were fitted. All rankers of a blend share one copy.
        needs_order: Set it to True in a class that is of no use on undated events, which then leave it out.
        slow_to_fit: Set it to True in a class that an update should refit only once its fit is stale: the
            events have grown by a tenth, or an item that it never saw has as many as the average item. Until
            then, new item codes score 0.
        cache_version: As in `Model`.

    Raises:
        BlendError: A setting is unknown or has an invalid value.
    """

    name: str | None = None
    random_state: int = 0
    stacked: bool = True

    needs_order: ClassVar[bool] = False
    slow_to_fit: ClassVar[bool] = False
    cache_version: ClassVar[int | str | None] = None

    @property
    def label(self) -> str:
        """The ranker's name in a blend."""
        return self.name or self.kind

    def fit(self, events: Events) -> Self:
        """Learn from `events`, forgetting any earlier fit, and return this ranker."""
        for name in self.learned():
            delattr(self, name)
        self.events_, self.n_items_, self.fitted_counts_ = events, events.n_items, events.item_counts
        with serial_blas:
            self._fit(events)
        return self

    def update(self, events: Events) -> Self:
        """A copy for `events`, which are the fitted ones and more. This ranker is left as it is."""
        updated = self.with_events(events)
        return updated if self.slow_to_fit and not self._is_stale(events) else updated.fit(events)

    def with_events(self, events: Events) -> Self:
        """A copy that keeps what was learned, and holds `events` in place of the fitted ones."""
        moved = copy.copy(self)
        moved.events_ = events
        return moved

    def score(self, histories: Histories) -> Floats:
        """Score every item. A history's scores never depend on the other histories.

        Args:
            histories: In the item codes of the fitted events, which further codes may follow.

        Returns:
            Histories by item codes.

        Raises:
            BlendError: `_score` returned the wrong shape, or numbers that are not finite.
        """
        with serial_blas:
            scores: Floats = self._checked(
                [self._score(self._known(histories))], len(histories), self.n_items_
            )[0]
        n_added = histories.n_items - self.n_items_
        return np.pad(scores, [(0, 0), (0, n_added)]) if n_added > 0 else scores

    def signals(self, histories: Histories, items: Codes) -> Signals:
        """Further inputs for the stacker, which are needed only for a few candidates.

        Args:
            histories: As in `score`.
            items: A row of item codes for each history.

        Returns:
            Arrays of the shape of `items`, by name.

        Raises:
            BlendError: As in `score`.
        """
        with serial_blas:
            signals = self._signals(self._known(histories), items * (items < self.n_items_))
        return dict(zip(signals, self._checked([*signals.values()], *items.shape), strict=True))

    def item_vectors(self) -> Floats | None:
        """A row for each fitted item code, such that similar items point the same way, or None."""
        return None

    def cost(self, events: Events) -> Cost:
        """Rough seconds and bytes of a fit on `events`. Override it if the ranker is slow or large."""
        return Cost(seconds=1e-7 * len(events), memory=32.0 * len(events))

    def _fit(self, events: Events) -> None:
        raise NotImplementedError

    def _score(self, histories: Histories) -> Floats:
        raise NotImplementedError

    def _signals(self, histories: Histories, items: Codes) -> Signals:
        return {}

    def _is_stale(self, events: Events) -> bool:
        before = np.pad(self.fitted_counts_, (0, events.n_items - self.n_items_))
        busiest_newcomer = events.item_counts[before == 0].max()
        return bool(
            len(events) > _STALE_GROWTH * before.sum() or busiest_newcomer >= before[before > 0].mean()
        )

    def _known(self, histories: Histories) -> Histories:
        if histories.n_items == self.n_items_:
            return histories
        return replace(histories.subset(histories.items < self.n_items_), n_items=self.n_items_)

    def _checked(self, arrays: list[Floats], *shape: int) -> Floats:
        """The arrays as one. A row or a column may stand for all."""
        checked = np.empty((len(arrays), *shape), np.float32)
        for position, values in enumerate(arrays):
            try:
                checked[position] = values
            except ValueError:
                raise BlendError(
                    f"{self.label} gave scores of shape {np.shape(values)}, not {shape}."
                ) from None
        if not np.isfinite(checked).all():
            raise BlendError(f"{self.label} gave scores that are not finite.")
        return checked
