"""What a blend of lists will cost in seconds and bytes, before it runs."""

from base_models.core import Events, thread_count
from blend.training.lists.queries import most_queries
from blend.training.recipe import Recipe

_USUAL_FOLDS = 2
_FOLD_EVENT_BYTES = 26
_QUERY_BYTES = 6000  # For each ranker: its features of the candidates, and the stackers' copies of them.


def list_seconds(recipe: Recipe, events: Events) -> float:
    """Roughly the wall time of `train_lists`."""
    fits = (_USUAL_FOLDS + 1) * sum(ranker.cost(events).seconds for ranker in recipe.rankers)
    per_query = len(recipe.rankers) * (1e-4 + 3e-9 * events.n_items) + 5e-4 * len(recipe.list_stackers)
    return (fits + per_query * _n_queries(recipe, events)) / float(thread_count() ** 0.85)


def list_memory(recipe: Recipe, events: Events) -> float:
    """Roughly the peak bytes of `train_lists`, beyond the `Events` themselves."""
    largest_job = max((ranker.cost(events).memory for ranker in recipe.rankers), default=0)
    features = _QUERY_BYTES * len(recipe.rankers) * _n_queries(recipe, events)
    return _USUAL_FOLDS * _FOLD_EVENT_BYTES * len(events) + largest_job + features


def _n_queries(recipe: Recipe, events: Events) -> int:
    return min(most_queries(recipe, events), len(events) // 5)
