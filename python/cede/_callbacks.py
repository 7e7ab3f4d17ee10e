"""Python functions that the library calls from its own threads."""

import itertools
import threading
from collections import deque
from collections.abc import Callable

from cede._library import Callback

Failures = deque[BaseException]

_keys = itertools.count(1)
_waiting: dict[int, tuple[Callable[[], object], Failures]] = {}
_running: dict[int, Failures] = {}  # by thread


def register(function: Callable[[], object], failures: Failures) -> int:
    """Returns the data with which `entry` calls the function once, adding what it raises to
    `failures`."""
    _waiting[key := next(_keys)] = function, failures
    return key


def forget(key: int) -> None:
    del _waiting[key]


def running() -> Failures | None:
    """Inside a callback, its `failures`, which tell whose it is."""
    return _running.get(threading.get_ident())


def _call(key: int) -> None:
    thread = threading.get_ident()
    function, _running[thread] = _waiting.pop(key)
    try:
        function()
    except BaseException as failure:
        _running[thread].append(failure)
    finally:
        del function  # while still marked as a callback: it may hold the last reference to a Queue
        del _running[thread]


entry = Callback(_call)
