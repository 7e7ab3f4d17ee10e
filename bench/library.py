"""The library group: what queues and requests gain, and what their calls cost."""

import functools
import operator
import sys
from pathlib import Path

import suites
from contention import Contention
from enqueue import calibrated
from outcome import Failure, attempt, need
from overhead import Figures, measure, native, probe
from report import Target, note
from rig import Rig
from schedulers import BARE

SUBMIT_US = {"plain": Target(0.2), "gated": Target(1.3)}
TWO_STREAMS_P99_US = Target(200)

Row = tuple[str, str, str, Target | None]  # case, unit, the figure's name, target


def calibrate(rig: Rig) -> None:
    """Sizes the CUDA kernels once, so that all programs do the same work."""
    if "BENCH_CUDA_ROUNDS" not in rig.env:
        rig.env["BENCH_CUDA_ROUNDS"] = calibrated(rig, "cuda")


def two_streams(rig: Rig) -> None:
    """The peer's column has plain stream priorities."""

    def added(percent: str, figures: Figures) -> float:
        return figures[f"beside_{percent}_us"] - need(runs[BARE])[f"alone_{percent}_us"]

    if not rig.wants(name := "two streams"):
        return
    program = functools.partial(native, rig, "bench-cuda-streams", round(rig.seconds * 1000))
    runs = {scheduler: attempt(program, scheduler) for scheduler in rig.with_bare}
    add, figure = rig.report.add, operator.itemgetter
    add(f"{name}, p50 alone", "us", runs, figure("alone_p50_us"))
    add(f"{name}, added p50", "us", runs, functools.partial(added, "p50"))
    add(f"{name}, added p99", "us", runs, functools.partial(added, "p99"), TWO_STREAMS_P99_US)
    add(f"{name}, batch kernels alone", "1/s", runs, figure("alone_kernels_per_s"))
    add(f"{name}, batch kernels", "1/s", runs, figure("beside_kernels_per_s"))


def report_calls(rig: Rig, program: str, count: int, rows: list[Row]) -> None:
    """Rows with no peer, from a program that uses the library without `cede run`."""
    runs = {rig.compared[0]: attempt(functools.partial(native, rig, program, count), BARE)}
    for case, unit, name, target in rows:
        rig.report.add(case, unit, runs, operator.itemgetter(name), target)


def submits(rig: Rig, api: str) -> None:
    if rig.wants(name := f"{api} submit"):
        rows: list[Row] = []
        for kind, target in SUBMIT_US.items():
            rows.append((f"{name}, {kind}, total", "us", f"{kind}_us", None))
            rows.append((f"{name}, {kind}, added", "us", f"{kind}_added_us", target))
        report_calls(rig, f"bench-{api}-submit", max(round(30 * rig.seconds), 4), rows)


def host_queue(rig: Rig) -> None:
    if rig.wants(name := "host queue"):
        rows: list[Row] = [
            (f"{name}, {kind}", "1/s", f"{kind}_per_s", None) for kind in ("kernels", "callbacks")
        ]
        report_calls(rig, "bench-host-submit", max(round(30_000 * rig.seconds), 1), rows)


def python_calls(rig: Rig) -> None:
    if not rig.wants("python"):
        return
    script = Path(__file__).with_name("python_calls.py")
    command = ["env", f"PYTHONPATH={rig.build}/python", sys.executable, str(script), "100"]
    try:
        figures = measure(rig, command, BARE)
    except Failure as cause:
        rig.report.fail(str(cause))
        return
    for name in figures:
        if name.endswith("_us"):
            case = f"python, {name.removesuffix('_us').replace('_', ' ')}"
            rig.report.add(case, "us", {rig.compared[0]: figures}, operator.itemgetter(name))


def run(rig: Rig) -> None:
    host_queue(rig)
    python_calls(rig)
    try:
        if rig.wants("opencl submit"):
            probe(rig, "opencl")
            submits(rig, "opencl")
    except Failure as cause:
        note(f"skipped the opencl rows: {cause}")
    try:
        calibrate(rig)
    except Failure as cause:
        note(f"skipped the cuda rows: {cause}")
        return
    submits(rig, "cuda")
    two_streams(rig)
    Contention(rig).run([suites.REQUESTS])
