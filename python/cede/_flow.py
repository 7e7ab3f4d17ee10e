"""Flows: sequential control code in, parallel work out."""

import contextlib
import ctypes
import itertools
import operator
import os
import struct
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from ctypes import c_bool, c_uint64, c_void_p
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from cede import _flow_library as native
from cede._buffers import Buffers
from cede._claims import Claims
from cede._devices import find_place
from cede._errors import TIMED_OUT, Error, InvalidArgumentError, UnsupportedError
from cede._frameworks import (
    UINT32_MAX,
    Api,
    Shape,
    is_instance,
    kernel_argument,
    kernel_handle,
    sizes,
)
from cede._gate import Gate
from cede._group import Signal
from cede._handle import DEAF_NS, on_main_thread
from cede._library import FOREVER, check, error_for, in_range, library, nanoseconds
from cede._queue import Priority, priority_number
from cede._regions import (
    Formal,
    Layout,
    Temporary,
    Use,
    Variable,
    check_kernel_order,
    check_marked,
    check_unnested,
    is_array,
    place,
    unpack,
)
from cede._resident import Kernel, describe_source
from cede._runs import Members, key_of, with_lists_as
from cede._tasks import Batch, Instance, Plan, Positions, Tasks
from cede._templates import INSTANCE, Draft
from cede._views import CALLERS, View

T = TypeVar("T")
Executor = Literal["host", "serial", "simulated", "cuda", "resident"]
INVALID_ARGUMENT = 2
LONG_PLAN = 256  # tasks, beside which the cost of a spare thread is small
_TOUCHED_IN_BODY = (
    "within an if, while or repeat, a run's control code cannot use an array's values or "
    "numpy.asarray: give tasks the array itself, or a slice"
)
_ABANDONED = "the control code of an if, while or repeat raised an exception, so none of it ran"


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
    passes: int
    moved_bytes: int


class _Loop(Generic[T]):
    """Only the `for` holds the generator, so a `break` ends the loop even if this has a name."""

    def __init__(self, start: Callable[[], Iterator[T]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[T]:
        return self._start()


def _workers(workers: range | None) -> native.Workers:
    if workers is None:
        return native.Workers()
    if not isinstance(workers, range) or workers.step != 1 or not workers:
        raise InvalidArgumentError(f"workers must be a range such as range(2, 4), not {workers!r}")
    first = in_range("worker", workers.start, 0, native.FIRST_DEVICE - 1)
    return native.Workers(first, min(workers.stop - first, UINT32_MAX))


def _number(number: int) -> native.Arg:
    return native.value(struct.pack("Q", number), 8)


def _word(signal: Signal) -> "ctypes._Pointer[native.Word]":
    if not isinstance(signal, Signal):
        raise TypeError(f"after and then take what Group.signal returns, not {type(signal)}")
    return ctypes.pointer(signal._word)


class Flow:
    """Runs tasks in parallel, with the result of running them one by one as they were submitted.

    `on` is "host", "serial", "simulated", "cuda" or "resident" for the current context, "cuda:0" or
    "resident:0" for a device's primary one, or a pyopencl.Context. A flow on the host may have
    `devices` too, named in the same way, to which it copies NumPy arrays as its kernels need them.

    One thread at a time may use a flow, but any may suspend it, resume it and set its priority."""

    def __init__(
        self,
        on: Executor | object = "host",
        *,
        devices: Sequence[object] = (),
        workers: int | None = None,
        priority: Priority | None = None,
        arena_bytes: int = 256 << 20,
        cache_bytes: int = 64 << 20,
        window: int = 8192,
        check_loops: bool = False,
        dot_path: str | os.PathLike[str] | None = None,
        on_batch: Callable[[Batch], object] | None = None,
        submit_cost: float = 0,
    ) -> None:
        if isinstance(devices, str):
            raise TypeError(f"devices takes a list, such as [{devices!r}]")
        own, others = find_place(on), [find_place(device) for device in devices]
        options = native.Options(
            executor=own.executor,
            context=own.context,
            device=own.device,
            devices=(native.Device * len(others))(*[native.Device(*other[1:]) for other in others]),
            device_count=len(others),
            submit_ns=in_range("submit_cost in ns", nanoseconds("submit_cost", submit_cost), 0),
            workers=0 if workers is None else in_range("workers", workers, 1, UINT32_MAX),
            arena_bytes=in_range("arena_bytes", arena_bytes, 1, native.SIZE_MAX),
            cache_bytes=in_range("cache_bytes", cache_bytes, 1, native.SIZE_MAX),
            window=in_range("window", window, 1, UINT32_MAX),
            check=check_loops,
            dot_path=None if dot_path is None else os.fsencode(dot_path),
        )
        self._api, self._device_apis = own.api, [other.api for other in others]
        self._is_resident = own.executor == native.RESIDENT
        self._has_workers = own.executor == native.ON_HOST["host"]
        self._tasks = Tasks(cache_bytes, own.executor == native.ON_HOST["serial"])
        self._handle = c_void_p()
        self._gate = Gate(self._handle, self._tasks)
        self._names: dict[str, bytes] = {}  # the library borrows them
        self._recording: Plan | None = None
        self._watching: int | None = None  # the thread of a run whose plan may yet grow
        self._touch_failure: BaseException | None = None  # of the wait that ended its plan
        self._draft: Draft | None = None  # of the template whose control code is running
        self._claims = Claims()
        self._in_loop = False
        self._loop_device: int | None = None
        self._final: FlowStats | None = None
        self._bodies = 0  # that are open
        self._abandoned: BaseException | None = None  # what a body's control code raised
        if on_batch:
            self._tasks.watch(on_batch)
        options.on_batch = self._tasks.on_batch
        check(library.cede_flow_create_sized(options, self._handle, ctypes.sizeof(options)))
        self._closer = weakref.finalize(self, self._gate.abandon)
        self._buffers = Buffers(self._call, own.api, own.api == "host" and not others)
        if priority is not None:
            self.set_priority(priority)

    def _status(self, function: Callable[..., int], *args: object, aside: bool = False) -> int:
        """`aside` is for a function that may wait for many tasks, which Ctrl-C should drop."""
        if self._draft:
            raise InvalidArgumentError("a template's control code can only submit and launch")
        if aside and self._has_workers and on_main_thread():
            return self._gate.call_aside(function, args)
        return self._gate.call(function, args)

    def _call(
        self,
        function: Callable[..., int],
        *args: object,
        positions: Positions | None = None,
        aside: bool = False,
    ) -> None:
        if status := self._status(function, *args, aside=aside):
            raise self._tasks.error(status, positions)
        if self._tasks.batch_failures:
            self._raise_batch_failure()

    def _raise_batch_failure(self) -> None:
        failure = self._tasks.batch_failures[0]
        self._tasks.batch_failures.clear()
        raise failure

    def close(self) -> None:
        """Resumes the flow, waits for it and frees it. Raises as `wait` does."""
        if not self._closer.alive:
            return
        self.resume()
        try:
            self.wait()
        except KeyboardInterrupt:
            self._close_early()
            raise
        except Exception:
            self._free()
            raise
        self._free()

    def _close_early(self) -> None:
        """After Ctrl-C, waits only for what has begun. Another Ctrl-C leaves that running."""
        self._tasks.dropping = True
        if self._closer.alive:
            self.resume()
            with contextlib.suppress(Exception):
                self.wait()
            self._free()

    def _free(self) -> None:
        self._final = self.stats
        status = self._status(library.cede_flow_destroy)
        self._closer.detach()
        check(status)

    def __enter__(self) -> "Flow":
        return self

    def __exit__(self, kind: object, raised: BaseException | None, trace: object) -> None:
        if isinstance(raised, KeyboardInterrupt):
            self._close_early()
        reported = raised is not None and raised is self._abandoned
        try:
            self.close()
        except Error as error:
            # A failure sticks, and so may be on its way already.
            if str(error) != str(raised) and not (reported and _ABANDONED in str(error)):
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
        self._reclaim()
        self._call(function, size, buffer := c_uint64())
        variable = Variable(size) if function is library.cede_flow_variable else None
        claim = None if self._in_scope() else self._claims.add(buffer.value)
        return Temporary(buffer.value, layout, variable, 0, claim)

    def _in_scope(self) -> bool:
        """Whether something is open whose end releases the temporaries made in it."""
        return self._in_loop or self._bodies > 0 or self._buffers.members is not None

    def _reclaim(self) -> None:
        """Releases lost temporaries, before more are made or a scope takes the free room."""
        if self._claims.lost and not self._in_scope():
            self._status(self._claims.release_lost)

    def release(self, temporary: Temporary) -> None:
        """No later task will use any part of it."""
        if not isinstance(temporary, Temporary):
            raise TypeError(f"release takes a temporary or a variable, not {type(temporary)}")
        self._claims.remove(temporary._buffer)
        self._call(library.cede_flow_release, temporary._buffer)

    def _locate(self, use: Use) -> tuple[Layout, native.Arg]:
        return self._draft.locate(use) if self._draft else self._buffers.locate(self._call, use)

    def fetch(self, array: object) -> Any:
        """Waits for the tasks that write an array or a temporary, and returns a NumPy copy."""
        self._recording = self._watching = None
        layout, (_, tile, _) = self._locate(Use(array, native.READ))
        region = native.Region(*tile)
        packed = bytearray(region.size_bytes * region.rows)
        memory = (ctypes.c_char * len(packed)).from_buffer(packed)
        self._call(library.cede_flow_read, region, memory, aside=True)
        return unpack(layout, packed)

    # Tasks.

    def submit(
        self,
        function: Callable[..., object],
        *args: object,
        name: str | None = None,
        workers: range | None = None,
        device: int | None = None,
        cost: float = 0,
        after: Signal | None = None,
        then: Signal | None = None,
    ) -> None:
        """Adds a call. For each `read`, `write` or `update` among `args` it gets an array, which is
        valid until it returns; other arguments are passed as they are. On a device those are CuPy's
        or PyOpenCL's, and it need not wait for the work that it starts on them.

        `cost` is in seconds, for a simulation. The task waits for `after`, and sets `then`."""
        if self._is_resident:
            raise UnsupportedError("a resident flow takes only kernels: use launch")
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function)}")
        task = native.Task(call=self._tasks.entry)
        if cost:
            task.cost_ns = nanoseconds("cost", cost)
        api = self._api
        if device is not None or workers is not None:
            api, task.workers = self._choose(device, workers)
        elif self._device_apis:
            self._place(task, api)
        regions, given = {}, list(args)
        for i, arg in enumerate(args):
            if isinstance(arg, Use):
                layout, regions[i] = self._locate(arg)
                given[i] = View(layout, arg.access != native.READ)
            else:
                check_marked(i, arg, self._tasks.cleared)
        head = [_number(self._keep((function, given, CALLERS[api], after, then), args))]
        if self._draft:
            self._draft.calls += 1
            head.append(native.formal_value(INSTANCE))
        name = name or getattr(function, "__name__", "")
        self._add(task, [*head, *regions.values()], [*[0] * len(head), *regions], name, after, then)

    def compile(
        self,
        source: str | os.PathLike[str],
        names: Sequence[str],
        *,
        options: Sequence[str] = (),
        threads_max: int = 1024,
        timeout: float | None = 60,
    ) -> list[Kernel]:
        """Compiles CUDA source, or a file of it, for a resident flow, and returns the named
        `__device__` functions for `launch`. `options` are NVRTC's. A lower `threads_max`, of any
        block, leaves each thread more registers. A block that has not returned after `timeout`
        seconds fails the flow."""
        described = describe_source(source, names, options, sys._getframe(1))
        described.threads_max = in_range("threads_max", threads_max, 1, UINT32_MAX)
        described.timeout_ns = FOREVER if timeout is None else nanoseconds("timeout", timeout) or 1
        addresses = (c_void_p * len(names))()
        if status := self._status(library.cede_flow_compile, described, addresses):
            error = error_for(status)
            log = (library.cede_flow_compile_log(self._handle) or b"").decode(errors="replace")
            raise type(error)(f"{error}\n{log}".rstrip())
        return [Kernel(*pair, self._handle.value) for pair in zip(names, addresses, strict=True)]

    def launch(
        self,
        kernel: object,
        grid: Shape,
        block: Shape | None,
        *args: object,
        shared_bytes: int = 0,
        name: str | None = None,
        workers: range | None = None,
        device: int | None = None,
        after: Signal | None = None,
        then: Signal | None = None,
    ) -> None:
        """Adds a kernel, as Queue.submit takes it or from `compile`, with its arrays marked as for
        `submit`. Among a flow's `devices` it goes to `device`, its loop's, or else the first."""
        unplaced = device is None and self._device_apis
        api, chosen = self._choose((self._loop_device or 0) if unplaced else device, workers)
        if api == "host":
            raise UnsupportedError("a flow on the host takes Python functions: use submit")
        task = native.Task(
            self._kernel_handle(api, kernel),
            grid=sizes("grid", grid),
            block=() if block is None else sizes("block", block),
            shared_bytes=in_range("shared_bytes", shared_bytes, 0, UINT32_MAX),
            workers=chosen,
        )
        if unplaced:
            self._place(task, api)
        given = []
        for i, arg in enumerate(args):
            if isinstance(arg, Use):
                layout, region = self._locate(arg)
                check_kernel_order(layout)
                given.append(region)
            elif isinstance(arg, Formal) and self._draft:
                given.append(self._draft.kernel_value(api, arg))
            else:
                check_marked(i, arg)
                given.append(native.value(*kernel_argument(api, arg)))
        # The arrays are lent already, and the library copies scalars.
        handles = [
            arg for arg in args if is_instance(arg, "pyopencl", "MemoryObjectHolder", "Sampler")
        ]
        if self._draft or self._recording:
            self._keep((kernel, handles, after, then), ())
        else:
            self._tasks.keep(kernel, *handles, after, then)
        name = name or (kernel.name if isinstance(kernel, Kernel) else "")
        self._add(task, given, range(len(given)), name, after, then)

    def _choose(self, device: int | None, workers: range | None) -> tuple[Api, native.Workers]:
        if device is None:
            return self._api, _workers(workers)
        if workers is not None:
            raise InvalidArgumentError("workers are the host's, so they cannot go with a device")
        if not 0 <= operator.index(device) < (count := len(self._device_apis)):
            raise InvalidArgumentError(f"there is no device {device}, since the flow has {count}")
        return self._device_apis[device], native.Workers(native.FIRST_DEVICE + device, 1)

    def _place(self, task: native.Task, api: Api) -> None:
        """For a task that names no place, in a flow with devices. A template's is placed again for
        each device whose loop has an instance."""
        if self._draft:
            self._draft.unplaced.append((task, api))
        elif api == "host":  # the library would follow the loop to its device
            task.workers = native.Workers(0, 0 if self._loop_device is None else UINT32_MAX)
        else:
            found, task.workers = self._choose(self._loop_device or 0, None)
            if found != api:
                raise TypeError(f"the template has a kernel for {api}, and this device is {found}")

    def _kernel_handle(self, api: Api, kernel: object) -> int:
        if not self._is_resident:
            return kernel_handle(api, kernel)
        if not isinstance(kernel, Kernel) or kernel._flow != self._handle.value:
            raise TypeError("a resident flow takes only the kernels that its own compile returned")
        return kernel._address

    def _keep(self, body: object, arrays: object) -> int:
        if self._draft:
            return self._tasks.add_to_template(body)
        return self._tasks.add(body, arrays, self._recording, self._bodies > 0)

    def _name(self, name: str) -> bytes | None:
        if name not in self._names:
            if not isinstance(name, str):
                raise TypeError(f"a name is a string, not {type(name)}")
            self._names[name] = name.encode(errors="replace")
        return self._names[name] or None

    def _add(
        self,
        task: native.Task,
        args: Sequence[native.Arg],
        positions: Sequence[int],
        name: str,
        after: Signal | None,
        then: Signal | None,
    ) -> None:
        task.args, task.arg_count, task.name = native.array_of(args), len(args), self._name(name)
        if after is not None:
            task.await_ = _word(after)
        if then is not None:
            task.post = _word(then)
        if self._draft:
            self._draft.tasks.append(task)
            self._draft.positions.append(positions)
        else:
            self._call(library.cede_flow_submit, task, positions=lambda _: positions)

    def template(self, control: Callable[..., object], *examples: object) -> Callable[..., None]:
        """Calls `control` once, with a stand-in for each example, and returns a function that
        submits the same tasks on its own arguments. Mark the examples' arrays, as for `submit`; the
        function takes unmarked ones of the same layouts. `control` can only pass values on."""
        if self._draft:
            raise InvalidArgumentError("a template's control code can only submit and launch")
        draft = Draft()
        stand_ins = [draft.stand_in(self._api, i, example) for i, example in enumerate(examples)]
        self._draft = draft
        try:
            control(*stand_ins)
        finally:
            self._draft = None
        handles, count = {self._loop_device: self._analyse(draft)}, len(examples)

        def instantiate(*args: object) -> None:
            if len(args) != count:
                raise TypeError(f"the template takes {count} arguments, not {len(args)}")
            if self._loop_device not in handles:
                handles[self._loop_device] = self._analyse(draft)
            self._instantiate(handles[self._loop_device], draft, args)

        return instantiate

    def _analyse(self, draft: Draft) -> c_uint64:
        """Makes the library's template, with its tasks placed as they would be if submitted now."""
        for task, api in draft.unplaced:
            self._place(task, api)
        formals = native.array_of(draft.formals())
        tasks = (native.Task * len(draft.tasks))(*draft.tasks)
        given = formals, len(formals), tasks, len(tasks), (handle := c_uint64())
        self._call(library.cede_flow_template, *given, positions=lambda n: draft.positions[n - 1])
        return handle

    def _instantiate(self, handle: c_uint64, draft: Draft, args: Sequence[object]) -> None:
        given, values = [], list(args)
        for i, layout, access in draft.arrays:
            if isinstance(args[i], Use):
                raise TypeError(f"argument {i} must be unmarked, since the template has its access")
            found, region = self._locate(Use(args[i], access))
            if found != layout:
                raise InvalidArgumentError(
                    f"argument {i} has the {found}, not the template's {layout}"
                )
            given.append(region)
            values[i] = None
        for i, arg in enumerate(values):
            if is_array(arg) or isinstance(arg, Use | Temporary):
                raise TypeError(f"argument {i} must be a value, as the template's is")
            check_unnested(i, arg, self._tasks.cleared)
        given += [native.value(*kernel_argument(api, args[i])) for i, api, _ in draft.values]
        # What a kernel uses stays until the next wait.
        left = itertools.count(draft.calls - 1 if draft.calls == len(draft.tasks) else -1, -1)
        given.insert(0, _number(self._keep(Instance(values, left), args) if draft.tasks else 0))
        self._call(
            library.cede_flow_instantiate,
            handle,
            native.array_of(given),
            len(given),
            positions=draft.formal_positions,
        )

    # Loops, branches and runs.

    def parallel(
        self,
        items: Iterable[T],
        *,
        arenas: int | None = None,
        workers: range | None = None,
        device: int | None = None,
    ) -> Iterable[T]:
        """For a `for` loop whose iterations are independent. Their temporaries come from `arenas`
        equal parts of the free arena in turn, and are released as each ends."""
        count = 0 if arenas is None else in_range("arenas", arenas, 1, UINT32_MAX)
        loop = native.Loop(count, self._choose(device, workers)[1])
        return _Loop(lambda: self._iterate(loop, device, items))

    def _iterate(self, loop: native.Loop, device: int | None, items: Iterable[T]) -> Iterator[T]:
        self._reclaim()
        refused = 0
        try:
            if refused := self._status(library.cede_flow_loop_begin, loop):
                raise self._tasks.error(refused)
            self._in_loop, self._loop_device = True, device
            for item in items:
                self._call(library.cede_flow_loop_next)
                yield item
        finally:
            if not refused:
                self._in_loop, self._loop_device = False, None
                self._status(library.cede_flow_loop_end)  # a failure sticks

    def if_(
        self, word: object, *, name: str = "", expected: int = 0
    ) -> AbstractContextManager[None]:
        """The tasks of a `with` block run if `word`, an array or temporary of one integer, is not 0
        by then. The block itself runs once, at once. A simulation takes the word as `expected`."""
        return self._body("if", word, name, 1, 0, expected)

    def else_(self) -> None:
        """The rest of this `if_` block's tasks run if its word is 0."""
        self._call(library.cede_flow_else)

    def while_(
        self,
        word: object,
        *,
        limit: int = 1_000_000,
        name: str = "",
        signal_step: int = 0,
        expected: int = 0,
    ) -> AbstractContextManager[None]:
        """As `if_`, but they run again and again until the word is 0. To need more than `limit`
        passes is an error. Each pass adds `signal_step` more to the values of their signals."""
        return self._body("while", word, name, limit, signal_step, expected)

    def repeat(
        self,
        word: object,
        *,
        limit: int = 1_000_000,
        name: str = "",
        signal_step: int = 0,
        expected: int = 0,
    ) -> AbstractContextManager[None]:
        """As `while_`, but they run as many times as the word says at first."""
        return self._body("repeat", word, name, limit, signal_step, expected)

    @contextlib.contextmanager
    def _body(
        self, kind: str, word: object, name: str, limit: int, signal_step: int, expected: int
    ) -> Iterator[None]:
        layout, (_, tile, _) = self._locate(Use(word, native.READ))
        if layout.dtype.kind not in "biu" or not layout.dtype.isnative or set(layout.shape) - {1}:
            raise TypeError(
                f"{kind} takes one integer or bool, not an array {layout.shape} of {layout.dtype}"
            )
        control = native.Control(
            tile,
            self._name(name),
            in_range("limit", limit, 1, native.SIZE_MAX),
            in_range("signal_step", signal_step, 0, native.SIZE_MAX),
            in_range("expected", expected, 0, native.SIZE_MAX),
        )
        self._tasks.keep(word)
        self._reclaim()
        if self._recording:
            self._recording.has_bodies = True
        self._bodies += 1
        try:
            if status := self._status(getattr(library, f"cede_flow_{kind}"), control):
                raise self._tasks.error(status)
            yield
        except BaseException as raised:
            self._abandoned = raised
            failure = library.cede_fail(INVALID_ARGUMENT, _ABANDONED.encode())
            self._status(library.cede_flow_abort, failure)
            self._status(library.cede_flow_end)
            raise
        else:
            self._call(library.cede_flow_end, aside=self._bodies == 1)
        finally:
            self._bodies -= 1

    def run(self, control: Callable[..., object], *args: object, signal_base: int = 0) -> None:
        """Calls control(*args), or replays the tasks that it submitted before for arrays of these
        layouts and equal other arguments, which must be hashable or lists. Nothing else may decide
        its tasks, so the plan ends in a `wait` where it first touches a NumPy argument's values.
        `signal_base` is added to the values of their signals."""
        if self._buffers.members is not None:
            raise InvalidArgumentError("a run cannot begin in a run")
        arrays = {i: place(self._api, arg) for i, arg in enumerate(args) if is_array(arg)}
        key = control, *[key_of(i, arg, arrays.get(i)) for i, arg in enumerate(args)]
        base = in_range("signal_base", signal_base, 0, native.SIZE_MAX)
        plan, live = self._tasks.plan(key), c_bool()
        members = [
            (part, self._buffers.lend(self._call, part, args[i])) for i, part in arrays.items()
        ]
        buffers = (c_uint64 * len(members))(*[buffer for _, buffer in members])
        run = native.Run(struct.pack("Q", plan.number), 8, buffers, len(buffers), base)
        self._reclaim()
        misses = self._counts().cache_misses
        try:
            long = plan.has_bodies or len(plan.tasks) > LONG_PLAN
            self._call(library.cede_flow_run_begin, run, live, aside=long)
            self._buffers.members = Members(members)
            if live:
                if self._counts().cache_misses > misses:
                    self._recording = self._tasks.record(plan)
                self._watching = threading.get_ident()
                control(*map(self._watch, args))
                if self._touch_failure:  # NumPy ignores what an index raises, and tries another way
                    raise self._touch_failure
        except BaseException:
            self._tasks.forget(key)
            raise
        finally:
            self._buffers.members = self._recording = self._watching = self._touch_failure = None
            status = self._status(library.cede_flow_run_end)
            self._tasks.trim()
        if status:
            raise self._tasks.error(status)

    def _watch(self, arg: Any) -> object:
        """What a run's control code gets. A plan may keep a list, so that is a copy."""
        if not is_instance(arg, "numpy", "ndarray"):
            return with_lists_as(list, arg)
        from cede._watched import Watched

        return Watched(arg, self._touched)

    def _touched(self) -> None:
        if self._watching == threading.get_ident():
            try:
                if self._bodies:
                    raise InvalidArgumentError(_TOUCHED_IN_BODY)
                self.wait()
            except BaseException as failure:
                self._touch_failure = failure
                raise

    # Control.

    def flush(self) -> None:
        """Starts the tasks of a batch that is not yet full."""
        self._call(library.cede_flow_flush)

    def wait(self, *, timeout: float | None = None) -> None:
        """Waits for every task, or raises TimedOutError after `timeout` seconds. Raises the first
        failure and clears it, so that the flow can run again."""
        self._recording = self._watching = None
        left_ns = FOREVER if timeout is None else nanoseconds("timeout", timeout)
        end_ns = time.monotonic_ns() + left_ns
        self._status(self._take_back)
        while (status := self._status(library.cede_flow_wait, min(left_ns, DEAF_NS))) == TIMED_OUT:
            if (left_ns := end_ns - time.monotonic_ns()) <= 0:
                raise self._tasks.error(status)
        try:
            if status or self._tasks.dropped:  # an interrupted wait may have taken the failure
                raise self._tasks.error(status or self._tasks.drop())
        finally:
            self._tasks.settle()
            self._claims.settle()
            self._reclaim()
            self._abandoned = None
        if self._tasks.batch_failures:
            self._raise_batch_failure()

    def _take_back(self, handle: c_void_p) -> int:
        for buffer, array in self._buffers.take_back():
            library.cede_flow_release(handle, buffer)
            self._tasks.keep(array)
        return 0

    def suspend(self) -> None:
        """As for a queue. Submission blocks once the window is full."""
        check(library.cede_flow_suspend(self._handle))

    def resume(self) -> None:
        check(library.cede_flow_resume(self._handle))

    def set_priority(self, priority: Priority) -> None:
        check(library.cede_flow_set_priority(self._handle, priority_number(priority)))

    def _counts(self) -> native.Counts:
        counts = native.Counts()
        check(self._status(library.cede_flow_get_stats_sized, counts, ctypes.sizeof(counts)))
        return counts

    @property
    def stats(self) -> FlowStats:
        """Those of a closed flow are its last."""
        if self._final:
            return self._final
        counts = self._counts()
        return FlowStats(*[getattr(counts, name) for name in FlowStats._fields])
