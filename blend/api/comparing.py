"""`compare`: the release gate."""

from math import inf

from base_models.core import BlendError
from blend.api.model import Blend, load
from blend.evaluation.comparison import compare_ratings
from blend.evaluation.lists import Hits, compare_lists
from blend.evaluation.results import Comparison, verdict_of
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
    """Compare two blends or artifacts, `old` and `new`, on the rows of `on` that neither was trained on.

    Their predictions are compared if both make them, and their lists if either stacks its own.

    Args:
        tolerance: The rise in the new blend's metric that still passes, by default 0.1%. If only lists are
            compared it is the fall in nDCG, by default 1%.
        columns: How `on` is read.

    Returns:
        A `Comparison`, which has not `passed` if the new blend is clearly worse by more than the tolerance.

    Raises:
        BlendError: If the table cannot be read, or holds no rating that is new to both.
    """
    if tolerance is not None and not 0 <= tolerance < inf:
        raise BlendError(f"The tolerance is {tolerance}. Give a difference of 0 or more.")
    first, second = (each if isinstance(each, Blend) else load(each) for each in (old, new))
    found = Comparison.blank(slices={})
    with first._scorer() as before, second._scorer() as after:
        artifacts = before.artifact, after.artifact
        table = next((each.read(on, columns) for each in artifacts if each.lists), None)
        if all(each.ratings for each in artifacts) and (table is None or len(table.ratings)):
            (was, n_empty), (now, _) = (
                score_ratings(each, each.read(on, columns, need_rating=True)) for each in (before, after)
            )
            ensemble, objective = before.artifact.ensemble, after.artifact.ensemble.objective
            found, tolerance = compare_ratings(ensemble, objective, was, now, n_empty, tolerance), None
        if table is not None:
            lists = found["lists"] = compare_lists(before, after, Hits.of(table, artifacts, None), tolerance)
            verdicts = found.verdict, lists.verdict
            found["verdict"] = verdict_of(worse="worse" in verdicts, better="better" in verdicts)
            found["passed"] = found.verdict != "worse"
    return found
