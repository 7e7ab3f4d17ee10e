"""Arrays and temporaries, as the regions that a flow's tasks use."""

import ctypes
import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cede._errors import InvalidArgumentError
from cede._flow_library import READ, UPDATE, WRITE, Arg, Tile
from cede._frameworks import Api, is_instance

LAYOUTS = 1024  # whose measures are remembered
LARGE_ITEMS, CLEARED_MAX = 256, 16


class Layout(NamedTuple):
    """Where an array's elements lie, in bytes from its first."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int] | None, dtype: Any) -> "Layout":
        import numpy

        dtype, shape = numpy.dtype(dtype), tuple(map(operator.index, shape))
        if dtype.hasobject:
            raise TypeError("a flow's arrays cannot hold Python objects")
        if strides is None:
            strides = [dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape))]
        return cls(shape, tuple(strides), dtype)

    @property
    def bounds(self) -> tuple[int, int]:
        """The first byte, which negative strides put below 0, and the end."""
        if 0 in self.shape:
            return 0, 0
        spans = [stride * (count - 1) for stride, count in self._axes]
        below = sum(span for span in spans if span < 0)
        return below, sum(spans) - below + self.dtype.itemsize

    @property
    def _axes(self) -> list[tuple[int, int]]:
        return list(zip(self.strides, self.shape, strict=True))

    def tile(self) -> tuple[int, int, int]:
        """The row size, rows and pitch of a tile that has all the elements, and perhaps gaps."""
        if 0 in self.shape:
            return 0, 1, 0
        size, rows, pitch = self.dtype.itemsize, 1, 0
        for stride, count in sorted((abs(step), count) for step, count in self._axes if count > 1):
            size += pitch * (rows - 1)
            rows, pitch = count, stride
        return (size, rows, pitch) if pitch > size else (size + pitch * (rows - 1), 1, 0)

    @property
    def has_gaps(self) -> bool:
        size, rows, _ = self.tile()
        return bool(size * rows > self.dtype.itemsize * math.prod(self.shape))

    def region(self, buffer: int, offset: int) -> Tile:
        low, _, size, rows, pitch = _measure(self)
        return buffer, offset + low, size, rows, pitch

    def view(self, address: int, writable: bool) -> Any:
        """A NumPy array on the region that begins at that address."""
        import numpy

        low, end, *_ = _measure(self)
        memory = (ctypes.c_char * (end - low)).from_address(address) if end else bytearray()
        array = numpy.ndarray(self.shape, self.dtype, memory, -low, self.strides)
        if not writable:
            array.setflags(write=False)
        return array


@functools.lru_cache(LAYOUTS)
def _measure(layout: Layout) -> tuple[int, int, int, int, int]:
    return *layout.bounds, *layout.tile()


@dataclass(frozen=True, eq=False)
class Formal:
    """Stands for a value in a template's control code, which can only pass it to tasks."""

    index: int
    example: object

    def __bool__(self) -> bool:
        raise TypeError("a template's control code cannot look at a value, since it runs only once")

    def __eq__(self, other: object) -> bool:
        return bool(self)


@dataclass
class Variable:
    """What a variable's parts share."""

    size_bytes: int
    written: bool = False


@dataclass(frozen=True, eq=False)
class Temporary:
    """An array in a flow's arena, or a part of one. Integers and slices select parts."""

    _buffer: int
    _layout: Layout
    _variable: Variable | None
    _offset: int = 0
    _claim: object = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> Any:
        return self._layout.dtype

    def _arg(self, access: int) -> Arg:
        tile = self._layout.region(self._buffer, self._offset)
        if access == WRITE and (variable := self._variable):
            if (
                variable.written
                and tile[2] * tile[3] == variable.size_bytes
                and self._layout.has_gaps
            ):
                access = UPDATE  # fresh room would lose what is in the gaps
            variable.written = True
        return access, tile, None

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> "Temporary":
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) > len(self.shape):
            raise IndexError(f"{len(indices)} indices for {len(self.shape)} dimensions")
        indices += (slice(None),) * (len(self.shape) - len(indices))
        shape, strides, offset = [], [], self._offset
        for part, count, stride in zip(indices, self.shape, self._layout.strides, strict=True):
            if isinstance(part, slice):
                chosen = range(count)[part]
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
                offset += stride * chosen.start if chosen else 0
            elif not hasattr(part, "__index__"):
                raise TypeError(f"a temporary takes integers and slices, not {part!r}")
            elif not -count <= part < count:
                raise IndexError(f"index {part} is outside an axis of {count}")
            else:
                offset += stride * range(count)[part]
        layout = Layout(tuple(shape), tuple(strides), self.dtype)
        return replace(self, _layout=layout, _offset=offset)


class Use(NamedTuple):
    """An argument of a task, and what the task does with it."""

    array: Any
    access: int


def read(array: object) -> Use:
    """The task only reads it."""
    return Use(array, READ)


def write(array: object) -> Use:
    """The task sets all of it, and reads none."""
    return Use(array, WRITE)


def update(array: object) -> Use:
    """The task may read it and change it."""
    return Use(array, UPDATE)


class Placed(NamedTuple):
    """An array that is not the flow's own."""

    memory: int  # its cl_mem, or 0 if `start` is an address
    start: int  # of its first element
    layout: Layout
    writable: bool = True

    @property
    def bounds(self) -> tuple[int, int]:
        low, end, *_ = _measure(self.layout)
        return self.start + low, self.start + end

    @property
    def origin(self) -> int:
        """Where its buffer begins: a cl_mem can only be borrowed from its start."""
        return 0 if self.memory else self.bounds[0]

    def contains(self, part: "Placed") -> bool:
        (low, end), (part_low, part_end) = self.bounds, part.bounds
        return self.memory == part.memory and low <= part_low and part_end <= end


def is_array(value: Any) -> bool:
    """A NumPy scalar is not."""
    return (
        is_instance(value, "numpy", "ndarray")
        or is_instance(value, "pyopencl.array", "Array")
        or is_instance(value, "pyopencl", "Buffer")
        or hasattr(value, "__cuda_array_interface__")
    )


# By id, large containers that hold no array, with their lengths then.
Cleared = dict[int, tuple[object, int]]


def check_marked(index: int, arg: object, cleared: Cleared | None = None) -> None:
    if isinstance(arg, int | float | Formal):
        return
    if is_array(arg) or isinstance(arg, Temporary):
        raise TypeError(f"argument {index} needs cede.read, cede.write or cede.update")
    check_unnested(index, arg, cleared)


def check_unnested(index: int, arg: Any, cleared: Cleared | None = None) -> None:
    """Tasks would race on an array that the flow does not see. A table that many tasks share is
    searched once."""
    if cleared and id(arg) in cleared and cleared[id(arg)][1] == len(arg):
        return
    seen, left, count = set(), [arg], 0
    while left:
        item = left.pop()
        if isinstance(item, Use | Temporary | Formal) or is_array(item):
            kind = "a template's value" if isinstance(item, Formal) else "an array"
            raise TypeError(f"argument {index} holds {kind}, which must be an argument by itself")
        if isinstance(item, list | tuple | dict) and id(item) not in seen:
            seen.add(id(item))
            items = tuple(item.values() if isinstance(item, dict) else item)
            left += [inner for inner in items if not isinstance(inner, int | float | str)]
            count += len(items)
    if cleared is not None and count > LARGE_ITEMS:
        if len(cleared) == CLEARED_MAX:
            del cleared[next(iter(cleared))]
        cleared[id(arg)] = arg, len(arg)


_layout_of = functools.lru_cache(LAYOUTS)(Layout.of)


def place(api: Api, array: Any) -> Placed:
    if api == "host" and is_instance(array, "numpy", "ndarray"):
        if is_instance(array, "numpy.ma", "MaskedArray") or is_instance(array, "numpy", "matrix"):
            raise TypeError(f"a task would get a plain array, not a {type(array).__name__}")
        array = getattr(array, "_unwatched", array)  # of a run's stand-in
        layout = _layout_of(array.shape, array.strides, array.dtype)
        return Placed(0, array.ctypes.data, layout, array.flags.writeable)
    if api == "opencl" and is_instance(array, "pyopencl.array", "Array") and array.size:
        array.finish()  # its own queue's work
        layout = _layout_of(array.shape, array.strides, array.dtype)
        return Placed(array.base_data.int_ptr, array.offset, layout)
    if api == "opencl" and is_instance(array, "pyopencl", "Buffer"):
        return Placed(array.int_ptr, 0, Layout.of([array.size], None, "u1"))
    if api == "cuda" and (facts := getattr(array, "__cuda_array_interface__", None)):
        strides = facts.get("strides")
        layout = _layout_of(tuple(facts["shape"]), strides and tuple(strides), facts["typestr"])
        return Placed(0, facts["data"][0], layout, not facts["data"][1])
    if api == "host" and is_instance(array, "numpy", "generic"):
        raise TypeError("a NumPy scalar, such as a[0], is a copy: give a slice, such as a[0:1]")
    expected = {
        "host": "NumPy arrays",
        "opencl": "PyOpenCL's buffers and its arrays that are not empty",
        "cuda": "arrays with __cuda_array_interface__",
    }
    raise TypeError(f"this flow takes temporaries and {expected[api]}, not {type(array)}")


def unpack(layout: Layout, packed: bytearray) -> Any:
    """A NumPy array from the rows of its tile, as cede_flow_read gives them."""
    import numpy

    size, rows, pitch = layout.tile()
    strides = [
        (size if stride > 0 else -size)
        if rows > 1 and count > 1 and abs(stride) == pitch
        else stride
        for stride, count in zip(layout.strides, layout.shape, strict=True)
    ]
    low, _ = layout._replace(strides=tuple(strides)).bounds
    return numpy.ndarray(layout.shape, layout.dtype, packed, -low, strides).copy()


def check_kernel_order(layout: Layout) -> None:
    if _measure(layout)[0]:
        raise InvalidArgumentError("a kernel cannot take an array with negative strides")
