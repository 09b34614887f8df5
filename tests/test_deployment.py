"""The example server under real workers, compiling ahead, and what a log shows."""

import json
import re
import socket
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from clubs import RATINGS, trained
from cluster import wait_until

from blend import progress

PIPELINES = Path(__file__).parents[1] / "pipelines"
READY = "startup complete|ASGI server listening"


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    trained().compile().save(folder := tmp_path_factory.mktemp("served") / "artifact")
    return folder


@pytest.mark.parametrize("forks", [False, True], ids=["spawned", "forked after loading"])
def test_two_workers_serve_visitors_and_refuse_what_is_too_large(artifact, forks, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [PIPELINES / "serve.py", artifact, "--port", port]
    if forks:
        arguments = [
            "-m",
            "gunicorn",
            "--preload",
            "-k",
            "asgi",
            "-b",
            f"127.0.0.1:{port}",
            "--no-control-socket",
        ]
        arguments += ["--pythonpath", PIPELINES, f"serve:create_app('{artifact}')"]

    def post(path, body):
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()

    log = tmp_path / "log"
    command = [sys.executable, *map(str, arguments), "--workers", "2"]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            wait_until(lambda: server.poll() is not None or len(re.findall(READY, log.read_text())) == 2, 120)
            assert f"127.0.0.1:{port}" in log.read_text()
            expected = trained().visitor([40, 41], [2, 5]).recommend(3, why=True).to_dicts()
            for _ in range(10):
                _, body = post(
                    "/recommend", {"items": [40, "41", 999], "ratings": [2, 5, 3], "n": 3, "why": True}
                )
                assert json.loads(body) == {"items": expected, "unknown": 1}
            assert len(json.loads(post("/similar", {"items": [7], "n": 4})[1])["items"]) == 4
            status, body = post("/recommend", {"items": [40], "ratings": [50]})
            assert status == 422 and b"from 1 to 5" in body
            assert post("/recommend", {"items": [40], "deny": "items.csv"})[0] == 422
            assert post("/recommend", {"items": ["x" * 65_000]})[0] == 413
        finally:
            server.terminate()


LOADS_NO_MORE = """
import gc, sys
import numba
import blend

def signatures():
    kernels = [each for each in gc.get_objects() if isinstance(each, numba.core.registry.CPUDispatcher)]
    return {(each.py_func.__name__, str(types)) for each in kernels for types in each.signatures}

model = blend.load(sys.argv[1]).compile()
before = signatures()
model.predict_file(sys.argv[2], sys.argv[3], explain=True, interval=0.8)
model.recommend(history=sys.argv[2], deny=[3], keep_seen=True)
model.recommend(rank="rating")
model.similar()
model.visitor([1, 2, 120], [1, 5, None]).predict([3, 120], ["2021-01-01", None])
print(sorted(signatures() - before))
"""


def test_after_compiling_serving_needs_no_further_kernel(artifact, tmp_path, command):
    assert command("compile", artifact)[0] == 0
    RATINGS.write_csv(tmp_path / "pairs.csv")
    arguments = artifact, tmp_path / "pairs.csv", tmp_path / "out.csv"
    assert (
        subprocess.check_output([sys.executable, "-c", LOADS_NO_MORE, *arguments], text=True).strip() == "[]"
    )


def test_a_log_gets_a_line_at_intervals_from_the_innermost_stage(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0.01)
    shown, lines = progress.Progress(True), []

    def logged(text):
        lines.extend(capsys.readouterr().err.splitlines())
        return sum(line.startswith(text) for line in lines) > 1

    with shown.stage("Reading"):
        wait_until(lambda: logged("Reading: running after 0:00:"))
        with shown.bar("Folds", 8) as show:
            show(2)
            wait_until(lambda: logged("Folds: 25% done"))
    with progress.Progress().stage("Quiet"):
        time.sleep(0.05)
    assert not logged("Quiet") and any(
        re.fullmatch(r"Folds: 100% done after [\d:]+\.", line) for line in lines
    )


def test_the_version_is_shown(command):
    assert command("--version")[:2] == (0, f"rating-blend {version('rating-blend')}\n")


def test_out_of_fold_predictions_join_back_to_the_ratings(artifact, tmp_path, command):
    assert command("oof", artifact, "-o", tmp_path / "oof.parquet")[0] == 0
    table = pl.read_parquet(tmp_path / "oof.parquet").with_columns(pl.col("timestamp").dt.epoch("s"))
    assert (
        len(table.join(RATINGS.cast({"rating": pl.Float32}), RATINGS.columns)) == len(table) == len(RATINGS)
    )
    assert table["prediction_Baseline"].to_list() == trained().oof_.predictions[:, 2].tolist()
