"""Unchanged jobs under a real Slurm, with cede's task prolog as docs/slurm.md sets it up."""

import pytest

from cluster import host as hosts
from cluster.host import DEPLOY, NAME, inside
from cuda.cuda_harness import DIRECTORY
from harness import until
from memory import puppets
from opencl import actors

USERS = {"alice": 61001, "bob": 61002, "carol": 61003}  # the last is not in the board's group
DRIVER = inside(DIRECTORY / "driver")
ACTOR = inside(actors.ACTOR)
ALLOCATOR = inside(puppets.program("cuda"))

SLURM_CONF = f"""
ClusterName=test
SlurmctldHost={NAME}
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
AccountingStorageType=accounting_storage/slurmdbd
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
PropagateResourceLimits=NONE
GresTypes=gpu,shard
NodeName={NAME} CPUs=16 Gres=gpu:1,shard:8
PartitionName=all Nodes=ALL Default=YES
TaskProlog=/usr/share/cede/deploy/slurm/task-prolog
"""


def start_slurm(host):
    passwd = "".join(f"{name}:x:{uid}:{uid}::/run/{name}:/bin/sh\n" for name, uid in USERS.items())
    host.write("/etc/passwd", "root:x:0:0::/run:/bin/sh\n" + passwd)
    host.write("/etc/group", f"root:x:0:\ncede:x:{host.GROUP}:alice,bob\n")
    host.write("/etc/slurm/slurm.conf", SLURM_CONF)
    host.write("/etc/slurm/gres.conf", "Name=gpu File=/dev/zero\nName=shard Count=8\n")
    accounts = f"DbdHost={NAME}\nStorageType=accounting_storage/mysql\nStorageHost=127.0.0.1\n"
    host.write("/etc/slurm/slurmdbd.conf", accounts, 0o600)
    host.write("/etc/cede/qos.conf", (DEPLOY / "slurm/qos.conf").read_text())
    host.write("/etc/munge/munge.key", "a key for one test run, on one host", 0o600)
    for name, uid in USERS.items():
        host.run("install", "-d", f"-o{uid}", f"/run/{name}")
    host.run("mkdir", "-p", "/run/munge", "/run/slurm", "/run/db", "/var/run", "/var/lib/munge")
    for program in host.path("/usr/sbin").glob("slurm*-wlm"):
        host.run("ln", "-sf", program.name, f"/usr/sbin/{program.name.removesuffix('-wlm')}")

    host.serve("munged", "--foreground", "--force")
    database = "--user=root", "--datadir=/run/db", "--socket=/run/db/socket", "--skip-grant-tables"
    host.serve("mariadbd", "--no-defaults", *database, "--bind-address=127.0.0.1")
    host.wait_until("munge", "--no-input")
    host.wait_until("ls", "/run/db/socket")
    host.serve("slurmdbd", "-D")
    host.wait_until("sacctmgr", "show", "qos")
    host.run("sacctmgr", "--immediate", "add", "cluster", "test")
    host.run("sacctmgr", "--immediate", "add", "qos", "urgent,scavenger")
    host.serve("slurmctld", "-D")
    host.wait_until("scontrol", "ping")
    host.serve("slurmd", "-D")
    host.wait_until("sinfo", "--noheader", "--states=idle", "--responding", "--format=%N")


class Slurm:
    def __init__(self, host):
        self.host = host

    def start(self, user, *command, env=None):
        become = "setpriv", f"--reuid={USERS[user]}", f"--regid={USERS[user]}", "--init-groups"
        home = "env", f"--chdir=/run/{user}", f"HOME=/run/{user}"
        return self.host.start_bare(*become, *home, *command, env=env)

    def run(self, user, *command, env=None):
        result = self.start(user, *command, env=env).finish()
        assert (result.returncode, result.stderr) == (0, ""), result
        return result.stdout

    def submit(self, user, script, *flags, env=None):
        self.host.write(f"/run/{user}/job.sh", f"#!/bin/sh\n{script}\n")
        return int(self.run(user, "sbatch", "--parsable", *flags, "job.sh", env=env))

    def output(self, user, job, ending):
        path = self.host.path(f"/run/{user}/slurm-{job}.out")
        until(lambda: path.exists() and path.read_text().endswith(ending), f"job {job} has spoken")
        return path.read_text()

    def rows(self, job):
        return [row for row in self.host.ps() if row["name"] == f"slurm-{job}"]

    def wait_for(self, job, state):
        def find():
            return [row for row in self.rows(job) if row["state"] == state]

        return until(find, f"job {job} is {state}")[0]


@pytest.fixture(scope="module")
def cluster():
    with hosts.running() as host:
        start_slurm(host)
        yield Slurm(host)


@pytest.fixture
def slurm(cluster):
    yield cluster
    host = cluster.host

    def cancel():
        host.start_bare("scancel", "--partition=all").finish()
        return not host.run("squeue", "--noheader") and not host.ps()

    until(cancel, "all jobs have ended")
    host.write("/etc/cede/qos.conf", (DEPLOY / "slurm/qos.conf").read_text())


def test_of_two_jobs_on_one_node_the_urgent_one_wins(slurm):
    batch = slurm.start("alice", "srun", "--quiet", "--qos=scavenger", "--gres=shard:1", ACTOR)
    actors.ask(batch, "flood")
    actors.wait_until_flowing(batch)

    script = f"#SBATCH --qos=urgent --gres=shard:1\n(echo busy; sleep infinity) | {ACTOR}"
    urgent = slurm.submit("bob", script)
    slurm.wait_for(urgent, "running")
    actors.wait_until_stalled(batch)
    rows = [(row["user"], row["priority"], row["memory_cap_bytes"]) for row in slurm.host.ps()]
    assert rows == [("bob", 10, None), ("alice", -10, None)]

    slurm.run("bob", "scancel", urgent)
    actors.wait_until_flowing(batch)


def test_a_job_can_check_its_board(slurm):
    report = slurm.run("alice", "srun", "--qos=scavenger", "--gres=shard:1", "cede", "doctor")
    assert report.startswith("Board: /run/cede")


@pytest.mark.parametrize("export", ["ALL", "NONE"])
def test_steps_share_their_jobs_cap(slurm, export):
    slurm.host.write("/etc/cede/qos.conf", "QOS=scavenger Priority=-3 Memory=100M\n")
    program = f"/usr/bin/env LD_LIBRARY_PATH={DRIVER} CUDA_VISIBLE_DEVICES=0 {ALLOCATOR}"
    script = f"""
        mkfifo taken-$$
        (printf 'open\\ntake plain 60\\n'; sleep infinity) | {program} >taken-$$ &
        {{ read -r _; read -r status; echo "$status"; }} <taken-$$
        printf 'open\\ntake plain 60\\ntake plain 30\\n' | /usr/bin/srun -Q {program} | tail -n 2
        echo end"""
    job = slurm.submit("alice", script, "--qos=scavenger", f"--export={export}")
    assert slurm.output("alice", job, "end\n").split() == ["0", "2", "0", "end"]


def test_an_order_reaches_later_steps(slurm):
    step = f"srun -Q env LD_LIBRARY_PATH={DRIVER} {inside(DIRECTORY / 'cuda-program')}"
    script = f"""
        mkfifo go-$SLURM_JOB_ID
        (printf 'open 0\\nlaunch 1\\n'; cat go-$SLURM_JOB_ID) | {step}
        (printf 'open 0\\nlaunch 1\\n'; sleep infinity) | {step}"""
    job = slurm.submit("alice", script)
    first = slurm.wait_for(job, "idle")
    assert first["priority"] == 0
    assert slurm.host.cede("set", f"slurm-{job}", "--priority=7").returncode == 0
    slurm.run("alice", "sh", "-c", f": >go-{job}")

    def later():
        return [row for row in slurm.rows(job) if row["pid"] != first["pid"]]

    until(lambda: later() and later()[0]["priority"] == 7, "the next step has the priority")
    assert later()[0]["job"] == first["job"]


def test_a_step_from_outside_has_its_jobs_qos(slurm):
    slurm.host.write("/etc/cede/qos.conf", "QOS=scavenger Priority=low Memory=20G\n")
    job = slurm.submit("alice", "echo $CEDE_CAP_1 end; sleep infinity", "--qos=scavenger")
    cap = slurm.output("alice", job, "end\n").split()[0]
    step = "srun", "-Q", "--overlap", f"--jobid={job}", "printenv", "CEDE_PRIORITY", "CEDE_CAP_1"
    assert slurm.run("alice", *step).split() == ["low", cap]


def test_a_job_takes_nothing_from_the_job_that_submits_it(slurm):
    own = DRIVER / "libtest-module.so"
    outer = "cede", "run", "--priority=high", "--limit=5%", "--memory=1G", "--dir=board", "--"
    text = slurm.run("alice", "env", f"LD_PRELOAD={own}", *outer, "srun", "-Q", "env")
    found = dict(line.split("=", 1) for line in text.splitlines())
    name = f"slurm-{found['SLURM_JOB_ID']}"
    assert {key: value for key, value in found.items() if key.startswith("CEDE_")} == {
        "CEDE_PRIORITY": "normal",
        "CEDE_DIR": "/run/cede",
        "CEDE_NAME": name,
        "CEDE_JOB": f"{found['SLURM_TASK_PID']}-{name}",
    }
    assert found["LD_PRELOAD"] == f"/usr/lib/cede/libcede-hook.so:{own}"


def test_a_faulty_setup_stops_no_job(slurm):
    host, show = slurm.host, ["srun", "-Q", "--qos=urgent", "sh", "-c", "echo $CEDE_PRIORITY"]
    host.write("/usr/bin/logger", "#!/bin/sh\ncat >$HOME/syslog\n", 0o755)
    host.write("/etc/cede/qos.conf", "QOS=urgent Priority=high Limit=much\n")
    assert slurm.run("alice", *show) == "high\n"
    assert "qos.conf:1: Limit is 'much'" in host.path("/run/alice/syslog").read_text()
    host.path("/etc/cede/qos.conf").unlink()
    assert slurm.run("alice", *show) == "\n"
    host.run("chmod", "-x", "/usr/bin/cede")
    try:
        assert slurm.run("alice", *show) == "\n"
    finally:
        host.run("chmod", "+x", "/usr/bin/cede")


def test_a_user_outside_the_boards_group_is_told_and_runs(slurm):
    program = "env", f"LD_LIBRARY_PATH={DRIVER}", inside(DIRECTORY / "cuda-program")
    job = slurm.start("carol", "srun", "-Q", *program)
    job.send("open 0\nlaunch 1")
    result = job.finish()
    assert (result.returncode, result.stdout) == (0, "done\ndone\n")
    assert "/run/cede" in result.stderr and "unscheduled" in result.stderr
