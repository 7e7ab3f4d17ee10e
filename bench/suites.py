"""Which jobs meet, and the targets that they are held to."""

from dataclasses import replace

from contention import Suite
from jobs.cuda import BULK_BYTES

OPENCL = Suite(
    "opencl",
    ["request"],
    ["flood", "long_kernels"],
    p50_ratio={"request": 1.3},
    slowdown_percent={"long_kernels": 3},
    light_module="opencl",
)

PYTORCH = Suite(
    "pytorch",
    ["wake", "resnet_eager", "resnet_graph", "decode"],
    ["train", "gemm"],
    added_p99_us={"wake": 350, "resnet_graph": 600, "decode": 900},
    slowdown_percent={"train": 1},
    harvest=0.9,
    light_module="cuda",
)

PYTORCH_THREE = replace(
    PYTORCH,
    copies=3,
    added_p99_us={job: 1.5 * limit for job, limit in PYTORCH.added_p99_us.items()},
    harvest=0.85,
)

FRAMEWORKS = [
    Suite("jax", ["jax_classify"], ["jax_train"]),
    Suite("cupy", ["cupy_locate"], ["cupy_diffuse"]),
    Suite("triton", ["triton_mlp"], ["triton_embed"]),
]

OPENCL_WAKE = Suite("opencl", ["wake"], ["kernels_5ms"], pairs_only=True)

REQUESTS = Suite(
    "cuda",
    ["wake", "wake_in_request"],
    ["kernels_5ms"],
    added_p50_us={"wake_in_request": 50},
    added_p99_us={"wake_in_request": 100},
    pairs_only=True,
)

COPIES = Suite(
    "cuda",
    ["echo", "echo_in_request"],
    ["upload", "download"],
    pairs_only=True,
    step_bytes=BULK_BYTES,
)
