"""Requests, as context managers and decorators."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cede._library import check, library

Function = TypeVar("Function", bound=Callable[..., object])


class Request:
    """Holds a claim inside `with`, or during each call of a decorated function or coroutine.

    It has no state, so one may be entered many times at once and from any thread."""

    def __init__(self, begin: Callable[[], int], end: Callable[[], int]) -> None:
        self._begin, self._end = begin, end

    def __enter__(self) -> None:
        check(self._begin())

    def __exit__(self, *exception: object) -> None:
        check(self._end())

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> object:
            with self:
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> object:
            with self:
                return await cast(Any, function)(*args, **kwargs)

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call returns: use `with` inside it")
        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


_WHOLE_PROCESS = Request(library.cede_request_begin, library.cede_request_end)


def request() -> Request:
    """Claims every device that the process has launched on, so that programs of lower priority
    give way while the host is still preparing the work."""
    return _WHOLE_PROCESS
