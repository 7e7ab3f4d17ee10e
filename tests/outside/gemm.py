"""Multiplies matrices with CLBlast, and prints a digest of each product."""

import ctypes
import hashlib

import numpy as np
import pyopencl as cl

ROW_MAJOR, NO_TRANSPOSE = 101, 111

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
draw = np.random.default_rng(1)
for size in 200, 1000:  # CLBlast has one kernel for small matrices and another for large ones
    a, b, c = (draw.integers(-4, 5, (size, size)).astype(np.float32) for _ in range(3))
    expected = a @ b + c
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) for each in (a, b, c)]
    side, one = ctypes.c_size_t(size), ctypes.c_float(1)
    in_a, in_b, in_c = (
        (ctypes.c_void_p(each.int_ptr), ctypes.c_size_t(0), side) for each in buffers
    )
    layout = ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, side, side, side
    handle = ctypes.byref(ctypes.c_void_p(queue.int_ptr))
    sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    assert sgemm(*layout, one, *in_a, *in_b, one, *in_c, handle, None) == 0
    cl.enqueue_copy(queue, c, buffers[2])
    assert (c == expected).all()
    print("product", hashlib.sha256(c).hexdigest())
