"""The command that writes the report."""

from pathlib import Path
from typing import Annotated

from typer import Option

import blend
from blend.cli.app import ArtifactPath, Trust, app
from blend.cli.show import say


@app.command()
def report(
    artifact: ArtifactPath,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE.html", help="The page to write.")],
    trust: Trust = False,
) -> None:
    """Write one self-contained HTML page on whether blending paid."""
    blend.load(artifact, trust=trust).report(output)
    say(f"Wrote the report to {output}.")
