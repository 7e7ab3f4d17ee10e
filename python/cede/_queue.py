"""Preemptible queues."""

import functools
import weakref
from collections.abc import Callable
from ctypes import c_uint64, c_void_p
from typing import Literal

from cede import _callbacks
from cede._errors import InvalidArgumentError, TimedOutError, UnsupportedError
from cede._frameworks import Api, Shape, describe, identify
from cede._handle import Handle
from cede._library import (
    ALL,
    FOREVER,
    PRIORITIES,
    Info,
    check,
    in_range,
    library,
    nanoseconds,
    sees_all_launches,
)
from cede._request import Request

Priority = int | Literal["low", "normal", "high"]


def priority_number(priority: Priority) -> int:
    if not isinstance(priority, str):
        return in_range("priority", priority)
    if priority.lower() not in PRIORITIES:
        raise InvalidArgumentError(f"priority {priority!r} is none of {', '.join(PRIORITIES)}")
    return PRIORITIES[priority.lower()]


class Queue:
    """Runs commands once each, in order, and gives way to queues and programs of higher priority.

    `stream` is a PyTorch or CuPy stream, any object with `__cuda_stream__`, or an in-order
    pyopencl.CommandQueue. A framework's own launches on it follow the queue only under `cede run`;
    elsewhere this raises UnsupportedError, unless `submit_only` says that all work will come
    through `submit`. Any thread may use a queue."""

    __slots__ = ("__weakref__", "_api", "_handle")  # a misspelt property is an error

    def __init__(
        self,
        stream: object,
        priority: Priority | None = None,
        *,
        level: int | None = None,
        window: float | None = None,
        submit_only: bool = False,
    ) -> None:
        api, native = identify(stream)
        if not submit_only and not sees_all_launches():
            raise UnsupportedError(
                "a framework's own launches follow a queue only under `cede run`: start the "
                "program that way, or pass submit_only=True and launch through Queue.submit"
            )
        wrap = functools.partial(getattr(library, f"cede_queue_wrap_{api}"), native)
        self._open(api, wrap, stream, priority, level, window)

    @classmethod
    def host(
        cls,
        priority: Priority | None = None,
        *,
        level: int | None = None,
        window: float | None = None,
    ) -> "Queue":
        """A queue with no device, for callbacks."""
        queue = cls.__new__(cls)
        queue._open("host", library.cede_queue_create_host, None, priority, level, window)
        return queue

    def _open(
        self,
        api: Api,
        create: Callable[[c_void_p], int],
        stream: object,
        priority: Priority | None,
        level: int | None,
        window: float | None,
    ) -> None:
        check(create(native := c_void_p()))
        self._api, self._handle = api, Handle(native, stream)
        weakref.finalize(self, self._handle.abandon).atexit = False
        try:
            for name, value in ("priority", priority), ("level", level), ("window", window):
                if value is not None:
                    setattr(self, name, value)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Resumes the queue, waits for all its work and frees it. Raises as `wait` does."""
        self._handle.close()

    def __enter__(self) -> "Queue":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit(
        self, kernel: object, grid: Shape, block: Shape | None, *args: object, shared_bytes: int = 0
    ) -> int:
        """Queues a pyopencl.Kernel or a cupy.RawKernel and returns the command's id.

        `grid` counts blocks, or work-groups. For OpenCL, a `block` of None leaves the local size
        open and `grid` then counts work-items. The kernel and `args` are kept until it has run."""
        launch = describe(self._api, kernel, grid, block, args, shared_bytes)
        self._handle.release()
        command = c_uint64()
        try:
            check(self._handle.call(library.cede_queue_submit, launch, command))
        finally:
            if command.value:
                self._handle.keep(command.value, (kernel, args))
        return command.value

    def launch_direct(
        self, kernel: object, grid: Shape, block: Shape | None, *args: object, shared_bytes: int = 0
    ) -> None:
        """Like `submit`, but hands the kernel to the device now, even if the queue is suspended."""
        launch = describe(self._api, kernel, grid, block, args, shared_bytes)
        self._handle.release()
        try:
            check(self._handle.call(library.cede_queue_launch_direct, launch))
        finally:
            self._handle.keep(ALL, (kernel, args))

    def submit_callback(self, function: Callable[[], object]) -> int:
        """Queues a call on a thread of cede's and returns its id. It may submit, suspend and
        resume, but not wait for or close its own queue. A wait raises what it raises."""
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function)}")
        key, command = _callbacks.register(function, self._handle.failures), c_uint64()
        try:
            submit = library.cede_queue_submit_callback
            check(self._handle.call(submit, _callbacks.entry, key, command))
        finally:
            if not command.value:
                _callbacks.forget(key)
        return command.value

    def wait(self, command: int | None = None, *, timeout: float | None = None) -> None:
        """Waits for a command and those before it, by default for all so far. Raises TimedOutError
        after `timeout` seconds, or else the oldest failure that no wait has raised yet."""
        self._wait(command, FOREVER if timeout is None else nanoseconds("timeout", timeout))
        self._handle.raise_failure()

    def query(self, command: int | None = None) -> bool:
        """Whether `wait` would find the work done."""
        try:
            self._wait(command, 0)
        except TimedOutError:
            return False
        return True

    def _wait(self, command: int | None, timeout_ns: int) -> None:
        command = ALL if command is None else in_range("command", command, 0, ALL - 1)
        self._handle.wait(command, timeout_ns)
        self._handle.release()

    def suspend(self) -> None:
        """Returns at once; what the level cannot stop runs to its end. Does not nest."""
        self._handle.suspend()

    def resume(self) -> None:
        """Continues at the first command not yet run."""
        check(self._handle.call(library.cede_queue_resume))

    def request(self) -> Request:
        """Like cede.request, at this queue's priority, and so also against the process's others."""
        return Request(
            lambda: self._handle.call(library.cede_queue_request_begin),
            lambda: self._handle.call(library.cede_queue_request_end),
        )

    def _info(self) -> Info:
        check(self._handle.call(library.cede_queue_get_info, info := Info()))
        return info

    @property
    def priority(self) -> int:
        """From -1000 to 1000; higher wins. "low", "normal" and "high" set -10, 0 and 10."""
        return int(self._info().priority)

    @priority.setter
    def priority(self, priority: Priority) -> None:
        check(self._handle.call(library.cede_queue_set_priority, priority_number(priority)))

    @property
    def level(self) -> int:
        """1 holds work not yet handed over, 2 work not yet begun, and 3 a running kernel."""
        return int(self._info().level)

    @level.setter
    def level(self, level: int) -> None:
        check(self._handle.call(library.cede_queue_set_level, in_range("level", level)))

    @property
    def window(self) -> float:
        """About how many seconds of work may still run once a hold begins. 0 sets the default."""
        return int(self._info().window_ns) / 1e9

    @window.setter
    def window(self, seconds: float) -> None:
        check(self._handle.call(library.cede_queue_set_window, nanoseconds("window", seconds)))

    @property
    def best_level(self) -> int:
        return int(self._info().best_level)

    @property
    def suspended(self) -> bool:
        return bool(self._info().suspended)

    @property
    def held(self) -> bool:
        """Suspended, or giving way to another queue or program."""
        return bool(self._info().held)
