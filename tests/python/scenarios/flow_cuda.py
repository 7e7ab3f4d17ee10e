"""Flows on the test driver, whose memory is the host's, with stand-ins for CuPy's objects."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np

import cede
from cede import read, write
from common import main

driver = ctypes.CDLL("libcuda.so.1")
context, module, function, address = (ctypes.c_void_p() for _ in range(4))
assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not driver.cuCtxSetCurrent(context)
assert not driver.cuModuleLoadData(ctypes.byref(module), b"no code")
assert not driver.cuModuleGetFunction(ctypes.byref(function), module, b"mix")
assert not driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(64))
memory = np.frombuffer((ctypes.c_char * 64).from_address(address.value), np.uint8).reshape(2, 4, 8)


class RawKernel:
    kernel = SimpleNamespace(ptr=function.value)


sys.modules["cupy"] = SimpleNamespace(RawKernel=RawKernel)


def _on_device(array):
    return SimpleNamespace(__cuda_array_interface__=array.__array_interface__)


def a_plan_writes_tiles():
    # The mix_params of tests/flow/adapter.h: two rows of three bytes, from no input.
    params = np.array(((3, 2, 8, *[0] * 9, 1),), [("words", np.uint32, 13)])

    def control(tile):
        flow.launch(RawKernel(), 1, 1, write(tile), read(tile), read(tile), params[()])

    memory.fill(0)
    expected = np.zeros((4, 8), np.uint8)
    expected[1:3, 2:5] = [[(at * 0x9E3779B1 >> 24) % 256 for at in range(i, i + 3)] for i in (0, 8)]
    with cede.Flow("cuda") as flow:
        for half in memory:
            flow.run(control, _on_device(half[1:3, 2:5]))
            assert np.array_equal(flow.fetch(_on_device(half[:, 1:])), expected[:, 1:])
        assert flow.stats.cache_hits == 1


main(globals())
