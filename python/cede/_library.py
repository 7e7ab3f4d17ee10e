"""<cede/cede.h>, for ctypes. Every call releases the GIL."""

import ctypes
import operator
from ctypes import POINTER, c_bool, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from cede._errors import BY_STATUS, Error, InvalidArgumentError

ALL = FOREVER = 2**64 - 1
PACKAGE = Path(__file__).resolve().parent
PRIORITIES = {"low": -10, "normal": 0, "high": 10}


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_uint32),
        ("arg_count", c_uint32),
        ("args", POINTER(ctypes.c_char_p)),
        ("arg_sizes", POINTER(c_size_t)),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("submitted", c_uint64),
        ("window_ns", c_uint64),
        ("priority", c_int),
        ("level", c_int),
        ("best_level", c_int),
        ("suspended", c_bool),
        ("held", c_bool),
    )


Callback = ctypes.CFUNCTYPE(None, c_void_p)

_PARAMETERS = {
    "wrap_cuda": (c_void_p, POINTER(c_void_p)),
    "wrap_opencl": (c_void_p, POINTER(c_void_p)),
    "create_host": (POINTER(c_void_p),),
    "destroy": (c_void_p,),
    "submit": (c_void_p, POINTER(Launch), POINTER(c_uint64)),
    "submit_callback": (c_void_p, Callback, c_void_p, POINTER(c_uint64)),
    "launch_direct": (c_void_p, POINTER(Launch)),
    "wait": (c_void_p, c_uint64, c_uint64),
    "suspend": (c_void_p,),
    "resume": (c_void_p,),
    "set_priority": (c_void_p, c_int),
    "set_level": (c_void_p, c_int),
    "set_window": (c_void_p, c_uint64),
    "get_info": (c_void_p, POINTER(Info)),
    "request_begin": (c_void_p,),
    "request_end": (c_void_p,),
}


def installed(path: str) -> Path:
    """A file of the build or installed prefix that this copy of the package came with."""
    return PACKAGE / (PACKAGE / "prefix.txt").read_text() / path


def _load() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(installed("lib/libcede.so.0")))
    except OSError as error:
        advice = "use `pip install .`, or put the build's python/ directory in PYTHONPATH"
        raise ImportError(f"cannot load libcede ({error}): {advice}") from error
    loaded.cede_last_error.restype = ctypes.c_char_p
    loaded.cede_sees_all_launches.restype = c_bool
    for name, parameters in _PARAMETERS.items():
        getattr(loaded, f"cede_queue_{name}").argtypes = parameters
    loaded.cede_deadline_begin.argtypes = (c_uint64, POINTER(c_uint64))
    loaded.cede_deadline_end.argtypes = (c_uint64,)
    return loaded


library = _load()
VERSION = (PACKAGE / "version.txt").read_text()


def error_for(status: int) -> Error:
    """Only for the thread that got the status, which has the message."""
    return BY_STATUS.get(status, Error)(library.cede_last_error().decode(errors="replace"))


def check(status: int) -> None:
    if status:
        raise error_for(status)


def in_range(name: str, value: int, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    """ctypes would drop the high bits without a word."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= (value := operator.index(value)) <= most:
        raise InvalidArgumentError(f"{name} {value} is out of range")
    return value


def nanoseconds(name: str, seconds: float) -> int:
    if not seconds >= 0:
        raise InvalidArgumentError(f"{name} must be 0 or more seconds, not {seconds}")
    return round(min(seconds * 1e9, FOREVER))


def sees_all_launches() -> bool:
    """True under `cede run`, where a framework's own launches follow the Queue of their stream."""
    return bool(library.cede_sees_all_launches())
