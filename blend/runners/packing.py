"""How objects travel to and from Dask workers."""

import io
import pkgutil
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from base_models.core import Ratings


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Ratings):  # Without its cached groupings, which are quicker to rebuild.
            return partial(
                type(value), **{name: getattr(value, name) for name in value.__dataclass_fields__}
            ), ()
        if isinstance(value, np.ndarray) and not value.flags.writeable:  # numba would compile again for it.
            return value.copy().__reduce_ex__(5)
        return super().reducer_override(value)


class ReplyPacker(_Packer):
    """For results on their way back to the client."""

    def reducer_override(self, value: object) -> Any:
        # Sent back whole, a script's class would have its methods replaced by copies with frozen globals.
        if isinstance(value, type) and value.__module__ == "__main__" and "<" not in value.__qualname__:
            return pkgutil.resolve_name, (f"__main__:{value.__qualname__}",)
        return super().reducer_override(value)


def pack(value: object, packer: type[_Packer] = _Packer) -> bytes:
    """A pickle that carries classes defined in a script or notebook, and whose arrays load writable."""
    stream = io.BytesIO()
    packer(stream, protocol=5).dump(value)
    return stream.getvalue()
