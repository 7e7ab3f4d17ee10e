"""PyTorch work for the trace group. Its last line is JSON.

ops [cupti]       the microseconds that a small op takes
kernels [cupti]   launches one kernel for each op; with cupti, prints their microseconds
"""

import contextlib
import json
import statistics
import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile

OPS, BATCHES = 2000, 15
SIZES = {"tiny": 1 << 8, "4 MiB": 1 << 20, "256 MiB": 1 << 26}
REPEATS = 100


def op_us() -> float:
    cell = torch.zeros(256, device="cuda")
    spans_s = []
    for _ in range(BATCHES):
        began_s = time.perf_counter()
        for _ in range(OPS):
            cell.add_(1)
        torch.cuda.synchronize()
        spans_s.append(time.perf_counter() - began_s)
    return statistics.median(spans_s) * 1e6 / OPS


def launch_kernels() -> dict[str, int]:
    """Returns how many of the last kernels are of each size, in order."""
    tensors = [torch.zeros(size, device="cuda") for size in SIZES.values()]
    for tensor in tensors:
        for _ in range(REPEATS):
            tensor.add_(1)
        torch.cuda.synchronize()
    return dict.fromkeys(SIZES, REPEATS)


def main(job: str, *options: str) -> None:
    profiler = profile(activities=[ProfilerActivity.CUDA]) if "cupti" in options else None
    with profiler or contextlib.nullcontext():
        answer: dict[str, object] = (
            {"us": op_us()} if job == "ops" else {"counts": launch_kernels()}
        )
    if profiler and job == "kernels":
        spans = [e.time_range for e in profiler.events() if "elementwise_kernel" in e.name]
        answer["us"] = [span.elapsed_us() for span in sorted(spans, key=lambda span: span.start)]
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
