"""A scheduler, to the benchmarks, is the words that go before a program's command."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Scheduler:
    name: str
    urgent: tuple[str, ...] = ()
    batch: tuple[str, ...] = ()
    takes_terms: bool = False  # its words are a `cede run`, in which a later flag wins

    def prefix(self, urgent: bool, terms: Sequence[str] = ()) -> tuple[str, ...]:
        words = self.urgent if urgent else self.batch
        if not terms:
            return words
        return (*(words[:-1] if words[-1:] == ("--",) else words), *terms, "--")


BARE = Scheduler("driver")
