"""A language-model server that answers seeded Poisson arrivals and reports its latencies.

cede run --priority high --memory 16G -- python server.py --rate 10
"""

import argparse
from collections.abc import Sequence

import batching
import engine
import model
import options


def summary(spans_s: Sequence[float]) -> str:
    p50, p99 = (sorted(spans_s)[(len(spans_s) - 1) * percent // 100] for percent in (50, 99))
    return f"p50 {p50 * 1e3:.2f} ms, p99 {p99 * 1e3:.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rate", type=options.positive, default=10, help="requests a second (default 10)")
    add("--seed", type=int, default=1, help="of the arrivals and their prompts")
    add("--check", action="store_true", help="first compare decoding with a full forward pass")
    args = options.parse(parser, size="3b", seconds=30)

    served = engine.Engine(model.SIZES[args.size], args.device)
    if args.check:
        print(f"{served.check()} tokens agree with a full forward pass", flush=True)
    log = batching.serve(served, batching.poisson_arrivals(args.rate, args.seconds, args.seed))
    print(f"{len(log.replies)} requests, busy {log.busy_s / log.span_s:.0%} of the time")
    print(f"time to first token: {summary(log.first_token_s)}")
    print(f"time between tokens: {summary(log.between_tokens_s)}")


if __name__ == "__main__":
    main()
