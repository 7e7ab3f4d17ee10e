"""What the groups of one run share: its settings, its boards and its workers."""

import os
import re
import subprocess
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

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

    def __str__(self) -> str:
        role = "urgent" if self.urgent else f"batch-{self.number + 1}"
        return f"{self.scheduler.name}'s {self.module} worker {role}{'-solo' * self.solo}"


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
    boards: dict[object, Path] = field(default_factory=dict)

    @property
    def with_bare(self) -> list[Scheduler]:
        return list(dict.fromkeys([BARE, *self.compared]))

    def wants(self, scenario: str) -> bool:
        return bool(self.only.search(scenario))

    def worker(self, seat: Seat) -> Worker:
        if seat not in self.workers:
            prefix = seat.scheduler.urgent if seat.urgent else seat.scheduler.batch
            env = self._env_on_board(seat if seat.solo else (seat.scheduler, seat.module))
            self.workers[seat] = Worker(str(seat), prefix, seat.module, env)
        return self.workers[seat]

    def settle(self) -> None:
        """Returns once no worker's imports can disturb a measurement."""
        at_once(Worker.wait_for_imports, list(self.workers.values()))

    def run(self, scheduler: Scheduler, command: Sequence[str | Path]) -> str:
        """Runs a program to its end, alone on a board, and returns its last line."""
        name = f"{Path(command[0]).name} under {scheduler.name}"
        try:
            ended = subprocess.run(
                [*scheduler.batch, *command],
                env=self._env_on_board(scheduler),
                stdin=subprocess.DEVNULL,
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
        return last_line(ended.stdout)

    def close(self, keep_modules: Container[str] = ()) -> None:
        """Ends workers, which gives their device memory back."""
        seats = [seat for seat in self.workers if seat.module not in keep_modules]
        for seat in seats:
            self.workers[seat].kill()
        for seat in seats:
            self.workers.pop(seat).wait()

    def _env_on_board(self, key: object) -> dict[str, str]:
        board = self.boards.setdefault(key, self.scratch / str(len(self.boards)))
        board.mkdir(mode=0o700, exist_ok=True)
        return self.env | {"CEDE_DIR": str(board)}


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
