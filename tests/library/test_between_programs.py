"""Queues and requests against another process, driven through puppet.c."""

import pytest

from harness import until
from library.backends import BACKENDS, BUILT, MODES, expect_clean_exit, expect_held, start, tell


@pytest.fixture(params=[(b, m) for b in BACKENDS for m in MODES], ids="-".join)
def pair(request, board):
    """A program whose queue is low, and one whose queue has the program's priority."""
    low, other = (start(board, *request.param, [BUILT / "puppet"]) for _ in range(2))
    tell(low, "low")
    tell(other, "step finish")
    yield low, other
    expect_clean_exit(other)
    expect_clean_exit(low)


def test_priority_and_suspension(board, pair):
    first, second = pair
    tell(second, "backlog")
    expect_held(board, first)

    tell(second, "suspend release blocker")
    tell(first, "become-free")
    tell(second, "resume")
    expect_held(board, first)

    tell(first, "high become-free")
    tell(second, "release finish")
    tell(first, "blocker")
    expect_held(board, second)
    tell(first, "release")  # and does not wait
    tell(second, "become-free")


def test_requests(board, pair):
    low, server = pair
    for kind in "", "queue-":
        tell(server, f"{kind}begin {kind}begin")
        board.wait_for(server, "running")
        expect_held(board, low)
        tell(server, f"step finish {kind}end")
        expect_held(board, low)
        tell(server, f"{kind}end")
        board.wait_for(server, "idle")
        tell(low, "become-free")


@pytest.mark.parametrize("backend", [b for b in BACKENDS if b in ("cuda", "opencl")])
def test_a_library_opened_late_shares_the_state_of_the_hook(board, backend):
    def launches():
        (row,) = board.ps(puppet)
        assert row["api"] == backend
        return row["launches"]

    puppet = start(board, backend, "run", [BUILT / "late", BUILT / "libpuppet-module.so"])
    tell(puppet, "step step finish native-step")
    until(lambda: launches() >= 5, "its launches show")  # two are those of backend_load
    board.wait_for(puppet, "idle")
    assert launches() == 5
    expect_clean_exit(puppet)
