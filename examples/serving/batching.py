"""Continuous batching: requests join and leave the batch between one token and the next."""

import collections
import itertools
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

PROMPT_TOKENS = (32, 448)
REPLY_TOKENS = (8, 32)


class Engine(Protocol):
    slots: int  # of the KV cache, each for one request

    def prefill(self, slot: int, prompt: Sequence[int]) -> int:
        """Caches a prompt, and returns the first token of its reply."""

    def decode(self, tokens: Sequence[int], positions: Sequence[int]) -> list[int]:
        """Caches a token in each of the first slots, and returns the next of each."""


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class Request:
    arrival_s: float
    prompt: Sequence[int]
    reply_length: int


@dataclass
class Reply:
    request: Request
    tokens: list[int] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)

    @property
    def position(self) -> int:
        """Of its latest token."""
        return len(self.request.prompt) + len(self.tokens) - 1


@dataclass
class Log:
    replies: list[Reply]
    span_s: float
    busy_s: float  # with a request in hand

    @property
    def first_token_s(self) -> list[float]:
        return [reply.times_s[0] - reply.request.arrival_s for reply in self.replies]

    @property
    def between_tokens_s(self) -> list[float]:
        return [b - a for reply in self.replies for a, b in itertools.pairwise(reply.times_s)]


def random_request(chance: random.Random, arrival_s: float) -> Request:
    prompt = chance.choices(range(1 << 16), k=chance.randint(*PROMPT_TOKENS))
    return Request(arrival_s, prompt, chance.randint(*REPLY_TOKENS))


def poisson_arrivals(rate: float, seconds: float, seed: int) -> list[Request]:
    """The first comes at once. One seed gives the same requests at every rate, closer or apart."""
    chance, requests, arrival_s = random.Random(seed), [], 0.0
    while arrival_s < seconds:
        requests.append(random_request(chance, arrival_s))
        arrival_s += chance.expovariate(rate)
    return requests


def serve(engine: Engine, requests: Sequence[Request], clock: Clock = time) -> Log:
    """Requests arrive on time however far behind the server is, and wait for a free slot."""

    def now_s() -> float:
        return clock.monotonic() - start_s

    def emit(slot: int, token: int) -> None:
        reply = batch[slot]
        reply.tokens.append(token)
        reply.times_s.append(now_s())
        if len(reply.tokens) == reply.request.reply_length:
            del batch[slot]

    replies = [Reply(request) for request in requests]
    waiting, batch = collections.deque(replies), dict[int, Reply]()
    start_s, idle_s = clock.monotonic(), 0.0
    while waiting or batch:
        began_s = now_s()
        early_s = waiting[0].request.arrival_s - began_s if waiting else 0
        if waiting and len(batch) < engine.slots and (early_s <= 0 or not batch):
            if early_s > 0:
                clock.sleep(early_s)
                idle_s += now_s() - began_s
            slot = next(slot for slot in itertools.count() if slot not in batch)
            batch[slot] = waiting.popleft()
            emit(slot, engine.prefill(slot, batch[slot].request.prompt))
        if batch:  # so a reply pauses for one prompt at most
            rows = [batch.get(slot) for slot in range(max(batch) + 1)]
            tokens = engine.decode(
                [reply.tokens[-1] if reply else 0 for reply in rows],
                [reply.position if reply else 0 for reply in rows],
            )
            for slot in list(batch):
                emit(slot, tokens[slot])
    span_s = now_s()
    return Log(replies, span_s, span_s - idle_s)
