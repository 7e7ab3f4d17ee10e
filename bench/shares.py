"""The shares group: weights, limits and reserves, judged by the work that programs get done.

A program's *part* is its throughput beside the others over its own throughput alone, which is
taken in the same process just before and after. cede's accounts are only compared with that.
"""

import functools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import devices
from contention import LEAD_S, flood_alone, own_rate, steps_done, while_flooding
from jobs import paced
from jobs.paced import Pace
from outcome import Failure, at_once, attempt, need
from remote import Worker
from report import Target
from rig import Rig, Seat
from schedulers import BARE, Scheduler

POINTS = {"cuda": 2, "opencl": 4}  # how far a part may be from what was asked
TOTAL = {"cuda": Target(0.98, at_least=True)}
STEP_US = 2000
LONG_US = 10_000  # rows with such kernels last twice as long, since one may straddle each end


@dataclass(frozen=True)
class Scenario:
    name: str
    terms: Sequence[str]  # the flags of each program
    kernels_us: Sequence[int]
    pace: Pace = Pace.FLOOD

    @property
    def jobs(self) -> list[str]:
        return [paced.name(us, max(STEP_US // us, 1), self.pace) for us in self.kernels_us]


def weighted(weights: Sequence[int], kernels_us: Sequence[int], pace: Pace) -> Scenario:
    lengths = "+".join(f"{us / 1000:g}ms" if us >= 1000 else f"{us}us" for us in kernels_us)
    name = f"{':'.join(map(str, weights))} {pace.name.lower()} {lengths}"
    return Scenario(name, [f"--priority=normal --share={n}" for n in weights], kernels_us, pace)


PAIR, THREE = (75, 25), (50, 30, 20)
PAIRS_US = [(20, 20), (1400, 1400), (35000, 35000), (20, 2000), (2000, 20)]
PAIRS_US += [(350, 35000), (35000, 350)]
SPLITS = [(PAIR, weighted(PAIR, us, pace)) for pace in (Pace.FLOOD, Pace.WAIT) for us in PAIRS_US]
TRIO = (THREE, weighted(THREE, (200, 1400, 5000), Pace.FLOOD))

LIMIT, RESERVE = 30, 5
LIMITS = [
    Scenario(f"limit {LIMIT}% {name}", [f"--limit={LIMIT}%"], [us], pace)
    for name, us, pace in [
        ("flood 1.4ms", 1400, Pace.FLOOD),
        ("flood 35ms", 35000, Pace.FLOOD),
        ("wait 200us", 200, Pace.WAIT),
    ]
]
# A starved program gets about 5% in any case, so only the larger reserve shows that the flag works.
RESERVES = {
    percent: Scenario(f"reserve {percent}%", ["", f"--reserve={percent}%"], [1400, 1400])
    for percent in (RESERVE, 20)
}


@dataclass
class Division:
    alone: list[float]  # steps a second
    together: list[float]
    accounted: list[float] | Failure  # fractions of the time, by `cede ps`

    @property
    def parts(self) -> list[float]:
        return [rate / full for rate, full in zip(self.together, self.alone, strict=True)]

    def percent(self, program: int) -> float:
        return 100 * self.parts[program]

    def split(self, program: int) -> float:
        return self.percent(program) / sum(self.parts)

    def accounting_error(self) -> float:
        pairs = zip(need(self.accounted), self.parts, strict=True)
        return 100 * max((said - part for said, part in pairs), key=abs)


def rate_alone(worker: Worker, job: str, seconds: float) -> float:
    """The first steps of a flood only fill its queue."""
    while len((flood := flood_alone(worker, job, seconds)).times) <= paced.STEPS_AHEAD + 2:
        seconds *= 2
    return own_rate(flood, skipped=paced.STEPS_AHEAD)


class Shares:
    def __init__(self, rig: Rig, api: str):
        self.rig, self.api = rig, api

    def run(self) -> None:
        for weights, scenario in [*SPLITS, TRIO]:
            self._report_split(weights, scenario)
        for scenario in LIMITS:
            ceiling = Target(LIMIT + 0.5, floor=LIMIT - POINTS[self.api])
            self._report_part(scenario, ceiling)
        for percent, scenario in RESERVES.items():
            self._report_part(scenario, Target(percent + POINTS[self.api], floor=percent - 0.5))

    def _seats(self, scenario: Scenario, scheduler: Scheduler) -> list[Seat]:
        return [
            Seat(scheduler, self.api, number == 0, number).on(tuple(scenario.terms), terms)
            for number, terms in enumerate(scenario.terms)
        ]

    def _alone(self, scenario: Scenario, workers: Sequence[Worker]) -> list[float]:
        pairs = zip(workers, scenario.jobs, strict=True)
        return [rate_alone(worker, job, self.rig.seconds / 8) for worker, job in pairs]

    def _device_times(self, seats: Sequence[Seat]) -> list[float]:
        rows = {row["pid"]: row for row in self.rig.ps(seats[0].board)}
        try:
            return [rows[self.rig.worker(s).process.pid]["device_time_ns"] / 1e9 for s in seats]
        except KeyError as missing:
            raise Failure(f"`cede ps` does not show {missing}") from missing

    def _divide(self, scenario: Scenario, scheduler: Scheduler) -> Division:
        def observe() -> tuple[float, list[float] | Failure]:
            times = attempt(self._device_times, seats) if scheduler.takes_terms else []
            return time.monotonic(), times

        def watch() -> list[tuple[float, list[float] | Failure]]:
            time.sleep(LEAD_S)
            first = observe()
            time.sleep(seconds)
            return [first, observe()]

        def accounted(span: float) -> list[float]:
            return [(b - a) / span for a, b in zip(need(before), need(after), strict=True)]

        seconds = self.rig.seconds * (2 if max(scenario.kernels_us) >= LONG_US else 1)
        seconds /= 2 if scheduler is BARE else 1  # the driver's turns are short
        seats = self._seats(scenario, scheduler)
        jobs = dict(zip(map(self.rig.worker, seats), scenario.jobs, strict=True))
        # A limit holds when it is alone too, so such a program's measure is a bare one.
        measures = self._seats(scenario, BARE) if scenario in LIMITS else seats
        gauges = [self.rig.worker(seat) for seat in measures]
        for outcome in at_once(lambda worker: worker.load(jobs[worker]), list(jobs)).values():
            need(outcome)
        early = self._alone(scenario, gauges)
        ((start, before), (end, after)), floods = while_flooding(jobs, watch)
        late = self._alone(scenario, gauges)
        return Division(
            [statistics.mean(pair) for pair in zip(early, late, strict=True)],
            [
                (steps_done(f.times, end) - steps_done(f.times, start)) / (end - start)
                for f in floods
            ],
            attempt(accounted, end - start),
        )

    def _measure(self, scenario: Scenario, with_peer: bool) -> dict[Scheduler, Division | Failure]:
        """A peer's two prefixes can stand for one pair of terms only."""
        sides = [s for s in self.rig.compared if with_peer or s.takes_terms or s is BARE]
        return {side: attempt(functools.partial(self._divide, scenario), side) for side in sides}

    def _report_split(self, weights: Sequence[int], scenario: Scenario) -> None:
        @functools.cache
        def bare() -> list[float]:
            if BARE in samples:
                return need(samples[BARE]).alone
            return self._alone(scenario, [*map(self.rig.worker, self._seats(scenario, BARE))])

        def total(division: Division) -> float:
            return sum(rate / full for rate, full in zip(division.together, bare(), strict=True))

        if not self.rig.wants(name := f"{self.api} {scenario.name}"):
            return
        samples, points = self._measure(scenario, weights == PAIR), POINTS[self.api]
        for number, weight in enumerate(weights[:1] if weights == PAIR else weights):
            figure: Callable[[Division], float] = functools.partial(Division.split, program=number)
            target = Target(weight + points, floor=weight - points)
            self.rig.report.add(f"{name}, part of the {weight}", "%", samples, figure, target)
        self.rig.report.add(f"{name}, total", "x", samples, total, TOTAL.get(self.api))
        self._report_accounts(name, samples)

    def _report_part(self, scenario: Scenario, target: Target) -> None:
        """Of the last program."""
        if self.rig.wants(name := f"{self.api} {scenario.name}"):
            samples = self._measure(scenario, with_peer=False)
            self.rig.report.add(f"{name}, part", "%", samples, lambda d: d.percent(-1), target)
            self._report_accounts(name, samples)

    def _report_accounts(self, name: str, samples: dict[Scheduler, Division | Failure]) -> None:
        own = {side: sample for side, sample in samples.items() if side.takes_terms}
        self.rig.report.add(f"{name}, ps error", "points", own, Division.accounting_error)


def run(rig: Rig) -> None:
    scenarios = [*(scenario for _, scenario in [*SPLITS, TRIO]), *LIMITS, *RESERVES.values()]
    for api in devices.each(rig, [scenario.name for scenario in scenarios]):
        Shares(rig, api).run()
