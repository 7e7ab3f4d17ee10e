"""The deadlines group: periodic tasks, each a program whose work is due when its period ends."""

import functools
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import devices
from jobs import paced
from jobs.paced import Pace
from outcome import Failure, at_once, attempt, need
from report import Target
from rig import Rig, Seat
from schedulers import BARE, Scheduler

POLICIES = ["deadline", "laxity"]
LOADS = {20: 0.40, 50: 0.25, 120: 0.15}  # by period, in milliseconds
KERNEL_US = 500
MISSED_PERCENT = Target(1)
START_S = 0.5  # for every task to warm up before the first release

Responses = dict[int, list[float]]  # by period, the milliseconds from each release to its end


@dataclass(frozen=True)
class Task:
    period_ms: int
    job: str
    load: float  # as measured alone


def size_tasks(rig: Rig, api: str) -> list[Task]:
    """Gives each task as many kernels as make its load, on this device with no scheduler."""

    def alone_ms(kernels: int) -> float:
        job = paced.name(KERNEL_US, kernels, Pace.CHAIN)
        served = rig.worker(Seat(BARE, api, True)).serve(job, rig.seconds / 4)
        return statistics.median(served.latencies_us) / 1000

    tasks = []
    for period_ms, load in LOADS.items():
        guess = round(period_ms * load * 1000 / KERNEL_US)
        kernels = max(round(guess * period_ms * load / alone_ms(guess)), 1)
        job = paced.name(KERNEL_US, kernels, Pace.CHAIN)
        tasks.append(Task(period_ms, job, alone_ms(kernels) / period_ms))
    return tasks


def release(rig: Rig, api: str, tasks: Sequence[Task], policy: str, side: Scheduler) -> Responses:
    """All tasks start at one moment, which is the hardest phase."""
    seats = {
        task: Seat(side, api, number == 0, number).on(
            "deadlines", f"--priority=normal --deadline={task.period_ms}ms"
        )
        for number, task in enumerate(tasks)
    }
    if side.takes_terms:
        rig.cede(seats[tasks[0]].board, "policy", policy)
    workers = {task: rig.worker(seat) for task, seat in seats.items()}
    for outcome in at_once(lambda task: workers[task].load(task.job), tasks).values():
        need(outcome)
    start, seconds = time.monotonic() + START_S, 3 * rig.seconds
    replies = at_once(lambda t: workers[t].repeat(t.job, start, t.period_ms / 1e3, seconds), tasks)
    return {t.period_ms: [us / 1e3 for us in need(replies[t]).latencies_us] for t in tasks}


def missed_percent(responses: Responses) -> float:
    late = [ms > period_ms for period_ms, times in responses.items() for ms in times]
    return 100 * statistics.mean(late)


def worst_response(responses: Responses) -> float:
    return max(max(times) / period_ms for period_ms, times in responses.items())


def run(rig: Rig) -> None:
    cede, add = rig.compared[0], rig.report.add
    for api in devices.each(rig, POLICIES):
        try:
            tasks = size_tasks(rig, api)
        except Failure as cause:
            rig.report.fail(str(cause))
            continue
        add(f"{api} tasks, load", "%", {cede: tasks}, lambda each: 100 * sum(t.load for t in each))
        samples: dict[Scheduler, Responses | Failure] = {}
        for policy in POLICIES:
            if not rig.wants(name := f"{api} {policy}"):
                continue
            measure = functools.partial(release, rig, api, tasks, policy)
            samples[cede] = attempt(measure, cede)
            if BARE in rig.compared and BARE not in samples:
                samples[BARE] = attempt(measure, BARE)
            add(f"{name}, missed", "%", samples, missed_percent, MISSED_PERCENT)
            add(f"{name}, worst response over period", "x", samples, worst_response)
