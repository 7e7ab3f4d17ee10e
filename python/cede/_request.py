"""Requests, as context managers and decorators."""

import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cede._library import check, library, nanoseconds

Function = TypeVar("Function", bound=Callable[..., object])


class Request:
    """Holds a claim inside `with`, or during each call of a decorated function or coroutine.

    One may be entered many times at once and from any thread."""

    def __init__(self, begin: Callable[[], int], end: Callable[[], int]) -> None:
        self._begin, self._end = begin, end

    def __enter__(self) -> None:
        check(self._begin())

    def __exit__(self, *exception: object) -> None:
        check(self._end())

    def _for_one_call(self) -> "Request":
        return self

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> object:
            with self._for_one_call():
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> object:
            with self._for_one_call():
                return await cast(Any, function)(*args, **kwargs)

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call returns: use `with` inside it")
        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


class _RequestWithDeadline(Request):
    """Each entry has a ticket, and calls of a decorated function may end in any order."""

    def __init__(self, within_ns: int) -> None:
        self._within_ns = within_ns
        self._tickets: list[int] = []

    def __enter__(self) -> None:
        ticket = ctypes.c_uint64()
        check(library.cede_deadline_begin(self._within_ns, ticket))
        self._tickets.append(ticket.value)

    def __exit__(self, *exception: object) -> None:
        check(library.cede_deadline_end(self._tickets.pop() if self._tickets else 0))

    def _for_one_call(self) -> Request:
        return _RequestWithDeadline(self._within_ns)


_WHOLE_PROCESS = Request(library.cede_request_begin, library.cede_request_end)


def request(deadline: float | None = None) -> Request:
    """Claims every device that the process has launched on, so that programs of lower priority
    give way while the host is still preparing the work.

    It is due `deadline` seconds after each entry, for the deadline and laxity policies."""
    if deadline is None:
        return _WHOLE_PROCESS
    return _RequestWithDeadline(nanoseconds("deadline", deadline))
