"""The rankers of the built-in recipes."""

from base_models import (
    EASE,
    Events,
    Follows,
    GraphFilter,
    ImplicitALS,
    ItemAttributes,
    Likely,
    LowPassSVD,
    NextItemRidge,
    Popularity,
    RandomWalk,
    Ranker,
    UserAttributes,
)

_RIDGE_EVENTS_PER_ITEM = 25  # With fewer, the ridge learns no more than `Follows`.


def default_rankers(events: Events, preset: str = "default") -> list[Ranker]:
    """The rankers that suit `events`. "fast" has only light ones, and the other presets share one set."""
    # Without ratings, the other rankers know all that `Likely` does.
    rankers: list[Ranker] = [Likely(stacked=preset == "fast" or bool(events.rating_range)), Popularity()]
    if events.time_span:
        rankers.append(Popularity(name="Trending", half_life=0.01))
    if events.is_ordered:
        rankers.append(Follows())
    if events.item_features is not None:
        rankers.append(ItemAttributes())
    if events.user_features is not None:
        rankers.append(UserAttributes())
    if preset == "fast":
        return [*rankers, RandomWalk()]
    rankers += [EASE(), ImplicitALS(), LowPassSVD() if events.n_items <= EASE().max_items else GraphFilter()]
    if events.is_ordered and len(events) >= _RIDGE_EVENTS_PER_ITEM * events.n_items:
        rankers += [NextItemRidge(), NextItemRidge(name="NextItemRidge-long", half_life=5, n_steps=20)]
    return rankers
