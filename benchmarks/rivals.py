"""The peers at their best known settings. Each takes pandas tables with raw ids, and returns predictions.

The peers of rankers take a matrix of users by items instead, and return the lists of `users`.
"""

import numpy as np
import pandas as pd
from scipy import sparse

PAIR = ["user", "item"]


def _surprise(algorithm, train, test):
    import surprise

    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    algorithm.fit(surprise.Dataset.load_from_df(train[[*PAIR, "rating"]], reader).build_full_trainset())
    return [algorithm.predict(user, item).est for user, item in test[PAIR].itertuples(index=False)]


def surprise_svd(train, test):
    from surprise import SVD

    settings = {"n_factors": 128, "n_epochs": 40, "lr_all": 0.01, "reg_all": 0.05, "init_std_dev": 0.02}
    return _surprise(SVD(**settings, random_state=0), train, test)


def surprise_svdpp(train, test):
    from surprise import SVDpp

    return _surprise(SVDpp(cache_ratings=True, random_state=0), train, test)


def surprise_knn(train, test):
    from surprise import KNNBaseline

    options = {"name": "pearson_baseline", "user_based": False}
    return _surprise(KNNBaseline(sim_options=options, verbose=False), train, test)


def cmfrec_als(train, test):
    from cmfrec import CMF
    from threadpoolctl import threadpool_limits

    model = CMF(
        k=64, lambda_=0.07, scale_lam=True, niter=15, use_float=True, precompute_for_predictions=False
    )
    with threadpool_limits(1, user_api="blas"):
        model.fit(train[[*PAIR, "rating"]].set_axis(["UserId", "ItemId", "Rating"], axis=1))
        predictions = model.predict(test["user"].to_numpy(), test["item"].to_numpy())
    return np.nan_to_num(predictions, nan=train["rating"].mean())


def myfm_flipped(train, test, rank=32, n_sweeps=200):
    """Rendle's "timeSVD++ flipped": each side with the set of the other that it met, and the day."""
    import myfm

    both, n = pd.concat([train, test]), len(train)
    (users, user_ids), (items, item_ids) = (pd.factorize(both[side]) for side in PAIR)
    met = sparse.csr_matrix((np.ones(n), (users[:n], items[:n])), (len(user_ids), len(item_ids)))
    blocks = []
    for sets in met, met.T.tocsr():
        weights = sparse.diags(np.maximum(sets.getnnz(axis=1), 1) ** -0.5)
        blocks.append(sparse.hstack([sparse.identity(sets.shape[0]), weights @ sets], format="csr"))
    groups = [len(user_ids), len(item_ids), len(item_ids), len(user_ids)]
    days = None
    if "timestamp" in both:
        codes, names = pd.factorize(both["timestamp"] // 86_400)
        days, groups = sparse.identity(len(names), format="csr")[codes], [len(names), *groups]

    def design(rows):
        relations = [
            myfm.RelationBlock(codes[rows], block)
            for codes, block in zip((users, items), blocks, strict=True)
        ]
        return None if days is None else days[rows], relations

    (fit_days, fit_relations), model = design(slice(n)), myfm.MyFMRegressor(rank=rank)
    # Its priors expect ratings of about unit variance.
    mean, deviation = train["rating"].mean(), train["rating"].std()
    targets = ((train["rating"] - mean) / deviation).to_numpy()
    model.fit(
        fit_days, targets, fit_relations, n_iter=n_sweeps, n_kept_samples=n_sweeps - 5, group_shapes=groups
    )
    return mean + deviation * model.predict(*design(slice(n, None)))


def implicit_als(seen, users, n):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    regularization, alpha = (60, 3) if seen.nnz > 0.01 * np.prod(seen.shape) else (30, 20)
    seen = sparse.csr_matrix(seen)
    with threadpool_limits(1, user_api="blas"):
        model = AlternatingLeastSquares(128, regularization, alpha, iterations=15, random_state=0)
        model.fit(seen, show_progress=False)
    return model.recommend(users, seen[users], N=n)[0]
