"""`blend.stack` against the best model, the mean, scikit-learn's stacking and AutoGluon's greedy selection.

Each number is judged by RMSE and by MAE, and each target of two classes by log loss and by AUC.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
from harness import print_header, print_row
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression, RidgeCV
from stack_tasks import Task, builders

import blend
from blend.stackers import Greedy, OutOfFold
from blend.stackers.metrics import OBJECTIVES

METRICS = {
    "rmse": "root_mean_squared_error",
    "mae": "mean_absolute_error",
    "logloss": "log_loss",
    "auc": "roc_auc",
}
RIVALS = "Best single", "Mean", "scikit-learn", "AutoGluon"
N_STEPS = 25


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def race(task, metric):
    """Test figures by method, in which higher is better; and seconds."""
    binary = metric in ("logloss", "auc")
    scorer = get_metric(METRICS[metric], problem := "binary" if binary else "regression")
    targets = task.targets.astype(int) if binary else task.targets

    def ours(**options):
        found = blend.stack(task.targets, oof=task.oof, test=task.test, by_row=True, metric=metric, **options)
        return found.predictions["prediction"].to_numpy()

    # The final estimators of StackingClassifier and StackingRegressor, on the same out-of-fold columns.
    final = (LogisticRegression() if binary else RidgeCV()).fit(task.oof, targets)
    selection = EnsembleSelection(N_STEPS, problem, scorer)
    seconds = {"AutoGluon": timed(lambda: selection.fit(list(task.oof.T.copy()), targets))[1]}
    predictions = {
        "Best single": task.test[:, np.argmax([scorer(targets, column) for column in task.oof.T])],
        "Mean": task.test.mean(axis=1),
        "scikit-learn": final.predict_proba(task.test)[:, 1] if binary else final.predict(task.test),
        "AutoGluon": task.test @ selection.weights_,
    }
    predictions["Default"], seconds["Default"] = timed(ours)
    predictions["Greedy"], seconds["stack"] = timed(lambda: ours(stacker=Greedy(n_steps=N_STEPS)))
    seconds["Greedy"] = timed(lambda: fit_greedy(task, metric))[1]
    return {name: scorer(task.test_targets, own) for name, own in predictions.items()}, seconds


def fit_greedy(task, metric):
    """The same work as AutoGluon's: one selection, with no audit and no cross-validation."""
    objective, rows = (
        OBJECTIVES[metric].of(task.targets, task.oof),
        np.arange(len(task.targets), dtype=np.int32),
    )
    codes = dict.fromkeys(["groups", "probe", "users", "items", "times", "folds"], rows)
    names = list(map(str, range(task.oof.shape[1])))
    oof = OutOfFold.of_columns(
        names, objective.link(task.oof), targets=task.targets, objective=objective, **codes
    )
    return Greedy(n_steps=N_STEPS).fit(oof)


def tasks(options):
    for name, build in builders(options.oof, options.splits).items():
        kept = options.keep and options.keep / f"{name}.npz"
        if kept and not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            np.savez(kept, *build())
        yield name, Task(*np.load(kept).values()) if kept else build()


def summarise(metric, results):
    scores = {name: np.array([each[0][name] for each in results]) for name in results[0][0]}
    seconds = {name: sum(each[1][name] for each in results) for name in results[0][1]}
    ranks = rankdata([-scores[name] for name in ("Default", *RIVALS)], axis=0).mean(axis=1)
    lead, greedy_lead = (
        (scores[own] - scores[other]) / np.abs(scores[other])
        for own, other in (("Default", "Best single"), ("Greedy", "AutoGluon"))
    )
    print_row(
        metric,
        len(results),
        *(f"{rank:.2f}" for rank in ranks),
        f"{lead.mean():+.1%}; at worst {lead.min():+.2%}",
        f"{greedy_lead.mean():+.2%}",
        f"{seconds['AutoGluon'] / seconds['Greedy']:.1f}x",
        f"{seconds['AutoGluon'] / seconds['stack']:.1f}x",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--oof", nargs="*", type=Path, default=[], help="tables of a target and models' columns"
    )
    parser.add_argument("--splits", nargs="*", type=Path, default=[], help="folders of rating splits")
    parser.add_argument("--keep", type=Path, help="a folder in which the tasks are kept between runs")
    by_metric = defaultdict(list)
    print_header("Task", "Rows", "Metric", "Default", *RIVALS, "Seconds")
    for name, task in tasks(parser.parse_args()):
        for metric in ("logloss", "auc") if np.isin(task.targets, (0, 1)).all() else ("rmse", "mae"):
            if not by_metric[metric]:
                race(task, metric)  # Loads what both sides need.
            by_metric[metric].append(found := race(task, metric))
            figures = (f"{abs(found[0][method]):#.5g}" for method in ("Default", *RIVALS))
            print_row(name, f"{len(task.targets):,}", metric, *figures, f"{found[1]['Default']:.1f}")
    print_header(
        "Metric",
        "Tasks",
        "Default",
        *RIVALS,
        "Lead over the best single",
        "Greedy's lead",
        "Selection",
        "Whole call",
    )
    for metric, results in by_metric.items():
        summarise(metric, results)
