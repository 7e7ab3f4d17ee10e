"""Jobs on a host queue, done by native/host_jobs.c. Their kernels sleep, and so need no core."""

import ctypes
import functools
import time

from jobs import Figures, Job, load
from jobs.paced import Launcher


@functools.cache
def launcher() -> Launcher:
    native = load("bench/libbench-host.so")
    native.bench_submit_us.restype = ctypes.c_double
    native.bench_open()
    return Launcher(native)


def rest() -> None:
    launcher().wait()


def kernels(duration_us: int, count: int, pace: int) -> Job:
    return launcher().job(duration_us, count, pace)


def time_launches(pause_s: float, count: float) -> Figures:
    """What a launch costs its caller after a pause."""
    native, costs_us = launcher().native, []
    native.bench_submit_us()
    for _ in range(int(count)):
        time.sleep(pause_s)
        costs_us.append(native.bench_submit_us())
    return {"us": costs_us}
