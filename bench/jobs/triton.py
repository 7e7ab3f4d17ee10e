"""A stack of dense layers written as Triton kernels. PyTorch only holds the tensors."""

import torch
import triton
import triton.language as tl

from jobs import Job

DEVICE = torch.device("cuda")
WIDTH, LAYERS = 4096, 8


@triton.jit
def dense(inputs, weights, outputs, width: tl.constexpr, tile: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(1) * tile + tl.arange(0, tile)[None, :]
    total = tl.zeros((tile, tile), tl.float32)
    for first in range(0, width, 64):
        inner = first + tl.arange(0, 64)
        left = tl.load(inputs + rows * width + inner[None, :])
        right = tl.load(weights + inner[:, None] * width + columns)
        total += tl.dot(left, right)
    tl.store(outputs + rows * width + columns, tl.maximum(total, 0.0).to(tl.float16))


@triton.jit
def normalise(values, width: tl.constexpr):
    cells = values + tl.program_id(0) * width + tl.arange(0, width)
    row = tl.load(cells).to(tl.float32)
    tl.store(cells, (row / tl.sqrt(tl.sum(row * row) / width + 1e-6)).to(tl.float16))


def network(rows: int, tile: int) -> Job:
    torch.manual_seed(0)
    layers = torch.randn(LAYERS, WIDTH, WIDTH, dtype=torch.float16, device=DEVICE).unbind()
    inputs = torch.randn(rows, WIDTH, dtype=torch.float16, device=DEVICE)

    def forward() -> float:
        state = inputs
        for weights in layers:
            output = torch.empty_like(state)
            dense[rows // tile, WIDTH // tile](state, weights, output, WIDTH, tile)
            normalise[(rows,)](output, WIDTH)
            state = output
        return float(state[-1].float().sum().item())

    return forward


def triton_mlp() -> Job:
    """One small batch: sixteen short kernels."""
    return network(64, tile=64)


def triton_embed() -> Job:
    """A large batch through the same layers: kernels of a few milliseconds."""
    return network(32768, tile=128)
