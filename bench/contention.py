"""Times urgent jobs beside batch jobs, on any device that worker.py has jobs for.

Every figure is relative to the same job alone with no scheduler, its *base*:

    added     a percentile of the urgent job's latency, less that of its base
    harvest   the batch job's steps a second, over what its base would do in the time that the
              same number of base requests leave free
"""

import bisect
import functools
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from outcome import Failure, at_once, attempt, in_turns, need
from remote import Reply, Worker
from report import Target
from rig import Rig, Seat
from schedulers import BARE, Scheduler

T = TypeVar("T")
ROUNDS = 4  # the time of an alone row is split into this many alternating runs
LEAD_S = 0.2  # batch programs fill their queues before the first request


@dataclass(frozen=True)
class Suite:
    """Each urgent job beside `copies` programs of each batch job. Targets are keyed by job."""

    module: str
    urgent: Sequence[str]
    batch: Sequence[str]
    copies: int = 1
    added_p99_us: Mapping[str, float] = field(default_factory=dict)
    p50_ratio: Mapping[str, float] = field(default_factory=dict)
    slowdown_percent: Mapping[str, float] = field(default_factory=dict)
    harvest: float | None = None
    added_p50_us: Mapping[str, float] = field(default_factory=dict)
    pairs_only: bool = False
    step_bytes: int = 0  # what a batch job copies, for a row on its bandwidth
    light_module: str = ""  # whose `wake` makes an urgent program that is quick to start

    @property
    def has_single_rows(self) -> bool:
        return self.copies == 1 and not self.pairs_only


@dataclass
class Sample:
    latencies_us: list[float] = field(default_factory=list)
    steps_per_s: float = 0
    results: set[str] = field(default_factory=set)
    harvest: float = 0
    wrong_results: int = 0

    def percentile(self, percent: int) -> float:
        return percentile(self.latencies_us, percent)

    def cost_us(self) -> float:
        return self.percentile(50) if self.latencies_us else 1e6 / self.steps_per_s


Samples = dict[Scheduler, Sample | Failure]


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[(len(values) - 1) * percent // 100]


def at_most(limit: float | None) -> Target | None:
    return None if limit is None else Target(limit)


def steps_done(times: Sequence[float], moment: float) -> float:
    """Counts the step under way in proportion."""
    step = bisect.bisect_right(times, moment) - 1
    if not 0 <= step < len(times) - 1:
        return max(step, 0)
    return step + (moment - times[step]) / (times[step + 1] - times[step])


def steps_per_s(floods: Sequence[Reply], start: float, end: float) -> float:
    """The programs' total, from the first step that ends inside the span to the last."""
    inside = [moment for flood in floods for moment in flood.times if start <= moment <= end]
    if len(inside) < 2:
        return 0
    first, last = min(inside), max(inside)
    steps = sum(steps_done(flood.times, last) - steps_done(flood.times, first) for flood in floods)
    return steps / (last - first)


def while_flooding(jobs: Mapping[Worker, str], action: Callable[[], T]) -> tuple[T, list[Reply]]:
    workers = list(jobs)
    starts = at_once(lambda worker: worker.flood(jobs[worker]), workers)
    try:
        for start in starts.values():
            need(start)
        value = action()
    finally:
        stops = at_once(Worker.stop, [worker for worker in workers if starts[worker] is None])
    return value, [need(stop) for stop in stops.values()]


def flood_alone(worker: Worker, job: str, seconds: float) -> Reply:
    return while_flooding({worker: job}, lambda: time.sleep(seconds))[1][0]


def own_rate(flood: Reply, skipped: int = 0) -> float:
    """Steps a second, after the first few."""
    return steps_per_s([flood], flood.times[skipped], flood.times[-1])


def solo_seat(scheduler: Scheduler, module: str, urgent: bool) -> Seat:
    return Seat(scheduler, module, urgent, solo=scheduler is not BARE)


def measure_alone(
    rig: Rig, schedulers: Sequence[Scheduler], module: str, job: str, urgent: bool, rounds: int
) -> Samples:
    seconds = rig.seconds / rounds

    def run(scheduler: Scheduler) -> Reply:
        worker = rig.worker(solo_seat(scheduler, module, urgent))
        if urgent:
            return worker.serve(job, seconds)
        return flood_alone(worker, job, seconds)

    def pool(outcome: list[Reply] | Failure) -> Sample:
        runs = need(outcome)
        return Sample(
            [latency for run in runs for latency in run.latencies_us],
            statistics.median(map(own_rate, runs)),
            {result for run in runs for result in run.results},
        )

    return {key: attempt(pool, runs) for key, runs in in_turns(run, schedulers, rounds).items()}


class Contention:
    """Runs suites on one rig. Workers and bases carry over from one suite to the next."""

    def __init__(self, rig: Rig):
        self.rig = rig
        self.bases: dict[tuple[str, str], Sample | Failure] = {}

    def start(self, suites: Sequence[Suite]) -> None:
        """Lets the workers import side by side, ahead of their rows."""
        for suite in suites:
            for seat in self._needs(suite):
                self.rig.worker(seat)

    def run(self, suites: Sequence[Suite]) -> None:
        def load(worker: Worker) -> None:
            for job in needs[worker]:
                attempt(worker.load, job)  # a failure comes back in the rows that need the job

        needs = {
            self.rig.worker(seat): jobs
            for suite in suites
            for seat, jobs in self._needs(suite).items()
        }
        at_once(load, list(needs))
        self.rig.settle()
        for suite in suites:
            for job in self._alone_rows(suite):
                self._report_alone(suite, job)
            for job in self._idle_rows(suite):
                self._report_beside_idle(suite, job)
            for job in self._visited_rows(suite):
                self._report_visited(suite, job)
            for urgent, batch in self._pairs(suite):
                self._report_pair(suite, urgent, batch)

    def _alone_rows(self, suite: Suite) -> list[str]:
        jobs = [*suite.urgent, *suite.batch]
        return [job for job in jobs if suite.has_single_rows and self.rig.wants(f"{job} alone")]

    def _idle_rows(self, suite: Suite) -> list[str]:
        jobs = suite.urgent
        return [job for job in jobs if suite.has_single_rows and self.rig.wants(f"{job}+idle")]

    def _visited_rows(self, suite: Suite) -> list[str]:
        jobs = suite.slowdown_percent if suite.light_module and suite.has_single_rows else {}
        return [job for job in jobs if self.rig.wants(f"idle+{job}")]

    def _pairs(self, suite: Suite) -> list[tuple[str, str]]:
        pairs = [(urgent, batch) for batch in suite.batch for urgent in suite.urgent]
        return [pair for pair in pairs if self.rig.wants("+".join(pair))]

    def _needs(self, suite: Suite) -> dict[Seat, list[str]]:
        """The jobs that each worker must load for the rows that are wanted."""
        needs: defaultdict[Seat, list[str]] = defaultdict(list)
        for job in self._alone_rows(suite):
            for scheduler in self.rig.with_bare:
                needs[solo_seat(scheduler, suite.module, job in suite.urgent)].append(job)
        for job in self._visited_rows(suite):
            for scheduler in self.rig.compared:
                needs[solo_seat(scheduler, suite.module, False)].append(job)
        idle = [(job, suite.batch[0]) for job in self._idle_rows(suite)]
        for urgent, batch in idle + self._pairs(suite):
            for scheduler in self.rig.with_bare:
                needs[Seat(scheduler, suite.module, True)].append(urgent)
                for number in range(suite.copies if scheduler in self.rig.compared else 1):
                    needs[Seat(scheduler, suite.module, False, number)].append(batch)
        return needs

    def _alone(self, suite: Suite, job: str, schedulers: Sequence[Scheduler]) -> Samples:
        urgent = job in suite.urgent
        samples = measure_alone(self.rig, schedulers, suite.module, job, urgent, ROUNDS)
        self.bases[suite.module, job] = samples[BARE]
        return samples

    def _base(self, suite: Suite, job: str) -> Sample:
        if (suite.module, job) not in self.bases:
            self._alone(suite, job, [BARE])
        return need(self.bases[suite.module, job])

    def _wrong(self, suite: Suite, job: str, results: Iterable[str]) -> int:
        """A batch job whose base has several results, as training does, cannot be checked."""
        expected = self._base(suite, job).results
        return len(set(results) - expected) if job in suite.urgent or len(expected) == 1 else 0

    def _serve(self, suite: Suite, job: str, scheduler: Scheduler) -> Reply:
        return self.rig.worker(Seat(scheduler, suite.module, True)).serve(job, self.rig.seconds)

    def _pair(self, suite: Suite, urgent: str, batch: str, scheduler: Scheduler) -> Sample:
        def serve() -> Reply:
            time.sleep(LEAD_S)
            return self._serve(suite, urgent, scheduler)

        request_s = self._base(suite, urgent).percentile(50) / 1e6
        full_rate = self._base(suite, batch).steps_per_s
        seats = [Seat(scheduler, suite.module, False, number) for number in range(suite.copies)]
        served, floods = while_flooding({self.rig.worker(seat): batch for seat in seats}, serve)
        start, end = served.times
        free = 1 - len(served.latencies_us) * request_s / (end - start)
        rate = steps_per_s(floods, start, end)
        return Sample(
            served.latencies_us,
            rate,
            harvest=rate / (full_rate * free),
            wrong_results=self._wrong(suite, urgent, served.results)
            + sum(self._wrong(suite, batch, flood.results) for flood in floods),
        )

    def _report_alone(self, suite: Suite, job: str) -> None:
        def slowdown(sample: Sample) -> float:
            return (sample.cost_us() / self._base(suite, job).cost_us() - 1) * 100

        samples = self._alone(suite, job, self.rig.with_bare)
        what = "p50" if job in suite.urgent else "step"
        target = at_most(suite.slowdown_percent.get(job))
        self.rig.report.add(f"{job} alone, {what}", "us", samples, Sample.cost_us)
        self.rig.report.add(f"{job} alone, slowdown", "%", samples, slowdown, target)
        self._report_wrong(f"{job} alone", samples, lambda s: self._wrong(suite, job, s.results))

    def _report_beside_idle(self, suite: Suite, job: str) -> None:
        def measure(scheduler: Scheduler) -> Sample:
            if scheduler is BARE:
                return self._base(suite, job)
            self.rig.worker(Seat(scheduler, suite.module, False)).load(suite.batch[0])
            return Sample(self._serve(suite, job, scheduler).latencies_us)

        samples = {scheduler: attempt(measure, scheduler) for scheduler in self.rig.compared}
        self.rig.report.add(f"{job}+idle, p50", "us", samples, Sample.cost_us)

    def _slowdown_by_visitor(self, suite: Suite, job: str, scheduler: Scheduler) -> float:
        """One process does the job while an idle urgent program comes and goes."""

        def rate(visited: bool) -> float:
            if visited:
                self.rig.worker(visitor).load("wake")
            elif visitor in self.rig.workers:
                self.rig.workers.pop(visitor).leave()
            return own_rate(flood_alone(self.rig.worker(host), job, self.rig.seconds / ROUNDS))

        host = solo_seat(scheduler, suite.module, False)
        visitor = Seat(scheduler, suite.light_module, True, place=host.board)
        rates = in_turns(rate, [False, True], 2 * math.ceil(2 * self.rig.seconds))
        self.rig.close(lambda seat: seat == visitor)
        pairs = zip(need(rates[False]), need(rates[True]), strict=True)
        return statistics.median(alone / beside - 1 for alone, beside in pairs) * 100

    def _report_visited(self, suite: Suite, job: str) -> None:
        measure = functools.partial(self._slowdown_by_visitor, suite, job)
        samples = {scheduler: attempt(measure, scheduler) for scheduler in self.rig.compared}
        target = Target(suite.slowdown_percent[job])
        self.rig.report.add(f"idle+{job}, slowdown", "%", samples, float, target)

    def _report_pair(self, suite: Suite, urgent: str, batch: str) -> None:
        def added(percent: int, sample: Sample) -> float:
            return sample.percentile(percent) - self._base(suite, urgent).percentile(percent)

        def ratio(sample: Sample) -> float:
            return sample.percentile(50) / self._base(suite, urgent).percentile(50)

        measure = functools.partial(self._pair, suite, urgent, batch)
        samples = {scheduler: attempt(measure, scheduler) for scheduler in self.rig.compared}
        name, add = f"{urgent}+{batch}", self.rig.report.add
        if urgent in suite.p50_ratio:
            add(f"{name}, p50 over alone", "x", samples, ratio, Target(suite.p50_ratio[urgent]))
        target = at_most(suite.added_p50_us.get(urgent))
        add(f"{name}, added p50", "us", samples, functools.partial(added, 50), target)
        target = at_most(suite.added_p99_us.get(urgent))
        add(f"{name}, added p99", "us", samples, functools.partial(added, 99), target)
        target = Target(suite.harvest, at_least=True) if suite.harvest else None
        add(f"{name}, harvest", "x", samples, lambda sample: sample.harvest, target)
        if gigabytes := suite.step_bytes / 1e9:
            add(f"{name}, bandwidth", "GB/s", samples, lambda each: each.steps_per_s * gigabytes)
        self._report_wrong(name, samples, lambda sample: sample.wrong_results)

    def _report_wrong(self, name: str, samples: Samples, count: Callable[[Sample], int]) -> None:
        """A row only where a result differs."""
        counts = [attempt(lambda outcome: count(need(outcome)), each) for each in samples.values()]
        if any(isinstance(number, int) and number for number in counts):
            self.rig.report.add(f"{name}, results that differ", "count", samples, count, Target(0))
            self.rig.report.fail(f"{name}: RESULTS DIFFER from those alone with no scheduler")
