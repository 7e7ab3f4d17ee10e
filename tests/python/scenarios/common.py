"""A scenario file runs the functions that its arguments name."""

import contextlib
import sys
import time

PATIENCE_S = 30


@contextlib.contextmanager
def raises(kind, words=""):
    try:
        yield
    except kind as error:
        assert str(error) and words in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def folded(values):
    """What the scenarios' kernels compute. It changes if a step is lost, repeated or moved."""
    state = 0
    for value in values:
        state = (state * 31 + value) % 2**32
    return state


def main(functions):
    for name in sys.argv[1:]:
        functions[name]()
