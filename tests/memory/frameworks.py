"""Programs that expect a cap of 2 GiB. The argument names one."""

import sys

GIB = 1 << 30


def torch_program():
    import torch

    def block(gib):
        return torch.ones(int(gib * GIB), dtype=torch.uint8, device="cuda")

    assert torch.cuda.get_device_properties(0).total_memory == 2 * GIB
    held = block(1)
    free, total = torch.cuda.mem_get_info()
    assert total == 2 * GIB and GIB // 2 < free <= GIB
    try:
        block(1.5)
    except torch.OutOfMemoryError:
        del held
    else:
        raise AssertionError("it went over the cap")
    for gib in 1.5, 0.25, 1.75:
        assert block(gib)[-1].item() == 1

    torch.cuda.empty_cache()
    source, graph = torch.zeros(1 << 24, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = source * 2 + 1
    for value in range(3):
        source.fill_(value)
        graph.replay()
        assert result[-1].item() == 2 * value + 1


def jax_program():
    import jax

    assert jax.numpy.ones(1 << 20).sum() == 1 << 20
    assert GIB < jax.devices("gpu")[0].memory_stats()["bytes_limit"] <= 2 * GIB


def pyopencl_program():
    import pyopencl as cl

    device = cl.get_platforms()[0].get_devices()[0]
    context = cl.Context([device])
    assert device.global_mem_size == 2 * GIB
    held = [cl.Buffer(context, 0, GIB // 4) for _ in range(8)]
    try:
        cl.Buffer(context, 0, 1)
    except cl.MemoryError:
        held.pop().release()
    else:
        raise AssertionError("it went over the cap")
    assert cl.Buffer(context, 0, GIB // 4).size == GIB // 4


globals()[f"{sys.argv[1]}_program"]()
