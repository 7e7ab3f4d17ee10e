"""Two PyOpenCL queues in one process: an urgent kernel overtakes a backlog, and nothing is lost.

python3 opencl_queues.py
"""

import numpy as np
import pyopencl as cl

import cede

SOURCE = """
kernel void count(global uint *cells, uint spins) {
    for (volatile uint i = 0; i < spins; i++) {}
    cells[get_global_id(0)] += 1;
}
"""
GROUPS, ITEMS, BACKLOG = 16, 64, 200

context = cl.create_some_context(interactive=False)
count = cl.Program(context, SOURCE).build().count
reader = cl.CommandQueue(context)


def zeros() -> cl.Buffer:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(context, flags, hostbuf=np.zeros(GROUPS * ITEMS, np.uint32))


def first(cells: cl.Buffer) -> int:
    cl.enqueue_copy(reader, value := np.empty(1, np.uint32), cells)
    return int(value[0])


with (
    cede.Queue(cl.CommandQueue(context), "low", submit_only=True) as batch,
    cede.Queue(cl.CommandQueue(context), "high", submit_only=True) as urgent,
):
    batch_cells, urgent_cells = zeros(), zeros()
    for _ in range(BACKLOG):
        batch.submit(count, GROUPS, ITEMS, batch_cells, np.uint32(2000))
    batch.submit_callback(lambda: print("the backlog has run"))

    with urgent.request():
        urgent.wait(urgent.submit(count, GROUPS, ITEMS, urgent_cells, np.uint32(0)))
        print("the urgent kernel has run; the batch queue is", "held" if batch.held else "free")

    batch.wait()
    print(f"batch kernels: {first(batch_cells)}, urgent kernels: {first(urgent_cells)}")
