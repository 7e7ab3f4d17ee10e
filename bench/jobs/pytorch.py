"""Serving and training in PyTorch, in bfloat16 with random weights."""

from collections.abc import Callable

import torch
from torchvision.models import resnet50
from transformers import GPT2Config, GPT2LMHeadModel

from jobs import Job

DEVICE = torch.device("cuda")


def rest() -> None:
    """Idle workers share the card's memory with the busy ones."""
    torch.cuda.empty_cache()


def noise(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    torch.manual_seed(0)
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def create(build: Callable[[], torch.nn.Module], training: bool = False) -> torch.nn.Module:
    torch.manual_seed(0)
    with DEVICE:
        model = build()
    return model.to(DEVICE, torch.bfloat16).train(training).requires_grad_(training)


def gpt2() -> torch.nn.Module:
    return GPT2LMHeadModel(GPT2Config())


class Graph:
    """Captures a function that yields one number; each call replays it and reads the number."""

    def __init__(self, function: Callable[[], torch.Tensor]):
        self.function = function  # owns the weights and inputs that the graph reads
        self.graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):  # libraries cannot set themselves up during a capture
                function()
        torch.cuda.synchronize()
        with torch.cuda.graph(self.graph, stream=stream):
            self.output = function()

    def __call__(self) -> float:
        self.graph.replay()
        return float(self.output.item())


def classifier(images: int) -> Callable[[], torch.Tensor]:
    model, pixels = create(resnet50), noise(images, 3, 224, 224)
    return lambda: model(pixels).float().sum()


def wake() -> Job:
    """A single tiny kernel, so the latency is that of reaching the device."""
    values = noise(1024, dtype=torch.float32)
    return lambda: values.sum().item()


def resnet_eager() -> Job:
    """ResNet-50 on one image. The host is the bottleneck, so the device idles between kernels."""
    classify = classifier(1)
    return lambda: classify().item()


def resnet_graph() -> Job:
    """ResNet-50 on 16 images in one graph, which outlasts the driver's timeslice."""
    return Graph(classifier(16))


def decode() -> Job:
    """Eight tokens from GPT-2's feed-forward path; each visits the host before the next starts."""
    model = create(gpt2)
    prompt = torch.zeros((1, 1), dtype=torch.int64, device=DEVICE)

    def predict() -> torch.Tensor:
        state = model.transformer.wte(prompt)
        for layer in model.transformer.h:
            state = state + layer.mlp(layer.ln_2(state))
        return model.lm_head(state).argmax()

    next_token = Graph(predict)

    def generate() -> float:
        token = 1
        for _ in range(8):
            prompt.fill_(token)
            token = int(next_token())
        return token

    return generate


def train() -> Job:
    """An AdamW step of GPT-2 on 8 x 1024 tokens: some hundreds of kernels, short and long."""
    model = create(gpt2, training=True)
    adamw = torch.optim.AdamW(model.parameters(), lr=1e-4)
    text = torch.randint(model.config.vocab_size, (8, 1024), device=DEVICE)

    def learn() -> float:
        loss = model(input_ids=text, labels=text).loss
        loss.backward()
        adamw.step()
        adamw.zero_grad()
        return float(loss.item())

    return learn


def gemm() -> Job:
    """Three cuBLAS products of order 16384, each one kernel of about 12 ms on an H100."""
    matrix = noise(16384, 16384)

    def multiply() -> float:
        for _ in range(3):
            square = torch.matmul(matrix, matrix)
        return float(square[0, 0].item())

    return multiply
