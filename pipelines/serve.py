"""A small server to copy. It needs the extra `serve`, and has no log-in: put your own in front of it.

python pipelines/serve.py artifacts/live --workers 2
curl localhost:8000/recommend --json '{"items": [1, 3114], "ratings": [5, 4], "n": 5}'
"""

import argparse
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, StrictInt, StrictStr

import blend

MAX_REQUEST_BYTES = 64_000
MAX_ITEMS = 2000
MAX_LISTED = 100

Id = StrictInt | StrictStr


class Items(BaseModel, extra="forbid"):
    items: list[Id] = Field(max_length=MAX_ITEMS)
    n: int = Field(10, ge=1, le=MAX_LISTED)


class Visit(Items):
    ratings: list[float | None] | None = None
    times: list[int | str | None] | None = None
    deny: list[Id] | None = None  # Only ever a list: the API would take a text for the path of a file.
    why: bool = False


def create_app(artifact: str | None = None) -> FastAPI:
    """Load now and compile in each worker, so that a server may fork its workers in between."""
    model = blend.load(artifact or os.environ["BLEND_ARTIFACT"], n_jobs=1)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        model.compile()
        yield

    app = FastAPI(lifespan=lifespan, max_body_size=MAX_REQUEST_BYTES)

    @app.exception_handler(blend.BlendError)
    def refuse(_: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, status_code=422)

    @app.post("/recommend")
    def recommend(visit: Visit) -> dict[str, Any]:
        visitor = model.visitor(visit.items, visit.ratings, visit.times)
        listed = visitor.recommend(visit.n, deny=visit.deny, why=visit.why)
        return {"items": listed.to_dicts(), "unknown": visitor.n_unknown}

    @app.post("/similar")
    def similar(asked: Items) -> dict[str, Any]:
        return {"items": model.similar(asked.items, asked.n).to_dicts()}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("artifact")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=1)
    options = vars(parser.parse_args())
    os.environ["BLEND_ARTIFACT"] = options.pop("artifact")
    here = Path(__file__)
    uvicorn.run(f"{here.stem}:create_app", factory=True, app_dir=str(here.parent), **options)
