"""From a blend and a caller's options to the finished lists of a block of users, on codes."""

from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from base_models.core import BlendError, Codes, Pairs, serial_blas, unknown_name
from base_models.rankers.propensity import rated_by
from blend.ensemble import Artifact, Ensemble
from blend.serving.lists.diversity import diversified, pool_size
from blend.serving.lists.eligible import Audience, is_stacked, require_length
from blend.serving.lists.reasons import find_reasons
from blend.serving.lists.search import Lists, Rank, Search
from blend.serving.lists.similarity import Similarity
from blend.serving.lists.stacked import StackedLists


@dataclass(frozen=True)
class ListOptions:
    """As in `Blend.recommend`. `predict` asks for each item's rating, where the blend predicts any."""

    n: int = 10
    rank: Rank = "likely"
    keep_seen: bool = False
    diversity: float = 0.0
    why: bool = False
    predict: bool = False

    def __post_init__(self) -> None:
        require_length(self.n)
        if self.rank not in get_args(Rank):
            raise unknown_name("rank", str(self.rank), get_args(Rank))
        if not (isinstance(self.diversity, int | float | np.number) and 0 <= self.diversity <= 1):
            raise BlendError(f"The diversity is {self.diversity!r}. Give a number from 0 to 1, such as 0.3.")


@dataclass(frozen=True, eq=False)
class Lister:
    """All that a worker needs."""

    source: Search | StackedLists
    options: ListOptions
    similarity: Similarity | None
    ratings: Ensemble | None
    """What predicts the listed items' ratings, if `source` does not."""

    @classmethod
    def of(cls, artifact: Artifact, items: Codes, options: ListOptions) -> Self:
        n = pool_size(options.n) if options.diversity else options.n
        similarity = Similarity.of(artifact) if options.diversity or options.why else None
        if not (artifact.lists and is_stacked(artifact, options.rank)):
            search = Search.of(artifact.ensemble, items, n, options.rank, options.keep_seen)
            return cls(search, options, similarity, None)
        predicts = options.predict and artifact.ratings and not artifact.ratings.outside_names
        stacked = StackedLists(artifact.lists, items, n, options.keep_seen)
        return cls(stacked, options, similarity, artifact.ratings if predicts else None)

    def lists(self, audience: Audience) -> Lists:
        options = self.options
        with serial_blas:
            lists = self.source.lists(audience)
            if self.similarity and options.diversity:
                lists = diversified(lists, options.n, options.diversity, self.similarity)
            if self.similarity and options.why:
                histories = self.source.histories(audience)
                lists = lists._replace(
                    reasons=find_reasons(lists, histories, self.source.scores, self.similarity)
                )
            if self.ratings:
                ratings, users = audience.members_of(self.ratings)
                lists = lists._replace(
                    predictions=ratings.score(Pairs.of(users[lists.positions], lists.items)).values
                )
        return lists


def with_seen_denied(artifact: Artifact, audience: Audience, options: ListOptions) -> Audience:
    """The rating models know nothing of the events with no rating, so each user is denied theirs."""
    events = artifact.lists.events if artifact.lists else artifact.unrated
    if events is None or options.keep_seen or is_stacked(artifact, options.rank):
        return audience
    seen = rated_by(events, audience.users * (audience.users < events.n_users))
    seen.resize(len(audience.users), len(artifact.items))
    return audience._replace(denied=seen if audience.denied is None else seen + audience.denied)
