"""The launch record, as a plug-in and a linked program see it."""

import json
import re

import pytest
from trace_harness import BUILT, KERNEL, both_apis, env_for, needs_opencl, program

KINDS = ["kernel", "copy", "fill", "map", "graph", "wait", "order"]
CAPTURED, IN_GRAPH, COOPERATIVE, BLOCKING, HAS_ARGS = (1 << bit for bit in range(5))
VALUE, MEMORY, SAMPLER, LOCAL, SHARED = range(5)


def run(board, api, steps, **flags):
    result = board.start(*program(api, steps), env=env_for(api), **flags).finish()
    assert result.returncode == 0, result.stderr
    return result


def watch(board, api, steps, kind=None):
    """The records in the order of their ids. Each has had its three calls."""
    lines = run(board, api, steps, plugin=BUILT / "librecord-watcher.so").stdout.splitlines()
    records = sorted(map(json.loads, lines), key=lambda record: record["id"])
    assert [(r["id"], r["calls"]) for r in records] == [(i, 3) for i in range(len(records))]
    return [record for record in records if kind in (None, KINDS[record["kind"]])]


def number(record, index):
    return int.from_bytes(bytes.fromhex(record["args"][index][3]), "little")


@needs_opencl
def test_opencl_arguments_of_every_kind(board):
    (record,) = watch(board, "opencl", "open mixed", "kernel")
    assert record["name"] == "mixed" and record["flags"] == HAS_ARGS and record["module"]
    shape = [record[key] for key in ("dimensions", "grid", "block", "offset")]
    assert shape == [2, [8, 6, 1], [0, 0, 0], [3, 5, 0]]
    kinds = [(kind, size) for kind, _, size, _ in record["args"]]
    assert kinds == [(MEMORY, 8), (LOCAL, 96), (VALUE, 16), (SAMPLER, 8), (SHARED, 8)]
    assert number(record, 2) % 2**64 == 5
    assert record["pointers"] == [[0, 0, 0, 1024], [2, 8, 8, 4096], [4, 0, 128, 4096]]


@needs_opencl
def test_opencl_kernels_that_share_a_handle(board):
    records = watch(board, "opencl", "open renew=20", "kernel")
    seen = [(record["name"], number(record, 1)) for record in records]
    assert seen == [(("add", "spin")[i % 2], i) for i in range(20)]


@needs_opencl
def test_opencl_places_and_order(board):
    write, copy, fill, mapping, unmap, kernel, marker, wait = watch(
        board, "opencl", "open move order"
    )
    cells = number(kernel, 0)
    assert (write["from.object"], write["to.object"], write["to.address"]) == (0, cells, 64)
    assert (copy["from.object"], copy["from.address"], copy["to.address"]) == (cells, 0, 512)
    assert (fill["to.address"], fill["size_bytes"]) == (768, 16)
    assert mapping["flags"] == BLOCKING and mapping["to.address"] == unmap["from.address"] != 0
    assert marker["waits"] == [kernel["event"]] and wait["waits"] == [marker["event"]]


def test_cuda_arguments_in_every_way(board):
    records = watch(board, "cuda", "open ways", "kernel")
    assert [number(record, 2) for record in records] == [1, 2, 3, 4, 5, 6, 7]
    for record in records:
        assert record["name"] == "step" and record["module"] and record["timed"]
        assert [arg[1:3] for arg in record["args"]] == [[0, 8], [8, 8], [16, 4], [24, 8]]
        assert (record["grid"], record["block"], record["shared_bytes"]) == (
            [2, 1, 1],
            [3, 1, 1],
            16,
        )
        assert record["pointers"] == [[0, 0, 0, 64]]
    assert [i for i, record in enumerate(records) if record["flags"] & COOPERATIVE] == [3, 4]
    assert [record["attribute_count"] for record in records] == [0, 0, 0, 0, 1, 0, 0]
    assert [record["queue_id"] for record in records] == [1, 1, 1, 1, 1, 2, 3]
    assert records[2]["module"] != records[0]["module"]


def test_cuda_names_and_pointers_inside_a_struct(board):
    (record,) = watch(board, "cuda", "open gather", "kernel")
    assert (record["name"], record["symbol"]) == ("gather(table, unsigned int)", "_Z6gather5tablej")
    assert record["pointers"] == [[0, 8, 64, 4096], [0, 16, 256, 4096]]


def test_cuda_places_and_order(board):
    write, copy, fill, signal, depend, wait, poll = watch(board, "cuda", "open move order")
    memory = copy["from.address"]
    assert [r["to.address"] - memory for r in (write, copy, fill)] == [64, 512, 768]
    assert [r["flags"] for r in (write, copy, wait, poll)] == [BLOCKING, 0, BLOCKING, 0]
    assert depend["waits"] == wait["waits"] == poll["waits"] == [signal["event"]]
    assert depend["queue_id"] == write["queue_id"] != signal["queue_id"]


@pytest.mark.parametrize(
    ("steps", "values"),
    [
        ("graph=3", [10, 11, 12]),
        ("graph=3 update=3", [20, 21, 22]),
        ("graph=3 change=2", [10, 99, 12]),
        ("graph=3 update=3 disable=1 change=3", [21, 99]),
        ("graph=3 forget graph=1", [10]),
        ("nest=2", [10, 30, 31]),
    ],
)
def test_a_graphs_kernels_are_those_that_it_now_runs(board, steps, values):
    records = watch(board, "cuda", f"open {steps} replay finish")
    (launch,) = [record for record in records if KINDS[record["kind"]] == "graph"]
    captured, listed = records[: launch["id"]], records[launch["id"] + 1 : -1]
    assert captured and all(r["flags"] & CAPTURED and not r["timed"] for r in captured)
    assert [number(record, 2) for record in listed] == values
    assert all(r["flags"] & IN_GRAPH and r["graph_id"] == launch["id"] for r in listed)


@both_apis
def test_a_submitted_kernel_has_its_arguments(board, api):
    (record,) = watch(board, api, "open submit", "kernel")
    assert number(record, 1 if api == "opencl" else 2) == 9


@both_apis
def test_muted_calls_have_no_records(board, api):
    assert len(watch(board, api, "open add mute=1 add=3 finish mute=0 add finish")) == 3


@both_apis
def test_history(board, api):
    steps = "recall=-1 subscribe recall=-1 open add=2 finish recall=-1 recall=1 recall=3 "
    steps += "add=1100 recall=1 unsubscribe unsubscribe finish"
    arguments, wait = (2, "clFinish") if api == "opencl" else (4, "cuStreamSynchronize")
    assert run(board, api, steps).stdout.splitlines() == [
        "no subscriber has CEDE_WITH_HISTORY",
        "0",
        "there is no record yet",
        f"2 {wait} 0",
        f"1 {KERNEL[api]} {arguments}",
        "record 3 is not among the device's last 1024",
        "record 1 is not among the device's last 1024",
        "0",
        "3",
    ]


@both_apis
def test_subscribing_late(board, api):
    """OpenCL's arguments were set too early to be known."""
    lines = run(board, api, "open add subscribe add recall=-1 finish").stdout.splitlines()
    assert lines == ["0", "0 add 0" if api == "opencl" else "0 step 4"]


def test_subscribing_needs_cede_run(board):
    bare = board.start_bare(*program("cuda", "subscribe"), env=env_for("cuda")).finish()
    assert bare.stdout == "5\n"


@needs_opencl
def test_the_example(board):
    command, plugin = program("opencl", "open add move finish"), BUILT / "librecord-example.so"
    result = board.start(*command, env={"SLOW_US": "0"}, plugin=plugin).finish()
    assert re.fullmatch(r"slow: record 0, add, took \d+ us; .* 1024 bytes\n", result.stderr)
