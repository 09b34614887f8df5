"""Tasks for stackers: out-of-fold and test predictions of ten or more varied models, with their targets."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import (
    datasets,
    discriminant_analysis,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    svm,
    tree,
)
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

import base_models
import blend
from blend.stackers import Mean

N_TEST = 10_000


class Task(NamedTuple):
    oof: np.ndarray
    targets: np.ndarray
    test: np.ndarray
    test_targets: np.ndarray


def regressors():
    models = [
        linear_model.RidgeCV(),
        linear_model.HuberRegressor(),
        make_pipeline(SplineTransformer(), linear_model.RidgeCV()),
        neighbors.KNeighborsRegressor(5),
        neighbors.KNeighborsRegressor(30, weights="distance"),
        svm.SVR(),
        tree.DecisionTreeRegressor(max_depth=5, random_state=0),
        ensemble.RandomForestRegressor(40, max_features=0.4, random_state=0),
        ensemble.ExtraTreesRegressor(40, min_samples_leaf=2, random_state=0),
        LGBMRegressor(num_leaves=8, n_jobs=1, verbosity=-1),
        LGBMRegressor(objective="l1", n_jobs=1, verbosity=-1),
        neural_network.MLPRegressor(
            hidden_layer_sizes=[32], max_iter=60, learning_rate_init=0.01, random_state=0
        ),
    ]
    return [TransformedTargetRegressor(model, transformer=StandardScaler()) for model in models]


def classifiers():
    return [
        linear_model.LogisticRegression(),
        make_pipeline(SplineTransformer(), linear_model.LogisticRegression()),
        discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.2),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(5),
        neighbors.KNeighborsClassifier(30, weights="distance"),
        tree.DecisionTreeClassifier(max_depth=5, random_state=0),
        ensemble.RandomForestClassifier(40, random_state=0),
        ensemble.ExtraTreesClassifier(40, min_samples_leaf=2, random_state=0),
        LGBMClassifier(num_leaves=8, n_jobs=1, verbosity=-1),
        LGBMClassifier(colsample_bytree=0.5, n_jobs=1, verbosity=-1),
        neural_network.MLPClassifier([32], max_iter=60, learning_rate_init=0.01, random_state=0),
    ]


def of_features(X, y, seed, n_rows=None):
    """Five folds give the out-of-fold columns, and a refit on all of their rows the test columns."""
    X, X_test, y, y_test = train_test_split(
        StandardScaler().fit_transform(X), y.astype(float), train_size=n_rows or 0.6, random_state=seed
    )
    binary, folds = np.isin(y, (0, 1)).all(), KFold(5, shuffle=True, random_state=seed)
    method, oof, test = "predict_proba" if binary else "predict", [], []
    with warnings.catch_warnings(action="ignore"):
        for model in classifiers() if binary else regressors():
            oof.append(cross_val_predict(model, X, y, cv=folds, method=method).reshape(len(y), -1)[:, -1])
            test.append(getattr(model.fit(X, y), method)(X_test).reshape(len(y_test), -1)[:, -1])
    return Task(np.column_stack(oof), y, np.column_stack(test), y_test)


def of_table(path, seed):
    """A table of a `target` and out-of-fold columns. Half of its rows are the test."""
    table = pl.read_parquet(path).cast(pl.Float64).sample(fraction=1, shuffle=True, seed=seed)
    halves = table[: len(table) // 2], table[len(table) // 2 :]
    return Task(
        *(part for half in halves for part in (half.drop("target").to_numpy(), half["target"].to_numpy()))
    )


def of_split(split, seed):
    """A folder with train.parquet and test.parquet of ratings."""
    names = [
        "Baseline",
        "GlobalEffects",
        "BiasedMF",
        "ALS",
        "SVD",
        "SVDpp",
        "NSVD",
        "ItemKNN",
        "JointKNN",
        "RBM",
    ]
    models = [base_models.BayesianMF(n_epochs=20), *(getattr(base_models, name)() for name in names)]
    recipe = blend.Recipe(models=models, stacker=Mean(), held_out_rows=30_000)
    scheme = next((name for name in ("latest", "future") if split.name.endswith(name)), "random")
    model = blend.Blend(recipe=recipe, validation=scheme, random_state=seed, cache=False).fit(
        split / "train.parquet"
    )
    held, test = model.oof_table(), model.predict_table(split / "test.parquet", explain=True)
    low, high = model.fitted.rating_range
    parts = (
        (each.select("^prediction_.*$").to_numpy().clip(low, high), each["rating"].to_numpy())
        for each in (held, test)
    )
    return Task(*(array.astype(float) for part in parts for array in part))


def skewed(n_rows, seed):
    X, y = datasets.make_friedman1(n_rows, random_state=seed)
    return X, np.exp(y / 7 + np.random.default_rng(seed).normal(0, 0.6, n_rows))


GENERATED = {
    "friedman1": (2000, lambda n, seed: datasets.make_friedman1(n, noise=1, random_state=seed)),
    "friedman2": (500, lambda n, seed: datasets.make_friedman2(n, noise=120, random_state=seed)),
    "friedman3": (1000, lambda n, seed: datasets.make_friedman3(n, noise=0.1, random_state=seed)),
    "linear": (
        1000,
        lambda n, seed: datasets.make_regression(n, 20, n_informative=8, noise=80, random_state=seed),
    ),
    "skewed": (3000, skewed),
    "hastie": (
        2000,
        lambda n, seed: ((data := datasets.make_hastie_10_2(n, random_state=seed))[0], data[1] > 0),
    ),
    "moons": (500, lambda n, seed: datasets.make_moons(n, noise=0.35, random_state=seed)),
    "clusters": (
        3000,
        lambda n, seed: datasets.make_classification(n, n_informative=8, flip_y=0.1, random_state=seed),
    ),
    "rare": (
        4000,
        lambda n, seed: datasets.make_classification(n, n_informative=5, weights=[0.95], random_state=seed),
    ),
}


def builders(oof_tables=(), splits=(), seed=0):
    """By name, a function that makes each task."""
    digits, digit = datasets.load_digits(return_X_y=True)
    bundled = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "breast-cancer": datasets.load_breast_cancer(return_X_y=True),
        "odd-digits": (digits, digit % 2),
    }
    found = {name: lambda data=data: of_features(*data, seed) for name, data in bundled.items()}
    for name, (n_rows, make) in GENERATED.items():
        found[name] = lambda n=n_rows, make=make: of_features(*make(n + N_TEST, seed), seed, n)
    found |= {f"{path.stem}-oof": lambda path=path: of_table(path, seed) for path in oof_tables}
    return found | {split.name: lambda split=split: of_split(split, seed) for split in splits}
