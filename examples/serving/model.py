"""A GPT-style language model with random weights, shared by the server and the training job."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

# Given a layer's number and its queries, keys and values, each [batch, heads, tokens, features].
Attention = Callable[[int, Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    vocabulary: int = 50304
    context: int = 1024


SIZES = {
    "tiny": Size(layers=2, width=64, heads=2, vocabulary=512, context=512),
    "125m": Size(layers=12, width=768, heads=12),
    "3b": Size(layers=32, width=2560, heads=20),
}


def causal(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


class Block(nn.Module):
    def __init__(self, size: Size, number: int):
        super().__init__()
        self.number, self.heads = number, size.heads
        self.project = nn.Sequential(
            nn.LayerNorm(size.width), nn.Linear(size.width, 3 * size.width)
        )
        self.merge = nn.Linear(size.width, size.width)
        self.think = nn.Sequential(
            nn.LayerNorm(size.width),
            nn.Linear(size.width, 4 * size.width),
            nn.GELU(),
            nn.Linear(4 * size.width, size.width),
        )

    def forward(self, state: Tensor, attend: Attention) -> Tensor:
        parts = self.project(state).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        state = state + self.merge(attend(self.number, *parts).transpose(1, 2).flatten(2))
        return state + self.think(state)


class Model(nn.Module):
    def __init__(self, size: Size):
        super().__init__()
        self.words = nn.Embedding(size.vocabulary, size.width)
        self.places = nn.Embedding(size.context, size.width)
        self.blocks = nn.ModuleList(Block(size, number) for number in range(size.layers))
        self.scores = nn.Sequential(
            nn.LayerNorm(size.width), nn.Linear(size.width, size.vocabulary, bias=False)
        )

    def states(self, tokens: Tensor, positions: Tensor, attend: Attention) -> Tensor:
        state = self.words(tokens) + self.places(positions)
        for block in self.blocks:
            state = block(state, attend)
        return state

    def forward(self, tokens: Tensor) -> Tensor:
        """The scores of the next token at every position, with no cache."""
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        return self.scores(self.states(tokens, positions, causal))


def create(size: Size, device: str, dtype: torch.dtype) -> Model:
    """Makes the weights in place, so that they never need more memory than they keep."""
    with torch.device("meta"):
        model = Model(size)
    model.to(dtype).to_empty(device=device)
    torch.manual_seed(0)
    for part in model.modules():
        if isinstance(part, nn.LayerNorm):
            part.reset_parameters()
        elif isinstance(part, nn.Linear | nn.Embedding):
            nn.init.normal_(part.weight, std=size.width**-0.5)
            if getattr(part, "bias", None) is not None:
                nn.init.zeros_(part.bias)
    return model
