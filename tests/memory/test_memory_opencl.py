"""Caps on OpenCL's memory, on PoCL."""

import pytest

from cuda.cuda_harness import ON_GPU
from harness import sanitizer_options, until
from memory import puppets
from memory.puppets import MIB, charged, charges

KINDS = """plain host properties busy image image_properties image2d image3d
           svm svm_queued svm_callback"""


def start(board, **flags):
    return puppets.start(board, "opencl", **{"memory": "64M"} | flags)


def wait_for_charge(board, mib):
    until(lambda: charged(board) == mib, f"{mib} MiB are charged")


@pytest.mark.parametrize("kind", KINDS.split())
def test_over_the_cap_is_refused_and_less_is_granted(board, kind):
    puppet = start(board)
    assert not puppet.gets(65, kind)
    assert puppet.gets(40, kind)
    assert not puppet.gets(25, kind)
    assert charged(board) == 40
    assert puppet.gets(24, kind)
    puppet.ask("drop 0", "drop 1")
    assert puppet.gets(64, kind)
    puppet.ask("drop 2", "finish")
    wait_for_charge(board, 0)
    puppet.finish()


def test_without_a_cap_everything_is_counted_and_nothing_refused(board):
    puppet = start(board, memory="none")
    assert all(puppet.gets(16, kind) for kind in KINDS.split())
    assert charged(board) == 16 * len(KINDS.split())
    puppet.ask(*(f"drop {index}" for index, _ in enumerate(KINDS.split())), "finish")
    wait_for_charge(board, 0)
    puppet.finish()


@pytest.mark.parametrize("unset", ["LD_PRELOAD", "OPENCL_LAYERS"])
def test_either_route_applies_the_cap(board, unset):
    if ON_GPU and unset == "LD_PRELOAD":
        pytest.skip("the CUDA toolkit's loader has no layers")
    env = {unset: ""} | sanitizer_options(asan="verify_asan_link_order=0")
    puppet = start(board).sibling(env=env)
    assert puppet.ask("sizes") == [64 * MIB] * 2
    assert puppet.gets(32, "svm") and puppet.gets(32, "image")
    assert not puppet.gets(1)
    puppet.ask("drop 0")
    assert puppet.gets(32)


@pytest.mark.parametrize("request_", ["bad 8", "plain 0", "image 0"])
def test_the_drivers_errors_are_kept_and_cost_nothing(board, request_):
    (bare,) = puppets.start_bare(board, "opencl").ask(f"take {request_}")
    puppet = start(board)
    assert bare != 0
    assert puppet.ask(f"take {request_}") == [bare]
    assert puppet.gets(64)


def test_pipes(board):
    """Where the device has none, its refusal must cost nothing."""
    bare = puppets.start_bare(board, "opencl").ask("take pipe 8")
    puppet = start(board)
    assert not puppet.gets(65, "pipe")
    assert puppet.ask("take pipe 8") == bare
    assert charged(board) == (8 if bare == [0] else 0)


@pytest.mark.parametrize("way", ["sub-buffer", "image"])
def test_a_view_is_free_and_keeps_its_buffer_charged(board, way):
    puppet = start(board)
    assert puppet.gets(64)
    puppet.ask(f"view 0 {way}", "drop 0")
    assert not puppet.gets(1)
    puppet.ask("drop 1")
    assert puppet.gets(64)


def test_a_buffer_over_svm_is_free(board):
    puppet = start(board)
    assert puppet.gets(64, "svm")
    puppet.ask("view 0 buffer", "drop 1")
    assert charged(board) == 64


def test_a_buffer_is_charged_until_its_last_release(board):
    puppet = start(board)
    assert puppet.gets(64)
    puppet.ask("retain 0", "drop 0")
    assert not puppet.gets(1)
    puppet.ask("drop 0")
    assert puppet.gets(64)


@pytest.mark.parametrize("kind", ["busy", "svm_queued"])
def test_memory_that_a_command_still_needs_stays_charged(board, kind):
    first = start(board)
    second = first.sibling()
    first.ask("block")
    assert first.gets(64, kind)
    first.ask("drop 0")
    assert not second.gets(1)
    first.ask("finish")
    until(lambda: second.gets(64), "the memory is back")


def test_a_request_gives_up_on_memory_behind_work_that_waits_for_it(board):
    puppet = start(board)
    puppet.ask("block")
    assert puppet.gets(64, "busy")
    puppet.ask("drop 0")
    assert not puppet.gets(1)
    puppet.ask("finish")


@pytest.mark.parametrize("kind", ["busy", "svm_queued"])
def test_memory_on_its_way_back_causes_no_refusal(board, kind):
    puppet = start(board, memory="2M")
    puppet.ask(f"rounds {kind} 2 200", "finish")


def test_sizes_show_the_cap_unless_the_device_is_smaller(board):
    env = {"POCL_MEMORY_LIMIT": "1"}  # else they follow the machine's free memory
    total, largest = start(board, memory="none", env=env).ask("sizes")
    assert total == 1024 * MIB
    assert start(board, env=env).ask("sizes") == [64 * MIB] * 2
    assert start(board, memory="4T", env=env).ask("sizes") == [total, largest]


def test_a_buffer_is_charged_on_each_device_of_its_context(board):
    puppet = start(board, env={"POCL_DEVICES": "pthread pthread"})
    assert puppet.gets(64)
    assert charges(board) == [64, 64]
