"""Each imports its own framework, which takes most of its time."""

import cede
from common import folded, main, raises

SOURCE = """extern "C" __global__ void fold(unsigned *state, unsigned value) {
    *state = *state * 31 + value;
}"""


def _follows(stream, launch):
    """A launch by the framework stays back while the queue is suspended."""
    launch()  # loads the kernel
    with cede.Queue(stream, "low") as queue:
        queue.wait()
        queue.suspend()
        launch()
        with raises(cede.TimedOutError):
            queue.wait(timeout=0.1)


def torch_launches():
    import torch

    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        cede.Queue(stream).close()
        with torch.cuda.stream(stream):
            total = torch.zeros(1, device="cuda")
            _follows(stream, lambda total=total: total.add_(1))
            assert total.item() == 2


def cupy_launches():
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        total = cupy.zeros(1)
        _follows(stream, lambda: cupy.add(total, 1, out=total))
        assert total.item() == 2


def cupy_submits():
    import cupy

    fold = cupy.RawKernel(SOURCE, "fold")
    for stream in cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True):
        with stream, cede.Queue(stream, submit_only=True) as queue:
            state = cupy.zeros(1, cupy.uint32)
            queue.launch_direct(fold, 1, 1, state, cupy.uint32(0))
            for value in range(1, 200):
                queue.submit(fold, 1, 1, state, cupy.uint32(value))
                (queue.suspend if value % 7 < 4 else queue.resume)()
            queue.resume()
            queue.wait()
            assert state.item() == folded(range(200))


main(globals())
