"""A scheduler, to the benchmarks, is the words that go before a program's command."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Scheduler:
    name: str
    urgent: tuple[str, ...] = ()
    batch: tuple[str, ...] = ()


BARE = Scheduler("driver")
