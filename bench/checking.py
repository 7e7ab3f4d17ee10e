"""What `cede check` finds and what it costs, beside Oclgrind and compute-sanitizer.

A checker that is not installed is left out."""

import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from outcome import Failure, attempt
from report import Target, note
from rig import Rig
from tracing import add, lacks

HERE = Path(__file__).parent
PATIENCE_S = 60  # a run that is stopped then counts as having taken this long
PYTHON = "/usr/bin/python3"  # Debian's, which has PyOpenCL
PYTEST = [PYTHON, "-B", "-m", "pytest", "-c", "/dev/null", "-q", "-p", "no:cacheprovider"]
PYOPENCL = Path("/usr/share/doc/python-pyopencl-doc/examples")

Command = Sequence[str | Path]

WORKLOADS: dict[str, dict[str, Command]] = {
    "opencl": {
        "CLBlast sgemm": [PYTHON, HERE.parent / "tests/outside/gemm.py"],
        "CLBlast axpy tests": ["clblast_test_xaxpy", "-q"],
        "clFFT 1024x64": ["clFFT-client", "-x", "1024", "-y", "64", "-p", "1"],
        "PyOpenCL reduction": [PYTHON, PYOPENCL / "demo-struct-reduce.py"],
        "PyOpenCL rect copies": [*PYTEST, PYOPENCL / "test_enqueue_copy.py"],
    },
    "cuda": {
        f"torch {job}": [sys.executable, HERE / "traced_torch.py", job]
        for job in ("ops", "kernels")
    },
}


@dataclass(frozen=True)
class Checker:
    name: str
    words: Sequence[str]
    complaint: str  # matches its output when it has found something
    most_time: float = 0  # cede's target, as a share of its time


PEERS = {
    "opencl": Checker(
        "Oclgrind",
        ["oclgrind", "--check-api", "--data-races", "--uninitialized"],
        r"Invalid (read|write)|data race|Uninitialized|OpenCL runtime error",
        0.1,
    ),
    "cuda": Checker(
        "compute-sanitizer",
        ["compute-sanitizer", "--tool", "memcheck", "--leak-check", "full"],
        r"ERROR SUMMARY: [1-9]",
        0.5,
    ),
}


def checkers(rig: Rig, api: str) -> list[Checker]:
    words = [str(rig.build / "bin/cede"), "check", "--instrument", "--"]  # the depth of memcheck
    own = Checker("cede", words, "cede: (error|warning)")
    if shutil.which(PEERS[api].words[0]):
        return [own, PEERS[api]]
    note(f"{PEERS[api].name} is not installed")
    return [own]


def execute(rig: Rig, command: Command) -> tuple[int, str, float]:
    """Returns the status, which is 124 if it was stopped, the output and the seconds."""
    env = rig.env_on("check") | {"PYOPENCL_CTX": "0", "PYOPENCL_TEST": "0:0"}
    began_s = time.monotonic()
    ended = subprocess.run(
        ["timeout", str(PATIENCE_S), *command],
        env=env,
        cwd=rig.scratch,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    return ended.returncode, ended.stdout, time.monotonic() - began_s


def complains(rig: Rig, checker: Checker, command: Command) -> bool:
    return bool(re.search(checker.complaint, execute(rig, [*checker.words, *command])[1]))


def planted(rig: Rig, api: str) -> None:
    suite = rig.build / f"tests/check/planted-{api}"
    if not suite.exists():
        raise Failure("the build has no tests")
    cases = dict(line.split() for line in rig.output(suite.name, [suite], "check").splitlines())
    for checker in checkers(rig, api):
        twins = [name for name in cases if complains(rig, checker, [suite, name, "good"])]
        found = Counter(
            kind
            for name, kind in cases.items()
            if name not in twins and complains(rig, checker, [suite, name, "bad"])
        )
        target, case = Target(0) if checker.name == "cede" else None, f"{api} planted"
        for kind, count in sorted(Counter(cases.values()).items()):
            add(rig, f"{case}, {kind}, of {count} by {checker.name}", "", found[kind])
        add(rig, f"{case}, missed by {checker.name}", "", len(cases) - found.total(), target)
        add(rig, f"{case}, twins flagged by {checker.name}", "", len(twins), target)


def seconds(rig: Rig, command: Command, rounds: int) -> float:
    """The least of some runs, since the first fills the caches of compiled code. Only a
    single run may be stopped."""
    runs = [execute(rig, command) for _ in range(rounds)]
    status, output, _ = runs[-1]
    if status not in (0, 124 if rounds == 1 else 0):
        raise Failure(f"{command[0]} ended with {status}: {output[-200:]}")
    return min(run[2] for run in runs)


def workloads(rig: Rig, api: str) -> None:
    own, *peers = checkers(rig, api)
    for name, command in WORKLOADS[api].items():
        if not rig.wants(f"{api} time {name}"):
            continue
        add(rig, f"{name}, bare", "s", seconds(rig, command, 3))
        own_s = seconds(rig, [*own.words, *command], 3)
        add(rig, f"{name}, cede check", "s", own_s)
        for peer in peers:
            # Oclgrind's memory checks alone, which are the least that it does.
            words = peer.words[:1] if api == "opencl" else peer.words
            peer_s = seconds(rig, [*words, *command], 1)
            stopped = ", stopped" * (peer_s >= PATIENCE_S)
            add(rig, f"{name}, {peer.name}{stopped}", "s", peer_s)
            add(rig, f"{name}, over {peer.name}", "x", own_s / peer_s, Target(peer.most_time))


def measure(rig: Rig, api: str) -> None:
    if cause := lacks(rig, api):
        note(f"skipped {api}: {cause}")
        return
    if rig.wants(f"{api} planted"):
        planted(rig, api)
    if api == "opencl" or not lacks(rig, "torch"):
        workloads(rig, api)


def run(rig: Rig) -> None:
    for api in PEERS:
        if isinstance(failure := attempt(lambda name: measure(rig, name), api), Failure):
            rig.report.fail(str(failure))
