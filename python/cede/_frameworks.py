"""Turns frameworks' streams, kernels and arrays into what the library takes. It imports none of
them: an object can only come from a framework that the program has already imported."""

import ctypes
import struct
import sys
from collections.abc import Sequence
from typing import Any, Literal

from cede._errors import InvalidArgumentError, UnsupportedError
from cede._library import Launch, in_range

Api = Literal["cuda", "opencl", "host"]
Shape = int | Sequence[int]
Argument = tuple[bytes | None, int]  # a value and its size

CU_STREAM_LEGACY = 1
UINT32_MAX = 2**32 - 1


def _is(value: object, module: str, *classes: str) -> bool:
    framework = sys.modules.get(module)
    return any(isinstance(value, getattr(framework, name, ())) for name in classes)


def identify(stream: Any) -> tuple[Api, int]:
    """A stream's API and native handle."""
    if _is(stream, "pyopencl", "CommandQueue"):
        return "opencl", stream.int_ptr
    if protocol := getattr(stream, "__cuda_stream__", None):
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif _is(stream, "torch.cuda", "Stream"):
        handle = stream.cuda_stream
    elif _is(stream, "cupy.cuda", "Stream", "ExternalStream"):
        handle = stream.ptr
    else:
        raise TypeError(f"expected a CUDA stream or a pyopencl.CommandQueue, not {type(stream)}")
    if handle <= CU_STREAM_LEGACY and hasattr(stream, "synchronize"):
        stream.synchronize()  # frameworks make a context current only on first use
    return "cuda", handle or CU_STREAM_LEGACY


def _pointer(address: int) -> Argument:
    value = struct.pack("P", address)
    return value, len(value)


def _scalar(value: Any) -> Argument:
    if value is None:
        return _pointer(0)
    try:
        view = memoryview(value)
    except TypeError:
        view = None
    if view is None or view.ndim:
        raise TypeError(
            "a kernel takes memory of its own device and sized scalars, such as numpy.int32(1), "
            f"not {type(value)}"
        )
    return view.tobytes(), view.nbytes


def _cuda_argument(value: Any) -> Argument:
    interface = getattr(value, "__cuda_array_interface__", None)
    return _pointer(interface["data"][0]) if interface else _scalar(value)


def _opencl_argument(value: Any) -> Argument:
    if _is(value, "pyopencl.array", "Array"):
        value = value.data
    if _is(value, "pyopencl", "MemoryObjectHolder", "Sampler"):
        return _pointer(value.int_ptr)
    if _is(value, "pyopencl", "LocalMemory"):
        return None, value.size
    return _scalar(value)


def _sizes(name: str, shape: Shape) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, Sequence) else [shape]
    if not 1 <= len(sizes) <= 3:
        raise InvalidArgumentError(f"a {name} has one to three dimensions, not {len(sizes)}")
    return tuple(in_range(f"{name} size", size, 1, UINT32_MAX) for size in sizes)


def describe(
    api: Api, kernel: Any, grid: Shape, block: Shape | None, args: Sequence[object], shared: int
) -> Launch:
    """The result owns the values, but not the kernel or the memory that they point to."""
    if api == "host":
        raise UnsupportedError("a host queue takes Python functions: use submit_callback")
    if api == "opencl" and _is(kernel, "pyopencl", "Kernel"):
        handle, arguments = kernel.int_ptr, [_opencl_argument(value) for value in args]
    elif api == "cuda" and _is(kernel, "cupy", "RawKernel"):
        handle, arguments = kernel.kernel.ptr, [_cuda_argument(value) for value in args]
    else:
        expected = "pyopencl.Kernel" if api == "opencl" else "cupy.RawKernel"
        raise TypeError(f"this queue takes a {expected}, not {type(kernel)}")
    return Launch(
        handle,
        _sizes("grid", grid),
        () if block is None else _sizes("block", block),
        in_range("shared_bytes", shared, 0, UINT32_MAX),
        len(args),
        (ctypes.c_char_p * len(args))(*[value for value, _ in arguments]),
        (ctypes.c_size_t * len(args))(*[size for _, size in arguments]),
    )
