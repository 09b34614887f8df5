import os
import signal

import numpy as np
import polars as pl
import pytest

from base_models.core.errors import BlendError
from blend.storage.artifact import write_artifact
from blend.storage.atomic import check_output, replacing


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    return tmp_path / "out.csv"


def test_the_output_appears_only_at_the_end_and_parents_are_made(tmp_path):
    path = tmp_path / "a" / "b" / "r[1].csv.gz"
    with replacing(path) as temporary:
        temporary.write_text("new")
        assert temporary.name == path.name
        assert not path.exists()
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError, BlendError])
def test_a_failure_leaves_the_old_file_and_nothing_else(old, error):
    with pytest.raises(error), replacing(old) as temporary:
        temporary.write_text("half")
        raise error
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("method", ["write_csv", "write_parquet", "write_ndjson"])
def test_a_full_disk_is_a_refusal(old, full_disk, method):
    table = pl.DataFrame({"x": np.random.default_rng(0).random(20_000)})
    with pytest.raises(BlendError, match="Cannot write"), full_disk(), replacing(old) as temporary:
        getattr(table, method)(temporary)
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_the_next_write_clears_up_after_a_kill(old, in_processes):
    code = f"with atomic.replacing({str(old)!r}) as path: path.write_text('half'); die()"
    assert in_processes(code) == [-signal.SIGKILL]
    assert old.read_text() == "old"
    assert len(list(old.parent.iterdir())) == 2
    with replacing(old) as temporary:
        temporary.write_text("new")
    assert list(old.parent.iterdir()) == [old]


def test_a_write_in_progress_is_not_taken_for_a_leftover(old):
    with replacing(old) as slow:
        slow.write_text("slow")
        with replacing(old) as quick:
            quick.write_text("quick")
    assert old.read_text() == "slow"


def test_links_and_permissions_survive(old):
    old.chmod(0o600)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("spelling", ["out.csv", "missing/../out.csv", "soft", "hard"])
def test_an_input_is_refused_under_any_name(old, monkeypatch, spelling):
    monkeypatch.chdir(old.parent)
    old.with_name("soft").symlink_to(old)
    old.with_name("hard").hardlink_to(old)
    with pytest.raises(BlendError, match="also an input"):
        check_output(spelling, [None, pl.DataFrame(), "default", str(old)])


def test_an_input_folder_is_kept_clear(old):
    with pytest.raises(BlendError, match="lies in the input folder"):
        check_output(old.with_name("scores.csv"), [old.parent])


def test_an_artifact_takes_other_files_but_keeps_its_own(tmp_path):
    write_artifact(tmp_path, np.arange(3), {})
    check_output(tmp_path / "report.html", [tmp_path])
    for own in tmp_path / "manifest.json", next(tmp_path.glob("*/0.npy")):
        with pytest.raises(BlendError, match="damage the artifact"):
            check_output(own)


def test_what_is_no_ordinary_file_is_refused(old):
    os.mkfifo(old.with_name("pipe"))
    for path, message in (
        (old.parent, "is a folder"),
        (old / "x", "not a folder"),
        (old.with_name("pipe"), "pipe"),
    ):
        with pytest.raises(BlendError, match=message):
            check_output(path)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_an_unwritable_folder_is_refused_early(tmp_path):
    tmp_path.chmod(0o500)
    with pytest.raises(BlendError, match="not writable"):
        check_output(tmp_path / "new" / "out.csv")
