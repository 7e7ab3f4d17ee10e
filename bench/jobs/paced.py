"""Kernels of a chosen length, launched in one of three manners, on any API's native library."""

import collections
import ctypes
import enum

from jobs import Job

STEPS_AHEAD = 3


class Pace(enum.IntEnum):
    FLOOD = 0  # a step ends when an earlier one's kernels do, so the queue never runs dry
    WAIT = 1  # for each kernel
    CHAIN = 2  # for the step's last kernel


def name(duration_us: int, count: int, pace: Pace) -> str:
    """The job, as worker.py is told it."""
    return f"kernels:{duration_us}:{count}:{pace.value}"


class Launcher:
    """Drives the functions of native/paced.h."""

    def __init__(self, native: ctypes.CDLL):
        native.bench_mark.restype = ctypes.c_size_t
        native.bench_reach.argtypes = [ctypes.c_size_t]
        self.native = native
        self.marks: collections.deque[int] = collections.deque()

    def job(self, duration_us: int, count: int, pace: int) -> Job:
        def step() -> float:
            self.native.bench_kernels(duration_us, count, pace == Pace.WAIT)
            if pace == Pace.FLOOD:
                self.marks.append(self.native.bench_mark())
                self.wait(STEPS_AHEAD)
            elif pace == Pace.CHAIN:
                self.native.bench_finish()
            return 0

        return step

    def wait(self, steps_left: int = 0) -> None:
        while len(self.marks) > steps_left:
            self.native.bench_reach(self.marks.popleft())
