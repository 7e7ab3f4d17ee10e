"""Flows on the host."""

import contextlib
import copy
import ctypes
import functools
import gc
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
import weakref
from collections import deque

import numpy as np

import cede
from cede import read, update, write
from common import PATIENCE_S, main, raises, until


def _fold(target, source, salt):
    target[...] = target * 31 + source.sum(dtype=target.dtype) + salt


def _part(rng, array):
    def any_slice(count):
        low, high = sorted(rng.randrange(count + 1) for _ in range(2))
        step = rng.choice([1, 1, 2, -1, -3])
        return slice(low, high, step) if step > 0 else slice(high, low, step)

    return array[tuple(any_slice(count) for count in array.shape)]


def views_run_as_if_in_order():
    for seed in range(4):
        rng, model_rng = random.Random(seed), random.Random(seed)
        array = np.arange(6 * 7 * 5, dtype=np.uint32).reshape(6, 7, 5)
        array = array.transpose(2, 0, 1) if seed % 2 else array
        model = array.copy()
        with cede.Flow(workers=4) as flow:
            for salt in range(300):
                flow.submit(_fold, update(_part(rng, array)), read(_part(rng, array)), salt)
                _fold(_part(model_rng, model), _part(model_rng, model), salt)
                if salt % 10 == 0:
                    assert np.array_equal(flow.fetch(_part(rng, array)), _part(model_rng, model))
        assert np.array_equal(array, model)


def disjoint_tiles_run_at_once():
    array, meeting = np.zeros((4, 4)), threading.Barrier(2, timeout=PATIENCE_S)
    with cede.Flow(workers=2) as flow:
        for half in array[:, :2], array[:, 2:]:
            flow.submit(lambda tile: (meeting.wait(), tile.fill(1)), write(half))
        flow.wait()
        assert array.all() and (flow.stats.tasks, flow.stats.edges) == (2, 0)


def temporaries_and_variables():
    with cede.Flow(arena_bytes=4096) as flow:
        total, table = flow.variable(dtype=np.int64), flow.variable((4, 3), np.int64)
        flow.submit(np.ndarray.fill, write(total), 0)
        for value in range(100):
            scratch = flow.temporary(200, np.int64)
            flow.submit(np.ndarray.fill, write(scratch), value)
            flow.submit(np.add, read(total), read(scratch[-1]), write(total))
            flow.release(scratch)
        assert flow.fetch(total) == 4950 and flow.stats.arena_peak_bytes <= 4096
        flow.submit(np.ndarray.fill, write(table), 1)
        flow.submit(np.ndarray.fill, write(table[:, ::2]), 2)
        assert flow.fetch(table[::-1]).tolist() == [[2, 1, 2]] * 4
        with raises(cede.InvalidArgumentError, "(sum)"):
            flow.submit(np.sum, read(flow.temporary(3)))
        with raises(cede.InvalidArgumentError):
            flow.wait()


def a_lost_temporary_gives_its_room_back():
    def work(function):
        scratch = flow.temporary(400)
        flow.submit(function, write(scratch))
        flow.fetch(scratch)
        flow.release(scratch)

    def in_a_loop(function):
        for _ in flow.parallel(range(1)):
            work(function)

    with cede.Flow(arena_bytes=4096) as flow:
        part = flow.temporary(4)[1:]
        flow.submit(np.ndarray.fill, write(part), 7)
        for again in work, in_a_loop, functools.partial(flow.run, work):
            try:
                work(lambda _: 1 / 0)
            except cede.TaskError:  # whose traceback refers to it for as long as this wait
                with raises(cede.TaskError):
                    flow.wait()
            again(len)
            flow.wait()
        assert flow.fetch(part).tolist() == [7] * 3


def a_variable_is_first_written_with_gaps():
    with cede.Flow() as flow:
        for shape, part in ((3, 3), np.s_[::2, ::2]), ((2, 3), np.s_[:, ::2]):
            table = flow.variable(shape, int)
            flow.submit(np.ndarray.fill, write(table[part]), 7)
            assert flow.fetch(table[part]).tolist() == [[7, 7]] * 2


def a_run_finds_each_slice_among_many_arrays():
    """A look at each array for each task would outlast the test by minutes."""

    def control(*arrays):
        for array in arrays:
            flow.submit(np.add, read(array[-1:]), 1, write(array[-1:]))

    with cede.Flow() as flow:
        for _ in range(2):
            rows = np.zeros((20000, 2), int)
            flow.run(control, *rows[::-1], rows[:5], rows[3:9])
            flow.wait()
            assert rows.sum(0).tolist() == [2, 20002] and rows[[4, 8]].tolist() == [[1, 2]] * 2
        assert flow.stats.cache_hits == 1


def a_table_that_tasks_share_is_searched_once():
    searches = []

    class Table(list):
        def __iter__(self):
            searches.append(len(self))
            return super().__iter__()

    table = Table(range(1000))
    with cede.Flow() as flow:
        for _ in range(3):
            flow.submit(len, table)
        table.append(np.zeros(1))
        with raises(TypeError, "holds an array"):
            flow.submit(len, table)
    assert searches == [1000, 1001]


def replays_take_no_memory():
    def control(x):
        flow.submit(np.add, read(x), 1, write(x))

    x, blocks = np.zeros(1), []
    with cede.Flow("serial") as flow:
        for _ in range(2):
            for _ in range(1000):
                flow.run(control, x[:])
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert x == 2000 and blocks[1] - blocks[0] < 200


def refusals_count_arguments_as_they_were_given():
    def refused(words, action):
        with cede.Flow() as flow:
            for attempt in lambda: action(flow), lambda: flow.submit(print, read(x)), flow.wait:
                with raises(cede.InvalidArgumentError, words):
                    attempt()

    def instance(flow):
        template = flow.template(lambda value, x: flow.submit(print, read(x)), 0, read(x))
        template(0, flow.temporary(4))

    x = np.zeros(4)
    refused("(print): argument 0: it", lambda flow: flow.submit(print, read(flow.temporary(1))))
    refused("argument 3: it", lambda f: f.submit(print, 1, read(x), 2, read(f.temporary(1))))
    refused("argument 0: its", lambda f: f.template(lambda x: f.submit(print, write(x)), read(x)))
    refused("argument 1: it reads", instance)


def runs_replay_on_other_arrays():
    calls = []

    def control(x, y, scale):
        calls.append(scale)
        for i in flow.parallel(range(len(x)), arenas=2):
            scaled = flow.temporary(x.shape[1])
            flow.submit(np.multiply, read(x[i]), scale, write(scaled))
            flow.submit(np.add, read(scaled), read(y[i]), write(y[i]))

    with cede.Flow(check_loops=True) as flow:
        for rows, scale in (3, 2), (3, 2), (4, 2), (3, 2.0), (3, 2), (4, 2):
            x, y = np.random.rand(rows, 5), np.ones((rows, 5))
            flow.run(control, x, y, scale)
            flow.wait()
            assert np.array_equal(y, x * scale + 1)
        assert len(calls) == flow.stats.cache_hits == 3
        flow.run(control, y, y, 2)
    assert len(calls) == 4 and np.array_equal(y, (x * 2 + 1) * 2 + (x * 2 + 1))


def runs_that_branch_or_raise():
    def halve_until_small(x):
        flow.submit(np.add, read(x), 1, write(x))
        while flow.fetch(x)[0] > 1:
            flow.submit(np.floor_divide, read(x), 2, write(x))
            flow.submit(np.add, read(x[1:]), 1000, write(x[1:]))

    def breaks_once(x):
        flow.submit(np.add, read(x), 1, write(x))
        if not broken:
            broken.append(True)
            raise KeyError("control")
        flow.submit(np.add, read(x), 10, write(x))

    with cede.Flow("serial") as flow:
        for start, expected in (3, 1500), (7, 1750), (0, 1):
            flow.run(halve_until_small, x := np.array([start, 0]))
            assert flow.fetch(x).tolist() == [1, expected]
        assert flow.stats.cache_prefix_hits == 2
        broken = []
        with raises(KeyError):
            flow.run(breaks_once, np.zeros(1))
        flow.run(breaks_once, x := np.zeros(1))
        assert flow.fetch(x) == 11


def runs_whose_control_code_touches_values():
    def control(x, counts, look):
        flow.submit(np.add, read(x), 1, write(x))
        for _ in range(look(counts)):
            flow.submit(np.add, read(x), 10, write(x))

    def clears(x):
        x[...] = 0
        flow.submit(np.add, read(x), 1, write(x))

    looks = [sum, np.sum, lambda a: a.max(), lambda a: a[0], lambda a: a.T[:1].tolist()[0]]
    looks += [lambda a: (a + 0)[0], lambda a: np.concatenate([a])[0], lambda a: a[[0]][0]]
    table = np.arange(9)
    looks += [lambda a: table[a][0], lambda a: table[a.reshape(())], lambda a: table.take(a)[0]]
    looks += [lambda a: np.repeat([1], a).size, lambda a: table[:1].repeat(a).size]
    looks += [lambda a: np.array(a)[0], lambda a: np.asarray(a)[0], lambda a: np.array([a])[0, 0]]
    looks += [lambda a: np.ascontiguousarray(a)[0], lambda a: a.flat[0], lambda a: a.data[0]]
    looks += [lambda a: np.zeros(a).size, lambda a: bytes(a)[0], lambda a: int(f"{a[0, ...]}")]
    looks += [lambda a: copy.copy(a)[0], lambda a: pickle.loads(pickle.dumps(a))[0]]
    looks += [lambda a: len(np.split(table, a)[0]), lambda a: np.broadcast_to(a, a).size]
    looks += [lambda a: np.asarray(np.broadcast_to(a, (2, 2)).ravel())[0], lambda a: (1 * a)[0]]
    looks += [lambda a: np.concatenate(deque([a]))[0], lambda a: np.add(a, 0, out=a)[0]]
    with cede.Flow() as flow:
        for look in looks:
            for count in 2, 3, 1:
                flow.run(control, x := np.zeros(1), np.array([count]), look)
                assert flow.fetch(x) == 1 + 10 * count
        assert (flow.stats.cache_hits, flow.stats.cache_prefix_hits) == (0, 2 * len(looks))
        for _ in range(2):
            flow.run(clears, x)
            assert flow.fetch(x) == 1
        for count in 2, 3:
            flow.run(control, x := np.zeros(1), np.array([count]).view(np.recarray), sum)
            assert flow.fetch(x) == 1 + 10 * count


def a_stand_in_loses_nothing_and_says_what_it_refuses():
    class Grid(np.ndarray):
        pass

    def in_a_body(x, n):
        with flow.repeat(n):
            np.asarray(x)

    rows, grid = np.arange(12.0).reshape(6, 2), np.zeros(3).view(Grid)
    grid.halo = 1
    with cede.Flow() as flow:
        with warnings.catch_warnings(), raises(TypeError, "numpy.asarray"):
            warnings.simplefilter("ignore")
            flow.run(lambda x: np.random.default_rng(1).shuffle(x), rows)
        assert rows.ravel().tolist() == list(range(12))
        flow.run(lambda x: flow.submit(np.copyto, write(x[x.halo :]), 7), grid)
        flow.wait()
        assert grid.tolist() == [0, 7, 7]
        with raises(cede.InvalidArgumentError, "give tasks the array itself"):
            flow.run(in_a_body, rows, np.ones((), np.int32))
        with contextlib.suppress(cede.Error):
            flow.wait()


def a_touch_waits_and_reports_a_failure():
    def copies(x):
        flow.submit(np.ndarray.fill, write(x), 7)
        assert x.T.reshape(-1).tolist() == [7] * 4

    def indexes(x):
        flow.submit(lambda: 1 / 0)
        np.arange(3)[x]

    with cede.Flow() as flow:
        flow.run(copies, np.zeros((2, 2)))
        with raises(cede.TaskError, "ZeroDivisionError"):
            flow.run(indexes, np.array(1))


def what_needs_no_values_leaves_a_plan_whole():
    def control(x):
        assert isinstance(x, np.ndarray) and not hasattr(x, "rows")
        assert (len(x), np.shape(x), x.ndim, x.dtype, x.nbytes) == (2, (2, 2), 2, float, 32)
        assert np.zeros_like(x).size == x.size and x.flags.c_contiguous
        for part in *x, x.T[0], x[None, ..., 1], x[:0], np.flip(x).real, *np.hsplit(x, 2):
            flow.submit(np.add, read(part), 1, write(part))
        x.shape = (4,)
        flow.submit(np.ndarray.fill, write(x[3:]), 0)

    with cede.Flow() as flow:
        for _ in range(2):
            flow.run(control, x := np.zeros((2, 2)))
            assert flow.fetch(x).tolist() == [[4, 4], [4, 0]]
        assert flow.stats.cache_hits == 1


def runs_take_lists_and_views():
    def control(x, lengths):
        for part in np.split(x.reshape(2, -1).T[:, 0], 2):
            flow.submit(lambda x, lengths: x.fill(sum(lengths)), write(part), lengths)

    with cede.Flow() as flow:
        flow.run(control, np.zeros(4), lengths := [1, 2])
        lengths[0] = 7
        for given, expected in (lengths, 9), ([1, 2], 3):
            flow.run(control, x := np.zeros(4), given)
            assert flow.fetch(x).tolist() == [expected, expected, 0, 0]
        assert flow.stats.cache_hits == 1


def a_break_ends_a_parallel_loop():
    x = np.zeros(1)
    with cede.Flow(check_loops=True) as flow:
        loop = flow.parallel(range(3))
        for i in loop:
            if i:
                break
            flow.submit(np.ndarray.fill, write(x), 1)
        flow.submit(np.add, read(x), 1, write(x))
    assert x == 2


def forgotten_plans_still_finish():
    def control(x, step):
        for _ in range(20):
            flow.submit(np.add, read(x), step, write(x))

    steps, x = [step for step in range(12) for _ in range(3)] * 2, np.zeros(1)
    with cede.Flow(cache_bytes=8000) as flow:
        for step in steps:
            flow.run(control, x, step)
        assert flow.stats.cache_hits
    assert x == 20 * sum(steps)


def a_plan_that_outgrows_the_cache_replays_its_start():
    def control(x, _):
        for _ in range(3000):
            flow.submit(np.add, read(x), 1, write(x))

    x = np.zeros(1)
    with cede.Flow(cache_bytes=100_000) as flow:
        for other in np.zeros(1), x:  # the library records each, and Python has one key for both
            for _ in range(3):
                flow.run(control, x, other)
        assert flow.stats.cache_prefix_hits == 3
    assert x == 18000


def failures_name_their_task():
    def divide(x):
        raise ZeroDivisionError("100%s é")

    x, y = np.zeros(2), np.zeros(2)
    with cede.Flow() as flow:
        flow.submit(divide, update(x))
        flow.submit(np.ndarray.fill, write(x), 1)
        flow.submit(np.ndarray.fill, write(y), 1)
        try:
            flow.wait()
        except cede.TaskError as error:
            assert str(error).startswith("task 1 (divide): ZeroDivisionError: 100%s")
            assert isinstance(error.__cause__, ZeroDivisionError)
        assert not x.any() and y.all()
        for misdeed, words in (np.ndarray.fill, "read-only"), (lambda *_: flow.wait(), "its tasks"):
            flow.submit(misdeed, read(x), 1)
            with raises(cede.TaskError, words):
                flow.wait()
    with raises(cede.TaskError, "divide"), cede.Flow() as flow:
        flow.submit(divide, read(x))
    with raises(cede.InvalidHandleError):
        flow.submit(print)


def bad_input():
    x = np.zeros(4)
    with raises(cede.InvalidArgumentError, "gpu"):
        cede.Flow("gpu")
    with raises(cede.InvalidArgumentError, "context"):
        cede.Flow("cuda")
    with cede.Flow() as flow:
        with raises(TypeError, "cede.read"):
            flow.submit(print, x)
        for nested in [x], (1, [read(x)]), {"out": x}:
            with raises(TypeError, "argument 1 holds an array"):
                flow.submit(print, 0, nested)
            with raises(TypeError, "argument 0 holds an array"):
                flow.run(print, nested)
        with raises(TypeError, "MaskedArray"):
            flow.submit(print, read(np.ma.array(x)))
        with raises(TypeError, "NumPy"):
            flow.submit(print, read([1]))
        with raises(TypeError, "a[0:1]"):
            flow.submit(print, write(x[0]))
        with raises(TypeError, "objects"):
            flow.submit(print, read(np.array([None])))
        with raises(cede.InvalidArgumentError, "read-only"):
            flow.submit(print, write(np.broadcast_to(x, (2, 4))))
        with raises(cede.InvalidArgumentError, "range"):
            flow.submit(print, workers=range(0))
        with raises(cede.InvalidArgumentError, "negative"):
            flow.temporary(-1)
        with raises(IndexError, "axis of 2"):
            flow.temporary(2)[2]
        with raises(TypeError, "integers and slices"):
            flow.temporary(2)[[0]]
        with raises(TypeError, "release takes a temporary"):
            flow.release(x)
        with raises(TypeError, "a name is a string"):
            flow.submit(print, name=3)
        with raises(TypeError, "Group.signal"):
            flow.submit(print, after=3)
        with raises(TypeError, "argument 0 cannot be part of a run's key"):
            flow.run(print, {1: 2})
        with raises(TypeError, "no temporary"):
            flow.run(print, flow.temporary(1))
        with raises(cede.InvalidArgumentError, "given"):
            flow.run(lambda: flow.submit(print, read(x)))
        flow.submit(np.ndarray.fill, write(x), 1)
    assert x.all()


def arrays_live_until_their_tasks_have_run():
    with cede.Flow() as flow:
        flow.suspend()
        x, y = np.full(1000, 7), np.zeros(1000, int)
        flow.submit(np.copyto, write(y), read(x))
        watched = weakref.ref(x)
        del x
        with raises(cede.TimedOutError):
            flow.wait(timeout=0.06)
        assert watched() is not None and not y.any()
        flow.resume()
        until(lambda: watched() is None)
    assert y.sum() == 7000
    flow = cede.Flow(priority="low")
    flow.submit(np.ndarray.fill, write(y), 0)
    del flow
    gc.collect()
    assert not y.any()


def simulation():
    x = np.zeros(4)
    with cede.Flow("simulated", workers=2) as flow:
        for i in range(4):
            flow.submit(np.ndarray.fill, write(x[i : i + 1]), 1, cost=1)
        flow.wait()
        assert round(flow.stats.predicted_ns / 1e9) == 2 and not x.any()
    with cede.Flow("simulated", submit_cost=0.25) as flow:
        with flow.repeat(np.array(0), expected=3):
            flow.submit(print, cost=1)
        flow.wait()
        assert flow.stats.predicted_ns == 3.25e9
    with cede.Flow("simulated", workers=1, submit_cost=0.25) as flow:  # which share a core
        for _ in range(1000):
            flow.submit(print, cost=1)
        flow.wait()
        assert flow.stats.predicted_ns == 1250e9


def templates_match_their_tasks():
    def step(x, y, salt):
        flow.submit(_fold, update(x[1:]), read(y[:, ::2]), salt)
        flow.submit(_fold, update(x[0, ::-1]), read(x), 5)

    def steps(array):
        for i in range(6):
            instance(array[i : i + 3, 1:5], array[5 - i : 7 - i], i)

    array = np.arange(64, dtype=np.uint32).reshape(8, 8)
    model = array.copy()
    with cede.Flow(workers=3) as flow:
        instance = flow.template(step, update(array[:3, :4]), read(array[:2]), 0)
        steps(array)
        flow.run(steps, array)
        flow.run(steps, array)
        with flow.repeat(np.array(2)):
            steps(array)
        flow.wait()
        assert flow.stats.cache_hits == 1
    for i in list(range(6)) * 5:
        x, y = model[i : i + 3, 1:5], model[5 - i : 7 - i]
        _fold(x[1:], y[:, ::2], i)
        _fold(x[0, ::-1], x, 5)
    assert np.array_equal(array, model)


def templates_refuse_what_they_cannot_repeat():
    x = np.zeros(4)
    with cede.Flow() as flow:
        with raises(cede.InvalidArgumentError, "only the arrays"):
            flow.template(lambda: flow.submit(print, read(x)))
        with raises(cede.InvalidArgumentError, "only submit"):
            flow.template(lambda: flow.temporary(1))
        with raises(TypeError, "only once"):
            flow.template(lambda value: value == 1, 1)
        with raises(TypeError, "argument 0 holds a template's value"):
            flow.template(lambda value: flow.submit(print, [value]), 1)
        fill = flow.template(lambda x, to: flow.submit(np.ndarray.fill, write(x), to), write(x), 0)
        with raises(cede.InvalidArgumentError, "argument 0"):
            fill(x.view(np.int64), 1)
        with raises(TypeError, "2 arguments"):
            fill(x)
        with raises(TypeError, "must be a value"):
            fill(x, x)
        with raises(TypeError, "unmarked"):
            fill(write(x), 1)
        fill(scratch := np.zeros(4), 7)
        watched = weakref.ref(scratch)
        del scratch
        flow.flush()
        until(lambda: watched() is None)
        with raises(cede.InvalidArgumentError, "does not allow"):
            flow.template(lambda x: flow.submit(print, write(x)), read(x))
        with raises(cede.InvalidArgumentError):
            flow.wait()


def _collatz(flow, number, steps, **options):
    more, odd = flow.temporary((), bool), flow.temporary((), np.int16)
    flow.submit(np.not_equal, read(number), 1, write(more))
    with flow.while_(more, **options):
        flow.submit(lambda n, to: to.fill(n % 2), read(number), write(odd))
        with flow.if_(odd):
            flow.submit(lambda n: n.fill(3 * n + 1), update(number))
            flow.else_()
            flow.submit(lambda n: n.fill(n // 2), update(number))
        flow.submit(np.add, read(steps), 1, write(steps))
        flow.submit(np.not_equal, read(number), 1, write(more))


def loops_and_branches_follow_results():
    for on in "host", "serial":
        with cede.Flow(on) as flow:
            for number, expected in (6, 8), (27, 111), (1, 0):
                flow.run(_collatz, flow, np.array(number), steps := np.array(0))
                assert flow.fetch(steps) == expected
            flow.wait()
            assert (flow.stats.cache_hits, flow.stats.passes) == (2, 119)
            with raises(cede.OutOfResourcesError, "(collatz): the loop needs more passes"):
                _collatz(flow, np.array(27), np.array(0), limit=9, name="collatz")
            with raises(cede.OutOfResourcesError):
                flow.wait()


def a_body_that_raises_does_not_run():
    x, yes = np.zeros(1), np.array(True)
    with raises(KeyError), cede.Flow() as flow:
        for word in x, np.zeros(2, int):
            with raises(TypeError, "one integer"), flow.if_(word):
                pass
        with raises(ValueError), flow.while_(yes):
            flow.submit(np.add, read(x), 1, write(x))
            raise ValueError("control")
        with raises(cede.InvalidArgumentError, "none of it ran"):
            flow.wait()
        with flow.if_(yes):
            flow.submit(np.add, read(x), 10, write(x))
        with flow.if_(yes), flow.repeat(yes):
            flow.submit(np.add, read(x), 100, write(x))
            raise KeyError("control")
    assert x == 10


def batches_are_told_of():
    batches, x = [], np.zeros(1)
    with cede.Flow(on_batch=batches.append) as flow:
        for _ in range(10):
            flow.submit(np.add, read(x), 1, write(x))
    assert (flow.stats.tasks, flow.stats.batches) == (10, 2)
    assert batches == [cede.Batch(1, 8, 7, False), cede.Batch(9, 2, 2, False)]
    with raises(ZeroDivisionError), cede.Flow(on_batch=lambda _: 1 / 0) as flow:
        flow.submit(np.add, read(x), 1, write(x))
    assert x == 11


@contextlib.contextmanager
def _interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        return
    raise AssertionError("no KeyboardInterrupt")


def _count(x, interrupt_at):
    x += 1
    if x == interrupt_at:
        os.kill(os.getpid(), signal.SIGINT)
    if x >= interrupt_at > 0:
        time.sleep(0.01)


def ctrl_c_drops_the_tasks_that_have_not_begun():
    def many(x, interrupt_at=20):
        for _ in range(1000):
            flow.submit(_count, update(x), interrupt_at)

    def loops(x, times):
        with flow.repeat(times):
            flow.submit(_count, update(x), 20)

    def held(x):
        flow.suspend()
        many(x, 1)
        flow.resume()

    def replays(x):
        for times in 1, 1000:
            flow.run(loops, x, np.array(times))

    def leaves(x):
        flow.suspend()
        many(x, 0)
        raise KeyboardInterrupt

    def suspended(x):
        flow.suspend()
        flow.submit(_count, update(x), 0)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        flow.fetch(x)

    anywhere = [many, replays, lambda x: loops(x, np.array(1000))]
    on_host = [held, leaves, suspended, lambda x: (held(x), flow.fetch(x))]
    for on, controls in ("host", anywhere + on_host), ("serial", anywhere):
        for control in controls:
            with _interrupted(), cede.Flow(on) as flow:
                control(x := np.zeros(1))
            assert x < 1000, (on, control)
        with cede.Flow(on) as flow:
            with _interrupted():
                many(x := np.zeros(1))
                flow.wait()
            with raises(cede.TaskError, "dropped"):
                flow.wait()
            many(x := np.zeros(1), 0)
        assert x == 1000


def ctrl_c_between_the_tasks_of_a_serial_flow():
    """The signal comes with no Python code running, as a task's last reference goes."""

    class Value:
        __del__ = staticmethod(functools.partial(ctypes.CDLL(None)["raise"], int(signal.SIGINT)))

    x = np.zeros(1)
    with _interrupted(), cede.Flow("serial") as flow:
        flow.submit(lambda _: None, Value())
        flow.submit(_count, update(x), 0)
    assert x == 0


def _leave_work_at_ctrl_c():
    _leave_work()
    raise KeyboardInterrupt


def _member(name=None, rank=1):
    group = cede.Group(name or os.environ["GROUP"], rank, 2, shared_bytes=16)
    shared, total = np.frombuffer(group.shared, np.int64), np.zeros((), np.int64)
    with cede.Flow() as flow:
        mine = shared[rank : rank + 1]
        flow.submit(np.ndarray.fill, write(mine), 20 + rank, then=group.signal(rank, 0, 1))
        arrived = group.signal(1 - rank, 0, 1)
        flow.submit(lambda x, out: x.sum(out=out), read(shared), write(total), after=arrived)
    del group, arrived
    gc.collect()
    assert total == shared.sum() == 41


def two_processes():
    name = f"python-{os.getpid()}"
    peer = subprocess.Popen([sys.executable, __file__, "_member"], env=os.environ | {"GROUP": name})
    _member(name, 0)
    assert peer.wait() == 0


def _leave_work():
    global flow
    flow = cede.Flow()
    flow.suspend()
    flow.submit(print, "ran")
    flow.submit(lambda: 1 / 0)


main(globals())
