"""The one routine that turns a fitted component into JSON plus arrays, and back.

Nothing is pickled but a `Foreign` component's objects, and those only where the caller allows it.
"""

import io
import pickle
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from base_models.core.component import Component, registered
from base_models.core.errors import BlendError
from base_models.core.ratings import Ratings


class State(NamedTuple):
    """A JSON-ready tree, and the arrays that it refers to by position."""

    tree: Any
    arrays: list[NDArray[Any]]


class Foreign:
    """Marks a component that holds another library's objects, in the attributes named by `pickled`."""

    pickled: ClassVar[tuple[str, ...]]


def flatten(value: Any, shared: Mapping[str, object] | None = None, *, allow_pickle: bool = False) -> State:
    """Take apart components, `Ratings`, arrays, CSR matrices, scalars, and lists, tuples and dicts of them.

    An object in `shared` is recorded by its name alone. An array met twice is stored once.
    """
    names = {id(item): name for name, item in (shared or {}).items()}
    arrays: list[NDArray[Any]] = []
    positions: dict[int, int] = {}

    def entries(mapping: Mapping[str, Any], where: str) -> dict[str, Any]:
        if not all(isinstance(key, str) for key in mapping):
            raise BlendError(f"Cannot save {where}: the keys of a dict must be text.")
        return {key: visit(item, f"{where}.{key}") for key, item in mapping.items()}

    def fields(owner: Component, values: Mapping[str, Any]) -> dict[str, Any]:
        foreign = owner.pickled if allow_pickle and isinstance(owner, Foreign) else ()
        plain = entries({name: item for name, item in values.items() if name not in foreign}, owner.kind)
        dumps = {name: _dump(values[name], f"{owner.kind}.{name}") for name in foreign if name in values}
        return plain | {name: {"pickle": visit(dump, name)} for name, dump in dumps.items()}

    def visit(node: Any, where: str) -> Any:
        if id(node) in names:
            return {"shared": names[id(node)]}
        match node:
            case np.generic():
                return {"scalar": node.item(), "dtype": node.dtype.name}
            case None | bool() | int() | float() | str():
                return node
            case np.ndarray() if not node.dtype.hasobject:
                if positions.setdefault(id(node), len(arrays)) == len(arrays):
                    arrays.append(node)
                return {"array": positions[id(node)]}
            case csr_array():
                return {
                    "csr": visit((node.data, node.indices, node.indptr), where),
                    "shape": list(node.shape),
                }
            case list():
                return [visit(item, where) for item in node]
            case tuple() if type(node) is tuple:
                return {"tuple": visit(list(node), where)}
            case dict():
                return {"dict": entries(node, where)}
            case Ratings():
                return {"ratings": entries({f: getattr(node, f) for f in node.__dataclass_fields__}, where)}
            case Component():
                _require_saveable(node)
                settings, learned = fields(node, node.settings()), fields(node, node.learned())
                return {"kind": node.kind, "settings": settings, "learned": learned}
        raise BlendError(f"Cannot save {where}, a {type(node).__name__}: keep arrays, numbers or text.")

    return State(visit(value, "the value"), arrays)


def restore(state: State, shared: Mapping[str, object] | None = None, *, trust: bool = False) -> Any:
    """The inverse of `flatten`. It builds registered components only, and unpickles only with `trust`."""

    def entries(mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {key: visit(item) for key, item in mapping.items()}

    def visit(node: Any) -> Any:
        match node:
            case list():
                return [visit(item) for item in node]
            case {"shared": name}:
                return (shared or {})[name]
            case {"scalar": value, "dtype": dtype}:
                return np.dtype(dtype).type(value)
            case {"array": position}:
                return state.arrays[position]
            case {"pickle": dump}:
                return _load(visit(dump), trust)
            case {"csr": parts, "shape": shape}:
                return csr_array(visit(parts), shape=tuple(shape))
            case {"tuple": items}:
                return tuple(visit(items))
            case {"dict": mapping}:
                return entries(mapping)
            case {"ratings": columns}:
                return Ratings(**entries(columns))
            case {"kind": kind, "settings": settings, "learned": learned}:
                component = registered(kind)(**entries(settings))
                vars(component).update(entries(learned))
                return component
        return node

    return visit(state.tree)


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
    mine, holder = type(component), registered(component.kind)
    if (mine.__module__, mine.__qualname__) != (holder.__module__, holder.__qualname__):
        raise BlendError(f"The name {component.kind!r} belongs to {holder.__module__}: rename your class.")
