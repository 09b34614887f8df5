"""`compare`: the release gate."""

from blend.api.model import Blend, load
from blend.evaluation import comparison
from blend.evaluation.results import Comparison
from blend.evaluation.scored_ratings import score_ratings
from blend.storage.atomic import PathLike
from blend.tables import Source
from blend.tables.columns import AUTOMATIC, Columns


def compare(
    old: Blend | PathLike,
    new: Blend | PathLike,
    on: Source,
    *,
    tolerance: float | None = None,
    columns: Columns = AUTOMATIC,
) -> Comparison:
    """Compare two blends or artifacts, `old` and `new`, on the ratings in `on` that neither was trained on.

    Args:
        tolerance: The rise in RMSE that still passes. By default, 0.1% of the old RMSE.
        columns: How `on` is read.

    Returns:
        A `Comparison`, which has not `passed` if the new blend is clearly worse by more than the tolerance.

    Raises:
        BlendError: If the table cannot be read, or holds no rating that is new to both.
    """
    blends, scored = [each if isinstance(each, Blend) else load(each) for each in (old, new)], []
    for blend in blends:
        with blend._scorer() as scorer:
            scored.append(score_ratings(scorer, scorer.read(on, columns, need_rating=True)))
    (before, n_empty), (after, _) = scored
    return comparison.compare(blends[0].fitted.ensemble, before, after, n_empty, tolerance)
