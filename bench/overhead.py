"""What a scheduler costs a program that has the device to itself."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from outcome import Failure, in_turns, need
from report import Target, note
from rig import Rig
from schedulers import BARE, Scheduler

START_UP_MS = Target(10)
MEMORY_MIB = Target(4)
LAUNCH_US = Target(0.2)
LAUNCHES_PER_S = {"opencl": 50_000, "cuda": 250_000}  # sizes the long run; need not be exact

Figures = Mapping[str, float]
Runs = Mapping[Scheduler, list[Figures] | Failure]


def native(rig: Rig, program: str, count: int, scheduler: Scheduler) -> Figures:
    """Runs one of native/'s programs, which end on a line of NAME=NUMBER words."""
    return measure(rig, [rig.build / "bench" / program, str(count)], scheduler)


def measure(rig: Rig, command: Sequence[str | Path], scheduler: Scheduler) -> Figures:
    began = time.monotonic()
    line = rig.run(scheduler, command)
    try:
        figures = {name: float(value) for name, value in (w.split("=") for w in line.split())}
    except ValueError as error:
        raise Failure(f"{command[0]} under {scheduler.name} ended on {line!r}") from error
    return figures | {"start_ms": (figures.get("finished_s", began) - began) * 1e3}


def launches(rig: Rig, api: str, count: int) -> Callable[[Scheduler], Figures]:
    return functools.partial(native, rig, f"bench-{api}-launches", count)


def probe(rig: Rig, api: str) -> float:
    """Fills the driver's caches and returns the seconds that a run takes, or raises why not."""
    began = time.monotonic()
    launches(rig, api, 1)(BARE)
    return time.monotonic() - began


def median(name: str, runs: Sequence[Figures]) -> float:
    return statistics.median(run[name] for run in runs)


def report_added(rig: Rig, case: str, unit: str, runs: Runs, name: str, target: Target) -> None:
    def added(own: Sequence[Figures]) -> float:
        return median(name, own) - median(name, need(runs[BARE]))

    rig.report.add(f"{case}, total", unit, runs, functools.partial(median, name))
    rig.report.add(f"{case}, added", unit, runs, added, target)


def without_device(rig: Rig) -> None:
    def run_true(scheduler: Scheduler) -> Figures:
        began = time.monotonic()
        rig.run(scheduler, ["true"])
        return {"ms": (time.monotonic() - began) * 1e3}

    if rig.wants(case := "start-up without a device"):
        runs = in_turns(run_true, rig.with_bare, max(round(40 * rig.seconds), 4))
        report_added(rig, case, "ms", runs, "ms", START_UP_MS)


def with_device(rig: Rig, api: str, run_s: float) -> None:
    start_up, memory = f"{api} start-up to first launch", f"{api} memory after 1 launch"
    if rig.wants(start_up) or rig.wants(memory):
        rounds = max(round(rig.seconds / run_s), 4)
        runs = in_turns(launches(rig, api, 1), rig.with_bare, rounds)
        report_added(rig, start_up, "ms", runs, "start_ms", START_UP_MS)
        report_added(rig, memory, "MiB", runs, "resident_mib", MEMORY_MIB)
    count = max(round(LAUNCHES_PER_S[api] * rig.seconds), 1)
    if rig.wants(case := f"{api} memory after {count} launches"):
        runs = in_turns(launches(rig, api, count), rig.with_bare, 1)
        report_added(rig, case, "MiB", runs, "resident_mib", MEMORY_MIB)


def hooked_launch(rig: Rig) -> None:
    """With no scheduler both pointers are the driver's, so that column shows the noise."""
    if not rig.wants("cuLaunchKernel and wait"):
        return
    pairs = max(round(250 * rig.seconds), 10)
    runs = in_turns(functools.partial(native, rig, "bench-cuda-hook", pairs), rig.compared, 1)
    for case, name, target in (
        ("cuLaunchKernel, total", "launch_us", None),
        ("cuLaunchKernel, added", "launch_added_us", LAUNCH_US),
        ("cuLaunchKernel and wait, total", "round_trip_us", None),
        ("cuLaunchKernel and wait, added", "round_trip_added_us", None),
    ):
        rig.report.add(case, "us", runs, functools.partial(median, name), target)


def run(rig: Rig) -> None:
    without_device(rig)
    for api in LAUNCHES_PER_S:
        try:
            run_s = probe(rig, api)
        except Failure as cause:
            note(f"skipped the {api} rows: {cause}")
            continue
        with_device(rig, api, run_s)
        if api == "cuda":
            hooked_launch(rig)
