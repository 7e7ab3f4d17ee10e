"""The measured program: `worker.py MODULE` runs the jobs of jobs/MODULE.py on command.

It reads one command a line and answers each with REPLY and a JSON object. The first answer comes
unasked, once the imports are done; the device is untouched until a job is loaded.

    load JOB            builds the job and warms it up; {"error": ...} if that fails
    serve JOB SECONDS   answers requests, with think time between them
    flood JOB           answers once it is under way, then repeats the job until...
    stop                ...this, which returns the time at which each step ended
    repeat JOB START PERIOD SECONDS     does the job once a period, timing it from each release
    call FUNCTION NUMBER...             returns the figures of a function that measures by itself

A JOB may have whole numbers as arguments, each after a colon.
"""

import contextlib
import gc
import importlib
import json
import math
import random
import select
import sys
import time
import traceback
from collections.abc import Callable

from jobs import Job

REPLY = "@bench "  # a launcher may print to the same stream
THINK_S = (0.004, 0.012)


def answer(**fields: object) -> None:
    print(REPLY + json.dumps(fields), flush=True)


def spin(seconds: float) -> None:
    """Waits on a hot core: waking a sleeping one would count as latency."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass


def warmed(job: Job, times: int) -> Job:
    for _ in range(times):
        job()
    return job


def serve(job: Job, seconds: float, think: Callable[[float], None]) -> dict[str, object]:
    pauses = random.Random(1)
    latencies_us, results = [], set()
    start = end = time.monotonic()
    while end < start + seconds:
        think(pauses.uniform(*THINK_S))
        with getattr(job, "around", contextlib.nullcontext)():
            arrival = time.monotonic()
            result = job()
            end = time.monotonic()
        latencies_us.append((end - arrival) * 1e6)
        results.add(repr(result))
    return {"times": [start, end], "latencies_us": latencies_us, "results": list(results)}


def repeat(
    job: Job, think: Callable[[float], None], start: float, period: float, seconds: float
) -> dict[str, object]:
    """A late job delays the next, which is still timed from its own release."""
    latencies_us = []
    for number in range(math.ceil(seconds / period)):
        release = start + number * period
        think(max(release - time.monotonic(), 0))
        job()
        latencies_us.append((time.monotonic() - release) * 1e6)
    return {"latencies_us": latencies_us}


def flood(job: Job) -> dict[str, object]:
    times, results = [time.monotonic()], set()
    answer()
    while len(times) < 2 or not select.select([sys.stdin], [], [], 0)[0]:
        results.add(repr(job()))
        times.append(time.monotonic())
    sys.stdin.readline()
    return {"times": times, "results": list(results)}


def main() -> None:
    module = importlib.import_module(f"jobs.{sys.argv[1]}")
    think = getattr(module, "think", spin)
    rest = getattr(module, "rest", lambda: None)
    jobs: dict[str, Job] = {}
    answer()
    for line in sys.stdin:
        match line.split():
            case ["load", name]:
                try:
                    function, *numbers = name.split(":")
                    jobs[name] = warmed(getattr(module, function)(*map(int, numbers)), 5)
                except Exception as error:
                    traceback.print_exc()
                    answer(error=repr(error))
                    continue
                rest()
                gc.freeze()  # or a full collection of the framework's objects lands in some row
                answer()
            case ["serve", name, seconds]:
                answer(**serve(warmed(jobs[name], 2), float(seconds), think))
            case ["flood", name]:
                steps = flood(warmed(jobs[name], 2))
                rest()
                answer(**steps)
            case ["repeat", name, *numbers]:
                answer(**repeat(warmed(jobs[name], 2), think, *map(float, numbers)))
            case ["call", function, *numbers]:
                answer(figures=getattr(module, function)(*map(float, numbers)))
            case _:
                sys.exit(f"worker: unknown command {line!r}")


if __name__ == "__main__":
    main()
