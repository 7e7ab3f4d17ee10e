"""Processes that share memory and signal each other's flows."""

import ctypes
import weakref
from ctypes import c_void_p
from dataclasses import dataclass

from cede._errors import InvalidArgumentError
from cede._flow_library import SIZE_MAX, GroupOptions, Word
from cede._frameworks import UINT32_MAX
from cede._library import check, in_range, library, nanoseconds


def _patience_ns(timeout: float) -> int:
    return max(nanoseconds("timeout", timeout), 1)  # to the library, 0 is its default


@dataclass(frozen=True, eq=False)
class Signal:
    """A value of one of a group's words, for a task to wait for or to set."""

    _word: Word
    _group: "Group"


class Group:
    """Waits until a process of this user has joined `name` for each rank below `size`.

    The process stays a member for as long as the group, a signal or a view of `shared` lives."""

    def __init__(
        self, name: str, rank: int, size: int, shared_bytes: int = 0, *, timeout: float = 60
    ) -> None:
        if "\0" in name:
            raise InvalidArgumentError("a group's name cannot have a null character")
        options = GroupOptions(
            name.encode(),
            in_range("rank", rank, 0, UINT32_MAX),
            in_range("size", size, 0, UINT32_MAX),
            in_range("shared_bytes", shared_bytes, 0, SIZE_MAX),
            _patience_ns(timeout),
        )
        self._native, address = c_void_p(), c_void_p()
        check(library.cede_group_join(options, self._native, address))
        self._memory = (ctypes.c_char * shared_bytes).from_address(address.value or 0)
        weakref.finalize(self._memory, library.cede_group_leave, self._native).atexit = False
        self.rank, self.size = rank, size

    @property
    def shared(self) -> memoryview:
        """Memory that all members see, zeroed at first. Give it to numpy.frombuffer."""
        return memoryview(self._memory).cast("B")

    def signal(self, rank: int, index: int, value: int, *, timeout: float = 60) -> Signal:
        """Word `index` of member `rank`, at `value`. A wait for it fails after `timeout`."""
        word = Word(
            self._native,
            in_range("rank", rank, 0, UINT32_MAX),
            in_range("index", index, 0, UINT32_MAX),
            in_range("value", value, 0, SIZE_MAX),
            _patience_ns(timeout),
        )
        return Signal(word, self)
