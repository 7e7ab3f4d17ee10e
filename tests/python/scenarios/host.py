import asyncio
import functools
import os
import sys
import threading
import time
import weakref

import cede
from cede._library import library
from common import PATIENCE_S, main, raises, until


def callbacks_run_once_in_order():
    ran = []
    with cede.Queue.host() as queue:
        ids = [queue.submit_callback(functools.partial(ran.append, n)) for n in range(500)]
        queue.wait(ids[99])
        assert ran[:100] == list(range(100))
    assert ids == list(range(1, 501)) and ran == list(range(500))


def suspension_holds_work():
    ran, queue = [], cede.Queue.host()
    queue.suspend()
    command = queue.submit_callback(lambda: ran.append(1))
    for timeout in 0, 0.01, 0.12:
        with raises(cede.TimedOutError):
            queue.wait(timeout=timeout)
    assert queue.suspended and queue.held and not queue.query(command) and not ran
    threading.Timer(0.1, queue.resume).start()
    queue.wait()
    assert not queue.suspended and queue.query() and ran == [1]


def close_resumes():
    ran = []
    with cede.Queue.host() as queue:
        queue.suspend()
        queue.submit_callback(lambda: queue.submit_callback(lambda: ran.append(1)))
        queue.submit_callback(queue.suspend)
    assert ran == [1]
    queue.close()
    for use in queue.wait, queue.resume, lambda: queue.level, lambda: queue.submit_callback(print):
        with raises(cede.InvalidHandleError, "closed"):
            use()


def close_ends_another_threads_wait():
    ran, queue = [], cede.Queue.host()
    queue.suspend()
    queue.submit_callback(lambda: ran.append(1))
    waiter = threading.Thread(target=queue.wait)
    waiter.start()
    until(lambda: queue._handle._users)
    queue.close()
    waiter.join()
    assert ran == [1]


def each_failure_is_raised_once():
    ran, queue = [], cede.Queue.host()
    for function in lambda: 1 / 0, lambda: {}["key"], lambda: ran.append(1):
        queue.submit_callback(function)
    for kind in ZeroDivisionError, KeyError:
        with raises(kind):
            queue.wait()
    queue.wait()
    assert ran == [1]
    queue.submit_callback(lambda: sys.exit("late"))
    with raises(SystemExit, "late"):
        queue.close()


def a_callback_cannot_wait_for_itself():
    queue = cede.Queue.host()
    for call in queue.wait, queue.close:
        queue.submit_callback(call)
        with raises(cede.Error):
            queue.wait(timeout=PATIENCE_S)
        assert queue.query()


def settings():
    queue = cede.Queue.host("high", level=1, window=0.005)
    assert (queue.priority, queue.level, queue.window) == (10, 1, 0.005)
    queue.priority, queue.level, queue.window = -7, queue.best_level, 0
    assert (queue.priority, queue.level) == (-7, 3) and queue.window != 0.005
    bad = {
        "priority": ["urgent", 1001, 2**32 + 1],
        "level": [4, 2**32 + 1],
        "window": [-1, 60, float("nan"), float("inf")],
    }
    for name, values in bad.items():
        for value in values:
            with raises(cede.Error):
                setattr(queue, name, value)
    assert (queue.priority, queue.level) == (-7, 3)


def bad_input():
    queue = cede.Queue.host()
    for stream in None, 0, "stream":
        with raises(TypeError, "stream"):
            cede.Queue(stream, submit_only=True)
    with raises(TypeError):
        queue.submit_callback(None)
    with raises(cede.UnsupportedError, "submit_callback"):
        queue.submit(print, 1, 1)
    for command in -1, 5, 2**64 - 1:
        with raises(cede.InvalidArgumentError):
            queue.wait(command)
    with raises(ValueError, "timeout"):
        queue.wait(timeout=-1)
    assert not {"torch", "cupy", "pyopencl", "numpy"} & set(sys.modules)


def _requests_open():
    count = 0
    while library.cede_request_end() == 0:
        count += 1
    for _ in range(count):
        library.cede_request_begin()
    return count


def requests_span_their_work():
    @cede.request()
    def plain(fail):
        assert not fail, "failed"
        return _requests_open()

    @cede.request()
    async def coroutine():
        await asyncio.sleep(0)
        return plain(fail=False)

    assert (plain(False), asyncio.run(coroutine()), plain.__name__) == (1, 2, "plain")
    with raises(AssertionError, "failed"), cede.request():
        plain(True)
    assert _requests_open() == 0
    with raises(TypeError, "generator"):
        cede.request()(lambda: (yield))


def requests_with_deadlines_end_in_any_order():
    @cede.request(deadline=0.02)
    async def handle(pause):
        await asyncio.sleep(pause)
        return pause

    async def serve():
        return await asyncio.gather(handle(0.001), handle(0.01), handle(0))

    assert asyncio.run(serve()) == [0.001, 0.01, 0]
    with (request := cede.request(deadline=1)):
        assert _requests_open() == 0  # only its ticket ends it
    with raises(cede.InvalidArgumentError, "ticket"):
        request.__exit__()
    with raises(cede.InvalidArgumentError, "deadline"):
        cede.request(deadline=-1)
    with raises(cede.InvalidArgumentError, "over a day"), cede.request(deadline=1e6):
        pass


def a_request_holds_a_lower_queue():
    with cede.Queue.host("low") as low, cede.Queue.host("high") as high:
        with high.request():
            until(lambda: low.held)
            assert not low.suspended and not high.held
        until(lambda: not low.held)


def a_collected_queue_finishes():
    lock, done, queue = threading.Lock(), threading.Event(), cede.Queue.host()
    handle = weakref.ref(queue._handle)
    with lock:  # the collector must not wait for work that needs it
        queue.suspend()
        queue.submit_callback(lock.acquire)
        queue.submit_callback(done.set)
        del queue
    assert done.wait(PATIENCE_S)
    until(lambda: handle() is None)


def a_callback_may_hold_the_last_reference():
    queue, go = cede.Queue.host(), threading.Event()
    handle = weakref.ref(queue._handle)
    queue.submit_callback(lambda queue=queue: go.wait())
    del queue
    go.set()
    until(lambda: handle() is None)


def a_forked_child_exits():
    ran, queue = [], cede.Queue.host()
    queue.suspend()
    queue.submit_callback(lambda: ran.append(1))
    if not (child := os.fork()):
        with raises(cede.InvalidHandleError):
            queue.resume()
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    queue.close()
    assert ran == [1]


def _leave_work():
    global first, second
    first, second = cede.Queue.host(), cede.Queue.host()
    for source, sink in (first, second), (second, first):
        source.suspend()
        source.submit_callback(lambda: time.sleep(0.05))
        source.submit_callback(
            functools.partial(sink.submit_callback, lambda: os.write(1, b"ran\n"))
        )
    first.submit_callback(lambda: 1 / 0)
    threading.Thread(target=_flood, args=[cede.Queue.host()], daemon=True).start()


def _flood(queue):
    with raises(cede.InvalidHandleError):
        while True:
            queue.wait(queue.submit_callback(int))


def _wait_for_ever():
    queue = cede.Queue.host()
    queue.suspend()
    queue.submit_callback(lambda: print("ran"))
    threading.Timer(0.2, lambda: print("waiting", flush=True)).start()
    try:
        queue.wait()
    except KeyboardInterrupt:
        print("interrupted")


main(globals())
