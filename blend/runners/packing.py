"""How objects travel to and from Dask workers."""

import io
import pkgutil
from typing import Any

import cloudpickle
import numpy as np

from base_models.core.ratings import Ratings


def pack(value: object) -> bytes:
    """A pickle that carries classes defined in a script or notebook, and whose arrays load writable."""
    return _Packer.dumps(value)


def pack_reply(value: object) -> bytes:
    """Like `pack`, for the way back to the client."""
    return _ReplyPacker.dumps(value)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    @classmethod
    def dumps(cls, value: object) -> bytes:
        stream = io.BytesIO()
        cls(stream, protocol=5).dump(value)
        return stream.getvalue()

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Ratings):  # Without its cached groupings, which are quicker to rebuild.
            return Ratings, tuple(getattr(value, name) for name in value.__dataclass_fields__)
        if isinstance(value, np.ndarray) and not value.flags.writeable:  # numba would compile again for it.
            return value.copy().__reduce_ex__(5)
        return super().reducer_override(value)


class _ReplyPacker(_Packer):
    def reducer_override(self, value: object) -> Any:
        # Sent back whole, a script's class would have its methods replaced by copies with frozen globals.
        if isinstance(value, type) and value.__module__ == "__main__" and "<" not in value.__qualname__:
            return pkgutil.resolve_name, (f"__main__:{value.__qualname__}",)
        return super().reducer_override(value)
