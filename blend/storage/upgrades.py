"""Bringing the state of an artifact in an earlier format up to date, before anything is built from it.

Names and numbers here are written out, since they describe files that never change.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from base_models.core import State

Node = dict[str, Any]

_BUILT_IN_1 = """
    ALS Baseline BayesianMF BiasedMF GlobalEffects ItemKNN JointKNN NSVD RBM ResidualKNN SVD SVDpp TemporalMF
    UserKNN SklearnModel SurpriseModel MetaFeatures Blender Ensemble Intervals Scale _BayesianEffect
    _BayesianPosterior _BayesianSide _UserDays auto bagged binned combined feature_weighted gbdt greedy linear
    mean neural
"""


def upgraded(state: State, manifest: Mapping[str, Any]) -> State:
    if manifest["format_version"] > 1:
        return state
    arrays, tree = list(state.arrays), _flat_components(state.tree)
    if manifest.get("type") == "stack":
        tree["dict"]["objective"] = {"kind": "rmse"}
    elif manifest.get("type") == "blend":
        content = tree["dict"]
        for ids in content["users"]["dict"], content["items"]["dict"]:
            ids["dtype"] = "Int64" if ids.pop("integers") else "String"
        content["ratings"] = content.pop("ensemble")
        _route_blenders(content["ratings"], arrays)
        if content["oof"]:
            _label_rows(content["oof"]["dict"], manifest["recipe"]["validation"], arrays)
        content["validation"] = content.pop("trial")
        if trial := content["validation"] and content["validation"]["dict"]:
            trial["candidates"] = trial.pop("predictions")
            trial["served"] = trial["candidates"]["dict"][trial["chosen"]]
    return State(tree, arrays)


def _flat_components(node: Any) -> Any:
    match node:
        case list():
            return [_flat_components(item) for item in node]
        case {"dict": dict(entries)}:
            return {"dict": {key: _flat_components(item) for key, item in entries.items()}}
        case {"tuple": items}:
            return {"tuple": _flat_components(items)}
        case {"kind": kind, "settings": settings, "learned": learned}:
            fields = {key: _flat_components(item) for key, item in (settings | learned).items()}
            fields |= {"objective_": {"kind": "rmse"}} if kind in ("mean", "greedy") else {}
            return {"kind" if kind in _BUILT_IN_1.split() else "own_kind": kind} | fields
    return node


def _store(values: Any, arrays: list[Any]) -> Node:
    arrays.append(np.asarray(values))
    return {"array": len(arrays) - 1}


def _route_blenders(ensemble: Node, arrays: list[Any]) -> None:
    """Format 1 mixed one of up to three stackers with a fallback model. Each mixture becomes a member."""
    blenders = ensemble.pop("blenders")["dict"]
    ensemble["objective"] = {"kind": "rmse"}
    if not blenders:
        return
    main, members, table = blenders["main"], {}, np.zeros((4, 4), np.int64)
    columns = {key: main["stacker_"][key] for key in ("model_names_", "feature_names_")}
    for kind, name in enumerate(
        ["undated", "backdated", "backdated" if main["forward_"] else "main", "main"]
    ):
        blender = blenders.get(name, main)
        for status, familiar in enumerate(arrays[blender["familiar_"]["array"]].tolist()):
            trust = familiar * (1 if blender["forward_"] or status % 2 == 0 else 0.5 * (kind != 3))
            if (key := (id(blender), trust, familiar)) not in members:
                weights = np.equal(columns["model_names_"], blender["fallback"]).astype(np.float64)
                single = {"kind": "single", "intercept_": 0.0, "weights_": _store(weights, arrays)} | columns
                both = {"members_": [blender["stacker_"], single], "weights_": _store([0.5, 0.5], arrays)}
                member = {0: single, 0.5: {"kind": "combined"} | both | columns, 1: blender["stacker_"]}[
                    trust
                ]
                least = _store(arrays[blender["spreads_"]["array"]] * (not familiar), arrays)
                members[key] = member, blender["intervals_"] | {"least_": least}
            table[kind, status] = list(members).index(key)
    stackers, ensemble["intervals"] = map(list, zip(*members.values(), strict=True))
    routes = {"members_": stackers, "table_": _store(table, arrays)}
    ensemble["stacker"] = {"kind": "routed", "stacker": main["stacker"]} | routes | columns


def _label_rows(oof: Node, validation: str, arrays: list[Any]) -> None:
    names, features, times = (
        oof["feature_names"],
        arrays[oof["features"]["array"]],
        arrays[oof["times"]["array"]],
    )
    new_user, new_item = (features[:, names.index(f"{side}_count")] == 0 for side in ("user", "item"))
    kinds = (times != np.iinfo(np.int64).min) * {"random": 1, "latest": 2, "future": 3}[validation]
    longest_first = sorted(oof["model_names"], key=len, reverse=True)
    del oof["forward"]
    oof |= {
        "feature_owners": [
            next((m for m in longest_first if name.startswith(f"{m}/")), None) for name in names
        ],
        "kinds": _store(kinds.astype(np.int8), arrays),
        "statuses": _store((new_user + 2 * new_item).astype(np.int8), arrays),
        "groups": oof["users"],
        "probe": _store(np.ones(len(times), bool), arrays),
    }
