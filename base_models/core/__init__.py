"""What every model is built on, and all that `blend` uses of it: ratings, saving, kernels and threads."""

from base_models.core.arrays import Codes, Doubles, Floats, Longs, Mask
from base_models.core.compiled import allocating_kernel, exact_kernel, inlined, kernel
from base_models.core.component import Component, kinds_of, named
from base_models.core.errors import BlendError, DivergedError, GateError, unknown_name
from base_models.core.events import Events, top_quarter
from base_models.core.grouping import count_codes, group_rows, offsets, ranges
from base_models.core.histories import Histories
from base_models.core.memory import available_memory, require_memory
from base_models.core.model import Cost, Forecast, Model
from base_models.core.ranker import Ranker
from base_models.core.ratings import DAY, NO_TIME, UNKNOWN, Pairs, Ratings
from base_models.core.sampling import count_folds, derive_seed, group_folds, random_folds
from base_models.core.selection import top_k
from base_models.core.sparse import Sparse
from base_models.core.state import Foreign, State, flatten, restore
from base_models.core.threads import (
    balanced_blocks,
    core_count,
    even_blocks,
    parallel_map,
    run_blocks,
    serial_blas,
    thread_budget,
    thread_count,
)

__all__ = [
    "DAY",
    "NO_TIME",
    "UNKNOWN",
    "BlendError",
    "Codes",
    "Component",
    "Cost",
    "DivergedError",
    "Doubles",
    "Events",
    "Floats",
    "Forecast",
    "Foreign",
    "GateError",
    "Histories",
    "Longs",
    "Mask",
    "Model",
    "Pairs",
    "Ranker",
    "Ratings",
    "Sparse",
    "State",
    "allocating_kernel",
    "available_memory",
    "balanced_blocks",
    "core_count",
    "count_codes",
    "count_folds",
    "derive_seed",
    "even_blocks",
    "exact_kernel",
    "flatten",
    "group_folds",
    "group_rows",
    "inlined",
    "kernel",
    "kinds_of",
    "named",
    "offsets",
    "parallel_map",
    "random_folds",
    "ranges",
    "require_memory",
    "restore",
    "run_blocks",
    "serial_blas",
    "thread_budget",
    "thread_count",
    "top_k",
    "top_quarter",
    "unknown_name",
]
