"""The opencl group's set-up, and its rows on what an enqueue costs a program that is alone."""

import sys
from pathlib import Path

from contention import Sample, Samples, measure_alone
from jobs.opencl import BURST, ROUND_TRIPS
from outcome import need
from report import Target
from rig import Rig
from schedulers import BARE

ROUNDS = 12


def calibrated(rig: Rig, module: str) -> str:
    """What a job module's calibrate() returns, in a process of its own."""
    search = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})"
    script = f"{search}; from jobs.{module} import calibrate; print(calibrate())"
    return rig.run(BARE, [sys.executable, "-c", script])


def calibrate(rig: Rig) -> None:
    """Sizes the 1 ms kernel once, so that all workers do the same work."""
    if "BENCH_OPENCL_SPINS" not in rig.env:
        rig.env["BENCH_OPENCL_SPINS"] = calibrated(rig, "opencl")


def run(rig: Rig) -> None:
    def alone(job: str) -> Samples:
        return measure_alone(rig, rig.with_bare, "opencl", job, urgent=False, rounds=ROUNDS)

    def ratio(sample: Sample) -> float:
        return sample.cost_us() / need(samples[BARE]).cost_us()

    add = rig.report.add
    if rig.wants(name := "enqueue and finish"):
        samples = alone("round_trips")
        add(f"{name}, each", "us", samples, lambda sample: sample.cost_us() / ROUND_TRIPS)
        add(f"{name}, over bare", "x", samples, ratio, Target(1.1))
    if rig.wants(name := "tiny kernels"):
        samples = alone("burst")
        add(f"{name}, throughput", "1/s", samples, lambda sample: sample.steps_per_s * BURST)
