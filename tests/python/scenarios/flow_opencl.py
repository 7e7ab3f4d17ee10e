"""Flows on the first OpenCL CPU device."""

import gc
import sys

import numpy as np
import pyopencl as cl
import pyopencl.array

import cede
from cede import read, update, write
from common import main, raises

SOURCE = """
kernel void scale(global int *to, ulong to_at, global const int *from, ulong from_at, int by,
                  local int *scratch) {
    scratch[0] = by;
    to[to_at / 4 + get_global_id(0)] = from[from_at / 4 + get_global_id(0)] * scratch[0];
}"""

devices = [each for platform in cl.get_platforms() for each in platform.get_devices()]
context = cl.Context([next(each for each in devices if each.type & cl.device_type.CPU)])
queue = cl.CommandQueue(context)
scale = cl.Program(context, SOURCE).build().scale


def _scale(flow, to, source, count, by):
    flow.launch(scale, count, 1, write(to), read(source), np.int32(by), cl.LocalMemory(4))


def runs_on_arrays():
    def control(x):
        between = flow.temporary(5, np.int32)
        _scale(flow, between, x[1:6], 5, 2)
        _scale(flow, x[3:8], between, 5, 5)

    with cede.Flow(context) as flow:
        for first in 0, 100, 200:
            expected = np.arange(first, first + 8, dtype=np.int32)
            flow.run(control, x := cl.array.to_device(queue, expected))
            expected[3:8] = expected[1:6] * 10
            assert np.array_equal(flow.fetch(x[::-2]), expected[::-2])
        assert flow.stats.cache_hits == 2
        with raises(TypeError, "PyOpenCL"):
            _scale(flow, expected, x, 1, 1)
        with raises(cede.InvalidArgumentError, "negative"):
            _scale(flow, x[::-1], x, 1, 1)


def launches_take_no_memory():
    x, blocks = cl.array.to_device(queue, np.ones(4, np.int32)), []
    with cede.Flow(context) as flow:
        for _ in range(2):
            for _ in range(500):
                _scale(flow, x[:2], x[2:], 2, 3)
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert x.get().tolist() == [3, 3, 1, 1] and blocks[1] - blocks[0] < 200


def sub_buffers_overlap_their_parent():
    step = context.devices[0].mem_base_addr_align // 8
    whole = cl.array.to_device(queue, np.ones(step, np.int32))
    part = whole.base_data.get_sub_region(step, 4)
    with cede.Flow(context) as flow:
        _scale(flow, part, part, 1, 3)
        _scale(flow, whole[:1], whole[step // 4 :], 1, 2)
        _scale(flow, whole[1:2], whole[2:3], 1, 7)
        assert flow.fetch(whole[:2]).tolist() == [6, 7] and flow.stats.edges == 1


def templates_and_loops():
    def step(x, by):
        flow.launch(scale, 1, 1, write(x[1:]), read(x[1:]), by, cl.LocalMemory(4))

    x = cl.array.to_device(queue, np.array([3, 1], np.int32))
    with cede.Flow((context, context.devices[0])) as flow:
        instance = flow.template(step, update(x), np.int32(0))
        with flow.repeat(x[0]):
            instance(x, np.int32(5))
        assert flow.fetch(x).tolist() == [3, 125]
        with raises(cede.InvalidArgumentError, "shape"):
            instance(x, np.int64(5))
        with raises(cede.InvalidArgumentError):
            flow.wait()


def _add_to(to, source):
    to += source


def functions_get_arrays_on_the_device():
    x = cl.array.to_device(queue, np.arange(6, dtype=np.int32))
    with cede.Flow(context) as flow:
        _scale(flow, x, x, 6, 10)
        flow.submit(_add_to, update(x[3:]), read(x[:3]))
        assert flow.fetch(x).tolist() == [0, 10, 20, 30, 50, 70]
    y = np.arange(6, dtype=np.int32)
    with cede.Flow(devices=[context]) as flow:
        for device in 0, None, 0:
            flow.submit(_add_to, update(y[4:]), read(y[1:3]), device=device)
        flow.submit(lambda none: none.get(), read(y[:0]), device=0)
    assert y.tolist() == [0, 1, 2, 3, 7, 11]


def tasks_go_where_they_are_placed():
    def on(device, to, source, by):
        args = write(to), read(source), np.int32(by), cl.LocalMemory(4)
        flow.launch(scale, len(source), 1, *args, device=device)

    x, y = np.arange(8, dtype=np.int32), np.zeros((2, 8), np.int32)
    with cede.Flow(devices=[context, context]) as flow:
        on(1, x, x, 2)
        flow.submit(np.add, read(x), 1, write(x))
        for row in flow.parallel(y, device=1):
            on(None, row, x, 3)
            flow.submit(np.negative, read(row), write(row))
        on(0, y[1], y[1], 10)
        flow.wait()
        assert y.tolist() == [[-3 * (2 * i + 1) * by for i in range(8)] for by in (1, 10)]
        assert flow.stats.moved_bytes >= 6 * x.nbytes
        with raises(cede.InvalidArgumentError, "no device 2"):
            on(2, x, x, 1)


def a_template_is_placed_by_the_loop_around_each_instance():
    def doubles(x):
        _scale(flow, x, x, 8, 2)

    def step(x):
        flow.submit(np.ndarray.fill, write(x), 5)
        doubles(x)

    rows = np.zeros((3, 8), np.int32)
    with cede.Flow(devices=[context, context]) as flow:
        instance = flow.template(step, update(rows[0]))
        for row in flow.parallel(rows[:2], device=1):
            instance(row)
        instance(rows[2])
        flow.wait()
        assert (rows == 10).all()
        instance, x, moved = flow.template(doubles, update(rows[0])), rows[0], []
        for submit in doubles, instance:
            before = flow.stats.moved_bytes
            doubles(x)
            for _ in flow.parallel(range(1), device=1):
                submit(x)
            flow.wait()
            moved.append(flow.stats.moved_bytes - before)
        assert moved[0] == moved[1] > 2 * x.nbytes and (x == 160).all()


main(globals())
