"""Typed results. Each is also a dict, so it can be indexed by its fields' names and dumped as JSON."""

from typing import Any, Literal, Self, dataclass_transform


@dataclass_transform(kw_only_default=True)
class Result(dict[str, Any]):
    @classmethod
    def blank(cls, **given: Any) -> Self:
        """A result whose other fields are None."""
        names = [name for base in reversed(cls.__mro__) for name in vars(base).get("__annotations__", ())]
        return cls(**dict.fromkeys(names) | given)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return self[name]


class Accuracy(Result):
    """`rmse`, `mae`, and `coverage`: the share predicted without a fallback. Outside models do not say.

    A blend of likes also has `logloss` and `auc`.
    """

    rmse: float
    mae: float
    coverage: float | None


class ListQuality(Result):
    """`precision`, `recall` and `ndcg` as means over users, and the `coverage` of the catalogue.

    `diversity` is one less the mean similarity of two items in a list.
    """

    precision: float
    recall: float
    ndcg: float
    coverage: float
    diversity: float


class ListEvaluation(Result):
    """The `blend`'s top `n` by `rank`, and `popularity`'s, for `users` with a hit from `relevant` up.

    If diversity was asked for, `undiversified` has the blend's lists without it.
    """

    n: int
    relevant: float | None
    rank: str
    users: int
    blend: ListQuality
    undiversified: ListQuality | None
    popularity: ListQuality


class Evaluation(Accuracy):
    """The blend's `Accuracy` and its `models`' on the `rows` that are a test, and its `top` lists' quality.

    Rows that are `empty` or were `trained_on` are only counted. `trained_on_rmse` is that of the latter.
    Where no rating is predicted, all but `top` are None or empty.
    """

    rows: int
    empty: int
    trained_on: int
    trained_on_rmse: float | None
    models: dict[str, Accuracy]
    top: ListEvaluation | None


Verdict = Literal["worse", "no worse", "better"]


def verdict_of(*, worse: bool, better: bool) -> Verdict:
    return "worse" if worse else "better" if better else "no worse"


class ListDifference(Result):
    """`new_ndcg` less `old_ndcg`, at 10, for the same `users` is `difference`, between `low` and `high`."""

    users: int
    old_ndcg: float
    new_ndcg: float
    difference: float
    low: float
    high: float
    tolerance: float
    verdict: Verdict


class Difference(Result):
    """`new_rmse` less `old_rmse` on the same `rows` is `difference`. `low` and `high` bound it at 95%.

    Under another metric it is that of further keys, such as `new_mae` and `old_mae`. For AUC it is the fall.
    """

    rows: int
    old_rmse: float
    new_rmse: float
    difference: float
    low: float
    high: float


class Comparison(Difference):
    """The `verdict` by `metric` at this `tolerance`, which `passed` unless "worse", and `slices`.

    Rows that are `empty`, or that either blend was `trained_on`, are only counted. If either blend stacks its
    lists, `lists` compares those too. Where no ratings are compared, their figures are None or empty.
    """

    metric: str
    verdict: Verdict
    passed: bool
    tolerance: float
    empty: int
    trained_on: int
    slices: dict[str, Difference]
    lists: ListDifference | None

    def describe(self) -> str:
        """The verdict and its figures, in words."""
        bounds = "a difference of {difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}; tolerance "
        metric = self.metric or ""
        errors = f"{metric.upper()} {{new_{metric}:.4f}} against {{old_{metric}:.4f}} on {{rows:,}} ratings, "
        parts = [
            (self.slices and self, errors),
            (self.lists, "nDCG@10 {new_ndcg:.4f} against {old_ndcg:.4f} for {users:,} users, "),
        ]
        figures = [(text + bounds + "{tolerance:.4f})").format(**own) for own, text in parts if own]
        return f"The new blend is {self.verdict}: {'; '.join(figures)}."
