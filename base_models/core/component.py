"""What models and stackers share: checked settings, a registered name, and learned state."""

import dataclasses
import threading
from collections.abc import Callable
from functools import wraps
from importlib.metadata import entry_points
from inspect import get_annotations
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_origin

import pydantic
from pydantic.fields import FieldInfo

from base_models.core.errors import BlendError, unknown_name

ENTRY_POINT_GROUP = "rating_blend.models"

Family = TypeVar("Family", bound="Component")

_CHECKS = pydantic.ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
# Apart, so that a user's class never clashes with a built-in one, not even one added later.
_built_in: dict[str, type["Component"]] = {}
_users_own: dict[str, type["Component"]] = {}
_undeclared: set[type["Component"]] = set()
_declaring = threading.RLock()
_ON_DEMAND = "__signature__", "__dataclass_fields__"


class _OnDemand:
    """Stands for an attribute that `_declare` gives a class."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, _: object, owner: type["Component"]) -> Any:
        _declare(owner)
        return getattr(owner, self._name)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Component:
    """Annotated class attributes are the settings; attributes that end in `_` are what was learned.

    A subclass is registered under `kind`, by default its class name. Recipes and artifacts use that name.
    A kind that starts with `_` is internal or abstract, and a recipe cannot name it.
    """

    kind: ClassVar[str]
    _sparse_parts: ClassVar[tuple[str, ...]] = ()
    """The learned attributes that load as `SparseParts`."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls.kind = kind or cls.__name__
        _undeclared.add(cls)
        for name in _ON_DEMAND:
            setattr(cls, name, _OnDemand(name))
        if not cls.is_built_in():  # Ours wait: a run uses few of them, and all would slow its start.
            _declare(cls)
        (_built_in if cls.is_built_in() else _users_own)[cls.kind] = cls

    def __new__(cls, *_: object, **__: object) -> Self:
        _declare(cls)
        return super().__new__(cls)

    def __repr__(self) -> str:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        shown = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields if each.repr)
        return f"{type(self).__qualname__}({shown})"

    @classmethod
    def as_saved(cls, settings: dict[str, Any]) -> Self:
        """One with settings that were checked before they were saved.

        A full set of ours is not checked again, since building the checks takes longer than loading.
        """
        if not (cls.is_built_in() and settings.keys() == _annotated(cls)):
            return cls(**settings)
        built = object.__new__(cls)
        vars(built).update(settings)
        return built

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith(("base_models.", "blend."))

    @classmethod
    def setting_fields(cls) -> dict[str, FieldInfo]:
        _declare(cls)
        return dict(cls.__pydantic_fields__)  # type: ignore[attr-defined]

    @classmethod
    def setting_names(cls) -> list[str]:
        _declare(cls)
        return [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    @classmethod
    def default_settings(cls) -> dict[str, Any]:
        optional = [(name, field) for name, field in cls.setting_fields().items() if not field.is_required()]
        return {name: f.get_default(call_default_factory=True, validated_data={}) for name, f in optional}

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.setting_names()}

    def learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[-1] == "_" and name[0] != "_"}

    def unfitted(self, **changes: Any) -> Self:
        """A new component with the same settings, apart from `changes`, and nothing learned."""
        return type(self)(**self.settings() | changes)


def registered(kind: str, *, built_in: bool) -> type[Component]:
    """The built-in class of this kind, or the user's own: already imported, or offered by an entry point."""
    found = _built_in.get(kind) if built_in else _own_class(kind)
    if found is None:
        advice = "Upgrade rating-blend." if built_in else "Import its class first, or declare an entry point."
        raise BlendError(f"Unknown model {kind!r}. {advice}")
    return found


def named(kind: str, family: type[Family]) -> type[Family]:
    """The subclass of `family` that a person means by `kind`. Their own comes before a built-in one."""
    _own_class(kind)
    choices = kinds_of(family)
    if kind not in choices:
        raise unknown_name(family.__name__.lower(), kind, choices)
    return choices[kind]


def kinds_of(family: type[Family]) -> dict[str, type[Family]]:
    """The imported subclasses of `family` that a person may name, by kind."""
    return {
        name: member
        for name, member in [*_built_in.items(), *_users_own.items()]
        if issubclass(member, family) and name[0] != "_"
    }


def has_users_own() -> bool:
    """Whether a user's class has been imported, or is offered by an entry point."""
    return bool(_users_own or entry_points(group=ENTRY_POINT_GROUP))


def _own_class(kind: str) -> type[Component] | None:
    if kind not in _users_own:
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=kind):
            _users_own[kind] = entry.load()
    return _users_own.get(kind)


def _annotated(cls: type[Component]) -> set[str]:
    """The names of a built-in class's settings, found without declaring it."""
    hints: list[tuple[str, object]] = [hint for each in cls.__mro__ for hint in get_annotations(each).items()]
    return {name for name, hint in hints if get_origin(hint) is not ClassVar}


def _declare(cls: type[Component]) -> None:
    """Make it a dataclass that checks its settings, unless it is one."""
    if cls not in _undeclared:
        return
    with _declaring:
        for each in reversed(cls.__mro__):
            if each in _undeclared:
                for name in _ON_DEMAND:
                    delattr(each, name)
                pydantic.dataclasses.dataclass(each, kw_only=True, eq=False, repr=False, config=_CHECKS)
                each.__init__ = _explaining(each.__init__)  # type: ignore[method-assign]
                _undeclared.remove(each)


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
