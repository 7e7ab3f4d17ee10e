"""Jobs on CUDA's driver API, done by native/cuda_jobs.c."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from jobs import Job, load
from jobs.paced import Launcher
from worker import spin

BULK_BYTES = 2 << 30
AHEAD_S = 0.001


@functools.cache
def library() -> ctypes.CDLL:
    native = load("bench/libbench-cuda.so")
    native.bench_open()
    return native


@functools.cache
def launcher() -> Launcher:
    return Launcher(library())


def rest() -> None:
    launcher().wait()


def kernels(duration_us: int, count: int, pace: int) -> Job:
    return launcher().job(duration_us, count, pace)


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
