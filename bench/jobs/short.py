"""Streams of short OpenCL kernels, for the trace group."""

import os

from jobs import Job, opencl

KERNELS = 500

think, rest = opencl.think, opencl.rest


def stream(kernel_us: int) -> Job:
    spins = int(os.environ["BENCH_OPENCL_SPINS"]) * kernel_us / 1000
    return opencl.chain(KERNELS, max(round(spins), 1))


def empty() -> Job:
    return opencl.chain(KERNELS, 0)


def of_10us() -> Job:
    return stream(10)


def of_50us() -> Job:
    return stream(50)
