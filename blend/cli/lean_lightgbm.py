"""Importing LightGBM without the libraries that it would bring in for its estimators and its plots."""

import sys

_OPTIONAL = "dask", "matplotlib", "pandas", "pyarrow", "sklearn"


def import_lightgbm_alone() -> None:
    """Spare a command the second that they take. The stackers use none of them.

    LightGBM then lacks its estimators for the rest of the process, so not where a user's model may run.
    """
    from base_models.core.component import has_users_own
    from blend.stackers.gbdt import missing_trees

    if has_users_own():
        return
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # Importing None raises ImportError.
    try:
        missing_trees()
    finally:
        for name in hidden:
            del sys.modules[name]
