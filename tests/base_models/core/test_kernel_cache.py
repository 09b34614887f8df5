import errno
import gc
import importlib
import sys

import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.registry import CPUDispatcher
from numba.extending import is_jitted

import blend.api.nightly  # noqa: F401  With it come all kernels.
from base_models.core import kernel_cache

SOURCES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "helpers": """
from base_models.core.compiled import inlined
from shipped.constants import (
    STEP,
)

@inlined
def helper(x):
    return x + STEP
""",
    "kernels": """
from base_models.core.compiled import kernel
from shipped import helpers

@kernel
def double(x):
    return 2 * helpers.helper(x)
""",
    "unrelated": "",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "shipped").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "shipped" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    assert run() == (22, "compiled")
    return tmp_path / "shipped"


def run():
    """Import the package as a new process would, and give the kernel's result and its code's origin."""
    kernel_cache._hash_with_imports.cache_clear()
    kernel_cache._read_source.cache_clear()
    importlib.import_module("shipped.unrelated")
    double = importlib.import_module("shipped.kernels").double
    result = double(10)
    for name in [name for name in sys.modules if name.partition(".")[0] == "shipped"]:
        del sys.modules[name]
    return result, "cached" if double.stats.cache_hits else "compiled"


def test_only_a_change_to_what_a_kernel_imports_compiles_it_again(package):
    (package / "unrelated.py").write_text("EDITED = True\n")
    assert run() == (22, "cached")
    (package / "helpers.py").write_text(SOURCES["helpers"].replace("x + STEP", "x - STEP"))
    assert run() == (18, "compiled")
    (package / "constants.py").write_text("STEP = 3\n")
    assert [run(), run()] == [(14, "compiled"), (14, "cached")]


@pytest.mark.parametrize("step", ["_save_index", "_save_data"])
def test_a_failed_write_neither_raises_nor_brings_old_code_back(package, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (package / "constants.py").write_text("STEP = 3\n")
    monkeypatch.setattr(IndexDataCacheFile, step, fail)
    assert [run(), run()] == [(26, "compiled")] * 2


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_replaced(package, suffix):
    [file] = package.glob(f"__pycache__/kernels.*.{suffix}")
    data, middle = file.read_bytes(), file.stat().st_size // 2
    for damaged in data[:middle], data[:middle] + bytes(64) + data[middle + 64 :]:
        file.write_bytes(damaged)
        assert [run(), run()] == [(22, "compiled"), (22, "cached")]


def test_kernels_call_only_those_whose_bitcode_is_kept():
    kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    ours = [each.py_func for each in kernels if each.__module__.startswith(("base_models.", "blend."))]
    called = [own.__globals__.get(name) for own in ours for name in own.__code__.co_names]
    callees = list(filter(is_jitted, called))
    assert len(callees) > 20
    assert [each.__name__ for each in callees if not each._cache._callee] == []
