"""scikit-learn's estimator protocol, without the second that importing scikit-learn takes."""

from dataclasses import dataclass, fields
from typing import Any, Self

from base_models.core import Component, unknown_name


@dataclass(eq=False)
class Estimator:
    """A dataclass whose fields are its parameters, so that `clone` and `GridSearchCV` work on it.

    The settings of a component, alone or in a list, are reached as `stacker__reg` or `BiasedMF__n_factors`.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. `deep` adds the settings of the models and the stacker among them."""
        params = {field.name: getattr(self, field.name) for field in fields(self)}
        if deep:
            for prefix, part in self._components().items():
                params |= {f"{prefix}__{name}": value for name, value in part.settings().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set `params`, and return this object. Raises `BlendError` for a name that `get_params` lacks."""
        for key in sorted(params, key=lambda key: "__" in key):
            if key not in (known := self.get_params()):
                raise unknown_name("parameter", key, known)
            prefix, nested, name = key.rpartition("__")
            if nested:
                self._swap(old := self._components()[prefix], old.unfitted(**{name: params[key]}))
            else:
                setattr(self, key, params[key])
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=False),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(string=True),
        )

    def _components(self) -> dict[str, Component]:
        found = {}
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, Component):
                found[name] = value
            elif isinstance(value, list | tuple):
                found |= {part.label: part for part in value if hasattr(part, "label")}
        return found

    def _swap(self, old: Component, new: Component) -> None:
        for name, value in self.get_params(deep=False).items():
            if value is old:
                setattr(self, name, new)
            elif isinstance(value, list | tuple) and any(part is old for part in value):
                setattr(self, name, [new if part is old else part for part in value])
