"""Streams that have only __cuda_stream__, on whichever libcuda the loader finds."""

import ctypes
from types import SimpleNamespace

import cede
from common import main, raises

driver = ctypes.CDLL("libcuda.so.1")
context, stream = ctypes.c_void_p(), ctypes.c_void_p()
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0


def _wrap(protocol):
    return cede.Queue(SimpleNamespace(__cuda_stream__=protocol), submit_only=True)


def both_forms_name_one_stream():
    ran = []
    with _wrap(lambda: (0, stream.value)) as queue:
        queue.submit_callback(lambda: ran.append(1))
        with raises(cede.AlreadyWrappedError):
            _wrap((0, stream.value))
        with raises(TypeError, "cupy.RawKernel"):
            queue.submit(print, 1, 1)
    assert ran == [1]


def zero_is_the_legacy_stream():
    with _wrap(lambda: (0, 0)), raises(cede.AlreadyWrappedError):
        _wrap(lambda: (0, 1))


main(globals())
