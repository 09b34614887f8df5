"""A recipe: everything that decides how a blend is trained, and its form as TOML."""

import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, cast

import tomli_w
from pydantic import Field, InstanceOf, PositiveInt

from base_models.core import BlendError, Component, Model, Ranker, Ratings, State, flatten, restore
from blend.ensemble.meta_features import MetaFeatures
from blend.stackers import Auto, LambdaRank, ListNet, ListStacker, Softmax, Stacker
from blend.stackers.metrics import Metric
from blend.storage.atomic import PathLike, replacing
from blend.training.folds import Fold, Scheme, default_scheme, make_folds


class Recipe(Component):
    """Everything that decides how a blend is trained.

    Args:
        models: Most useful first, since a time limit drops them from the end. By default, those of "default".
        stacker: None fits each model once, with no folds, and predicts their mean.
        metric: What the stacker is fitted to and judged by: "rmse", "mae", "logloss" or "auc". By default
            "logloss" for ratings of 0 and 1, and otherwise "rmse".
        meta_features: What describes each query to the stacker.
        rankers: What a blend of lists draws its candidates from. By default, those that suit the data.
        list_stackers: What may order the candidates. The best of them and of the rankers is served.
        validation: "random", "latest", "next" or "future". By default "latest" with timestamps, and else
            "random".
        n_folds: A fold holds out about one rating in this many.
        held_out_rows: Only as many folds are run as it takes to hold out about this many rows.
        fold_effort: The share of its sweeps that a `BayesianMF` runs on a fold.
        prune: Drop the models that the stacker does not need.

    Raises:
        BlendError: If a setting is unknown or out of range.
    """

    models: list[InstanceOf[Model]] = Field(default_factory=list)
    stacker: InstanceOf[Stacker] | None = Field(default_factory=Auto)
    metric: Metric | None = None
    meta_features: InstanceOf[MetaFeatures] = Field(default_factory=MetaFeatures)
    rankers: list[InstanceOf[Ranker]] = Field(default_factory=list)
    list_stackers: list[InstanceOf[ListStacker]] = Field(
        default_factory=lambda: [Softmax(), ListNet(), LambdaRank()]
    )
    validation: Scheme | None = None
    n_folds: Annotated[int, Field(ge=2, le=100)] = 10
    held_out_rows: PositiveInt = 200_000
    fold_effort: Annotated[float, Field(gt=0, le=1)] = 1.0
    prune: bool = False

    def folds(self, ratings: Ratings, seed: int) -> list[Fold]:
        """The folds that this recipe holds out of `ratings`."""
        scheme = self.validation or default_scheme(ratings)
        return make_folds(ratings, scheme, self.n_folds, self.held_out_rows, seed)

    def named_apart(self) -> "Recipe":
        """The recipe with a number added to each model, ranker or list stacker whose name is taken."""
        listers = _named_apart([*self.rankers, *self.list_stackers])
        return self.unfitted(
            models=_named_apart([self.meta_features, *self.models])[1:],
            rankers=listers[: len(self.rankers)],
            list_stackers=listers[len(self.rankers) :],
        )

    def to_dict(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as plain data."""
        table: dict[str, Any] = flatten(self, as_recipe=True).tree
        del table["kind"]
        return table | ({} if self.stacker else {"stacker": "none"})

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> "Recipe":
        """The inverse of `to_dict`. A model or a stacker may also be given by name, or as itself."""
        no_stacker = {"stacker": None} if table.get("stacker") == "none" else {}
        return cast(Recipe, restore(State({**table, **no_stacker}, []), as_recipe=cls))

    def write(self, path: PathLike) -> None:
        """Write the recipe to `path` as TOML. Raises `BlendError` if TOML cannot hold one of its settings."""
        self.from_dict(table := self.to_dict())
        with replacing(path) as temporary:
            temporary.write_text(tomli_w.dumps(table), encoding="utf-8")


def read_recipe(path: PathLike) -> Recipe:
    try:
        return Recipe.from_dict(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, LookupError) as error:
        raise BlendError(f"Recipe {path}: {getattr(error, 'strerror', None) or error}") from None


def _named_apart(members: Sequence[Model | Ranker | ListStacker]) -> list[Component]:
    seen: Counter[str] = Counter()
    named: list[Component] = []
    for member in members:
        label = member.label
        while label in seen:
            seen[member.label] += 1
            label = f"{member.label}-{seen[member.label]}"
        seen[label] += 1
        named.append(member if label == member.label else member.unfitted(name=label))
    return named
