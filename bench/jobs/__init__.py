"""Ordinary programs that know of no scheduler, one module a framework.

A job is a function that sets up seeded data and returns a Job, which does one unit of work, waits
for it and returns a number that depends on all of it. Importing a module leaves the device alone.
A module may also define think(seconds), to wait between requests, and rest(), called on going idle.
An urgent Job may have an attribute around(), an untimed context for each request.
"""

from collections.abc import Callable

Job = Callable[[], float]
