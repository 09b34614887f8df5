"""The one routine that turns components into plain data plus arrays, and back: for artifacts and recipes.

A component is a dict of its `kind` (or `own_kind`, if it is a user's), its settings and what it learned.
Nothing is pickled but a `Foreign` component's objects, and those only where the caller allows it.
"""

import io
import pickle
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np
import scipy
from numpy.typing import NDArray

from base_models.core.component import Component, named, registered
from base_models.core.errors import BlendError
from base_models.core.events import Events
from base_models.core.ratings import Ratings
from base_models.core.sparse import SparseParts

_TAGS = {"kind", "own_kind", "shared", "scalar", "array", "pickle", "csr", "tuple", "dict", "ratings"}
_TAGS |= {"none", "unsaved"}


class State(NamedTuple):
    """A JSON-ready tree, and the arrays that it refers to by position."""

    tree: Any
    arrays: list[NDArray[Any]]


class Foreign:
    """Marks a component that holds another library's objects, in the attributes named by `pickled`."""

    pickled: ClassVar[tuple[str, ...]]


def flatten(
    value: Any,
    shared: Mapping[str, object] | None = None,
    *,
    allow_pickle: bool = False,
    as_recipe: bool = False,
) -> State:
    """Take apart components, `Ratings`, arrays, CSR matrices, scalars, and lists, tuples and dicts of them.

    An object in `shared` is recorded by its name alone. An array met twice is stored once.
    `as_recipe` keeps only the settings that differ from their defaults, in the types that TOML has.
    """
    names = {id(item): name for name, item in (shared or {}).items()}
    arrays: list[NDArray[Any]] = []
    positions: dict[int, int] = {}

    def entries(mapping: Mapping[str, Any], where: str) -> dict[str, Any]:
        return {key: visit(item, f"{where}.{key}") for key, item in mapping.items()}

    def component(owner: Component) -> dict[str, Any]:
        if as_recipe:
            settings, defaults = entries(owner.settings(), ""), entries(owner.default_settings(), "")
            return {"kind": owner.kind} | {name: v for name, v in settings.items() if v != defaults.get(name)}
        _require_saveable(owner)
        values = owner.settings() | owner.learned()
        foreign = owner.pickled if allow_pickle and isinstance(owner, Foreign) else ()
        plain = entries({name: item for name, item in values.items() if name not in foreign}, owner.kind)
        dumps = {name: _dump(values[name], f"{owner.kind}.{name}") for name in foreign if name in values}
        pickles = {name: {"pickle": visit(dump, name)} for name, dump in dumps.items()}
        return {"kind" if owner.is_built_in() else "own_kind": owner.kind} | plain | pickles

    def visit(node: Any, where: str) -> Any:
        if id(node) in names:
            return {"shared": names[id(node)]}
        match node:
            case np.generic():
                return node.item() if as_recipe else {"scalar": node.item(), "dtype": node.dtype.name}
            case None if as_recipe:
                return {"none": True}
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [visit(item, where) for item in node]
            case tuple() if type(node) is tuple:
                items = visit(list(node), where)
                return items if as_recipe else {"tuple": items}
            case dict() if all(isinstance(key, str) for key in node):
                return {"dict": entries(node, where)} if node.keys() & _TAGS else entries(node, where)
            case Component():
                return component(node)
            case _ if as_recipe:
                return {"unsaved": repr(node)}
            case np.ndarray() if not node.dtype.hasobject:
                if positions.setdefault(id(node), len(arrays)) == len(arrays):
                    arrays.append(node)
                return {"array": positions[id(node)]}
            case Ratings():
                return {"ratings": entries({f: getattr(node, f) for f in node.__dataclass_fields__}, where)}
            case SparseParts() | scipy.sparse.csr_array():
                parts = visit((node.data, node.indices, node.indptr), where)
                return {"csr": parts, "shape": list(node.shape)}
            case dict():
                raise BlendError(f"Cannot save {where}: the keys of a dict must be text.")
        raise BlendError(f"Cannot save {where}, a {type(node).__name__}: keep arrays, numbers or text.")

    return State(visit(value, "the value"), arrays)


def restore(
    state: State,
    shared: Mapping[str, object] | None = None,
    *,
    trust: bool = False,
    as_recipe: type[Component] | None = None,
) -> Any:
    """The inverse of `flatten`. It builds registered components only, and unpickles only with `trust`.

    With `as_recipe`, the tree is that class's settings as a person writes them. A setting's declared type
    then says where a component is meant, and its name alone will do.
    """

    def entries(mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {key: visit(item) for key, item in mapping.items()}

    def sparse_parts(node: Mapping[str, Any]) -> SparseParts:
        return SparseParts._make([*visit(node["csr"]), tuple(node["shape"])])

    def component(cls: type[Component], node: Mapping[str, Any]) -> Component:
        fields = cls.setting_fields() if as_recipe else {}
        values = {
            name: sparse_parts(item)
            if name in cls._sparse_parts
            else visit(item, _family(fields[name].annotation) if name in fields else None)
            for name, item in node.items()
            if name not in ("kind", "own_kind")
        }
        learned = {name: values.pop(name) for name in list(values) if name[-1:] == "_" and not as_recipe}
        built = cls(**values) if as_recipe else cls.as_saved(values)
        vars(built).update(learned)
        return built

    def visit(node: Any, family: type[Component] | None = None) -> Any:
        match node:
            case list():
                return [visit(item, family) for item in node]
            case str() if family:
                return named(node, family)()
            case {"kind": kind} if as_recipe:
                return component(named(str(kind), family or Component), node)
            case {"kind": kind} | {"own_kind": kind}:
                return component(registered(kind, built_in="kind" in node), node)
            case {"none": True}:
                return None
            case dict() if family:
                if family.kind[0] == "_":
                    raise BlendError(f"Each table of a {family.__name__.lower()} needs a `kind`, its name.")
                return component(family, node)
            case {"unsaved": text}:
                raise BlendError(f"A recipe's file cannot hold {text:.80}. Pass it in Python.")
            case {"shared": name}:
                return (shared or {})[name]
            case {"scalar": value, "dtype": dtype}:
                return np.dtype(dtype).type(value)
            case {"array": position}:
                return state.arrays[position]
            case {"pickle": dump}:
                return _load(visit(dump), trust)
            case {"csr": _}:
                return sparse_parts(node).matrix()
            case {"tuple": items}:
                return tuple(visit(items))
            case {"dict": mapping}:
                return entries(mapping)
            case {"ratings": columns}:
                return (Events if "counts" in columns else Ratings)(**entries(columns))
            case dict():
                return entries(node)
        return node

    return visit(state.tree, as_recipe)


def _family(annotation: Any) -> type[Component] | None:
    """The component class in a setting's declared type, such as `Model` in `list[Model]`."""
    if isinstance(annotation, type) and issubclass(annotation, Component):
        return annotation
    return next(filter(None, map(_family, get_args(annotation))), None)


def _dump(value: object, where: str) -> NDArray[np.uint8]:
    import joblib

    stream = io.BytesIO()
    try:
        joblib.dump(value, stream)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise BlendError(f"Cannot save {where}: {error}. Define its parts at the top of a module.") from None
    return np.frombuffer(stream.getbuffer(), np.uint8)


def _load(dump: NDArray[np.uint8], trust: bool) -> Any:
    if not trust:
        raise BlendError(
            "This blend holds a pickled outside model, and loading a pickle can run any code. "
            "If you trust where it came from, pass trust=True or --trust."
        )
    import joblib

    try:
        return joblib.load(io.BytesIO(dump.data))
    except (ImportError, AttributeError) as error:
        raise BlendError(
            f"Cannot load an outside model: {error}. Install or define its code first."
        ) from None


def _require_saveable(component: Component) -> None:
    for name in vars(component).keys() - set(component.setting_names()):
        if "_" not in (name[0], name[-1]) and not hasattr(type(component), name):
            raise BlendError(f"Cannot save {component.kind}.{name}: name what was learned `{name}_`.")
    mine, holder = type(component), registered(component.kind, built_in=component.is_built_in())
    if (mine.__module__, mine.__qualname__) != (holder.__module__, holder.__qualname__):
        raise BlendError(f"The name {component.kind!r} belongs to {holder.__module__}: rename your class.")
