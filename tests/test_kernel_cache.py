"""Compiled kernels are reused only while nothing that they take in has changed."""

import resource
import runpy

import pytest
from support import write

from f110_sb3.errors import Notice
from f110_sb3.sim import jit

SOURCE = """
from f110_sb3.sim.jit import kernel
from f110_sb3 import limits

STEP = {step}

@kernel
def inner(value):
    return value + STEP + limits.CARS

@kernel
def outer(value):
    return {factor} * inner(value)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "cache_dir", lambda: tmp_path)
    return tmp_path / "kernels"


def run(step=1, factor=2):
    """The result for 0 of newly defined kernels, and whether it came from the cache."""
    outer = runpy.run_path(str(write("kernels.py", SOURCE.format(step=step, factor=factor))))[
        "outer"
    ]
    return outer(0), bool(outer._for_python.stats.cache_hits)


def test_a_change_to_any_constant_or_callee_compiles_again(folder, monkeypatch):
    assert [run(), run()] == [(66, False), (66, True)]
    assert run(factor=3) == (99, False)
    assert run(step=2) == (68, False)
    monkeypatch.setattr("f110_sb3.limits.CARS", 0)
    assert run() == (2, False)


@pytest.mark.parametrize("keep", [0, 500])
def test_an_empty_or_truncated_file_is_compiled_again(folder, keep):
    run()
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:keep])
    with pytest.warns(Notice, match="damaged"):
        assert run() == (66, False)
    assert run() == (66, True)


def test_no_room_for_the_cache_is_a_warning(folder):
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limit[1]))
    try:
        with pytest.warns(Notice, match="cannot cache"):
            assert run() == (66, False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert list(folder.iterdir()) == []
