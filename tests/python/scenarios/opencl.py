import gc
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array

import cede
from common import folded, main, raises

SOURCE = """
kernel void fold(global uint *state, uint value) { *state = *state * 31 + value; }
kernel void shape(global ulong *out, local ulong *scratch, global int *none, float2 pair) {
    scratch[get_local_id(0) + 2 * get_local_id(1)] = pair.y;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[0] = get_global_size(0), out[1] = get_global_size(1), out[2] = scratch[0], out[3] = !none;
}
"""

context = cl.create_some_context(interactive=False)
program = cl.Program(context, SOURCE).build()
fold, shape = program.fold, program.shape
reader, stream = cl.CommandQueue(context), cl.CommandQueue(context)


def _zeros(count=1, dtype=np.uint32):
    return cl.array.to_device(reader, np.zeros(count, dtype))


def kernels_and_callbacks_keep_their_order():
    for level in 1, 2:
        state, seen = _zeros(), []
        with cede.Queue(stream, level=level, submit_only=True) as queue:
            for value in range(60):
                queue.submit(fold, 1, 1, state.data, np.uint32(value))
                if value == 29:
                    queue.submit_callback(lambda s=state, seen=seen: seen.append(s.get()[0]))
                (queue.suspend if value % 7 < 4 else queue.resume)()
        assert seen == [folded(range(30))] and state.get()[0] == folded(range(60))


def shapes_and_arguments():
    out, pair = _zeros(4, np.uint64), cl.cltypes.make_float2(1, 9)
    with cede.Queue(stream, submit_only=True) as queue:
        queue.wait(queue.submit(shape, (3, 5), (2, 4), out, cl.LocalMemory(64), None, pair))
        assert list(out.get()) == [6, 20, 9, 1]
        queue.wait(queue.submit(shape, [2, 3], None, out, cl.LocalMemory(64), out, pair))
        assert list(out.get()) == [2, 3, 9, 0]


def a_direct_launch_overtakes():
    state = _zeros()
    with cede.Queue(stream, level=1, submit_only=True) as queue:
        queue.suspend()
        queue.submit(fold, 1, 1, state, np.uint32(1))
        queue.launch_direct(fold, 1, 1, state, np.uint32(2))
    assert state.get()[0] == folded([2, 1])


def objects_live_until_they_have_run():
    class Stream(cl.CommandQueue):
        pass

    own, state = Stream(context), _zeros()
    queue = cede.Queue(own, submit_only=True)
    own, kept = weakref.ref(own), weakref.ref(state)
    queue.suspend()
    queue.submit(cl.Program(context, SOURCE).build().fold, 1, 1, state, np.uint32(1))
    del state
    queue.submit(fold, 1, 1, _zeros(), np.uint32(1))
    gc.collect()
    assert own() is not None and kept() is not None
    queue.resume()
    queue.wait()
    assert own() is not None and kept() is None
    queue.close()
    assert own() is None


def bad_input():
    state, one = _zeros(), np.uint32(1)
    with raises(cede.Error):
        cede.Queue(stream, level=9, submit_only=True)
    cede.Queue(stream, submit_only=True)  # collected at once, which frees the stream
    with cede.Queue(stream, submit_only=True) as queue:
        with raises(cede.AlreadyWrappedError):
            cede.Queue(stream, submit_only=True)
        for args in (state, 1), (np.zeros(1), one):
            with raises(TypeError, "numpy.int32"):
                queue.submit(fold, 1, 1, *args)
        with raises(TypeError, "pyopencl.Kernel"):
            queue.submit(program, 1, 1)
        for grid in 0, -1, 2**32, (), (1, 1, 1, 1):
            with raises(cede.InvalidArgumentError, "grid"):
                queue.submit(fold, grid, 1, state, one)
        with raises(cede.DeviceError):
            queue.wait(queue.submit(fold, 1, 2**30, state, one))
        queue.submit(fold, 1, 1, state, np.uint32(5))
    assert state.get()[0] == 5


def own_launches_follow_only_under_cede_run():
    if not cede.sees_all_launches():
        with raises(cede.UnsupportedError, "cede run"):
            cede.Queue(stream)
        print("refused")
        return
    state = _zeros()
    with cede.Queue(stream) as queue:
        queue.suspend()
        fold(stream, (1,), (1,), state.data, np.uint32(3))
        stream.flush()
        with raises(cede.TimedOutError):
            queue.wait(timeout=0.5)
        assert state.get()[0] == 0
    assert state.get()[0] == 3
    print("followed")


main(globals())
