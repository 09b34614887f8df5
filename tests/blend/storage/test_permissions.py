import errno
import os
import shutil
import stat
import struct

import numpy as np
import pytest

from base_models.core.errors import BlendError
from blend.storage import artifact
from blend.storage.artifact import copy_artifact, read_artifact, write_artifact
from blend.storage.atomic import replacing
from blend.storage.cache import JobCache

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root may give files away")


def save(folder, version=1):
    write_artifact(folder, np.full(9, version), {})
    return folder


def version_in(folder):
    return read_artifact(folder)[0][0]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def everything(folder):
    return [folder, *folder.rglob("*")]


def modes(folder):
    return {mode(path) for path in everything(folder)}


def share(folder, folders, files):
    for path in everything(folder):
        path.chmod(folders if path.is_dir() else files)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*") if is_data(path)}


def is_data(path):
    return path.suffix in (".json", ".npy")


def refuse(monkeypatch, *names):
    def refused(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    for name in names:
        monkeypatch.setattr(os, name, refused)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def live(tmp_path):
    return save(tmp_path / "live")


def test_an_artifact_is_private_and_an_output_file_is_not(live, tmp_path):
    assert modes(live) == modes(save(live, 2)) == {0o700, 0o600}
    with replacing(tmp_path / "scores.csv") as temporary:
        temporary.write_text("new")
    assert mode(tmp_path / "scores.csv") == 0o644


def test_an_empty_folder_keeps_its_mode_and_gets_private_contents(tmp_path):
    tmp_path.chmod(0o755)
    assert {mode(path) for path in save(tmp_path).rglob("*")} == {0o700, 0o600}
    assert mode(tmp_path) == 0o755


@pytest.mark.parametrize("umask", [0o077, 0])
@pytest.mark.parametrize("shared", [(0o750, 0o640), (0o755, 0o644), (0o2770, 0o660)])
def test_a_shared_artifact_stays_shared_whatever_the_umask(live, umask, shared):
    share(live, *shared)
    os.utime(live / "manifest.json", (0, 0))
    os.umask(umask)
    assert modes(save(live, 2)) == set(shared)
    assert (live / "manifest.json").stat().st_mtime > 0


@as_root
def test_the_owner_and_group_pass_to_a_save_and_a_copy(live, tmp_path):
    for path in everything(live):
        os.chown(path, 1234, 5678)
    copy_artifact(save(live, 2), tmp_path / "copy")
    paths = everything(live) + everything(tmp_path / "copy")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in paths} == {(1234, 5678)}


@as_root
def test_a_groups_access_is_neither_dropped_nor_given_to_another(live, tmp_path, monkeypatch):
    share(live, 0o750, 0o640)
    for path in everything(live):
        os.chown(path, -1, 5678)
    refuse(monkeypatch, "chown")
    with pytest.raises(BlendError, match="group that you are not in"):
        save(live, 2)
    copy_artifact(live, tmp_path / "copy")
    assert (version_in(live), modes(tmp_path / "copy")) == (1, {0o700, 0o600})
    live.chmod(0o2750)
    assert {path.stat().st_gid for path in save(live, 2).rglob("*.npy")} == {5678}


def test_an_acl_passes_to_the_new_files(live):
    # Linux's form of user::rw-, user:1234:r--, group::---, mask::r--, other::---.
    entries = (1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(next(live.rglob("state.json")), "system.posix_acl_access", acl)
    except (OSError, AttributeError):
        pytest.skip("no ACLs here")
    assert os.getxattr(next(save(live, 2).rglob("0.npy")), "system.posix_acl_access") == acl


def test_everything_saves_on_a_mount_without_chmod_or_folder_sync(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    (output := tmp_path / "scores.csv").touch(0o600)
    refuse(monkeypatch, "chmod", "fchmod", "chown")
    monkeypatch.setattr(os, "fsync", fsync)
    live = save(save(tmp_path / "live"), 2)
    copy_artifact(live, tmp_path / "copy")
    assert (version_in(tmp_path / "copy"), modes(tmp_path / "copy")) == (2, {0o700, 0o600})
    with replacing(output) as temporary:
        temporary.write_text("new")
    assert (output.read_text(), mode(output)) == ("new", 0o600)
    JobCache(tmp_path / "cache").put("job", 1)
    assert JobCache(tmp_path / "cache").get("job") == 1


def test_a_real_failure_to_sync_still_stops_a_save(live, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(BlendError, match="Input/output error"):
        save(live, 2)
    assert version_in(live) == 1


def test_a_copy_has_the_same_bytes_and_builds_no_model(live, tmp_path, monkeypatch):
    monkeypatch.setattr(artifact, "restore", pytest.fail)
    copy = tmp_path / "copy"
    share(live, 0o750, 0o640)
    for change in (lambda: None), (lambda: next(copy.rglob("0.npy")).write_text("")), (lambda: save(live, 2)):
        change()
        copy_artifact(live, copy)
        assert contents(copy) == contents(live)
        assert modes(copy) == {0o750, 0o640}


@pytest.mark.parametrize("private", ["live", "copy"])
def test_a_copy_is_as_private_as_the_source_or_the_target(live, tmp_path, private):
    for folder in live, save(tmp_path / "copy", 2):
        share(folder, 0o755, 0o644)
    (tmp_path / private).chmod(0o700)
    copy_artifact(live, tmp_path / "copy")
    assert (version_in(tmp_path / "copy"), modes(tmp_path / "copy")) == (1, {0o700, 0o600})


def test_a_bad_copy_never_replaces_a_good_one(live, tmp_path, monkeypatch):
    copy = save(tmp_path / "copy", 2)
    with pytest.raises(BlendError, match="also an input"):
        copy_artifact(copy, copy)
    with monkeypatch.context() as patch, pytest.raises(BlendError, match=r"Cannot write .*copy did not"):
        patch.setattr(shutil, "copyfile", lambda old, new: new.write_bytes(old.read_bytes()[:-2]))
        copy_artifact(live, copy)
    next(live.rglob("0.npy")).write_text("")
    with pytest.raises(BlendError, match="live is damaged"):
        copy_artifact(live, copy)
    assert version_in(copy) == 2


def test_a_copy_that_a_save_overtakes_takes_the_new_version(live, tmp_path, monkeypatch):
    copyfile, once = shutil.copyfile, iter([True])
    monkeypatch.setattr(
        shutil, "copyfile", lambda *paths: (next(once, 0) and save(live, 2), copyfile(*paths))
    )
    copy_artifact(live, tmp_path / "copy")
    assert version_in(tmp_path / "copy") == 2
