"""The Python side of a flow's tasks, which the library knows by number."""

import contextlib
import ctypes
import itertools
import re
import traceback
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cede._errors import Error, TaskError
from cede._flow_library import Call, OnBatch
from cede._guarded import guarded
from cede._library import error_for, library
from cede._regions import Cleared, Formal

DEVICE_ERROR = 7
MESSAGE_CHARS = 120  # of an exception, so that the library's message has room for all
TASK_BYTES = 64  # the least that the library's cache takes for a task
DROPPED = "an interrupt dropped the tasks that had not begun"

_numbers = itertools.count(1)
_ARGUMENT = re.compile(r"(task (\d+).*?: (?:its template's )?argument )(\d+)", re.DOTALL)

# For a task's number: where the user gave each of the arguments that the library was given.
Positions = Callable[[int], Sequence[int]]


class Instance(NamedTuple):
    """Of a template."""

    args: Sequence[object]
    left: Iterator[int]  # counts its calls down, and gives 0 for the last


class Batch(NamedTuple):
    """Tasks that go to the executor together."""

    first_task: int
    tasks: int
    edges: int
    replayed: bool


@dataclass
class Plan:
    """Its number is the library's key, so a plan that is forgotten here is never replayed."""

    number: int = field(default_factory=lambda: next(_numbers))
    tasks: list[int] = field(default_factory=list)
    has_bodies: bool = False  # of branches or loops on results
    limit: int = 0  # of its tasks, while it is being recorded


class Tasks:
    """A task is kept until it has run, and that of a plan until the plan is forgotten."""

    def __init__(self, cache_bytes: int, serial: bool) -> None:
        self.entry = guarded(Call, self._call, self._interrupt) if serial else Call(self._call)
        self.interrupts: list[BaseException] = []  # of tasks, for the control code to raise
        self.dropping = False  # until the next wait, tasks fail instead of beginning
        self.dropped = False  # and one has
        self._pending: dict[int, object] = {}  # by number: what else the task needs alive
        self._kept: dict[int, object] = {}  # by id, until the next wait
        self._bodies: dict[int, Any] = {}
        self._templated: dict[int, Any] = {}  # bodies that last as long as the flow
        self._planned: set[int] = set()
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._room = cache_bytes // TASK_BYTES  # for plans and their tasks
        self._failures: dict[int, tuple[str, BaseException]] = {}
        self._refusals: dict[str, str] = {}  # the library's words, and the user's
        self.cleared: Cleared = {}
        self.on_batch = OnBatch()
        self.batch_failures: list[BaseException] = []

    def watch(self, function: Callable[[Batch], object]) -> None:
        def on_batch(info: Any, _: object) -> None:
            function(Batch(*[getattr(info.contents, name) for name in Batch._fields]))

        def caught(failure: BaseException) -> None:
            if isinstance(failure, KeyboardInterrupt):
                self.interrupts[:], self.dropping = [failure], True
            else:
                self.batch_failures.append(failure)

        self.on_batch = guarded(OnBatch, on_batch, caught)

    def add_to_template(self, body: object) -> int:
        self._templated[number := next(_numbers)] = body
        return number

    def add(self, body: object, arrays: object, plan: Plan | None, repeats: bool) -> int:
        """`body` is a function, its arguments and their caller; an Instance; or whatever a kernel
        needs alive."""
        number = next(_numbers)
        self._bodies[number], self._pending[number] = body, arrays
        if repeats:
            self._hold(number)
        if plan and len(plan.tasks) < plan.limit:
            plan.tasks.append(number)
            self._planned.add(number)
        return number

    def keep(self, *objects: object) -> None:
        self._kept.update((id(kept), kept) for kept in objects)

    def _hold(self, number: int) -> None:
        """Keeps a task until the next wait, however often it runs."""
        self.keep(self._pending.get(number))
        self._pending[number] = _HELD

    def _call(self, addresses: Any, queue: int | None) -> int:
        if self.dropping:
            return self.drop()
        number = ctypes.c_uint64.from_address(addresses[0]).value
        first, instance = 1, None
        try:
            if body := self._templated.get(number):
                number, first = ctypes.c_uint64.from_address(addresses[1]).value, 2
                instance = self._bodies[number]
                args = [instance.args[arg.index] if type(arg) is Formal else arg for arg in body[1]]
            else:
                args = (body := self._bodies[number])[1]
            places = itertools.count(first)
            body[2](body[0], args, lambda: addresses[next(places)], queue)
        except KeyboardInterrupt as interrupt:
            return self._interrupt(interrupt)
        except BaseException as failure:
            text = traceback.format_exception_only(failure)[0].strip()
            text = text.encode("ascii", "backslashreplace").decode().replace("\0", "")
            self._failures[number] = text[:MESSAGE_CHARS], failure
            return int(library.cede_fail(DEVICE_ERROR, b"%s", text[:MESSAGE_CHARS].encode()))
        finally:
            last = not instance or not next(instance.left)
            if last and number not in self._planned and self._pending.get(number) is not _HELD:
                self._bodies.pop(number, None)
                self._pending.pop(number, None)
        return 0

    def _interrupt(self, interrupt: BaseException) -> int:
        self.interrupts[:], self.dropping = [interrupt], True
        return self.drop()

    def drop(self) -> int:
        """The status of a task that an interrupt keeps from running."""
        self.dropped = True
        return int(library.cede_fail(DEVICE_ERROR, DROPPED.encode()))

    def plan(self, key: Hashable) -> Plan:
        if key not in self._plans:
            self._plans[key] = Plan()
        self._plans.move_to_end(key)
        return self._plans[key]

    def record(self, plan: Plan) -> Plan:
        """Gives a plan room for more tasks than the library can record. It may hold earlier
        recordings too, for arrays that overlap differently, and is forgotten if they do not fit."""
        plan.limit = len(plan.tasks) + self._room - 1
        return plan

    def forget(self, key: Hashable) -> None:
        for number in self._plans.pop(key).tasks:
            self._hold(number)  # its replays may still be running
            self._planned.discard(number)

    def trim(self) -> None:
        while self._plans and len(self._plans) + len(self._planned) > self._room:
            self.forget(next(iter(self._plans)))

    def error(self, status: int, positions: Positions | None = None) -> Error:
        """The library's error, with the exception that caused it if a task raised one."""
        error = error_for(status)
        if status != DEVICE_ERROR:
            # A refusal sticks, so later calls return it too, and their positions are not its own.
            if (text := str(error)) not in self._refusals:
                self._refusals[text] = _renumbered(text, positions) if positions else text
            return type(error)(self._refusals[text])
        if DROPPED in str(error):
            return TaskError(str(error))
        for _, (text, failure) in sorted(self._failures.copy().items()):
            if text[: MESSAGE_CHARS // 2] in str(error):
                error = TaskError(str(error))
                error.__cause__ = failure
                break
        return error

    def settle(self) -> None:
        """For when no task is left to run."""
        for number in self._pending.keys() - self._planned:
            self._bodies.pop(number, None)
        self._pending, self._kept, self._failures, self._refusals, self.cleared = {}, {}, {}, {}, {}
        self.dropping = self.dropped = False


def _renumbered(text: str, positions: Positions) -> str:
    """A task's name, or an earlier task's failure, may only look like one of its arguments."""
    with contextlib.suppress(IndexError):
        if found := _ARGUMENT.search(text):
            position = positions(int(found[2]))[int(found[3])]
            return f"{text[: found.end(1)]}{position}{text[found.end() :]}"
    return text


_HELD = object()
