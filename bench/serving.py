"""The serving group: examples/serving's language-model server beside its training job.

*Load* is the part of the time in which the server, alone with no scheduler, has a request. Each
side gets the same arrivals, and is compared with that run.
"""

import bisect
import functools
import importlib.util
import time
from collections.abc import Sequence
from dataclasses import dataclass

import mps
import overhead
from contention import LEAD_S, flood_alone, own_rate, percentile, while_flooding
from jobs import Figures
from outcome import Failure, at_once, attempt, need
from remote import Worker
from report import Target, note
from rig import Rig, Seat
from schedulers import BARE, Scheduler

LOADS = [30, 70, 95]
CAPS = {"server": "--memory=16G", "training": "--memory=24G"}
LATENCIES = {"first_s": "first token", "between_s": "between tokens"}
P99_RATIO = Target(1.1)
TIME_LEFT = Target(0.85, at_least=True)


@dataclass
class Base:
    rate: float
    served: Figures
    step_s: float  # of training alone

    @property
    def busy_s(self) -> float:
        return self.served["busy_s"][0]

    def load_percent(self) -> float:
        start, end = self.served["span"]
        return 100 * self.busy_s / (end - start)


@dataclass
class Run:
    base: Base
    served: Figures
    steps: Sequence[float]  # when each of training's ended

    def p99_ms(self, key: str) -> float:
        return percentile(self.served[key], 99) * 1e3

    def p99_ratio(self, key: str) -> float:
        return percentile(self.served[key], 99) / percentile(self.base.served[key], 99)

    def time_left_used(self) -> float:
        """The steps that straddle the ends ran at full speed outside them, which is subtracted."""
        start, end = self.served["span"]
        first = max(bisect.bisect(self.steps, start) - 1, 0)
        last = min(bisect.bisect(self.steps, end), len(self.steps) - 1)
        outside_s = (start - self.steps[first]) + (self.steps[last] - end)
        return ((last - first) * self.base.step_s - outside_s) / (end - start - self.base.busy_s)

    def wrong(self) -> int:
        """Later tokens depend, by rounding, on the size of the batch."""
        pairs = zip(self.served["first_tokens"], self.base.served["first_tokens"], strict=True)
        return sum(got != expected for got, expected in pairs)


def prepare(rig: Rig, named: bool) -> None:
    if not importlib.util.find_spec("torch"):
        raise Failure("this Python lacks torch")
    if rig.env["BENCH_SERVING_DEVICE"] == "cuda":
        overhead.probe(rig, "cuda")


class Serving:
    def __init__(self, rig: Rig):
        self.rig = rig
        self.seconds = 4 * rig.seconds
        self.loads = [load for load in LOADS if rig.wants(f"load {load}%")]
        self.bases: dict[int, Base | Failure] = {}

    def run(self) -> None:
        if not self.loads:
            return
        self._start(self.rig.with_bare)
        for load in self.loads:
            self.bases[load] = attempt(self._alone, load)
            self._report_base(load)
            measure = functools.partial(self._beside, load)
            self._report(load, {side: attempt(measure, side) for side in self.rig.compared})
        self.rig.close(lambda seat: seat.module == "serving")
        if self.rig.report.peer and self.rig.env["BENCH_SERVING_DEVICE"] == "cuda":
            if not mps.is_installed():
                note(f"skipped MPS: there is no {mps.CONTROL}")
            elif failure := attempt(Serving._run_mps, self):
                self.rig.report.fail(str(failure))

    def _run_mps(self) -> None:
        with mps.daemon(self.rig) as daemon:
            peer = daemon.scheduler()
            self._start([peer])
            daemon.check_in_use()
            self.rig.report.begin("serving under MPS", peer)
            for load in self.loads:
                self._report(load, {peer: attempt(functools.partial(self._beside, load), peer)})

    def _worker(self, side: Scheduler, job: str) -> Worker:
        return self.rig.worker(Seat(side, "serving", job == "server").on("serving", CAPS[job]))

    def _start(self, sides: Sequence[Scheduler]) -> None:
        """A failure comes back in the rows that need the job."""
        jobs = {self._worker(side, job): job for side in sides for job in CAPS}
        at_once(lambda worker: worker.load(jobs[worker]), list(jobs))

    def _serve(self, side: Scheduler, rate: float) -> Figures:
        server = self._worker(side, "server")
        server.load("server")
        return server.call("serve", rate, self.seconds, seconds=4 * self.seconds)

    def _alone(self, load: int) -> Base:
        flood = flood_alone(self._worker(BARE, "training"), "training", self.rig.seconds)
        server = self._worker(BARE, "server")
        server.load("server")
        (rate,) = server.call("find_rate", load / 100, self.seconds, seconds=self.seconds)["rate"]
        return Base(rate, self._serve(BARE, rate), 1 / own_rate(flood))

    def _beside(self, load: int, side: Scheduler) -> Run:
        def serve() -> Figures:
            time.sleep(LEAD_S)
            return self._serve(side, base.rate)

        base = need(self.bases[load])
        served, (flood,) = while_flooding({self._worker(side, "training"): "training"}, serve)
        return Run(base, served, flood.times)

    def _report_base(self, load: int) -> None:
        def p99_ms(key: str, base: Base) -> float:
            return percentile(base.served[key], 99) * 1e3

        name, add = f"load {load}%", self.rig.report.add
        bases = dict.fromkeys(self.rig.compared, self.bases[load])
        add(f"{name}, as measured alone", "%", bases, Base.load_percent)
        add(f"{name}, requests", "count", bases, lambda base: len(base.served["first_s"]))
        for key, what in LATENCIES.items():
            add(f"{name}, {what}, p99 alone", "ms", bases, functools.partial(p99_ms, key))

    def _report(self, load: int, runs: dict[Scheduler, Run | Failure]) -> None:
        name, add = f"load {load}%", self.rig.report.add
        judged = self.rig.compared[0] in runs
        for key, what in LATENCIES.items():
            add(f"{name}, {what}, p99", "ms", runs, functools.partial(Run.p99_ms, key=key))
            ratio = functools.partial(Run.p99_ratio, key=key)
            add(f"{name}, {what}, over alone", "x", runs, ratio, P99_RATIO if judged else None)
        target = TIME_LEFT if judged else None
        add(f"{name}, training's part of the rest", "x", runs, Run.time_left_used, target)
        if any(isinstance(run, Run) and run.wrong() for run in runs.values()):
            add(f"{name}, results that differ", "count", runs, Run.wrong)
            self.rig.report.fail(f"{name}: RESULTS DIFFER from those alone with no scheduler")


def run(rig: Rig) -> None:
    Serving(rig).run()
