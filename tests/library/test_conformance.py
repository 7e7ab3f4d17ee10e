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


@pytest.fixture(scope="module")
def suites():
    """The process of each back end and mode. Cases share it until one fails, since opening a device
    takes longer than most of them."""
    running = {}
    yield running
    for program in running.values():
        expect_clean_exit(program)


@pytest.mark.parametrize(
    ("backend", "mode", "case"),
    [(backend, mode, case) for backend in BACKENDS for mode in MODES for case in cases(backend)],
)
def test_case(tmp_path, suites, backend, mode, case):
    program = suites.pop((backend, mode), None)
    program = program or start(
        Board(tmp_path / "board"), backend, mode, [BUILT / "conformance"], "-"
    )
    program.send(case)
    verdict = program.read().removeprefix(f"{case} ")  # an alarm ends a case that hangs
    if not verdict:
        result = program.finish()
        pytest.fail(result.stderr or f"ended with {result.returncode}", pytrace=False)
    suites[backend, mode] = program
    if verdict.startswith("skip: "):
        pytest.skip(verdict.removeprefix("skip: "))
    assert verdict == "ok"
