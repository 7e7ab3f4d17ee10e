"""Stand-ins that tell when a run's control code touches an array's values, as no replay would."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy

# The attributes, methods and functions that need only an array's layout: to measure it,
MEASURES = {
    *("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"),
    *("empty_like", "iscomplexobj", "isrealobj", "ones_like", "result_type", "zeros_like"),
}
# or to give views of it, where they can.
VIEWS = {
    *("T", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "diagonal"),
    *("dsplit", "expand_dims", "flip", "fliplr", "flipud", "hsplit", "imag", "mT", "moveaxis"),
    *("ravel", "real", "reshape", "sliding_window_view", "split", "squeeze", "swapaxes"),
    *("transpose", "view", "vsplit"),
}
UNSHARED = "__array_", "__class", "__getattribute__", "__init__", "__new__"  # with an ndarray


class Watched:
    """It and its views call `touch` before their values are read or changed. It is no ndarray,
    since NumPy would take the values of one without asking."""

    __slots__ = "__weakref__", "_touch", "_unwatched"
    _touch: Callable[[], None]
    _unwatched: Any

    def __init__(self, array: Any, touch: Callable[[], None]) -> None:
        own = array.view() if type(array) is numpy.ndarray else array  # which may have attributes
        object.__setattr__(self, "_unwatched", own)
        object.__setattr__(self, "_touch", touch)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For isinstance."""
        return type(self._unwatched)

    def _get(self, name: str, get: Callable[[], Any]) -> Any:
        """Calls `get`, which has that name, after a touch unless the layout is enough."""
        if name in MEASURES:
            return get()
        if name in VIEWS:
            several = isinstance(got := get(), list | tuple)
            parts = got if several else [got]
            if all(map(self._is_view, parts)):
                views = [Watched(part, self._touch) for part in parts]
                return type(got)(views) if several else views[0]
        self._touch()
        return get()

    def _is_view(self, part: Any) -> bool:
        return isinstance(part, numpy.ndarray) and (
            not part.size or numpy.may_share_memory(part, self._unwatched)
        )

    def _call(self, name: str, *args: Any, **options: Any) -> Any:
        method = getattr(self._unwatched, name)
        if name not in VIEWS:
            args, options = _plain((args, options))
        return self._get(name, lambda: method(*args, **options))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # such as __array_interface__, to which __array__ is preferable
            raise AttributeError(f"a run's stand-in for an array has no {name}: use numpy.asarray")
        if callable(getattr(self._unwatched, name)):
            return _method(name).__get__(self)
        return self._get(name, lambda: getattr(self._unwatched, name))

    def __setattr__(self, name: str, value: object) -> None:
        self._get(name, lambda: setattr(self._unwatched, name, value))

    def __len__(self) -> int:
        return len(self._unwatched)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: object) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        copies = any(isinstance(part, numpy.ndarray | list | tuple) for part in parts)
        return self._get("take" if copies else "view", lambda: self._unwatched[_plain(index)])

    def __setitem__(self, index: object, value: object) -> None:
        # NumPy's shuffles take this for a list, and would swap its rows by views, losing some.
        if type(value) is Watched and numpy.may_share_memory(value._unwatched, self._unwatched):
            raise TypeError("to move values within a run's array, use numpy.asarray of it")
        self._call("__setitem__", index, value)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        self._touch()
        return getattr(ufunc, method)(*_plain(args), **_plain(options))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if (name in MEASURES or name in VIEWS) and args and args[0] is self:
            # Any other stand-in, such as one that says where to split, tells for itself.
            return self._get(name, lambda: function(self._unwatched, *args[1:], **options))
        self._touch()
        types = [numpy.ndarray if kind is Watched else kind for kind in types]
        return self._unwatched.__array_function__(function, types, *_plain((args, options)))

    def __array__(self, *args: Any, **options: Any) -> Any:
        return self._call("__array__", *args, **options)

    def __bytes__(self) -> bytes:
        return bytes(numpy.asarray(self))


def _plain(value: Any) -> Any:
    """Only for what follows a touch."""
    if type(value) is Watched:
        return value._unwatched
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def _method(name: str) -> Any:
    return lambda self, *args, **options: self._call(name, *args, **options)


for _name, _member in vars(numpy.ndarray).items():  # operators, conversions and the like
    _special = _name.startswith("__") and not _name.startswith(UNSHARED)
    if _special and callable(_member) and _name not in vars(Watched):
        setattr(Watched, _name, _method(_name))
