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


def default_rankers(events: Events, preset: str = "default") -> list[Ranker]:
    """The rankers that suit `events`. Those of "fast" invert no matrix, and other presets share one set."""
    rankers: list[Ranker] = [Likely(), Popularity(), RandomWalk()]
    if events.time_span:
        rankers.append(Popularity(name="Trending", half_life=0.005))
    if events.is_ordered:
        rankers.append(Follows())
    if events.item_features is not None:
        rankers.append(ItemAttributes())
    if events.user_features is not None:
        rankers.append(UserAttributes())
    if preset == "fast":
        return rankers
    rankers += [GraphFilter(), EASE(), ImplicitALS(), LowPassSVD()]
    if events.is_ordered:
        rankers += [NextItemRidge(), NextItemRidge(name="NextItemRidge-long", half_life=5, n_steps=20)]
    return rankers
