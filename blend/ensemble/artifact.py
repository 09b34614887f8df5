"""Everything that a trained `Blend` knows, as it is saved."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from base_models import Events, Ratings
from base_models.core import NO_TIME, UNKNOWN, BlendError, Codes, Floats, Pairs
from blend.ensemble.ensemble import Ensemble
from blend.ensemble.list_ensemble import ListEnsemble
from blend.ensemble.list_validation import ListValidation
from blend.stackers import OutOfFold
from blend.stackers.leaderboard import as_leaderboard
from blend.stackers.stacker import CrossValidation
from blend.storage.artifact import read_artifact, write_artifact
from blend.storage.atomic import PathLike
from blend.storage.cache import fingerprint
from blend.tables import Batch, Columns, RatingTable, Source, Vocabulary, check_ids, read_ratings

_SAVED_AS_THEY_ARE: tuple[str, ...] = "ratings", "lists", "unrated", "list_validation", "item_titles"
_SAVED_AS_THEY_ARE += "attribute_rules", "retired"
_SAVED_FEATURES = "user_count", "item_count", "support"  # The others would be half of an artifact.


@dataclass(frozen=True, eq=False, kw_only=True)
class Artifact:
    """What predicts `ratings`, what makes `lists`, or both; the ids of their codes; and their record."""

    ratings: Ensemble | None = None
    lists: ListEnsemble | None = None
    unrated: Events | None = None
    """Without `lists`, the events that had no rating. They are never recommended back."""
    users: Vocabulary
    items: Vocabulary
    columns: Columns
    """The column names that training understood."""
    item_titles: list[str] | None
    """By code. Items that an update added without attributes have none."""
    attribute_rules: dict[str, Any] | None = None
    """For "user" and "item", how the table of attributes became numbers."""
    retired: list[str] | None = None
    """The ids of the items that are never listed."""
    data: dict[str, Any]
    """A summary of the training table, and under "updates" of what was folded in since."""
    recipe: dict[str, Any]
    """As it was run: with its validation scheme, and without the models that there was no time for."""
    preset: str | None = None
    """The built-in recipe that chose the models, and that a refit would adapt to its own data."""
    seed: int
    leaderboard: pl.DataFrame = field(default_factory=lambda: as_leaderboard([]))
    oof: OutOfFold | None = None
    """The rows that the validation scheme held out."""
    validation: CrossValidation | None = None
    """The stackers' predictions for the rows of `oof` that the leaderboard was measured on."""
    list_validation: ListValidation | None = None

    @property
    def ensemble(self) -> Ensemble:
        """`ratings`, for work that cannot do without it."""
        if self.ratings is None:
            raise BlendError(
                "This blend makes lists and predicts no ratings. Use `recommend`, or train on ratings with "
                "--task ratings or --task both."
            )
        return self.ratings

    @property
    def task(self) -> Literal["ratings", "lists", "both"]:
        return "ratings" if not self.lists else "both" if self.ratings else "lists"

    @property
    def history(self) -> Ratings:
        """The pairs that lists are made from."""
        return self.lists.events if self.lists else self.ensemble.history

    @property
    def rating_range(self) -> tuple[float, float] | None:
        if self.ratings:
            return self.ratings.scale.low, self.ratings.scale.high
        return self.lists.events.rating_range if self.lists else None

    @cached_property
    def listable(self) -> Codes:
        """The codes of the items that are not retired."""
        retired = self.items.encode(pl.Series(self.retired, dtype=pl.String)) if self.retired else ()
        return np.delete(np.arange(len(self.items), dtype=np.int32), [UNKNOWN, *retired])

    def titles(self, items: Codes) -> pl.Series:
        """The title of each code, or else its id."""
        titles = self.item_titles or []
        return pl.Series(
            [titles[c] if c < len(titles) else self.items.texts[c - 1] for c in items.tolist()],
            dtype=pl.String,
        )

    def sample_ratings(self) -> Floats | None:
        """Some of the ratings that were learned, with both ends of the scale, in their own units."""
        values = (self.ratings.history if self.ratings else self.history).values
        values = values[:: len(values) // 100_000 + 1]
        own = self.ratings.scale.restore(values) if self.ratings else values[~np.isnan(values)]
        return np.append(own, ends).astype(np.float32) if (ends := self.rating_range) else None

    def read(self, source: Source, columns: Columns, *, need_rating: bool = True) -> RatingTable:
        """Later ratings or events, in this artifact's codes and further ones. There may be none."""
        table = read_ratings(
            source,
            columns,
            remembered=self.columns,
            users=self.users,
            items=self.items,
            trained=self.sample_ratings(),
            allow_empty=True,
            events="all" if self.lists else "unrated",
        )
        if need_rating and not self.lists and table.columns.rating is None:
            raise BlendError("The table has no rating column. Name it with --rating.")
        sample = table.rows.pairs.take(slice(None, None, len(table.rows) // 20_000 + 1))
        ids = table.users.decode(sample.users), table.items.decode(sample.items)
        check_ids(*ids, self.users, self.items, columns.name_both_ids)
        return table

    def encode(self, batch: Batch) -> Pairs:
        """The batch as codes. Ids that look mangled or swapped are refused."""
        pairs = Pairs.of(self.users.encode(batch.users), self.items.encode(batch.items), batch.times)
        if not (pairs.users.all() and pairs.items.all()):
            check_ids(batch.users, batch.items, self.users, self.items, batch.named)
        return self.ensemble.known(pairs)

    def decode(self, pairs: Pairs) -> pl.DataFrame:
        """The pairs as `user`, `item` and any `timestamp`, which is a date or a place in an order."""
        columns = {"user": self.users.decode(pairs.users), "item": self.items.decode(pairs.items)}
        if (pairs.times != NO_TIME).any():
            times = pl.Series(pairs.times).replace(NO_TIME, None)
            columns["timestamp"] = (
                times if self.columns.ordinal_time else (times * 1000).cast(pl.Datetime("ms"))
            )
        return pl.DataFrame(columns)

    def recipe_to_refit(self) -> str | dict[str, Any]:
        """The preset, or the recipe with the kept models as objects, since plain data cannot hold all."""
        if self.preset or not self.ratings:
            return self.preset or self.recipe
        kept = {model.label: model for model in self.ensemble.models}
        models = [
            kept[name].unfitted(random_state=entry.get("random_state", 0)) if name in kept else entry
            for name, entry in zip(
                (self.oof or self.ensemble).model_names, self.recipe["models"], strict=False
            )
        ]
        return self.recipe | {"models": models}

    def describe(self) -> dict[str, Any]:
        """What the manifest tells people and other programs."""
        lists = self.list_validation
        return {
            "type": "blend",
            "task": self.task,
            "models": self.ratings.model_names if self.ratings else [],
            "rankers": self.lists.ranker_names if self.lists else [],
            "recipe": self.recipe,
            "preset": self.preset,
            "seed": self.seed,
            "data": self.data,
            "data_fingerprint": fingerprint(self.history, self.ratings and self.ratings.scale),
            "leaderboard": self.leaderboard.to_dicts(),
            "list_leaderboard": lists.entries if lists else [],
            "candidate_recall": lists and lists.candidate_recall,
        }

    def save(self, folder: PathLike, inputs: Iterable[object] = ()) -> None:
        content = {
            **{name: getattr(self, name) for name in _SAVED_AS_THEY_ARE},
            "users": self.users.to_state(),
            "items": self.items.to_state(),
            "columns": asdict(self.columns),
            "oof": self.oof and vars(self.oof.with_features(_SAVED_FEATURES)),
            "validation": self.validation and self.validation._asdict(),
        }
        shared = {"history": self.ratings.history} if self.ratings else {}
        shared |= {"events": self.lists.events} if self.lists else {}
        write_artifact(folder, content, self.describe(), shared=shared, inputs=inputs)

    @classmethod
    def load(cls, folder: PathLike, trust: bool = False) -> Self:
        content, manifest = read_artifact(folder, trust=trust)
        if manifest.get("type") != "blend":
            raise BlendError(f"{folder} holds a stack of prediction files. Use it with `blend stack --load`.")
        return cls(
            **{name: content.get(name) for name in _SAVED_AS_THEY_ARE},
            users=Vocabulary.from_state(content["users"]),
            items=Vocabulary.from_state(content["items"]),
            columns=Columns(**content["columns"]),
            data=manifest["data"],
            recipe=manifest["recipe"],
            preset=manifest.get("preset"),
            seed=manifest["seed"],
            leaderboard=as_leaderboard(manifest["leaderboard"]),
            oof=content["oof"] and OutOfFold(**content["oof"]),
            validation=content["validation"] and CrossValidation(**content["validation"]),
        )
