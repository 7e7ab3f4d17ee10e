"""A library queue's lifetime, and that of the objects that its commands use.

A Handle outlives its Queue until the work has run. It stays in _open until it is destroyed, which
happens on close, soon after the Queue is collected, or at exit while callbacks can still run."""

import _thread
import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from ctypes import c_void_p

from cede import _callbacks
from cede._errors import TIMED_OUT, Error, InvalidArgumentError, InvalidHandleError
from cede._library import ALL, FOREVER, Info, check, error_for, library

DEAF_NS = 50_000_000  # how long the main thread may stay in the library, where Ctrl-C is not seen

_open: set["Handle"] = set()
_inherited: list["Handle"] = []


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def interruptibly(action: Callable[[], None]) -> None:
    """Runs a blocking action on a spare thread. After an interrupt it goes on there."""
    outcome: list[BaseException] = []
    running = threading.Lock()  # an interrupt can turn an Event's wait into a RuntimeError
    running.acquire()

    def run() -> None:
        try:
            action()
        except BaseException as failure:
            outcome.append(failure)
        running.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # some versions of Python start no thread at exit
        run()
    running.acquire()
    if outcome:
        raise outcome.pop()


class Handle:
    def __init__(self, native: c_void_p, stream: object) -> None:
        self.failures: _callbacks.Failures = deque()  # for the next waits to raise
        self.closing = False  # from then on, only callbacks may use it
        self._native: c_void_p | None = native
        self._stream = stream
        self._users: set[int] = set()  # threads inside the library with this queue
        self._submitted: deque[tuple[int, object]] = deque()
        self._direct: deque[tuple[int, object]] = deque()
        self._releasing, self._destroying = threading.Lock(), threading.Lock()
        _open.add(self)

    def call(self, function: Callable[..., int], *args: object) -> int:
        """Returns the status of a cede_queue function."""
        if self.closing and _callbacks.running() is None:
            raise InvalidHandleError("the queue is closed")
        return self._call(function, *args)

    def _call(self, function: Callable[..., int], *args: object) -> int:
        thread = threading.get_ident()
        try:
            self._users.add(thread)  # before reading _native: _destroy does the reverse
            if (native := self._native) is None:
                raise InvalidHandleError("the queue is closed")
            return function(native, *args)
        finally:
            self._users.discard(thread)

    def suspend(self) -> None:
        check(self.call(library.cede_queue_suspend))
        if self.closing:
            self._call(library.cede_queue_resume)

    def keep(self, command: int, objects: object) -> None:
        """Keeps objects until a command has run; for a direct launch, which has no id, give ALL."""
        (self._direct if command == ALL else self._submitted).append((command, objects))

    def release(self) -> None:
        """Drops what finished commands used."""
        if _callbacks.running() is self.failures or self._releasing.locked():
            return
        with self._releasing:
            for kept in self._submitted, self._direct:
                while kept and self._has_run(kept[0][0]):
                    kept.popleft()

    def _has_run(self, command: int, timeout_ns: int = 0) -> bool:
        """The library may report an error only once, so one seen here is saved for a wait."""
        status = self._call(library.cede_queue_wait, command, timeout_ns)
        if status > TIMED_OUT and not any(isinstance(each, Error) for each in self.failures.copy()):
            self.failures.append(error_for(status))
        return not status

    def wait(self, command: int, timeout_ns: int) -> None:
        def wait_on() -> None:
            left_ns = FOREVER if timeout_ns == FOREVER else timeout_ns - first_ns
            check(self._call(library.cede_queue_wait, command, left_ns))

        first_ns = min(timeout_ns, DEAF_NS) if on_main_thread() else timeout_ns
        status = self.call(library.cede_queue_wait, command, first_ns)
        if status == TIMED_OUT and first_ns < timeout_ns:
            interruptibly(wait_on)
        else:
            check(status)

    def raise_failure(self) -> None:
        try:
            failure = self.failures.popleft()
        except IndexError:
            return
        raise failure

    def print_failures(self) -> None:
        """For those that no wait is left to raise."""
        while self.failures:
            failure = self.failures.popleft()
            print("cede: a queue was closed with this unreported:", file=sys.stderr)
            sys.excepthook(type(failure), failure, failure.__traceback__)

    def close(self) -> None:
        if _callbacks.running() is self.failures:
            raise InvalidArgumentError("a callback cannot close its own queue")
        self._users.discard(threading.get_ident())  # an interrupt can leave it there
        interruptibly(lambda: _finish([self]))
        try:
            self.raise_failure()
        finally:
            self.print_failures()

    def abandon(self) -> None:
        """For the garbage collector, which may run anywhere and so must not wait for work."""
        if self.closing:
            return
        if _callbacks.running() is None and self._has_run(ALL):
            _finish_unasked([self])
        else:
            _thread.start_new_thread(_finish_unasked, ([self],))

    def _drain(self) -> int:
        """Returns how many commands there were before the wait."""
        info = Info()
        try:
            self._call(library.cede_queue_get_info, info)
            self._has_run(ALL, FOREVER)
        except InvalidHandleError:  # another thread has finished it
            return 0
        return int(info.submitted)

    def _begin_closing(self) -> None:
        self.closing = True
        with self._destroying:
            if self._native:
                self._call(library.cede_queue_resume)

    def _destroy(self) -> None:
        with self._destroying:
            native, self._native = self._native, None
            if native is None:
                return
            while self._users:
                time.sleep(0.001)
            if (status := library.cede_queue_destroy(native)) and not self.failures:
                self.failures.append(error_for(status))
            self._submitted, self._direct, self._stream = deque(), deque(), None
            _open.discard(self)


def _finish(handles: Sequence[Handle]) -> None:
    """Runs all work, including what callbacks add to any of the queues, then destroys them."""
    for handle in handles:
        handle._begin_closing()
    before = None
    while (counts := [handle._drain() for handle in handles]) != before:
        before = counts
    for handle in handles:
        handle._destroy()


def _finish_unasked(handles: Sequence[Handle]) -> None:
    _finish(handles)
    for handle in handles:
        handle.print_failures()


@atexit.register
def _finish_all() -> None:
    while handles := list(_open):
        for handle in handles:
            handle._users.discard(threading.get_ident())
        interruptibly(lambda: _finish_unasked(handles))


def _disown_all() -> None:
    """A forked child has neither the library's threads nor the device, so it frees nothing."""
    _inherited.extend(_open)
    _open.clear()
    for handle in _inherited:
        handle.closing, handle._native, handle._destroying = True, None, threading.Lock()


os.register_at_fork(after_in_child=_disown_all)
