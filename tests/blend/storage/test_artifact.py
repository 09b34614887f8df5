import json
import shutil
import signal
import zlib
from itertools import count

import numpy as np
import pytest
from planted import planted_ratings

from base_models import Baseline
from base_models.core.errors import BlendError
from blend.storage import artifact
from blend.storage.artifact import read_artifact, read_manifest, verify_artifact, write_artifact
from blend.storage.manifest import manifest_text


def save(folder, version, size=100):
    write_artifact(folder, [np.full(size, version)] * 2, {"version": version})


def saving_code(folder, version):
    return f"artifact.write_artifact({str(folder)!r}, [np.full(9, {version})], dict(version={version}))"


def version_in(folder):
    arrays, manifest = read_artifact(folder)
    assert all((array == manifest["version"]).all() for array in arrays)
    return manifest["version"]


def is_tidy(folder):
    return len(list(folder.glob("data-*"))) == 1 and not list(folder.parent.rglob("*-partial"))


def reseal(folder, **changes):
    manifest = read_manifest(folder) | changes
    (folder / "manifest.json").write_text(manifest_text({}, manifest["data_folder"], manifest["checksums"]))


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "model", 1)
    return tmp_path / "model"


def test_models_reload_exactly_and_share_one_history(tmp_path):
    ratings = planted_ratings()
    models = [Baseline().fit(ratings), Baseline(method="item_mean").fit(ratings)]
    content = {"models": models, "column": ratings.values}
    write_artifact(tmp_path, content, {"recipe": {"folds": (1, 2), 3: "é"}}, shared={"history": ratings})
    loaded, manifest = read_artifact(tmp_path)
    first, second = loaded["models"]
    assert first.history_ is second.history_
    assert loaded["column"] is first.history_.values
    assert len(list(tmp_path.rglob("*.npy"))) == 4 + 2 + 2
    np.testing.assert_array_equal(second.predict(ratings.pairs), models[1].predict(ratings.pairs))
    assert manifest["recipe"] == {"folds": [1, 2], "3": "é"}
    assert (manifest["format_version"], manifest["versions"]["numpy"]) == (2, np.__version__)


def test_arrays_of_any_layout_come_back_plain_and_writable(folder):
    grid = np.arange(300_000.0).reshape(1000, 300)
    arrays = [grid, grid.T, grid[::7, ::3], np.zeros((0, 4)), np.array(2.5), np.array(["007", "é"])]
    write_artifact(folder, arrays, {})
    for _ in range(2):  # The second load shows that writing into the first reached no file.
        loaded, _ = read_artifact(folder)
        for array, original in zip(loaded, arrays, strict=True):
            assert type(array) is np.ndarray
            np.testing.assert_array_equal(array, original, strict=True)
            array[...] = 0
    assert isinstance(loaded[0].base, np.memmap)


def test_saving_over_the_artifact_that_was_loaded(folder):
    save(folder, 2, size=200_000)
    content, _ = read_artifact(folder)
    write_artifact(folder, content, {"version": 2})
    assert version_in(folder) == 2
    assert (content[0] == 2).all()
    assert is_tidy(folder)


@pytest.mark.parametrize("before", ["nothing", "empty folder", "artifact"])
def test_a_kill_at_any_step_leaves_one_whole_version(tmp_path, in_processes, before):
    seen = set()
    for step in count():
        folder = tmp_path / str(step) / "model"
        (folder if before == "empty folder" else folder.parent).mkdir(parents=True)
        if before == "artifact":
            save(folder, 1)
        [status] = in_processes(f"die_at_step({step}); {saving_code(folder, 2)}")
        if status == 0:
            break
        assert status == -signal.SIGKILL
        untouched = not (folder / "manifest.json" if before == "empty folder" else folder).exists()
        seen.add(None if untouched else version_in(folder))
        save(folder, 3)
        assert version_in(folder) == 3
        assert len(list(folder.parent.rglob("*.npy"))) == 1
    assert seen == {1 if before == "artifact" else None, 2}


def test_a_full_disk_leaves_the_old_artifact(folder, full_disk):
    with pytest.raises(BlendError, match="Cannot write"), full_disk():
        save(folder, 2, size=10_000)
    assert version_in(folder) == 1
    assert is_tidy(folder)


@pytest.mark.parametrize("step", ["_read_content", "_verify", "_parse"])
def test_a_load_that_a_save_overtakes_sees_the_new_version(folder, monkeypatch, step):
    original, once = getattr(artifact, step), iter([True])

    def overtaken(*arguments):
        if next(once, False):
            save(folder, 2)
        return original(*arguments)

    monkeypatch.setattr(artifact, step, overtaken)
    assert version_in(folder) == 2


def test_simultaneous_saves_and_loads_do_no_harm(tmp_path, in_processes):
    folder = tmp_path / "model"
    writers = [f"for _ in range(15): {saving_code(folder, version)}" for version in (1, 2, 3)]
    reader = (
        f"while not os.path.exists({str(folder)!r}): pass\n"
        "for _ in range(150):\n"
        f"    [array], manifest = artifact.read_artifact({str(folder)!r})\n"
        "    assert (array == manifest['version']).all()"
    )
    assert in_processes(*writers, reader) == [0, 0, 0, 0]
    assert version_in(folder) in (1, 2, 3)
    assert is_tidy(folder)


def test_a_users_files_in_an_artifact_stay(folder):
    own = [folder / "0.npy", folder / "data-old" / "0.npy", next(folder.glob("data-*")) / "notes.txt"]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    save(folder, 2)
    assert version_in(folder) == 2
    assert [path.read_text() for path in own] == ["mine"] * 3


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_other_folders_and_files_are_neither_replaced_nor_loaded(tmp_path, name):
    (tmp_path / name).write_text('{"format_version": 1}')
    for target, message in (tmp_path, "not an artifact"), (tmp_path / name, "is a file"):
        with pytest.raises(BlendError, match=message):
            save(target, 1)
        with pytest.raises(BlendError, match="not an artifact"):
            read_artifact(target)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_a_missing_artifact_and_an_input_are_refused(folder):
    with pytest.raises(BlendError, match="no artifact at"):
        read_artifact(folder / "typo")
    with pytest.raises(BlendError, match="also an input"):
        write_artifact(folder, 1, {}, inputs=[folder])


@pytest.mark.parametrize("name", ["manifest.json", "state.json", "0.npy"])
@pytest.mark.parametrize("harm", ["empty", "truncate", "flip", "delete", "link"])
def test_damage_is_found_before_parsing_and_a_new_save_mends_it(folder, monkeypatch, name, harm):
    path = next(folder.rglob(name))
    data = path.read_bytes()
    outside = path.rename(folder.parent / "outside")
    if harm == "link":
        path.symlink_to(outside)
    elif harm != "delete":
        flipped = data.replace(b'"version": 1', b'"version": 3')
        if name != "manifest.json":
            flipped = data[:-2] + bytes([data[-2] ^ 1]) + data[-1:]
        path.write_bytes({"empty": b"", "truncate": data[: len(data) // 2], "flip": flipped}[harm])
    with monkeypatch.context() as patch, pytest.raises(BlendError, match=f"is damaged: {name}"):
        patch.setattr(np, "load", pytest.fail)
        read_artifact(folder)
    with pytest.raises(BlendError, match="is damaged"):
        verify_artifact(folder)
    save(folder, 2)
    assert version_in(folder) == verify_artifact(folder)["version"] == 2
    assert outside.read_bytes() == data


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text(
        json.dumps({"format": "rating-blend artifact", "format_version": 3})
    )
    with pytest.raises(BlendError, match=r"newer format 3.*Upgrade"):
        read_artifact(folder)


def test_a_manifest_cannot_point_outside_its_folder(folder):
    data = next(folder.glob("data-*"))
    outside = shutil.move(data, folder.parent)
    data.symlink_to(outside)
    with pytest.raises(BlendError, match="is a link"):
        read_artifact(folder)
    reseal(folder, data_folder=f"../{data.name}")
    with pytest.raises(BlendError, match="no part of it"):
        read_artifact(folder)


def test_a_pickled_array_is_refused_even_with_a_right_checksum(folder):
    path = next(folder.rglob("0.npy"))
    np.save(path, np.array([{}]))
    record = {"bytes": path.stat().st_size, "crc32": zlib.crc32(path.read_bytes())}
    reseal(folder, checksums=read_manifest(folder)["checksums"] | {"0.npy": record})
    with pytest.raises(BlendError, match=r"damaged.*allow_pickle=False"):
        read_artifact(folder)
