"""cede serve."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import CEDE, until
from opencl import actors
from operate import workers
from operate.servers import Server, receive
from operate.workers import row, succeed
from process.system import count, only_line


@pytest.fixture
def server(board):
    server = Server(board)
    yield server
    if server.program.returncode is None:
        server.stop()


def samples(server, pid):
    """One program's metrics, by name and state."""
    status, text = server.ask("tcp", "GET", "/metrics")
    assert status == 200
    pattern = rf'(?m)^cede_(\w+)\{{pid="{pid}",.*?(?:,state="(\w+)")?\}} (\S+)$'
    return {state or name: float(value) for name, state, value in re.findall(pattern, text)}


def raw(server, data):
    """What the server says to some bytes before it closes the connection."""
    reply = b""
    with server.connect("unix") as link:
        with contextlib.suppress(ConnectionError):
            link.sendall(data)
        with contextlib.suppress(ConnectionError):
            while part := link.recv(4096):
                reply += part
    return reply


def test_metrics_agree_with_ps(board, server):
    flags = {"priority": -3, "share": 4, "limit": "90%", "reserve": "2.5%", "deadline": "20ms"}
    worker = workers.start(board, "once", "once", memory="1.5G", **flags)
    plain = workers.start(board)
    board.wait_for(worker, "idle")
    found, listed = samples(server, worker.pid), row(board, worker)
    assert found == {
        **dict.fromkeys(["running", "held", "throttled", "paused", "stopped"], 0),
        "idle": 1,
        "priority": -3,
        "share": 4,
        "limit_ratio": 0.9,
        "reserve_ratio": 0.025,
        "deadline_seconds": 0.02,
        "memory_cap_bytes": 3 << 29,
        "memory_bytes": 0,
        "level": listed["level"],
        "launches_total": 2,
        "preemptions_total": listed["preemptions"],
        "device_seconds_total": listed["device_time_ns"] / 1e9,
        "held_seconds_total": listed["held_ns"] / 1e9,
    }
    assert not {"share", "limit_ratio", "memory_cap_bytes"} & samples(server, plain.pid).keys()


def test_metrics_show_memory(board, server):
    actor = actors.start(board, "busy")
    assert samples(server, actor.pid)["memory_bytes"] == row(board, actor)["memory_bytes"] > 0


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_accepts_the_metrics(board, server):
    def check():
        text = server.ask("tcp", "GET", "/metrics")[1]
        result = subprocess.run(
            ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
        )
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        return text

    assert "\ncede_programs 0\n" in check()
    workers.start(board, name=workers.ODD_NAME, share=1, limit="9%", reserve="1%", deadline="1s")
    workers.start(board, name="bad\udcff\\", memory="8G")
    text = check()
    assert r'name="a \"b\" \\c\nd?[2J模"' in text and r'name="bad?\\"' in text


@pytest.mark.parametrize("via", ["tcp", "unix"])
def test_reading(board, server, via):
    board.wait_for(workers.start(board, name=workers.ODD_NAME), "idle")
    assert server.ask(via, "GET", "/v1/programs?x=1") == (200, board.ps())
    policy = json.loads(succeed(board, "policy", "--json"))
    assert server.ask(via, "GET", "/v1/policy") == (200, policy)
    for method, path, status in [
        ("GET", "/", 404),
        ("GET", "/metrics/x", 404),
        ("POST", "/metrics", 405),
        ("GET", "/v1/jobs/1", 405),
    ]:
        found, reply = server.ask(via, method, path)
        assert (found, list(reply)) == (status, ["error"])
    assert raw(server, b"HEAD /metrics HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n")


def test_changing(board, server):
    name = "a/b+ " + workers.ODD_NAME
    worker = workers.start(board, name=name, deadline="1s")
    body = {"priority": "high", "share": 3, "limit": 12.5, "deadline": None, "paused": True}
    status, reply = server.ask("unix", "PATCH", f"/v1/jobs/{quote(name, safe='+')}", body)
    assert (status, reply["name"], reply["pending"]) == (200, name, [])
    assert workers.terms(board)[0] == {worker.pid: [10, 3, 12.5, None, None, True]}
    assert server.ask("unix", "PATCH", f"/v1/jobs/{worker.pid}", {"paused": False})[0] == 200
    assert workers.terms(board)[0] == {worker.pid: [10, 3, 12.5, None, None, False]}

    status, reply = server.ask("unix", "PUT", "/v1/policy", {"policy": "oldest", "at_once": 2})
    assert (status, reply["policy"], reply["at_once"]) == (200, "oldest", 2)
    assert row(board, worker)["policy"] == "oldest"


def test_refused_changes_change_nothing(board, server):
    for name in "train", "twin", "twin":
        workers.start(board, name=name)
    before = workers.terms(board)
    pause = {"paused": True}
    for via, path, body, status, cause in [
        ("tcp", "jobs/train", pause, 403, "read-only"),
        ("tcp", "policy", {"policy": "fair"}, 403, "read-only"),
        ("unix", "jobs/twin", pause, 409, "ambiguous"),
        ("unix", "jobs/no%FFbody", pause, 404, "no?body"),
        ("unix", "jobs/", pause, 404, "''"),
        ("unix", "jobs/train%00x", pause, 400, "%00"),
        ("unix", "jobs/train", pause | {"limit": 0.3}, 400, "limit is '0.3'"),
        ("unix", "jobs/train", pause | {"share": [1]}, 400, "share must be"),
        ("unix", "jobs/train", pause | {"memory": "8G"}, 400, "'memory'"),
        ("unix", "jobs/train", {"paused": "yes"}, 400, "true or false"),
        ("unix", "jobs/train", {}, 400, "object"),
        ("unix", "jobs/train", [pause], 400, "object"),
        ("unix", "jobs/train", b"", 400, "not JSON"),
        ("unix", "jobs/train", b'{"share": 1, "share": 2}', 400, "duplicate"),
        ("unix", "jobs/train", b'{"share": "\xff"}', 400, "not JSON"),
        ("unix", "jobs/train", b"[" * 4000, 400, "not JSON"),
        ("unix", "policy", {"policy": "mine"}, 400, "custom"),
        ("unix", "policy", {"at_once": 65}, 400, "1 to 64"),
        ("unix", "policy", {"custom": True}, 400, "expected policy"),
    ]:
        found, reply = server.ask(via, "PUT" if path == "policy" else "PATCH", f"/v1/{path}", body)
        assert found == status and cause in reply["error"], (path, body, reply)
    assert workers.terms(board) == before


def test_oversized_requests_change_nothing(board, server):
    workers.start(board, name="train")
    before = workers.terms(board)
    start, body = b"PATCH /v1/jobs/train HTTP/1.1\r\n", b'{"paused": true}'
    chunked, padded = start + b"Transfer-Encoding: chunked\r\n\r\n", body.ljust(5000)
    for request, status in [
        (start + b"Content-Length: 5000\r\n\r\n" + padded, b"413"),
        (start + b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (chunked + b"1388\r\n" + padded + b"\r\n0\r\n\r\n", b"413"),
        (start + b"X: " + b"x" * 20000 + b"\r\nContent-Length: 16\r\n\r\n" + body, b"4"),
        (b"GET /" + b"x" * 20000, b"4"),
        (b"\x00\xff nonsense\r\n\r\n", b"400"),
    ]:
        assert raw(server, request).startswith(b"HTTP/1.1 " + status), request[:80]
    with server.connect("unix") as link, pytest.raises(ConnectionError):
        link.sendall(chunked + b"0" * 50_000_000)
    assert workers.terms(board) == before


def test_idle_and_trickling_connections_are_cut_off(server):
    idle = count(server.program, "fd")
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(server.connect("tcp")) for _ in range(200)]
        assert server.ask("tcp", "GET", "/metrics")[0] == 200
        assert count(server.program, "fd") < 200

        def is_cut_off():
            try:
                links[-1].send(b"G")
            except ConnectionError:
                return True
            return False

        until(is_cut_off, "the server hangs up")
        until(lambda: count(server.program, "fd") == idle, "it has closed them all")


def test_a_change_that_waits_holds_up_neither_readers_nor_shutdown(board, server):
    workers.start(board)
    waiting = server.send("unix", "PUT", "/v1/policy", {"policy": "mine", "custom": True})
    gone = server.send("unix", "PUT", "/v1/policy", {"policy": "mine", "custom": True})
    until(lambda: server.ask("tcp", "GET", "/v1/policy")[1]["custom"], "the orders are given")
    gone.close()
    server.stop()
    assert receive(waiting)[0] in (200, 503)
    assert not os.path.exists(server.path)


def test_scheduling_outlives_a_killed_server_and_the_next_takes_its_socket(board, server):
    first, second = (workers.start(board, "flood") for _ in range(2))
    assert server.ask("unix", "PATCH", f"/v1/jobs/{first.pid}", {"priority": 5})[0] == 200
    server.program.send_signal(signal.SIGKILL)
    server.program.wait()
    workers.wait_until_stalled(second)
    workers.wait_until_flowing(first)
    succeed(board, "set", second.pid, "--priority=6")
    workers.wait_until_stalled(first)

    assert os.stat(server.path).st_mode == stat.S_IFSOCK | 0o660
    successor = Server(board)
    assert len(successor.ask("unix", "GET", "/v1/programs")[1]) == 2
    successor.stop()


def test_what_is_taken_or_mistyped_is_left_alone(board, place, server):
    (place / "notes").write_text("keep")
    for flags, cause in [
        (["--listen=none"], "another server"),
        ([f"--listen={server.port}", "--socket=none"], "in use"),
        (["--listen=none", f"--socket={place}/notes"], "in the way"),
        (["--listen=none", f"--socket={place}/{'x' * 200}"], "107 bytes"),
        (["--listen=none", f"--socket={place}/missing/api"], "No such file"),
        (["--listen=65536"], "expected PORT"),
        (["--listen=localhost"], "expected PORT"),
        (["--listen=none", "--socket=none"], "nothing to serve"),
    ]:
        result = board.cede("serve", *flags)
        assert result.returncode and cause in only_line(result.stderr), flags
    assert (place / "notes").read_text() == "keep"
    assert server.ask("unix", "GET", "/metrics")[0] == 200


def test_either_listener_can_be_left_out(board, place):
    def sockets(program):
        links = [os.readlink(fd) for fd in Path(f"/proc/{program.pid}/fd").iterdir()]
        return sum(link.startswith("socket:") for link in links)

    reader = board.start_bare(CEDE, "serve", "--listen=127.0.0.1:0", "--socket=none")
    assert "http://127.0.0.1:" in reader.read()
    assert not board.directory.exists()
    changer = board.start_bare(CEDE, "serve", "--listen=none", f"--socket={place}/api")
    assert changer.read().endswith(f" {place}/api")
    assert sockets(reader) == sockets(changer) == 1
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(f"{place}/api")
