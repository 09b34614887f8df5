"""Commands that make or describe an artifact."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import blend
from blend.cli import options
from blend.cli.app import Summary, command
from blend.cli.compile_ahead import compiling_ahead, rehearse_training
from blend.cli.lean_imports import import_lightgbm_alone
from blend.cli.show import print_table, say


@command
def demo(output: options.ArtifactOutput = Path("artifacts/demo"), jobs: options.Jobs = None) -> Summary:
    """Train, save, reload and use a blend of generated ratings. Needs no download."""
    from blend.api.demo import run_demo

    model, result = run_demo(output, n_jobs=jobs, verbose=True)
    _show_leaderboards(model.fitted.describe())
    one_list = model.recommend([1], n=5)
    print("\nThe list for one user:")
    print_table(one_list.to_dicts())
    say(f"Saved to {output} and reloaded. RMSE on generated ratings that it never saw: {result['rmse']:.4f}.")
    return result


@command
def train(
    untrained: "blend.Blend",
    columns: "blend.Columns",
    ratings: options.RatingsPath,
    output: options.ArtifactOutput = Path("artifacts/blend"),
    task: options.Task = None,
    metric: options.Metric = None,
    stacker: Annotated[
        str | None, Option(help="linear, gbdt, neural, auto, ... in place of the recipe's.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="PAIRS", help="Choose the validation to suit these pairs.")
    ] = None,
    to_score: Annotated[
        Path | None, Option(metavar="PAIRS", help="Learn from the fact that these pairs were rated.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Train the best blend that fits.")
    ] = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    outside: options.OutsideFiles = None,
    allow_suspect: options.AllowSuspect = False,
    cache: Annotated[bool, Option(help="Keep finished jobs, and reuse them.")] = True,
) -> Summary:
    """Train a blend and save it as an artifact."""
    from blend.storage.artifact import check_artifact_target

    inputs = [ratings, like, to_score, user_features, item_features, *(outside or [])]
    check_artifact_target(output, inputs)
    chosen = None if stacker == "none" else stacker or "recipe"
    model = untrained.set_params(
        task=task, metric=metric, stacker=chosen, like=like, time_limit=time_limit, cache=cache
    )
    tables: dict[str, Any] = {"user_features": user_features, "item_features": item_features}
    tables |= {"outside": outside or (), "to_score": to_score}
    is_like_default = task != "lists" and model.recipe in (None, "default", "best")
    import_lightgbm_alone()
    with compiling_ahead(rehearse_training, model.n_jobs if is_like_default else 1):
        model.fit(ratings, columns=columns, allow_suspect=allow_suspect, **tables)
    model.save(output, inputs=inputs)
    _show_leaderboards(summary := model.fitted.describe())
    say(f"Saved to {output}.")
    return summary


@command
def update(
    columns: "blend.Columns",
    artifact: options.ArtifactPath,
    output: options.ArtifactOutput,
    ratings: Annotated[Path | None, Argument(metavar="[NEW_RATINGS]")] = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    retired: Annotated[
        Path | None, Option(metavar="FILE", help="All items that are no longer listed.")
    ] = None,
    jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> Summary:
    """Fold new ratings, users, items and attributes into a blend, and save it as a new artifact."""
    from blend.storage.artifact import check_artifact_target

    news: dict[str, Any] = {
        "user_features": user_features,
        "item_features": item_features,
        "retired": retired,
    }
    if not (ratings or any(news.values())):
        raise BadParameter("Give new ratings, attributes or retired items.")
    check_artifact_target(output, [artifact, ratings, *news.values()])
    model = blend.load(artifact, n_jobs=jobs, trust=trust, verbose=True)
    model.update(ratings, columns=columns, **news).save(output)
    say(f"Saved to {output}.")
    return model.fitted.describe()


@command
def forget(
    artifact: options.ArtifactPath,
    users: Annotated[Path, Option(metavar="FILE", help="The users to erase.")],
    output: Annotated[Path, Option("--output", "-o", help="The artifact to write. It may be ARTIFACT.")],
    jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> Summary:
    """Erase users from a blend, and delete the cached jobs that came from their rows."""
    from blend.storage.artifact import check_artifact_target

    check_artifact_target(output, [users])
    model = blend.load(artifact, n_jobs=jobs, trust=trust, verbose=True)
    model.forget(users).save(output)
    say(f"Saved to {output}. What the items learned from these users remains until a retrain.")
    if not output.samefile(artifact):
        say(f"{artifact} still holds them.")
    return model.fitted.describe()


@command
def check(
    columns: "blend.Columns",
    ratings: options.RatingsPath,
    recipe: options.RecipeName = None,
    task: options.Task = None,
) -> Summary:
    """Show how a ratings file is read, and what training on it will need."""
    found = blend.Blend(recipe=recipe, task=task).check(ratings, columns=columns)
    print(found.description)
    print(f"Training needs about {found.memory_bytes / 1e9:.1f} GB and {found.seconds:,.0f} s.")
    return found


@command
def inspect(artifact: options.ArtifactPath) -> Summary:
    """Verify an artifact, and show its data, recipe and leaderboard."""
    import tomli_w

    from blend.storage.artifact import verify_artifact

    manifest = verify_artifact(artifact)
    members = ", ".join(manifest["models"] + manifest.get("rankers", []))
    print(f"A {manifest['type']} of {members}, in format {manifest['format_version']}.")
    if data := manifest.get("data"):
        counts = " and ".join(f"{data[what]:,} {what}" for what in ("events", "ratings") if data.get(what))
        print("{} by {users:,} users of {items:,} items.".format(counts, **data))
    print(f"\n{tomli_w.dumps(manifest.get('recipe', {}))}")
    _show_leaderboards(manifest)
    return manifest


def _show_leaderboards(manifest: Summary) -> None:
    print_table(manifest["leaderboard"])
    if entries := manifest.get("list_leaderboard"):
        print(f"\nLists of ten, from candidates that held {manifest['candidate_recall']:.1%} of the hits:")
        print_table(entries)
