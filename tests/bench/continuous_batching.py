"""The example server's batching, with no model."""

import pytest

import batching


def following(text):
    return hash(tuple(text)) % 1000


class Imitation:
    """An engine whose next token depends on all of a slot's cache, and its own clock."""

    slots = 4

    def __init__(self):
        self.cache = [[] for _ in range(self.slots)]
        self.now_s = self.working_s = 0
        self.widest = 0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds

    def work(self):
        self.now_s += 0.001
        self.working_s += 0.001

    def prefill(self, slot, prompt):
        self.work()
        self.cache[slot] = list(prompt)
        return following(prompt)

    def decode(self, tokens, positions):
        self.work()
        self.widest = max(self.widest, len(tokens))
        for cached, token, position in zip(self.cache, tokens, positions, strict=False):
            cached[position:] = [token]
        return [following(cached) for cached in self.cache[: len(tokens)]]


@pytest.mark.parametrize("rate", [20, 100, 1000])
def test_batching_gives_each_request_its_own_reply(rate):
    engine, requests = Imitation(), batching.poisson_arrivals(rate, 200 / rate, seed=rate)
    log = batching.serve(engine, requests, engine)
    for request, reply in zip(requests, log.replies, strict=True):
        text = list(request.prompt)
        for _ in range(request.reply_length):
            text.append(following(text))
        assert reply.tokens == text[len(request.prompt) :]
    assert engine.widest > 1
    assert log.busy_s == pytest.approx(engine.working_s)
    assert min(log.first_token_s) == pytest.approx(0.001)
    assert max(log.between_tokens_s) == pytest.approx(0.002)  # one prompt and one step


def test_a_seed_gives_the_same_requests_at_any_rate():
    slow, fast = batching.poisson_arrivals(100, 10, 1), batching.poisson_arrivals(200, 5, 1)
    assert 900 < len(slow) < 1100
    assert [each.prompt for each in slow] == [each.prompt for each in fast]
    assert [each.arrival_s for each in slow] == pytest.approx([2 * f.arrival_s for f in fast])
