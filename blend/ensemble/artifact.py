"""Everything that a trained `Blend` knows, as it is saved."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

import polars as pl

from base_models.core import BlendError, Pairs
from blend.ensemble.ensemble import Ensemble
from blend.stackers import OutOfFold
from blend.stackers.leaderboard import as_leaderboard
from blend.stackers.stacker import CrossValidation
from blend.storage.artifact import read_artifact, write_artifact
from blend.storage.atomic import PathLike
from blend.storage.cache import fingerprint
from blend.tables import Batch, Columns, Vocabulary, check_ids


@dataclass(frozen=True, eq=False, kw_only=True)
class Artifact:
    """An `Ensemble`, the ids of its codes, and the record of its training."""

    ensemble: Ensemble
    users: Vocabulary
    items: Vocabulary
    columns: Columns
    """The column names that training understood."""
    item_titles: list[str] | None
    """By code. Items that an update added have none."""
    data: dict[str, Any]
    """A summary of the training table, and under "updates" of what was folded in since."""
    recipe: dict[str, Any]
    """As it was run: with its validation scheme, and without the models that there was no time for."""
    preset: str | None = None
    """The built-in recipe that chose the models, and that a refit would adapt to its own data."""
    seed: int
    leaderboard: pl.DataFrame
    oof: OutOfFold | None
    """The rows that the validation scheme held out."""
    validation: CrossValidation | None
    """The stackers' predictions for the rows of `oof` that the leaderboard was measured on."""

    def encode(self, batch: Batch) -> Pairs:
        """The batch as codes. Ids that look mangled or swapped are refused."""
        pairs = Pairs.of(self.users.encode(batch.users), self.items.encode(batch.items), batch.times)
        if not (pairs.users.all() and pairs.items.all()):
            check_ids(batch.users, batch.items, self.users, self.items, batch.named)
        return pairs

    def recipe_to_refit(self) -> str | dict[str, Any]:
        """The preset, or the recipe with the kept models as objects, since plain data cannot hold all."""
        kept = {model.label: model for model in self.ensemble.models}
        models = [
            kept[name].unfitted(random_state=entry.get("random_state", 0)) if name in kept else entry
            for name, entry in zip(
                (self.oof or self.ensemble).model_names, self.recipe["models"], strict=False
            )
        ]
        return self.preset or self.recipe | {"models": models}

    def describe(self) -> dict[str, Any]:
        """What the manifest tells people and other programs."""
        return {
            "type": "blend",
            "models": self.ensemble.model_names,
            "recipe": self.recipe,
            "preset": self.preset,
            "seed": self.seed,
            "data": self.data,
            "data_fingerprint": fingerprint(self.ensemble.history, self.ensemble.scale),
            "leaderboard": self.leaderboard.to_dicts(),
        }

    def save(self, folder: PathLike, inputs: Iterable[object] = ()) -> None:
        content = {
            "ensemble": self.ensemble,
            "users": self.users.to_state(),
            "items": self.items.to_state(),
            "columns": asdict(self.columns),
            "item_titles": self.item_titles,
            "oof": self.oof and vars(self.oof),
            "validation": self.validation and self.validation._asdict(),
        }
        shared = {"history": self.ensemble.history}
        write_artifact(folder, content, self.describe(), shared=shared, inputs=inputs)

    @classmethod
    def load(cls, folder: PathLike, trust: bool = False) -> Self:
        content, manifest = read_artifact(folder, trust=trust)
        if manifest.get("type") != "blend":
            raise BlendError(f"{folder} holds a stack of prediction files. Use it with `blend stack --load`.")
        return cls(
            ensemble=content["ensemble"],
            users=Vocabulary.from_state(content["users"]),
            items=Vocabulary.from_state(content["items"]),
            columns=Columns(**content["columns"]),
            item_titles=content["item_titles"],
            data=manifest["data"],
            recipe=manifest["recipe"],
            preset=manifest.get("preset"),
            seed=manifest["seed"],
            leaderboard=as_leaderboard(manifest["leaderboard"]),
            oof=content["oof"] and OutOfFold(**content["oof"]),
            validation=content["validation"] and CrossValidation(**content["validation"]),
        )
