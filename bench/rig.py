"""What the groups of one run share: its settings, its boards and its workers."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from outcome import Failure, at_once
from remote import Worker
from report import Report
from schedulers import BARE, Scheduler

PROGRAM_TIMEOUT_S = 60


@dataclass(frozen=True)
class Seat:
    """A worker's place. Even an idle program changes how cede treats the others on its board, so
    each module has a board, and a solo worker has one to itself."""

    scheduler: Scheduler
    module: str
    urgent: bool
    number: int = 0
    solo: bool = False
    terms: str = ""  # further flags of `cede run`
    place: Hashable = None  # names a board other than the module's

    def on(self, place: Hashable, terms: str) -> "Seat":
        """Another scheduler's workers know no terms, and so serve every scenario."""
        return replace(self, place=place, terms=terms) if self.scheduler.takes_terms else self

    @property
    def board(self) -> Hashable:
        return self if self.solo else self.place or (self.scheduler, self.module)

    def __str__(self) -> str:
        role = "urgent" if self.urgent else f"batch-{self.number + 1}"
        role = self.terms or f"{role}{'-solo' * self.solo}"
        return f"{self.scheduler.name}'s {self.module} worker {role}"


@dataclass
class Rig:
    build: Path
    scratch: Path
    compared: list[Scheduler]  # cede, then the peer if there is one
    seconds: float
    only: re.Pattern[str]
    report: Report
    env: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    workers: dict[Seat, Worker] = field(default_factory=dict)
    boards: dict[Hashable, Path] = field(default_factory=dict)

    @property
    def with_bare(self) -> list[Scheduler]:
        return list(dict.fromkeys([BARE, *self.compared]))

    def wants(self, scenario: str) -> bool:
        return bool(self.only.search(scenario))

    def worker(self, seat: Seat) -> Worker:
        if seat not in self.workers:
            prefix = seat.scheduler.prefix(seat.urgent, seat.terms.split())
            self.workers[seat] = Worker(str(seat), prefix, seat.module, self.env_on(seat.board))
        return self.workers[seat]

    def settle(self) -> None:
        """Returns once no worker's imports can disturb a measurement."""
        at_once(Worker.wait_for_imports, list(self.workers.values()))

    def run(self, scheduler: Scheduler, command: Sequence[str | Path]) -> str:
        """Runs a program to its end, alone on a board, and returns its last line."""
        name = f"{Path(command[0]).name} under {scheduler.name}"
        return last_line(self.output(name, [*scheduler.batch, *command], scheduler))

    def cede(self, board: Hashable, *words: str) -> str:
        return self.output(f"cede {words[0]}", [self.build / "bin/cede", *words], board)

    def ps(self, board: Hashable) -> list[dict[str, Any]]:
        return list(json.loads(self.cede(board, "ps", "--json")))

    def output(
        self, name: str, command: Sequence[str | Path], board: Hashable, text: str = ""
    ) -> str:
        """Runs a command with that text as its input, and returns what it printed."""
        try:
            ended = subprocess.run(
                command,
                env=self.env_on(board),
                input=text,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=PROGRAM_TIMEOUT_S + 10 * self.seconds,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Failure(f"{name}: {error}") from error
        if ended.returncode:
            cause = last_line(ended.stderr) or f"status {ended.returncode}"
            raise Failure(f"{name}: {cause}")
        return ended.stdout

    def close(self, ends: Callable[[Seat], bool] = lambda seat: True) -> None:
        """Ends workers, which gives their device memory back."""
        seats = list(filter(ends, self.workers))
        for seat in seats:
            self.workers[seat].kill()
        for seat in seats:
            self.workers.pop(seat).wait()

    def env_on(self, board: Hashable) -> dict[str, str]:
        path = self.boards.setdefault(board, self.scratch / str(len(self.boards)))
        path.mkdir(mode=0o700, exist_ok=True)
        return self.env | {"CEDE_DIR": str(path), "BENCH_BUILD": str(self.build)}


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
