"""A stacker for each kind of query."""

from typing import NamedTuple

import numpy as np
from pydantic import Field, InstanceOf

from base_models.core import UNKNOWN, Doubles, Longs, Mask, derive_seed
from blend.runners.local import LocalRunner
from blend.stackers.combined import Auto
from blend.stackers.linear import Linear, Single
from blend.stackers.out_of_fold import Kind, OutOfFold, StackerInputs, Status
from blend.stackers.stacker import CrossValidation, Stacker

_FEWEST_ROWS = 100
_LEAST_SHARE = 0.01
NEWCOMER_ROUTES = ("newcomers", "undated newcomers")


class Routes(NamedTuple):
    rows: dict[str, Mask]
    """By route, the held-out rows that it learns from."""
    table: list[list[str]]
    """By kind and status, the route of a query."""


def plan_routes(oof: OutOfFold) -> Routes:
    """Send each kind and status of query to the held-out rows that are most like it."""
    rows, table = {"main": oof.probe}, []
    unknown_user = np.isin(oof.statuses, [Status.UNKNOWN_USER, Status.UNKNOWN_BOTH])
    strangers = unknown_user & (oof.kinds == Kind.UNDATED)
    for kind in Kind:
        own = oof.kinds == kind
        added, name = own & ~oof.probe & ~strangers, "main"
        if added.sum() >= max(_FEWEST_ROWS, (own & oof.probe).sum()):
            name = "undated" if kind == Kind.UNDATED else "backdated"
            rows[name] = rows.get(name, False) | added
        table.append([name] * len(Status))
    # A fold's unknown users mostly rated only once, unlike hidden ones. An undated query may be either.
    for name, own in zip(NEWCOMER_ROUTES, [strangers & (oof.users == UNKNOWN), strangers], strict=True):
        if own.sum() >= _FEWEST_ROWS:
            rows[name] = own

    for kind, routes in zip(Kind, table, strict=True):
        learned = rows[routes[Status.OK]]
        for status in list(Status)[1:]:
            alike, otherwise = learned & (oof.statuses == status), "fallback"
            if status != Status.UNKNOWN_ITEM:
                alike &= (oof.kinds == kind) & (kind != Kind.UNDATED)
                name = "undated newcomers" if kind == Kind.UNDATED else "newcomers"
                otherwise = name if name in rows else otherwise
            if alike.sum() < max(_FEWEST_ROWS, _LEAST_SHARE * learned.sum()):
                routes[status] = otherwise
    return Routes(rows, table)


class Routed(Stacker, kind="routed"):
    """A copy of `stacker` for each route of `plan_routes`, and one model for queries unlike any held-out row.

    Newcomers get a linear stacker, since little is known of them.

    Args:
        stacker: What each route fits.
        fallbacks: The models of which the best serves such queries. By default, all.
    """

    stacker: InstanceOf[Stacker] = Field(default_factory=Auto)
    fallbacks: list[str] = Field(default_factory=list)

    def fit_and_validate(self, oof: OutOfFold) -> CrossValidation:
        return self.fit_routes(oof)["main"]

    def fit_routes(self, oof: OutOfFold) -> dict[str, CrossValidation]:
        """Fit, and return each route's cross-validation, in the order of `members_`. The fallback is last."""
        self._remember_columns(oof)
        rows, table = plan_routes(oof)
        seed = derive_seed(self.random_state, self.stacker.random_state)
        members = {
            name: (Linear() if name in NEWCOMER_ROUTES else self.stacker).unfitted(random_state=seed)
            for name in rows
        }

        def fit_route(oof: OutOfFold, name: str) -> CrossValidation:
            found = members[name].fit_and_validate(oof.take(rows[name]))
            return found._replace(rows=np.flatnonzero(rows[name])[found.rows])

        validations = dict(zip(rows, LocalRunner().map(fit_route, oof, rows), strict=True))
        names = [*members, "fallback"]
        self.members_ = [*members.values(), Single(among=self.fallbacks).fit(oof.take(oof.probe))]
        self.table_ = np.array([[names.index(name) for name in routes] for routes in table])
        for name, found in validations.items():
            # Another route serves some of these rows, and its prediction is the one to measure.
            elsewhere = self.members_of(oof)[found.rows] != names.index(name)
            served = found.served.copy()
            served[elsewhere] = self.predict(oof.take(found.rows[elsewhere]))
            validations[name] = found._replace(served=served)
        return validations

    def members_of(self, inputs: StackerInputs) -> Longs:
        """For each row, the position in `members_` of the stacker that serves it."""
        return np.asarray(self.table_.take(inputs.kinds * len(Status) + inputs.statuses))

    @property
    def reads_features(self) -> bool:
        return any(member.reads_features for member in self.members_)

    def _fit(self, oof: OutOfFold) -> None:
        self.fit_routes(oof)

    def _predict(self, inputs: StackerInputs) -> Doubles:
        members, predictions = self.members_of(inputs), np.empty(len(inputs))
        for member in np.flatnonzero(np.bincount(members)):
            own = members == member
            predictions[own] = self.members_[member].predict(inputs.take(own))
        return predictions
