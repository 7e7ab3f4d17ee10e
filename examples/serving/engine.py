"""Greedy decoding with a KV cache. On a GPU, each shape of step is one CUDA graph."""

import random
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

import batching
import model

LENGTHS = [64, 128, 192, 256, 320, 384, 448]  # prompts are padded to one of these
BATCHES = [1, 2, 4, 8, 16, 32]
SLOTS, POSITIONS = BATCHES[-1], 512


def fit(count: int, sizes: Sequence[int]) -> int:
    return min(size for size in sizes if size >= count)


class Step:
    """A function from a table of whole numbers to tokens, with the table at a fixed address."""

    def __init__(self, function: Callable[[Tensor], Tensor], width: int, device: str):
        self.function = function
        self.table = torch.zeros((2, width), dtype=torch.int64, device=device)
        self.graph: torch.cuda.CUDAGraph | None = None

    def capture(self, pool: object, stream: torch.cuda.Stream) -> None:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self.function(self.table)  # libraries cannot set themselves up during a capture
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, pool=pool, stream=stream):
            self.tokens = self.function(self.table)

    def __call__(self, *rows: Sequence[int]) -> list[int]:
        width = self.table.shape[1]
        self.table.copy_(torch.tensor([[*row, *[0] * (width - len(row))] for row in rows]))
        if self.graph:
            self.graph.replay()
        else:
            self.tokens = self.function(self.table)
        return list(self.tokens.tolist())


class Engine:
    """See batching.Engine."""

    slots = SLOTS

    def __init__(self, size: model.Size, device: str):
        on_gpu = torch.device(device).type == "cuda"
        dtype = torch.bfloat16 if on_gpu else torch.float32
        self.size, self.device = size, device
        self.model = model.create(size, device, dtype).requires_grad_(False)
        shape = (size.layers, SLOTS, size.heads, POSITIONS, size.width // size.heads)
        self.keys, self.values = (torch.zeros(shape, dtype=dtype, device=device) for _ in "kv")
        self.numbers = torch.arange(POSITIONS, device=device)
        self.prefills = {length: Step(self._prefill, length, device) for length in LENGTHS}
        self.decodes = {batch: Step(self._decode, batch, device) for batch in BATCHES}
        if on_gpu:
            pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
            for step in *self.prefills.values(), *self.decodes.values():
                step.capture(pool, stream)
        for step in *self.prefills.values(), *self.decodes.values():
            step([], [])  # a first run is slow

    def prefill(self, slot: int, prompt: Sequence[int]) -> int:
        step = self.prefills[fit(len(prompt), LENGTHS)]
        return step([token % self.size.vocabulary for token in prompt], [slot, len(prompt) - 1])[0]

    def decode(self, tokens: Sequence[int], positions: Sequence[int]) -> list[int]:
        return self.decodes[fit(len(tokens), BATCHES)](tokens, positions)

    def _prefill(self, table: Tensor) -> Tensor:
        """The padding is cached too, where decoding overwrites it before attending to it."""
        tokens, slot, last = table[:1], table[1, :1], table[1, 1:2]
        length = tokens.shape[1]

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            self.keys[layer, :, :, :length].index_copy_(0, slot, keys)
            self.values[layer, :, :, :length].index_copy_(0, slot, values)
            return model.causal(layer, queries, keys, values)

        states = self.model.states(tokens, self.numbers[:length], attend)
        return self.model.scores(states[0, last]).argmax(-1)

    def _decode(self, table: Tensor) -> Tensor:
        tokens, positions = table[0, :, None], table[1, :, None]
        batch = len(tokens)
        places = positions[:, :, None, None].expand(batch, self.size.heads, 1, self.keys.shape[-1])
        unseen = (self.numbers > positions)[:, None, None]
        bias = torch.zeros_like(unseen, dtype=self.keys.dtype).masked_fill(unseen, -torch.inf)

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            keys = self.keys[layer, :batch].scatter_(2, places, keys)
            values = self.values[layer, :batch].scatter_(2, places, values)
            return functional.scaled_dot_product_attention(queries, keys, values, bias)

        return self.model.scores(self.model.states(tokens, positions, attend)[:, 0]).argmax(-1)

    def check(self) -> int:
        """Serves requests that overlap and reuse slots, and raises an error unless a forward pass
        with no cache would have chosen each token too, to within rounding. Returns how many."""
        chance = random.Random(0)
        requests = [batching.random_request(chance, 0) for _ in range(SLOTS + 8)]
        replies = batching.serve(self, requests).replies
        tolerance = 1e-3 if self.keys.dtype == torch.float32 else 0.5  # scores spread by about 1
        for reply in replies:
            words = [*reply.request.prompt, *reply.tokens]
            start, end = len(reply.request.prompt), len(words)
            text = torch.tensor(words + [0] * (POSITIONS - end), device=self.device)
            text %= self.size.vocabulary
            scores = self.model(text[None])[0, start - 1 : end - 1].float()
            chosen = scores.gather(1, text[start:end, None])
            if not (scores.amax(1, keepdim=True) - chosen).max() <= tolerance:
                raise RuntimeError("decoding with the cache differs from a full forward pass")
        return sum(len(reply.tokens) for reply in replies)
