"""What models and stackers share: checked settings, a registered name, and learned state."""

import dataclasses
from collections.abc import Callable
from functools import wraps
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self, dataclass_transform

import pydantic

from base_models.core.errors import BlendError, unknown_name

ENTRY_POINT_GROUP = "rating_blend.models"

_CHECKS = pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
_registered: dict[str, type["Component"]] = {}


@dataclass_transform(kw_only_default=True, eq_default=False)
class Component:
    """Annotated class attributes are the settings; attributes that end in `_` are what was learned.

    A subclass is registered under `kind`, by default its class name. Recipes and artifacts use that name.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls.kind = kind or cls.__name__
        pydantic.dataclasses.dataclass(cls, kw_only=True, eq=False, config=_CHECKS)
        cls.__init__ = _explaining(cls.__init__)  # type: ignore[method-assign]
        taken = _registered.get(cls.kind)
        if taken is None or not taken.__module__.startswith(("base_models.", "blend.")):
            _registered[cls.kind] = cls

    @classmethod
    def setting_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    @classmethod
    def default_settings(cls) -> dict[str, Any]:
        fields = cls.__pydantic_fields__.items()  # type: ignore[attr-defined]
        return {name: f.get_default(call_default_factory=True) for name, f in fields if not f.is_required()}

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names()}

    def learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[-1] == "_" and name[0] != "_"}

    def unfitted(self, **changes: Any) -> Self:
        """A new component with the same settings, apart from `changes`, and nothing learned."""
        return type(self)(**self.settings() | changes)


def registered(kind: str, family: type[Component] = Component) -> type[Component]:
    """The subclass of `family` named `kind`: built in, already imported, or offered by an entry point."""
    if kind not in _registered:
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=kind):
            _registered[kind] = entry.load()
    if kind in _registered and issubclass(_registered[kind], family):
        return _registered[kind]
    members = [name for name, member in _registered.items() if issubclass(member, family)]
    what = "model" if family is Component else family.kind.lower()
    raise unknown_name(what, kind, [name for name in members if name.lower() != what and name[0] != "_"])


def _explaining(init: Callable[..., None]) -> Callable[..., None]:
    """Turn a misspelt or invalid setting into one sentence."""

    @wraps(init)
    def checked(self: Component, **settings: Any) -> None:
        for name in settings.keys() - set(self.setting_names()):
            raise unknown_name(f"{self.kind} setting", name, self.setting_names())
        try:
            init(self, **settings)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:  # From the class's own check of several settings.
                raise BlendError(f"{self.kind}: {fault['msg']}") from None
            given = "" if fault["type"] == "missing" else f"={fault['input']!r:.80}"
            raise BlendError(f"{self.kind}: {fault['loc'][0]}{given}: {fault['msg']}.") from None

    return checked
