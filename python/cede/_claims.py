"""Finds the temporaries that a program has lost without releasing them, as after an exception."""

import weakref
from ctypes import c_void_p

from cede._library import library


class Claim:
    """What a temporary and its parts refer to."""


class Claims:
    """For temporaries outside any run, loop or body, whose end would release them. Each lasts at
    least until the next wait, so that whether the arena has room does not depend on timing."""

    def __init__(self) -> None:
        self._recent: dict[int, Claim] = {}  # by buffer
        self._watched: dict[int, weakref.ref[Claim]] = {}
        self.lost: list[int] = []

    def add(self, buffer: int) -> Claim:
        claim = self._recent[buffer] = Claim()
        lost = self.lost
        self._watched[buffer] = weakref.ref(claim, lambda _: lost.append(buffer))
        return claim

    def remove(self, buffer: int) -> None:
        self._watched.pop(buffer, None)
        self._recent.pop(buffer, None)

    def settle(self) -> None:
        self._recent = {}

    def release_lost(self, flow: c_void_p) -> int:
        while self.lost:
            self.remove(buffer := self.lost.pop())
            library.cede_flow_release(flow, buffer)
        return 0
