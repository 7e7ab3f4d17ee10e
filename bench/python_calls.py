"""Prints what the Python package's calls cost, each as the median of COUNT short batches."""

import importlib.util
import statistics
import sys
import timeit
from collections.abc import Callable

import cede

BATCH = 32
Submit = tuple[cede.Queue, Callable[[], object]]


def report(name: str, queue: cede.Queue, call: Callable[[], object]) -> None:
    spans_s = timeit.repeat(call, queue.wait, repeat=int(sys.argv[1]), number=BATCH)
    print(f"{name}_us={statistics.median(spans_s) * 1e6 / BATCH}", end=" ")


def cupy_submit() -> Submit:
    import cupy

    kernel = cupy.RawKernel('extern "C" __global__ void put(int *to, int x) { *to = x; }', "put")
    args = cupy.empty(1, cupy.int32), cupy.int32(1)
    queue = cede.Queue(cupy.cuda.Stream(non_blocking=True), submit_only=True)
    return queue, lambda: queue.submit(kernel, 1, 1, *args)


def pyopencl_submit() -> Submit:
    import numpy
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    kernel = cl.Program(context, "kernel void put(global int *to, int x) { *to = x; }").build().put
    args = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4), numpy.int32(1)
    queue = cede.Queue(cl.CommandQueue(context), submit_only=True)
    return queue, lambda: queue.submit(kernel, 1, 1, *args)


def main() -> None:
    """On the queue of the first framework that this Python has, or else on a host queue."""

    def request() -> None:
        with cede.request():
            pass

    def suspend_and_resume() -> None:
        queue.suspend()
        queue.resume()

    for framework, prepare in ("cupy", cupy_submit), ("pyopencl", pyopencl_submit):
        if importlib.util.find_spec(framework):
            queue, submit = prepare()
            report(f"{framework}_submit", queue, submit)
            break
    else:
        queue = cede.Queue.host()
    report("request_begin_and_end", queue, request)
    report("suspend_and_resume", queue, suspend_and_resume)
    report("submit_callback", queue, lambda: queue.submit_callback(int))
    print()


if __name__ == "__main__":
    main()
