"""Ordinary programs that know of no scheduler, one module a framework.

A job is a function that sets up seeded data and returns a Job, which does one unit of work, waits
for it and returns a number that depends on all of it. Importing a module leaves the device alone.
A module may also define think(seconds), to wait between requests, and rest(), called on going idle.
An urgent Job may have an attribute around(), an untimed context for each request.
"""

import ctypes
import functools
import os
from collections.abc import Callable

Job = Callable[[], float]
Figures = dict[str, list[float]]  # from a function that does its own measuring


@functools.cache
def load(path: str) -> ctypes.CDLL:
    """A library of the build, whose directory is in the environment."""
    return ctypes.CDLL(os.path.join(os.environ["BENCH_BUILD"], path))
