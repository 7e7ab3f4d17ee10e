"""Jobs on CUDA's driver API, done by native/cuda_jobs.c. The environment has the build's path."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass

from jobs import Job
from worker import spin

BULK_BYTES = 2 << 30
AHEAD_S = 0.001


@functools.cache
def load(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(os.path.join(os.environ["BENCH_BUILD"], path))


@functools.cache
def library() -> ctypes.CDLL:
    native = load("bench/libbench-cuda.so")
    native.bench_open()
    return native


@dataclass
class InRequest:
    """Begins a request, and works on the host for a while before the job is timed."""

    job: Job

    def __call__(self) -> float:
        return self.job()

    @contextlib.contextmanager
    def around(self) -> Iterator[None]:
        cede = load("lib/libcede.so.0")
        failed = cede.cede_request_begin()
        spin(AHEAD_S)
        yield
        if failed or cede.cede_request_end():
            raise RuntimeError("cede refused a request")


def calibrate() -> int:
    return int(library().bench_calibrate())


def wake() -> Job:
    return functools.partial(library().bench_wake)


def wake_in_request() -> Job:
    return InRequest(wake())


def echo() -> Job:
    return functools.partial(library().bench_echo)


def echo_in_request() -> Job:
    return InRequest(echo())


def kernels_5ms() -> Job:
    return functools.partial(library().bench_long_kernels)


def upload() -> Job:
    return functools.partial(library().bench_bulk, ctypes.c_size_t(BULK_BYTES), True)


def download() -> Job:
    return functools.partial(library().bench_bulk, ctypes.c_size_t(BULK_BYTES), False)
