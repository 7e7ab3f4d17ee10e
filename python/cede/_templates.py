"""A template's formals, as its control code sees them, and its tasks until the library has them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cede import _flow_library as native
from cede._errors import InvalidArgumentError
from cede._frameworks import Api, kernel_argument
from cede._regions import Formal, Layout, Temporary, Use, check_marked, place

INSTANCE = 1  # the first formal is the number under which an instance's values are kept


class FormalArray(Temporary):
    """Stands for an array in a template's control code."""


@dataclass
class Draft:
    """After the instance's number, the library's formals are the arrays, and then a value for each
    that a kernel takes."""

    arrays: list[tuple[int, Layout, int]] = field(default_factory=list)  # place, layout and access
    values: list[tuple[int, Api, int]] = field(default_factory=list)  # place, API and size
    tasks: list[native.Task] = field(default_factory=list)
    unplaced: list[tuple[native.Task, Api]] = field(default_factory=list)  # that name no place
    positions: list[Sequence[int]] = field(default_factory=list)  # of each task's arguments
    calls: int = 0  # of Python functions, among the tasks

    def stand_in(self, api: Api, index: int, example: object) -> object:
        if not isinstance(example, Use):
            check_marked(index, example)
            return Formal(index, example)
        array = example.array
        layout = array._layout if isinstance(array, Temporary) else place(api, array).layout
        self.arrays.append((index, layout, example.access))
        return FormalArray(INSTANCE + len(self.arrays), layout, None, -layout.bounds[0])

    def locate(self, use: Use) -> tuple[Layout, native.Arg]:
        if not isinstance(use.array, FormalArray):
            raise InvalidArgumentError("a template's tasks may use only the arrays that it takes")
        return use.array._layout, use.array._arg(use.access)

    def kernel_value(self, api: Api, formal: Formal) -> native.Arg:
        value = formal.index, api, kernel_argument(api, formal.example)[1]
        if value not in self.values:
            self.values.append(value)
        return native.formal_value(INSTANCE + 1 + len(self.arrays) + self.values.index(value))

    def formal_positions(self, _task: int) -> Sequence[int]:
        """Where an instance is given each of the library's formals."""
        return [0, *[index for index, *_ in (*self.arrays, *self.values)]]

    def formals(self) -> Sequence[native.Arg]:
        return [
            native.value(None, 8),
            *[
                (access, layout.region(0, -layout.bounds[0]), None)
                for _, layout, access in self.arrays
            ],
            *[native.value(None, size) for _, _, size in self.values],
        ]
