"""Flows: sequential control code in, parallel work out."""

import contextlib
import ctypes
import os
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import c_bool, c_uint64, c_void_p
from typing import Any, Literal, NamedTuple, TypeVar

from cede import _flow_library as native
from cede._errors import (
    TIMED_OUT,
    Error,
    InvalidArgumentError,
    UnsupportedError,
)
from cede._frameworks import (
    UINT32_MAX,
    Api,
    Shape,
    is_instance,
    kernel_argument,
    kernel_handle,
    sizes,
)
from cede._group import Signal
from cede._handle import DEAF_NS
from cede._library import FOREVER, check, in_range, library, nanoseconds
from cede._queue import Priority, priority_number
from cede._regions import (
    Layout,
    Placed,
    Temporary,
    Use,
    check_kernel_order,
    is_array,
    place,
    unpack,
)
from cede._tasks import Plan, Tasks, View

T = TypeVar("T")
Executor = Literal["host", "serial", "simulated", "cuda"]


class FlowStats(NamedTuple):
    """Totals since the flow was made."""

    tasks: int
    edges: int
    batches: int
    cache_hits: int
    cache_prefix_hits: int
    cache_misses: int
    cache_evictions: int
    cache_bytes: int
    arena_peak_bytes: int
    predicted_ns: int
    workers: int


def _workers(workers: range | None) -> native.Workers:
    if workers is None:
        return native.Workers()
    if not isinstance(workers, range) or workers.step != 1 or not workers:
        raise InvalidArgumentError(f"workers must be a range such as range(2, 4), not {workers!r}")
    first = in_range("worker", workers.start, 0, UINT32_MAX)
    return native.Workers(first, min(workers.stop - first, UINT32_MAX))


def _value(value: bytes | None, size: int) -> native.TaskArg:
    return native.TaskArg(native.VALUE, native.Region(0, 0, size), value)


def _destroy(handle: c_void_p, tasks: Tasks, owner: int) -> None:
    """For a flow that nobody closed."""
    if os.getpid() == owner and (status := library.cede_flow_destroy(handle)):
        error = tasks.error(status)
        print("cede: a flow was closed with this unreported:", file=sys.stderr)
        sys.excepthook(type(error), error, None)


class Flow:
    """Runs tasks in parallel, with the result of running them one by one as they were submitted.

    `on` is "host", "serial", "simulated", "cuda" for the current context, or a pyopencl.Context.
    One thread at a time may use a flow, but any may suspend it, resume it and set its priority."""

    def __init__(
        self,
        on: Executor | object = "host",
        *,
        workers: int | None = None,
        priority: Priority | None = None,
        arena_bytes: int = 256 << 20,
        cache_bytes: int = 64 << 20,
        window: int = 8192,
        check_loops: bool = False,
        dot_path: str | os.PathLike[str] | None = None,
    ) -> None:
        options = native.Options(
            workers=0 if workers is None else in_range("workers", workers, 1, UINT32_MAX),
            arena_bytes=in_range("arena_bytes", arena_bytes, 1, native.SIZE_MAX),
            cache_bytes=in_range("cache_bytes", cache_bytes, 1, native.SIZE_MAX),
            window=in_range("window", window, 1, UINT32_MAX),
            check=check_loops,
            dot_path=None if dot_path is None else os.fsencode(dot_path),
        )
        context: Any = on
        if is_instance(on, "pyopencl", "Context"):
            on, options.context = "opencl", context.int_ptr
        elif not isinstance(on, str) or on not in native.EXECUTORS or on == "opencl":
            raise InvalidArgumentError(
                f"a flow runs on host, serial, simulated, cuda or a pyopencl.Context, not {on!r}"
            )
        options.executor = native.EXECUTORS[on]
        self._api: Api = "opencl" if on == "opencl" else "cuda" if on == "cuda" else "host"
        self._handle, self._tasks, self._lock = c_void_p(), Tasks(cache_bytes), threading.Lock()
        self._names: dict[str, bytes] = {}  # the library borrows them
        self._members: list[tuple[Placed, int]] | None = None  # the open run's arrays and buffers
        self._recording: Plan | None = None
        check(library.cede_flow_create(options, self._handle))
        self._closer = weakref.finalize(self, _destroy, self._handle, self._tasks, os.getpid())
        if priority is not None:
            self.set_priority(priority)

    def _status(self, function: Callable[..., int], *args: object) -> int:
        if not self._lock.acquire(blocking=False):
            raise InvalidArgumentError("a flow cannot be used by its tasks, or by two threads")
        try:
            return function(self._handle, *args)
        finally:
            self._lock.release()

    def _call(self, function: Callable[..., int], *args: object) -> None:
        if status := self._status(function, *args):
            raise self._tasks.error(status)

    def close(self) -> None:
        """Resumes the flow, waits for it and frees it. Raises as `wait` does."""
        if not self._closer.alive:
            return
        self.resume()
        try:
            self.wait()
        except Error:
            self._free()
            raise
        self._free()

    def _free(self) -> None:
        status = self._status(library.cede_flow_destroy)
        self._closer.detach()
        check(status)

    def __enter__(self) -> "Flow":
        return self

    def __exit__(self, kind: object, raised: BaseException | None, trace: object) -> None:
        try:
            self.close()
        except Error as error:
            if str(error) != str(raised):  # a failure sticks, and so may be on its way already
                raise

    # Regions.

    def temporary(self, shape: Shape, dtype: object = float) -> Temporary:
        """An array that takes room in the arena from its first write until its release."""
        return self._make(library.cede_flow_temporary, shape, dtype)

    def variable(self, shape: Shape = (), dtype: object = float) -> Temporary:
        """A temporary that each `write` of its whole gives fresh room."""
        return self._make(library.cede_flow_variable, shape, dtype)

    def _make(self, function: Callable[..., int], shape: Shape, dtype: object) -> Temporary:
        layout = Layout.of(shape if isinstance(shape, Sequence) else [shape], None, dtype)
        if min(layout.shape, default=0) < 0:
            raise InvalidArgumentError(f"the shape {layout.shape} has a negative size")
        size = in_range("size", layout.bounds[1], 0, native.SIZE_MAX)
        self._call(function, size, buffer := c_uint64())
        return Temporary(buffer.value, layout, function is library.cede_flow_variable)

    def release(self, temporary: Temporary) -> None:
        """No later task will use any part of it."""
        self._call(library.cede_flow_release, temporary._buffer)

    def _borrow(self, array: Placed, borrowed: list[int]) -> int:
        """Returns a buffer that begins at _origin(array)."""
        start, end = _origin(array), array.bounds[1]
        self._call(library.cede_flow_buffer, array.memory or start, end - start, made := c_uint64())
        borrowed.append(made.value)
        return made.value

    @contextlib.contextmanager
    def _borrowing(self) -> Iterator[list[int]]:
        borrowed: list[int] = []
        try:
            yield borrowed
        finally:
            for buffer in borrowed:
                self._status(library.cede_flow_release, buffer)

    def _locate(self, use: Use, borrowed: list[int]) -> tuple[Layout, native.TaskArg]:
        array, access = use
        if isinstance(array, Temporary):
            layout = array._layout
            if access == native.WRITE and array._is_variable and layout.has_gaps:
                access = native.UPDATE  # or what is in the gaps could be lost
            return layout, native.TaskArg(access, layout.region(array._buffer, array._offset))
        part = place(self._api, array)
        if access != native.READ and not part.writable:
            raise InvalidArgumentError("a task cannot write to a read-only array")
        if self._members is None:
            whole, buffer = part, self._borrow(part, borrowed)
        elif found := [member for member in self._members if member[0].contains(part)]:
            whole, buffer = found[0]
        else:
            raise InvalidArgumentError("a run's tasks may use only the arrays that it was given")
        region = part.layout.region(buffer, part.start - _origin(whole))
        return part.layout, native.TaskArg(access, region)

    def fetch(self, array: object) -> Any:
        """Waits for the tasks that write an array or a temporary, and returns a NumPy copy."""
        self._recording = None
        with self._borrowing() as borrowed:
            layout, arg = self._locate(Use(array, native.READ), borrowed)
            packed = bytearray(arg.region.size_bytes * arg.region.rows)
            memory = (ctypes.c_char * len(packed)).from_buffer(packed)
            self._call(library.cede_flow_read, arg.region, memory)
        return unpack(layout, packed)

    # Tasks.

    def submit(
        self,
        function: Callable[..., object],
        *args: object,
        name: str | None = None,
        workers: range | None = None,
        cost: float = 0,
        after: Signal | None = None,
        then: Signal | None = None,
    ) -> None:
        """Adds a call on the host. For each `read`, `write` or `update` among `args` it gets a
        NumPy array, which is valid until it returns; other arguments are passed as they are.

        `cost` is in seconds, for a simulation. The task waits for `after`, and sets `then`."""
        if self._api != "host":
            raise UnsupportedError("a flow on a device takes kernels: use launch")
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function)}")
        task = native.Task(call=self._tasks.entry, cost_ns=nanoseconds("cost", cost))
        regions, given = [], list(args)
        with self._borrowing() as borrowed:
            for i, arg in enumerate(args):
                if isinstance(arg, Use):
                    layout, region = self._locate(arg, borrowed)
                    regions.append(region)
                    given[i] = View(layout, arg.access != native.READ)
                elif is_array(arg) or isinstance(arg, Temporary):
                    raise TypeError(f"argument {i} needs cede.read, cede.write or cede.update")
            number = self._tasks.add((function, given, after, then), args, self._recording)
            regions.insert(0, _value(struct.pack("Q", number), 8))
            name = name or getattr(function, "__name__", "")
            self._add(task, regions, name, workers, after, then)

    def launch(
        self,
        kernel: object,
        grid: Shape,
        block: Shape | None,
        *args: object,
        shared_bytes: int = 0,
        name: str | None = None,
        workers: range | None = None,
        after: Signal | None = None,
        then: Signal | None = None,
    ) -> None:
        """Adds a kernel, as Queue.submit takes it, with its arrays marked as for `submit`."""
        if self._api == "host":
            raise UnsupportedError("a flow on the host takes Python functions: use submit")
        task = native.Task(
            kernel_handle(self._api, kernel),
            grid=sizes("grid", grid),
            block=() if block is None else sizes("block", block),
            shared_bytes=in_range("shared_bytes", shared_bytes, 0, UINT32_MAX),
        )
        given = []
        with self._borrowing() as borrowed:
            for i, arg in enumerate(args):
                if isinstance(arg, Use):
                    layout, region = self._locate(arg, borrowed)
                    check_kernel_order(layout)
                    given.append(region)
                elif is_array(arg) or isinstance(arg, Temporary):
                    raise TypeError(f"argument {i} needs cede.read, cede.write or cede.update")
                else:
                    given.append(_value(*kernel_argument(self._api, arg)))
            values = [arg for arg in args if not isinstance(arg, Use)]
            self._tasks.add((kernel, values, after, then), args, self._recording)
            self._add(task, given, name or "", workers, after, then)

    def _add(
        self,
        task: native.Task,
        args: Sequence[native.TaskArg],
        name: str,
        workers: range | None,
        after: Signal | None,
        then: Signal | None,
    ) -> None:
        task.args, task.arg_count = (native.TaskArg * len(args))(*args), len(args)
        task.name = self._names.setdefault(name, name.encode(errors="replace")) or None
        task.workers = _workers(workers)
        if after:
            task.await_ = ctypes.pointer(after._word)
        if then:
            task.post = ctypes.pointer(then._word)
        self._call(library.cede_flow_submit, task)

    def parallel(
        self, items: Iterable[T], *, arenas: int | None = None, workers: range | None = None
    ) -> Iterator[T]:
        """For a `for` loop whose iterations are independent. Their temporaries come from `arenas`
        equal parts of the free arena in turn, and are released as each ends."""
        count = 0 if arenas is None else in_range("arenas", arenas, 1, UINT32_MAX)
        self._call(library.cede_flow_loop_begin, native.Loop(count, _workers(workers)))
        try:
            for item in items:
                self._call(library.cede_flow_loop_next)
                yield item
        finally:
            self._status(library.cede_flow_loop_end)  # a failure sticks

    def run(self, control: Callable[..., object], *args: object, signal_base: int = 0) -> None:
        """Calls control(*args), or replays the tasks that it submitted before for arrays of these
        layouts and equal other arguments, which must be hashable. Nothing else may decide its
        tasks. `signal_base` is added to the values of their signals."""
        if self._members is not None:
            raise InvalidArgumentError("a run cannot begin in a run")
        arrays = {i: place(self._api, arg) for i, arg in enumerate(args) if is_array(arg)}
        key = control, *[_key(arg, arrays.get(i)) for i, arg in enumerate(args)]
        base = in_range("signal_base", signal_base, 0, native.SIZE_MAX)
        plan, live = self._tasks.plan(key), c_bool()
        with self._borrowing() as borrowed:
            members = [(array, self._borrow(array, borrowed)) for array in arrays.values()]
            buffers = (c_uint64 * len(borrowed))(*borrowed)
            run = native.Run(struct.pack("Q", plan.number), 8, buffers, len(buffers), base)
            misses = self.stats.cache_misses
            self._tasks.keep(args)
            try:
                self._call(library.cede_flow_run_begin, run, live)
                self._members = members
                self._recording = plan if self.stats.cache_misses > misses else None
                if live:
                    control(*args)
            except BaseException:
                self._tasks.forget(key)
                raise
            finally:
                self._members = self._recording = None
                status = self._status(library.cede_flow_run_end)
                self._tasks.trim()
            if status:
                raise self._tasks.error(status)

    # Control.

    def flush(self) -> None:
        """Starts the tasks of a batch that is not yet full."""
        self._call(library.cede_flow_flush)

    def wait(self, *, timeout: float | None = None) -> None:
        """Waits for every task, or raises TimedOutError after `timeout` seconds. Raises the first
        failure and clears it, so that the flow can run again."""
        self._recording = None
        left_ns = FOREVER if timeout is None else nanoseconds("timeout", timeout)
        end_ns = time.monotonic_ns() + left_ns
        while (status := self._status(library.cede_flow_wait, min(left_ns, DEAF_NS))) == TIMED_OUT:
            if (left_ns := end_ns - time.monotonic_ns()) <= 0:
                raise self._tasks.error(status)
        try:
            if status:
                raise self._tasks.error(status)
        finally:
            self._tasks.settle()

    def suspend(self) -> None:
        """As for a queue. Submission blocks once the window is full."""
        check(library.cede_flow_suspend(self._handle))

    def resume(self) -> None:
        check(library.cede_flow_resume(self._handle))

    def set_priority(self, priority: Priority) -> None:
        check(library.cede_flow_set_priority(self._handle, priority_number(priority)))

    @property
    def stats(self) -> FlowStats:
        self._call(library.cede_flow_get_stats, counts := native.Counts())
        return FlowStats(*[getattr(counts, name) for name in FlowStats._fields])


def _origin(array: Placed) -> int:
    """Where its buffer begins: a cl_mem can only be borrowed from its start."""
    return 0 if array.memory else array.bounds[0]


def _key(arg: object, array: Placed | None) -> object:
    """repr tells apart what is equal and yet computes differently, such as 1 and 1.0."""
    if array:
        return array.layout, array.writable, array.start - _origin(array)
    return arg, repr(arg)
