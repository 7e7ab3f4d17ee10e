"""A PyTorch server that answers on a high stream while it trains another model on a low one.

cede run -- python torch_server.py
"""

import statistics
import threading
import time

import torch

import cede

WIDTH, REQUESTS = 2048, 100


def network() -> torch.nn.Module:
    layers = [torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)]
    return torch.nn.Sequential(*layers).cuda()


served, trained = network(), network()
serving_stream, training_stream = torch.cuda.Stream(), torch.cuda.Stream()
torch.cuda.synchronize()
serving, training = cede.Queue(serving_stream, "high"), cede.Queue(training_stream, "low")
under_way, stop = threading.Event(), threading.Event()


def train() -> None:
    with torch.cuda.stream(training_stream):
        optimizer = torch.optim.SGD(trained.parameters(), lr=0.01)
        samples = torch.randn(256, WIDTH, device="cuda")
        while not stop.is_set():
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(trained(samples), samples).backward()
            optimizer.step()
            training.wait()
            under_way.set()


@serving.request()  # training gives way from here on, while the text is still being encoded
def answer(text: str) -> int:
    features = torch.zeros(WIDTH)
    features[[ord(letter) % WIDTH for letter in text]] = 1
    with torch.cuda.stream(serving_stream), torch.no_grad():
        return int(served(features.cuda()).argmax())


questions = [f"question {number}" for number in range(REQUESTS)]
alone = [answer(question) for question in questions]

trainer = threading.Thread(target=train, daemon=True)
trainer.start()
if not under_way.wait(30):
    raise SystemExit("training did not start")
beside, latencies_us = [], []
for question in questions:
    time.sleep(0.005)
    arrival = time.perf_counter()
    beside.append(answer(question))
    latencies_us.append((time.perf_counter() - arrival) * 1e6)
stop.set()
trainer.join()

print(f"median latency beside training: {statistics.median(latencies_us):.0f} us")
print("the answers are", "the same as alone" if beside == alone else "different")
