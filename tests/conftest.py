import sys

import pytest
from hypothesis import settings

from blend import generate_ratings
from blend.cli import main

pytest.register_assert_rewrite("model_suite")
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BLEND_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def generated():
    """Generated ratings as (train, test) tables."""
    ratings = generate_ratings(9000, 250, 120)
    return ratings.head(8000), ratings.tail(1000)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `blend ARGUMENTS` in this process, and returns its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["blend", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
