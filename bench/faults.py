"""The faults group: how long the device stands still after each fault of tests/process/faults.py.

The run of every kind uses the test driver. It so often deletes the board that programs seldom wait
for each other, so the run of process faults is the harder one; that is also made on a card.
"""

import functools
import importlib.util
import json
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import overhead
from outcome import Failure, attempt
from report import Target, note
from rig import Rig

TESTS = Path(__file__).parents[1] / "tests"
PYTHON = sys.executable if importlib.util.find_spec("pytest") else "/usr/bin/python3"
STALL_MS = Target(100)
PROCESS_KINDS = ["sigkill", "sigstop", "exec", "exit", "fork"]

Stalls = dict[str, list[float]]


def inflict(rig: Rig, on_card: bool, flags: Sequence[str]) -> Stalls:
    command = ["env", f"--chdir={TESTS}", f"CEDE_TEST_BUILD={rig.build}"]
    command += [f"CEDE_TEST_GPU={int(on_card)}", PYTHON, "-m", "process.faults", *flags]
    stalls: Stalls = json.loads(rig.output("faults", command, "faults"))
    return stalls | {"any": [stall for each in stalls.values() for stall in each]}


def figure(kind: str, summary: Callable[[list[float]], float], stalls: Stalls) -> float:
    return summary(stalls[kind])


def rows(rig: Rig, name: str, kinds: Sequence[str], on_card: bool, *flags: str) -> None:
    if not rig.wants(name):
        return
    runs = {rig.compared[0]: attempt(functools.partial(inflict, rig, on_card), flags)}
    add = rig.report.add
    for kind in kinds:
        add(f"{name}, {kind}, p50", "ms", runs, functools.partial(figure, kind, statistics.median))
        add(f"{name}, {kind}, worst", "ms", runs, functools.partial(figure, kind, max), STALL_MS)


def run(rig: Rig) -> None:
    count = max(round(500 * rig.seconds), 200)
    rows(rig, "every kind", ["any"], False, f"--faults={count}")
    rows(rig, "processes", PROCESS_KINDS, False, f"--faults={count // 2}", "--process-only")
    if isinstance(cause := attempt(functools.partial(overhead.probe, rig), "cuda"), Failure):
        note(f"skipped card: {cause}")
    else:
        rows(rig, "card", PROCESS_KINDS, True, "--faults=60", "--process-only")
