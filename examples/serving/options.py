"""The flags that the server and the training job have in common."""

import argparse

import torch

import model


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def parse(parser: argparse.ArgumentParser, size: str, seconds: float) -> argparse.Namespace:
    add = parser.add_argument
    add("--size", choices=model.SIZES, default=size, help="of the model (default %(default)s)")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--seconds", type=positive, default=seconds, help="how long to run (default %(default)s)")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; try --device cpu --size tiny")
    return args
