"""The server and the training job of examples/serving, kept loaded from one row to the next."""

import functools
import math
import os
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jobs import Figures, Job

sys.path.append(str(Path(__file__).parents[2] / "examples/serving"))

import batching
import engine
import model
import train

SEED = 1
DEVICE = os.environ["BENCH_SERVING_DEVICE"]


@functools.cache
def loaded() -> engine.Engine:
    served = engine.Engine(model.SIZES["3b" if DEVICE == "cuda" else "tiny"], DEVICE)
    served.check()
    return served


def server() -> Job:
    """Loads the model and checks its decoding."""
    return functools.partial(loaded().prefill, 0, [0])


def training() -> Job:
    return train.Trainer(model.SIZES["125m" if DEVICE == "cuda" else "tiny"], DEVICE).step


def serve(rate: float, seconds: float) -> Figures:
    requests = batching.poisson_arrivals(rate, seconds, SEED)
    start = time.monotonic()
    log = batching.serve(loaded(), requests)
    return {
        "span": [start, time.monotonic()],
        "busy_s": [log.busy_s],
        "first_s": log.first_token_s,
        "between_s": log.between_tokens_s,
        "first_tokens": [reply.tokens[0] for reply in log.replies],
    }


@dataclass
class Rehearsal:
    """An engine and its clock, on which a step takes what it was seen to take."""

    prefill_s: Mapping[int, float]
    decode_s: Mapping[int, float]
    slots: int = engine.SLOTS
    now_s: float = 0

    def monotonic(self) -> float:
        return self.now_s

    def sleep(self, seconds: float) -> None:
        self.now_s += seconds

    def prefill(self, slot: int, prompt: Sequence[int]) -> int:
        self.sleep(self.prefill_s[engine.fit(len(prompt), engine.LENGTHS)])
        return 0

    def decode(self, tokens: Sequence[int], positions: Sequence[int]) -> list[int]:
        self.sleep(self.decode_s[engine.fit(len(tokens), engine.BATCHES)])
        return list(tokens)


@functools.cache
def step_costs() -> tuple[dict[int, float], dict[int, float]]:
    def cost_s(step: Callable[[], object]) -> float:
        return statistics.median(timeit.repeat(step, number=1, repeat=7))

    prefill, decode = loaded().prefill, loaded().decode
    return (
        {n: cost_s(functools.partial(prefill, 0, [0] * n)) for n in engine.LENGTHS},
        {n: cost_s(functools.partial(decode, [0] * n, [0] * n)) for n in engine.BATCHES},
    )


def find_rate(load: float, seconds: float) -> Figures:
    """The rate at which the seeded arrivals keep the server busy for that part of the time."""
    low, high = 0.1, 1 / min(step_costs()[0].values())
    for _ in range(12):
        rate, rehearsal = math.sqrt(low * high), Rehearsal(*step_costs())
        log = batching.serve(rehearsal, batching.poisson_arrivals(rate, seconds, SEED), rehearsal)
        low, high = (rate, high) if log.busy_s <= load * log.span_s else (low, rate)
    return {"rate": [low]}
