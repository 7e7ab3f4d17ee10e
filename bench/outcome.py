"""Failures as values, so that one program's failure costs only the rows that depend on it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


class Failure(Exception):
    """A measured program failed, hung or gave a wrong result."""


def attempt(action: Callable[[K], T], subject: K) -> T | Failure:
    try:
        return action(subject)
    except Failure as failure:
        return failure


def need(outcome: T | Failure) -> T:
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def at_once(action: Callable[[K], T], subjects: Sequence[K]) -> dict[K, T | Failure]:
    pool = ThreadPoolExecutor(max(len(subjects), 1))
    futures = {subject: pool.submit(attempt, action, subject) for subject in subjects}
    pool.shutdown(wait=False)  # an interrupt must not wait for a hung program
    return {subject: future.result() for subject, future in futures.items()}


def in_turns(
    action: Callable[[K], T], subjects: Sequence[K], rounds: int
) -> dict[K, list[T] | Failure]:
    """Samples in the order A B B A, so that drift in clocks and heat favours no subject."""
    samples: dict[K, list[T] | Failure] = {subject: [] for subject in subjects}
    for turn in range(rounds):
        for subject in reversed(subjects) if turn % 2 else subjects:
            try:
                need(samples[subject]).append(action(subject))
            except Failure as failure:
                samples[subject] = failure
    return samples
