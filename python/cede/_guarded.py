"""Callbacks that the library may call on the main thread, where signal handlers raise.

A signal that comes while the library runs is handled as the next Python function begins, before any
`try` of its own. ctypes would print that exception and return garbage. A generator, though, resumes
inside its `try`, so the callback is a generator's `send`."""

import ctypes
import functools
from collections.abc import Callable, Generator
from typing import Any


@functools.cache
def _paired(kind: Any) -> Any:
    """`send` takes one argument. On x86-64 and AArch64, a pair is passed as its members are."""

    class Pair(ctypes.Structure):
        _fields_ = tuple(zip(("first", "second"), kind._argtypes_, strict=True))

    return ctypes.CFUNCTYPE(kind._restype_, Pair)


def guarded(
    kind: Any, function: Callable[[Any, Any], Any], caught: Callable[[BaseException], Any]
) -> Any:
    """A callback of that kind, which takes two pointers, for one thread at a time. If `function`
    raises or cannot begin, the callback returns what `caught` does."""

    def serve() -> Generator[Any, Any, None]:
        failures: list[BaseException] = []
        while True:
            try:
                result = caught(failures.pop()) if failures else None
                while True:
                    pair = yield result
                    result = function(pair.first, pair.second)
            except GeneratorExit:
                return
            except BaseException as failure:
                failures = [failure]

    next(server := serve())
    return ctypes.cast(_paired(kind)(server.send), kind)
