"""A training job that reports its speed every few seconds.

cede run --priority low --memory 24G -- python train.py
"""

import argparse
import time

import torch
from torch.nn import functional

import model
import options

SEQUENCES = 8
REPORT_S = 2


class Trainer:
    """AdamW on one batch of random text, in mixed precision on a GPU."""

    def __init__(self, size: model.Size, device: str):
        self.device = device
        self.model = model.create(size, device, torch.float32)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-4, fused=True)
        self.text = torch.randint(size.vocabulary, (SEQUENCES, size.context + 1), device=device)

    def step(self) -> float:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
            scores = self.model(self.text[:, :-1])
            loss = functional.cross_entropy(scores.flatten(0, 1), self.text[:, 1:].flatten())
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss.item())


def main() -> None:
    args = options.parse(argparse.ArgumentParser(description=__doc__), size="125m", seconds=600)
    trainer = Trainer(model.SIZES[args.size], args.device)
    trainer.step()
    end = time.monotonic() + args.seconds
    while (began := time.monotonic()) < end:
        losses = [trainer.step()]
        while time.monotonic() < min(began + REPORT_S, end):
            losses.append(trainer.step())
        rate = len(losses) / (time.monotonic() - began)
        print(f"{rate:.1f} steps a second, loss {losses[-1]:.3f}", flush=True)


if __name__ == "__main__":
    main()
