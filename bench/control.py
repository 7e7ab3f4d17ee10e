"""How soon `cede pause`, `resume` and `set` take effect, from the moment that the command starts.

The effect is seen in the program's own steps, and in nothing that cede says.
"""

import bisect
import functools
import itertools
import statistics
import time
from collections.abc import Hashable, Sequence

from contention import LEAD_S, while_flooding
from jobs import paced
from jobs.paced import Pace
from outcome import Failure, attempt
from report import Target
from rig import Rig, Seat

JOB = paced.name(250, 2, Pace.FLOOD)
RIVAL_JOB = paced.name(500, 20, Pace.FLOOD)  # deep enough to outlast a delay on the host
STAY_S = 0.1  # after each command
EFFECT_MS = Target(10)
SCENARIOS = ["pause", "set"]

Delays = tuple[list[float], list[float]]  # the milliseconds that each stop took, and each start


def delays(steps: Sequence[float], commands: Sequence[float]) -> Delays:
    """Commands that stop a program alternate with those that let it go."""
    stops, starts = [], []
    for stop, go in zip(commands[::2], commands[1::2], strict=True):
        after = min(bisect.bisect(steps, go), len(steps) - 1)
        stops.append(max(steps[after - 1] - stop, 0) * 1e3)
        starts.append(abs(steps[after] - go) * 1e3)
    return stops, starts


def seats(rig: Rig, module: str, board: Hashable) -> list[Seat]:
    """A program to stop, and a rival for it."""
    return [Seat(rig.compared[0], module, False, n).on(board, "--priority=normal") for n in (0, 1)]


def measure(rig: Rig, pair: Sequence[Seat], scenario: str) -> Delays:
    def give_orders() -> list[float]:
        time.sleep(LEAD_S)
        moments = []
        for words in orders * max(round(5 * rig.seconds), 1):
            moments.append(time.monotonic())
            rig.cede(pair[0].board, *words)
            time.sleep(STAY_S)
        return moments

    workers = [rig.worker(seat) for seat in (pair if scenario == "set" else pair[:1])]
    pid = str(workers[0].process.pid)
    orders = [["pause", pid], ["resume", pid]]
    if scenario == "set":
        orders = [["set", pid, f"--priority={priority}"] for priority in ("low", "normal")]
    commands, floods = while_flooding(
        dict(zip(workers, [JOB, RIVAL_JOB], strict=False)), give_orders
    )
    return delays(floods[0].times, commands)


def report(rig: Rig, module: str, board: Hashable) -> None:
    def figure(which: int, worst: bool, measured: Delays) -> float:
        return max(measured[which]) if worst else statistics.median(measured[which])

    effects = {"pause": ["stops", "resumes"], "set": ["gives way", "runs again"]}
    for scenario in SCENARIOS:
        if not rig.wants(name := f"{module} {scenario}"):
            continue
        outcome: Delays | Failure
        outcome = attempt(functools.partial(measure, rig, seats(rig, module, board)), scenario)
        for (which, effect), worst in itertools.product(
            enumerate(effects[scenario]), (False, True)
        ):
            case = f"{name}, {effect}, {'worst' if worst else 'p50'}"
            each = functools.partial(figure, which, worst)
            rig.report.add(
                case, "ms", {rig.compared[0]: outcome}, each, EFFECT_MS if worst else None
            )
