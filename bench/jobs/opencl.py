"""OpenCL jobs, enqueued by native/opencl.c. The environment has the kernel's size."""

import ctypes
import functools
import os
import time
import timeit

from jobs import Job, load
from jobs.paced import Launcher

ROUND_TRIPS = 100
BURST = 2000
LONG_KERNEL_MS = 35

think = time.sleep  # the device may be the CPU, where spinning would rob the batch program


@functools.cache
def library() -> ctypes.CDLL:
    native = load("bench/libbench-opencl.so")
    native.bench_open()
    return native


@functools.cache
def launcher() -> Launcher:
    return Launcher(library())


def rest() -> None:
    launcher().wait()


def kernels(duration_us: int, count: int, pace: int) -> Job:
    return launcher().job(duration_us, count, pace)


def chain(count: int, spins: int, finish_each: bool = False) -> Job:
    return functools.partial(library().bench_chain, count, spins, finish_each)


def calibrate() -> int:
    """The spins that make a kernel take 1 ms."""
    spins, count = 16, 4
    for _ in range(6):
        kernel_s = min(timeit.repeat(chain(count, spins), number=1, repeat=8)) / count
        spins = max(round(spins * 0.001 / kernel_s), 1)
    return spins


def milliseconds(count: int) -> Job:
    return chain(count, int(os.environ["BENCH_OPENCL_SPINS"]))


def request() -> Job:
    return milliseconds(10)


def flood() -> Job:
    return milliseconds(64)


def long_kernels() -> Job:
    return chain(8, LONG_KERNEL_MS * int(os.environ["BENCH_OPENCL_SPINS"]))


def round_trips() -> Job:
    return chain(ROUND_TRIPS, 0, finish_each=True)


def burst() -> Job:
    return chain(BURST, 0)


def wake() -> Job:
    return chain(1, 0)


def kernels_5ms() -> Job:
    return chain(8, 5 * int(os.environ["BENCH_OPENCL_SPINS"]))
