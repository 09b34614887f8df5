"""Passing on who may read a file or a folder."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600
_UNSUPPORTED = errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP


@contextmanager
def where_supported() -> Iterator[None]:
    """Skip a step that the file system refuses, as SMB, FAT and many FUSE mounts do with modes and owners."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def copy_permissions(model: Path, path: Path, limit: int = 0o777) -> bool:
    """Give `path` the owner, group, ACL and mode of `model`, without the bits that `limit` lacks.

    Nothing changes if `model` is missing or a link. Returns False if `model`'s group has more access than
    others but could not be passed on. The group that `path` has instead does not get that access.
    """
    if model.is_symlink() or not model.exists():
        return True
    wanted, current = model.stat(), path.stat()
    if wanted.st_gid != current.st_gid:
        with where_supported():
            os.chown(path, -1, wanted.st_gid)
    if wanted.st_uid != current.st_uid:  # Only root may, and so does not lock the owner out.
        with where_supported():
            os.chown(path, wanted.st_uid, -1)
    mode = wanted.st_mode & (limit & 0o777 | stat.S_ISGID)
    group_only = mode & ~(mode << 3) & stat.S_IRWXG if path.stat().st_gid != wanted.st_gid else 0
    with where_supported():
        shutil.copystat(model, path)  # For the ACL. It copies the times too, so they are put back.
        os.utime(path, ns=(current.st_atime_ns, current.st_mtime_ns))
    with where_supported():
        path.chmod(mode & ~group_only | (PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE))
    return not group_only & stat.S_IRGRP
