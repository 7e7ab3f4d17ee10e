"""One cap over a job's processes, whatever becomes of them and of the board."""

import fcntl
import os
import re
import select
import shutil
import signal
import struct

import pytest

from cuda.cuda_harness import ON_GPU
from harness import CEDE, until
from memory import puppets
from memory.puppets import MIB, Puppet, charges, each_api
from opencl import actors
from operate.servers import Server
from process.system import BYSTANDER, files, only_line, unshare


def start(board, api="cuda", **flags):
    return puppets.start(board, api, **{"memory": "64M"} | flags)


def ledger(board):
    (path,) = board.directory.glob("*.ledger")
    return path


@each_api
def test_processes_share_the_cap_and_leave_no_file(board, api):
    first = start(board, api)
    second = first.sibling()
    assert first.gets(40)
    assert not second.gets(25)
    assert second.gets(24)
    assert not first.gets(1)
    assert charges(board) == [24, 40]
    first.ask("drop 0")
    assert second.gets(40)
    first.finish()
    assert not second.gets(1)
    second.finish()
    assert files(board) == set()


def test_jobs_have_caps_of_their_own(board):
    assert all(start(board).gets(64) for _ in range(2))


def test_room_that_lies_in_pieces_is_granted(board):
    first = start(board)
    job = [first, first.sibling(), first.sibling()]
    for _ in range(4):
        assert all(puppet.gets(4) for puppet in job)
    job[1].ask("drop 0", "drop 2")
    assert not first.gets(25)
    assert first.gets(24)
    assert not any(puppet.gets(1) for puppet in job)


@each_api
def test_racing_for_the_last_bytes_grants_exactly_the_cap(board, api):
    first = start(board, api, memory="200M")
    job = [first, first.sibling(), first.sibling()]
    for puppet in job:
        puppet.process.send("race plain 1")
    assert sum(puppet.answer()[0] for puppet in job) == 200


@each_api
def test_the_sum_granted_never_passes_the_cap(board, api, tmp_path):
    (tmp_path / "sum").write_bytes(bytes(8))
    first = start(board, api, memory="16M")
    job = [first, first.sibling(), first.sibling()]
    for seed, puppet in enumerate(job):
        puppet.process.send(f"churn plain 8 400 {seed} {tmp_path / 'sum'}")
    most, refusals = zip(*(puppet.answer() for puppet in job), strict=True)
    assert 4 * MIB < max(most) <= 16 * MIB
    assert sum(refusals)
    assert first.gets(16)


@each_api
def test_a_killed_process_gives_its_charge_back_though_its_child_lives(board, api):
    first = start(board, api)
    second = first.sibling()
    assert second.gets(64)
    (child,) = second.ask("fork_and_stay")
    assert not first.gets(1)
    second.kill()
    assert first.gets(64)
    os.kill(child, signal.SIGKILL)  # raises unless the child lived
    first.kill()
    board.ps()
    assert files(board) == set()


def test_a_process_killed_at_any_moment_keeps_nothing(board, tmp_path):
    (tmp_path / "sum").write_bytes(bytes(8))
    first = start(board)
    for seed in range(5):
        victim = first.sibling()
        assert victim.gets(1)
        victim.process.send(f"churn plain 16 1000000 {seed} {tmp_path / 'sum'}")
        until(lambda: charges(board)[-1] != 1, "it churns")
        victim.kill()
        assert first.gets(64)
        first.ask(f"drop {seed}")
        board.ps()


def test_a_stopped_process_keeps_only_its_own_charge(board):
    first = start(board)
    second = first.sibling()
    assert second.gets(24)
    second.process.send_signal(signal.SIGSTOP)
    with ledger(board).open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, 1)  # as if it had stopped in its turn to search
        assert not first.gets(41)
        assert first.gets(40)


@each_api
def test_exec_ends_the_charge(board, api):
    puppet = start(board, api)
    assert puppet.gets(64)
    puppet.ask("exec", "open")
    assert puppet.gets(60)
    assert not puppet.gets(5)
    assert charges(board) == [60]
    puppet.finish()
    assert files(board) == set()


@each_api
def test_a_forked_child_that_exits_leaves_the_charge(board, api):
    first = start(board, api)
    assert first.gets(64)
    before = files(board)
    first.ask("fork_and_exit")
    assert files(board) == before
    assert not first.sibling().gets(1)


def test_a_forked_child_is_charged_for_its_own_memory_alone(board):
    puppet = start(board, "opencl")
    assert puppet.gets(40)
    puppet.ask("become_child")
    assert puppet.gets(24)
    puppet.ask("drop 0")
    assert not puppet.gets(1)
    assert charges(board) == [24, 40]


def test_equal_pids_in_two_namespaces(board):
    as_pid_1 = unshare("--map-root-user", "--pid", "--fork", "--mount-proc")
    first = start(board)
    # The sanitized hook could not load into unshare.
    env = first.environment
    inside = [*as_pid_1, "env", f"LD_PRELOAD={env['LD_PRELOAD']}"]
    pair = [first.sibling(*inside, env={"LD_PRELOAD": ""}) for _ in range(2)]
    assert [puppet.ask("pid") for puppet in pair] == [[1], [1]]
    assert pair[0].gets(40) and pair[1].gets(24)
    assert charges(board) == [24, 40]
    os.killpg(pair[0].process.pid, signal.SIGKILL)
    until(lambda: first.gets(40), "the killed one's charge is back")
    assert not first.gets(1)


@pytest.mark.parametrize("flag", ["--priority=low", "--memory=none", "--memory=1G", "--dir={}"])
def test_a_nested_job_stays_under_the_outer_cap(board, flag, tmp_path):
    outer = start(board)
    inner = outer.nested(flag.format(tmp_path / "other"))
    assert outer.gets(40)
    assert inner.ask("sizes") == [64 * MIB, 24 * MIB]
    assert not inner.gets(25)
    assert inner.gets(24)
    assert not outer.gets(1)
    inner.finish()


def test_a_nested_job_has_its_own_smaller_cap_too(board):
    outer = start(board)
    first, second = outer.nested("--memory=40M"), outer.nested("--memory=40M")
    assert not first.gets(41)
    assert first.gets(40)
    assert not second.gets(25)
    assert second.gets(24)
    first.finish()
    assert second.gets(16)
    assert second.ask("sizes") == [40 * MIB, 0]


@pytest.mark.parametrize("value", ["", "none", "1G"])
def test_changing_the_variable_does_not_lift_the_cap(board, value):
    assert not start(board).sibling(env={"CEDE_MEMORY": value}).gets(65)


@pytest.mark.parametrize("value", ["", "64M", "0:a:/tmp", "-1:a:/tmp", "1048576:a:relative"])
def test_a_spoilt_cap_is_never_no_cap(board, value):
    puppet = start(board).sibling(env={"CEDE_CAP_1": value})
    assert not puppet.gets(1)
    assert "CEDE_CAP_1" in puppet.process.finish().stderr
    result = board.cede("run", BYSTANDER, env={"CEDE_CAP_1": value})
    assert result.returncode == 125
    assert "CEDE_CAP_1" in only_line(result.stderr)


@pytest.mark.parametrize(("text", "gib"), [("4Gi", 4), ("1.5G", 1.5), ("08G", 8), ("2 gb", 2)])
def test_sizes_as_people_type_them(board, text, gib):
    assert start(board, memory=text).ask("sizes")[0] == gib * 1024 * MIB


@pytest.mark.parametrize("text", ["-1", "0", "8X", "1e99", "99999999999999999999"])
def test_a_bad_size_is_an_error(board, text):
    result = board.cede("run", f"--memory={text}", BYSTANDER)
    assert result.returncode == 125
    assert f"--memory is '{text}'" in only_line(result.stderr)


def test_a_cap_on_an_unusable_board_is_an_error(board):
    board.directory.write_text("precious")
    result = board.cede("run", "--memory=1G", BYSTANDER)
    assert (result.returncode, result.stdout) == (125, "")
    assert "Not a directory; a memory cap cannot be applied" in only_line(result.stderr)


def test_a_cap_on_a_closed_board_is_an_error(board):
    board.directory.mkdir(mode=0o500)
    without_privilege = unshare() if os.geteuid() == 0 else []
    result = board.start_bare(*without_privilege, CEDE, "run", "--memory=1G", BYSTANDER).finish()
    assert result.returncode == 125
    assert "Permission denied" in only_line(result.stderr)


@each_api
@pytest.mark.parametrize("value", ["-1", "30000", "100 MiBs"])
def test_a_mistyped_cap_grants_nothing(board, api, value):
    """In a container no `cede run` has checked it."""
    puppet = start(board, api, memory="none").sibling(env={"CEDE_MEMORY": value})
    assert not puppet.gets(1)
    assert f"CEDE_MEMORY is '{value}'" in puppet.process.finish().stderr


def test_a_cap_holds_on_a_full_board(board):
    board.directory.mkdir()
    fill = """mount -t tmpfs -o size=4k,mode=700 board "$CEDE_DIR" &&
              head -c 4096 /dev/zero >"$CEDE_DIR/.ballast" && exec "$@" """
    prefix = [*unshare("--map-root-user", "--mount"), "sh", "-c", fill, "sh"]
    process = board.start_bare(*prefix, CEDE, "run", "--memory=64M", puppets.program("opencl"))
    puppet = Puppet(board, "opencl", process)
    assert puppet.gets(64)
    assert not puppet.gets(1)


@pytest.mark.parametrize("memory", ["64M", "none"])
def test_a_board_that_is_lost_refuses_only_capped_programs(board, memory):
    puppet = start(board, memory=memory)
    shutil.rmtree(board.directory)
    board.directory.write_text("precious")
    assert [puppet.gets(1), puppet.gets(1)] == [memory == "none"] * 2
    error = puppet.process.finish().stderr
    assert "cap cannot be applied" in only_line(error) if memory != "none" else not error


@pytest.mark.parametrize("how", ["board deleted", "descriptors closed"])
def test_a_lost_ledger_is_written_again(board, how):
    first = start(board)
    assert first.gets(40)
    if how == "board deleted":
        shutil.rmtree(board.directory)
    else:
        first.ask("close_all")
    assert not first.gets(25)
    second = first.sibling()
    assert not second.gets(25)
    assert second.gets(24)


def test_contents_do_not_move_the_cap(board):
    first = start(board)
    second = first.sibling()
    assert first.gets(40)
    for contents in b"", b"\xff" * 4096, struct.pack("29Q", *range(29)):
        for path in files(board):
            path.write_bytes(contents)
        assert not second.gets(25)
        board.ps()
    assert second.gets(24)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("precious")])
def test_something_else_in_the_ledgers_place_is_refused(board, make):
    puppet = start(board)
    assert puppet.gets(1)
    path = ledger(board)
    path.unlink()
    make(path)
    assert not puppet.gets(1)
    assert not (board.directory / "precious").exists()


def test_a_program_without_a_device_makes_no_file(board):
    program = board.start(BYSTANDER, memory="1G")
    program.send("hello")
    program.read()
    assert files(board) == set()
    assert program.finish().returncode == 3


@pytest.mark.parametrize("memory", ["64M", "none"])
def test_ps_shows_each_process_its_charge(board, memory):
    first = start(board, memory=memory)
    job = {first: 40, first.sibling(): 8}
    for puppet, mib in job.items():
        assert puppet.gets(mib)
        puppet.ask("launch 0", "finish")
    for puppet, mib in job.items():
        assert [row["memory_bytes"] for row in board.ps(puppet.process)] == [mib * MIB]


@pytest.mark.parametrize("loss", [None, "board deleted", "descriptors closed"])
def test_the_last_to_exit_clears_up_after_the_killed(board, loss):
    last = start(board)
    assert last.gets(1)
    if loss == "board deleted":
        shutil.rmtree(board.directory)
    killed = start(board)
    assert killed.gets(1)
    if loss == "descriptors closed":
        last.ask("close_all")
    killed.kill()
    last.finish()
    assert files(board) == set()


def test_exit_does_not_bring_back_a_deleted_board(board):
    puppet = start(board)
    assert puppet.gets(1)
    shutil.rmtree(board.directory)
    puppet.finish()
    assert not board.directory.exists()


def test_a_board_that_keeps_being_deleted_causes_no_refusal(board):
    puppet = start(board)
    puppet.process.send(f"rounds plain 1 {300 if ON_GPU else 3000}")
    while not select.select([puppet.process.stdout], [], [], 0.0001)[0]:
        shutil.rmtree(board.directory, ignore_errors=True)
    assert puppet.answer()  # it would have ended on a refusal


def test_pods_on_one_card_have_their_own_metrics(board):
    quiet = start(board, "opencl", name="lab/train")
    assert quiet.gets(24, "busy")
    quiet.ask("finish")
    used_s = board.wait_for(quiet.process, "idle")["device_time_ns"] / 1e9
    busy = actors.start(board, "busy", name="web/chat")
    board.wait_for(busy, "running")
    server = Server(board, "--pods")

    def by_pod(metric):
        _, text = server.ask("tcp", "GET", "/metrics")
        lines = re.findall(rf'(?m)^cede_{metric}{{.*,pod="(\w+)"}} (\S+)$', text)
        return {pod: float(value) for pod, value in lines}

    until(lambda: by_pod("device_seconds_total")["chat"] > used_s, "its time is counted")
    assert by_pod("device_seconds_total")["train"] == used_s
    assert by_pod("memory_bytes") == {"chat": board.ps(busy)[0]["memory_bytes"], "train": 24 * MIB}
