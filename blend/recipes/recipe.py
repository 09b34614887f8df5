"""A recipe: everything that decides how a blend is trained, and its form as TOML."""

import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, InstanceOf, PositiveInt

from base_models import Model
from base_models.core.component import Component, registered
from base_models.core.errors import BlendError
from blend.meta_features import MetaFeatures
from blend.stackers import Auto, Stacker
from blend.storage.atomic import PathLike, replacing
from blend.validation import Scheme


class Recipe(Component):
    models: list[InstanceOf[Model]] = Field(default_factory=list)
    """Most useful first: a time limit drops models from the end."""
    stacker: InstanceOf[Stacker] | None = Field(default_factory=Auto)
    meta_features: InstanceOf[MetaFeatures] = Field(default_factory=MetaFeatures)
    validation: Scheme | None = None
    n_folds: Annotated[int, Field(ge=2, le=100)] = 10
    """A fold holds out about one rating in this many."""
    held_out_rows: PositiveInt = 200_000
    """Only as many folds are run as it takes to hold out about this many rows."""
    prune: bool = False
    """Drop the models that the stacker does not need."""

    def named_apart(self) -> "Recipe":
        """The recipe with a number added to each model whose name is already taken."""
        seen = Counter([self.meta_features.label])
        models = []
        for model in self.models:
            label = model.label
            while label in seen:
                seen[model.label] += 1
                label = f"{model.label}-{seen[model.label]}"
            seen[label] += 1
            models.append(model if label == model.label else model.unfitted(name=label))
        return self.unfitted(models=models)

    def to_dict(self) -> dict[str, Any]:
        """The settings that differ from the defaults, as plain data."""
        table: dict[str, Any] = _plain(self)
        del table["kind"]
        return table | ({} if self.stacker else {"stacker": "none"})

    def write(self, path: PathLike, inputs: tuple[object, ...] = ()) -> None:
        import tomli_w

        with replacing(path, inputs) as temporary:
            temporary.write_text(tomli_w.dumps(self.to_dict()), encoding="utf-8")


def read_recipe(path: PathLike) -> Recipe:
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        if table.get("stacker") == "none":
            table["stacker"] = None
        return Recipe(**{key: _built(key, value) for key, value in table.items()})
    except (OSError, ValueError) as error:
        raise BlendError(f"Recipe {path}: {getattr(error, 'strerror', None) or error}") from None


_FAMILIES: dict[str, type[Component]] = {
    "models": Model,
    "base": Model,
    "meta_features": MetaFeatures,
    "stacker": Stacker,
    "stackers": Stacker,
}


def _built(key: str, value: Any) -> Any:
    """Turn a component's name, or a table with its `kind` and settings, into the component."""
    if isinstance(value, list):
        return [_built(key, item) for item in value]
    if key in _FAMILIES and isinstance(value, str):
        value = {"kind": value}
    if not isinstance(value, dict) or not (key in _FAMILIES or "kind" in value):
        return value
    settings = {name: _built(name, item) for name, item in value.items() if name != "kind"}
    if key == "meta_features":
        return MetaFeatures(**settings)
    if "kind" not in value:
        raise BlendError(f"Each table under {key!r} needs a `kind`, the name of its model or stacker.")
    return registered(str(value["kind"]), _FAMILIES.get(key, Component))(**settings)


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        settings = {name: _plain(setting) for name, setting in value.settings().items()}
        defaults = {name: _plain(default) for name, default in value.default_settings().items()}
        changed = {
            name: item for name, item in settings.items() if item != defaults.get(name) and item is not None
        }
        return {"kind": value.kind} | changed
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, bool | int | float | str | None) else repr(value)
