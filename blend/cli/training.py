"""Commands that make or describe an artifact."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import blend
from blend.cli.app import (
    ArtifactPath,
    DateOrder,
    Item,
    Jobs,
    Json,
    OutsideFiles,
    Rating,
    RatingsPath,
    RecipeName,
    Scheduler,
    Seed,
    Time,
    Trust,
    User,
    Validation,
    app,
)
from blend.cli.show import print_json, print_table, say
from blend.cli.stacking import AllowSuspect

ArtifactOutput = Annotated[Path, Option("--output", "-o", help="The artifact folder to write.")]


@app.command()
def demo(output: ArtifactOutput = Path("artifacts/demo"), jobs: Jobs = None, as_json: Json = False) -> None:
    """Train, save, reload and score a blend of generated ratings. Needs no download."""
    from blend.demo import run_demo

    model, result = run_demo(output, n_jobs=jobs, verbose=True)
    print_table(model.leaderboard_.to_dicts(), stderr=as_json)
    say(f"Saved to {output} and reloaded. RMSE on generated ratings that it never saw: {result['rmse']:.4f}.")
    if as_json:
        print_json(result)


@app.command()
def train(
    ratings: RatingsPath,
    output: ArtifactOutput = Path("artifacts/blend"),
    recipe: RecipeName = None,
    stacker: Annotated[
        str | None, Option(help="linear, gbdt, neural, auto, ... in place of the recipe's.")
    ] = None,
    validation: Validation = None,
    like: Annotated[
        Path | None, Option(metavar="PAIRS", help="Choose the validation to suit these pairs.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Train the best blend that fits.")
    ] = None,
    user_features: Annotated[Path | None, Option(help="A table of user attributes, id first.")] = None,
    item_features: Annotated[Path | None, Option(help="A table of item attributes, id first.")] = None,
    outside: OutsideFiles = None,
    allow_suspect: AllowSuspect = False,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    cache: Annotated[bool, Option(help="Keep finished jobs, and reuse them.")] = True,
    user: User = None,
    item: Item = None,
    rating: Rating = None,
    time: Time = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Train a blend and save it as an artifact."""
    from blend.storage.artifact import check_artifact_target

    inputs = [ratings, like, user_features, item_features, *(outside or [])]
    check_artifact_target(output, inputs)
    model = blend.Blend(
        stacker=None if stacker == "none" else stacker or "recipe",
        validation=validation,
        recipe=recipe,
        like=like,
        time_limit=time_limit,
        random_state=seed,
        n_jobs=jobs,
        scheduler=scheduler,
        cache=cache,
        verbose=True,
    )
    columns = blend.Columns(user, item, rating, time, date_order)
    model.fit(
        ratings,
        columns=columns,
        user_features=user_features,
        item_features=item_features,
        outside=outside or (),
        allow_suspect=allow_suspect,
    )
    model.save(output, inputs=inputs)
    print_table(model.leaderboard_.to_dicts(), stderr=as_json)
    say(f"Saved to {output}.")
    if as_json:
        print_json(model.fitted.describe())


@app.command()
def update(
    artifact: ArtifactPath,
    ratings: Annotated[Path, Argument(metavar="NEW_RATINGS")],
    output: ArtifactOutput,
    jobs: Jobs = None,
    trust: Trust = False,
    user: User = None,
    item: Item = None,
    rating: Rating = None,
    time: Time = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Fold new ratings, users and items into a blend, and save it as a new artifact."""
    from blend.storage.artifact import check_artifact_target

    check_artifact_target(output, [artifact, ratings])
    model = blend.load(artifact, n_jobs=jobs, trust=trust, verbose=True)
    model.update(ratings, columns=blend.Columns(user, item, rating, time, date_order)).save(output)
    say(f"Saved to {output}.")
    if as_json:
        print_json(model.fitted.describe())


@app.command()
def check(
    ratings: RatingsPath,
    recipe: RecipeName = None,
    user: User = None,
    item: Item = None,
    rating: Rating = None,
    time: Time = None,
    date_order: DateOrder = None,
    as_json: Json = False,
) -> None:
    """Show how a ratings file is read, and what training on it will need."""
    found = blend.Blend(recipe=recipe).check(
        ratings, columns=blend.Columns(user, item, rating, time, date_order)
    )
    if as_json:
        print_json(found)
    else:
        print(found["description"])
        print(f"Training needs about {found['memory_bytes'] / 1e9:.1f} GB and {found['seconds']:,.0f} s.")


@app.command()
def inspect(artifact: ArtifactPath, as_json: Json = False) -> None:
    """Verify an artifact, and show its data, recipe and leaderboard."""
    import tomli_w

    from blend.storage.artifact import verify_artifact

    manifest = verify_artifact(artifact)
    if as_json:
        print_json(manifest)
        return
    print(f"A {manifest['type']} of {', '.join(manifest['models'])}, in format {manifest['format_version']}.")
    if data := manifest.get("data"):
        print("{ratings:,} ratings by {users:,} users of {items:,} items.".format(**data))
    print(f"\n{tomli_w.dumps(manifest.get('recipe', {}))}")
    print_table(manifest["leaderboard"])
