"""Calls to the library for one flow: one at a time, and without losing a Ctrl-C."""

import os
import sys
import threading
from collections.abc import Callable
from ctypes import c_void_p

from cede._errors import InvalidArgumentError
from cede._handle import interruptibly, on_main_thread
from cede._library import library
from cede._tasks import Tasks


class Gate:
    def __init__(self, handle: c_void_p, tasks: Tasks) -> None:
        self._handle, self._tasks, self._owner = handle, tasks, os.getpid()
        self._lock = threading.Lock()
        self._left_behind = False  # a call goes on aside, though its caller was interrupted

    def call(self, function: Callable[..., int], args: tuple[object, ...]) -> int:
        """Returns the status of a function of the flow."""
        if self._lock.locked() and not (self._left_behind and on_main_thread()):
            raise InvalidArgumentError("a flow cannot be used by its tasks, or by two threads")
        try:
            with self._lock:  # which, unlike acquire and try, no interrupt can leave locked
                self._left_behind = False
                status = function(self._handle, *args)
            if self._tasks.interrupts:
                raise self._tasks.interrupts.pop()
        except KeyboardInterrupt:
            self._tasks.dropping = True
            raise
        return status

    def call_aside(self, function: Callable[..., int], args: tuple[object, ...]) -> int:
        """For a function that may block and has no timeout, since the main thread sees no signal
        while it is in the library."""
        if self._lock.locked():
            self.call(lambda _: 0, ())
        outcome: list[tuple[int, bytes]] = []
        wanted = True

        def run() -> None:
            with self._lock:
                if wanted:
                    outcome.append((function(self._handle, *args), library.cede_last_error()))

        try:
            interruptibly(run)
        except BaseException as raised:
            wanted, self._left_behind = False, True
            self._tasks.dropping |= isinstance(raised, KeyboardInterrupt)
            raise
        status, message = outcome[0]
        return self.call(lambda _: status and library.cede_fail(status, b"%s", message), ())

    def abandon(self) -> None:
        """For a flow that nobody closed."""
        if os.getpid() != self._owner:
            return
        if not hasattr(sys, "ps1"):  # so an exception that nothing caught is ending the program
            self._tasks.dropping |= isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        library.cede_flow_resume(self._handle)
        with self._lock:
            status = library.cede_flow_destroy(self._handle)
        if status and not self._tasks.dropping:
            error = self._tasks.error(status)
            print("cede: a flow was closed with this unreported:", file=sys.stderr)
            sys.excepthook(type(error), error, None)
