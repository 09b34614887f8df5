"""What a user asks to be trained. A loaded blend has one too, so this imports nothing that trains."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

from base_models import Model, Ranker
from blend.stackers import ListStacker, Stacker
from blend.stackers.metrics import Metric
from blend.storage.atomic import PathLike
from blend.tables import Source

if TYPE_CHECKING:
    from blend.training.folds import Scheme
    from blend.training.recipe import Recipe

Task = Literal["ratings", "lists", "both"]


@dataclass(eq=False)
class Request:
    """The parameters of a `Blend` that decide what is trained. That class documents them."""

    models: Sequence[Model] | None = None
    stacker: Stacker | ListStacker | str | None = "recipe"
    validation: "Scheme | None" = None
    _: KW_ONLY
    task: Task | None = None
    metric: Metric | None = None
    rankers: Sequence[Ranker] | None = None
    recipe: "Recipe | Mapping[str, Any] | PathLike | None" = None
    like: Source | None = None
    time_limit: float | None = None
