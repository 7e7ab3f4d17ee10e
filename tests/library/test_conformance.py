"""Every case of cases/, on every back end, plainly linked and under `cede run`."""

import re

import pytest

from harness import Board
from library.backends import BACKENDS, BUILT, HERE, MODES, expect_clean_exit, start


def cases(backend):
    """The common cases, and those in cases/only_BACKEND*.c."""
    for source in sorted(HERE.glob("cases/*.c")):
        if not source.name.startswith("only_") or source.name.startswith(f"only_{backend}"):
            yield from re.findall(r"^CASE\((\w+)\)", source.read_text(), re.M)


class Suite:
    """Cases share a process until one fails, since opening a device takes longer than most."""

    def __init__(self, board, backend, mode):
        self.start = lambda: start(board, backend, mode, [BUILT / "conformance"], "-")
        self.program = None

    def run(self, case):
        program, self.program = self.program or self.start(), None
        program.send(case)
        verdict = program.read().removeprefix(f"{case} ")
        if not verdict:
            result = program.finish()
            pytest.fail(result.stderr or f"ended with {result.returncode}", pytrace=False)
        self.program = program
        return verdict


@pytest.fixture(scope="module")
def suite(request, tmp_path_factory):
    board = Board(tmp_path_factory.mktemp("conformance") / "board")
    suite = Suite(board, *request.param)
    yield suite
    try:
        if suite.program:
            expect_clean_exit(suite.program)
    finally:
        board.close()


SETUPS = [(backend, mode) for backend in BACKENDS for mode in MODES]


@pytest.mark.parametrize(
    ("suite", "case"),
    [
        pytest.param(setup, case, id="-".join([*setup, case]))
        for setup in SETUPS
        for case in cases(setup[0])
    ],
    indirect=["suite"],
)
def test_case(suite, case):
    verdict = suite.run(case)
    if verdict.startswith("skip: "):
        pytest.skip(verdict.removeprefix("skip: "))
    assert verdict == "ok"
