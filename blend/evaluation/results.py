"""Typed results. Each is also a dict, so it can be indexed by its fields' names and dumped as JSON."""

from typing import Any, Literal, dataclass_transform


@dataclass_transform(kw_only_default=True)
class Result(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return self[name]


class Accuracy(Result):
    """`rmse`, `mae`, and `coverage`: the share predicted without a fallback. Outside models do not say."""

    rmse: float
    mae: float
    coverage: float | None


class ListQuality(Result):
    """`precision`, `recall` and `ndcg` as means over users, and the `coverage` of the catalogue."""

    precision: float
    recall: float
    ndcg: float
    coverage: float


class ListEvaluation(Result):
    """The `blend`'s top `n` by `rank`, and `popularity`'s, for `users` with a rating from `relevant` up."""

    n: int
    relevant: float
    rank: str
    users: int
    blend: ListQuality
    popularity: ListQuality


class Evaluation(Accuracy):
    """The blend's `Accuracy` and its `models`' on the `rows` that are a test, and its `top` lists' quality.

    Rows that are `empty` or were `trained_on` are only counted. `trained_on_rmse` is that of the latter.
    """

    rows: int
    empty: int
    trained_on: int
    trained_on_rmse: float | None
    models: dict[str, Accuracy]
    top: ListEvaluation | None


class Difference(Result):
    """`new_rmse` less `old_rmse` on the same `rows` is `difference`. `low` and `high` bound it at 95%."""

    rows: int
    old_rmse: float
    new_rmse: float
    difference: float
    low: float
    high: float


class Comparison(Difference):
    """The `verdict` at this `tolerance`, which `passed` unless "worse", and `slices` by what was known.

    Rows that are `empty`, or that either blend was `trained_on`, are only counted.
    """

    verdict: Literal["worse", "no worse", "better"]
    passed: bool
    tolerance: float
    empty: int
    trained_on: int
    slices: dict[str, Difference]

    def describe(self) -> str:
        """The verdict in a sentence."""
        return (
            "The new blend is {verdict}: RMSE {new_rmse:.4f} against {old_rmse:.4f} on {rows:,} ratings, a "
            "difference of {difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}; tolerance "
            "{tolerance:.4f})."
        ).format(**self)
