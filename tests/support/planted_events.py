"""Small events with known structure, for testing rankers and their stack."""

from dataclasses import replace

import numpy as np
from planted import START
from scipy.sparse import csr_array

from base_models import NO_TIME, Events, Pairs
from blend.stackers.list_metrics import find_hits, score_lists

N_GROUPS = 6


def planted_events(n_users=400, n_items=120, length=12, rated=True, seed=0):
    """Each user keeps to a group of items, favours its first ones, and often moves on to the next in it.

    Even items are rated higher. Attributes name the groups. The last user and item have no event.
    """
    rng, size = np.random.default_rng(seed), n_items // N_GROUPS
    places = (size * rng.random((n_users, length)) ** 2).astype(int)
    for step in range(1, length):
        places[:, step] = np.where(
            rng.random(n_users) < 0.5, (places[:, step - 1] + 1) % size, places[:, step]
        )
    users = np.arange(n_users).repeat(length)
    items = users % N_GROUPS * size + places.ravel()
    times = START + (rng.integers(0, 300, (n_users, 1)) + np.arange(length)).ravel() * 86_400
    values = np.clip(np.round(4.6 - items % 2 + rng.normal(size=len(items))), 1, 5)
    values[(rng.random(len(values)) < 0.1) | (not rated)] = np.nan
    events = Events.build(Pairs.of(users + 1, items + 1, times), values, n_users + 2, n_items + 2)
    return replace(
        events,
        user_features=_one_hot(np.arange(n_users) % N_GROUPS),
        item_features=_one_hot(np.arange(n_items) // size),
    )


def undated(events):
    return Events.build(
        replace(events.pairs, times=np.full(len(events), NO_TIME)),
        events.values,
        events.n_users,
        events.n_items,
    )


def hold_out_newest(events):
    newest = events.histories().steps_back == 0
    return events.subset(~newest), events.subset(newest)


def ndcg(ensemble, test):
    wanted = test.histories(test.users).matrix()
    hits = find_hits(ensemble.top(test.users, 10).items, wanted)
    return score_lists(hits, np.diff(wanted.indptr)).ndcg.mean()


def _one_hot(groups):
    return csr_array(np.pad(np.eye(N_GROUPS, dtype=np.float32)[groups], [(1, 1), (0, 0)]))
