"""cede slurm and cede cdi by themselves, and the labels of pods."""

import json
import os

import pytest

from cluster.host import DEPLOY, tools
from harness import CEDE, HOOK, foreign
from operate import workers
from operate.servers import Server
from operate.workers import succeed
from process.system import only_line, unshare

TASK = {"SLURM_JOB_ID": "7", "SLURM_TASK_PID": "1234"}


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "qos.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        return f"--config={tmp_path / 'qos.conf'}"

    return write


def exports(board, flag, qos, **env):
    result = board.cede("slurm", "--prolog", flag, env=TASK | {"SLURM_JOB_QOS": qos} | env)
    assert result.returncode == 0, result
    lines = [line.split(" ", 1) for line in result.stdout.splitlines()]
    assert {verb for verb, _ in lines} == {"export", "unset"}
    return dict(rest.split("=", 1) for verb, rest in lines if verb == "export")


def test_the_sample_file(board):
    assert succeed(board, "slurm", f"--config={DEPLOY / 'slurm/qos.conf'}") == (
        "urgent           priority 10, on /run/cede\n"
        "interactive      priority 10, on /run/cede\n"
        "scavenger        priority -10, on /run/cede\n"
        "DEFAULT          priority 0, on /run/cede\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        "QOS=a,b Priority=high Memory=8G Limit=12.5%",
        "\ufeffqos=a,b\tPRIORITY=High  memory=8GiB limit=12.5\r\n\r\n",
        " ; QOS=a Share=2\nQOS=a,b Priority=high Memory=8G Limit=12.5%",
        "# first\rQOS=a\u200b,b\u00a0Priority=high Memory=8\u00a0G Limit=12.5%\r",
        '# first\n\n  Priority = 10  QOS = a, b  Memory="8 GiB" Limit=12.5 %  # Share=2\n',
        'QOS="a","b", Priority=\'high\',Memory=8G; Limit=12.5%, Dir=/run/cede,',
    ],
)
def test_the_file_as_people_type_it(board, config, text):
    lines = succeed(board, "slurm", config(text)).splitlines()
    settings = "priority 10, limit 12.5%, memory 8G, on /run/cede"
    assert [line.split(None, 1) for line in lines[:2]] == [["a", settings], ["b", settings]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\r\nQOS=a Priority=hihg", ":2: Priority is 'hihg'; expected low"),
        ("QOS=a Prio=high", ":1: the key is 'Prio'"),
        ("QOS=a Plugin=/x.so", "the key is 'Plugin'"),
        ("QOS=a Priority=1 priority=2", "priority is given twice"),
        ("QOS=a Priority=", "Priority is ''"),
        ("QOS=a high", "QOS has 'a high'"),
        ("QOS=a,,b", "QOS has ''"),
        ("QOS=a Memory=2000000", "with its unit"),
        ("QOS=a Dir=/run/cede Memory 2G", "without blanks"),
        ("QOS=\u201ca\u201d Priority=high", "expected plain names"),
        ("QOS=* Priority=low", "or DEFAULT for all others"),
        ("QOS=gpu[1-2] Priority=low", "QOS has 'gpu[1-2]'"),
        ("QOS=a\nQOS=A", ":2: the QOS A is on line 1 already"),
        ("urgent high", "expected a line such as"),
        ("Priority=high", "expected a line such as"),
        ("QOS=a Dir=board", "an absolute path"),
        ("QOS=a Limit=10% Reserve=20%", "the reserve is more than the limit"),
        ("QOS=a".encode("utf-16"), "UTF-8"),
        pytest.param("#" * 70000, "64 KiB", id="large"),
    ],
)
def test_a_fault_in_the_file_is_named(board, config, text, cause):
    result = board.cede("slurm", config(text))
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in only_line(result.stderr)


def test_the_prolog_gives_a_qos_its_line_or_else_the_default(board, config):
    flag = config(f"QOS=a Share=3 Dir={board.directory}\nQOS=default Priority=low\nnonsense")
    found = exports(board, flag, "A")
    assert found.pop("LD_PRELOAD").split(":")[0] == found.pop("OPENCL_LAYERS") == str(HOOK)
    assert {key: value for key, value in found.items() if key.startswith("CEDE_")} == {
        "CEDE_SHARE": "3",
        "CEDE_DIR": str(board.directory),
        "CEDE_NAME": "slurm-7",
        "CEDE_JOB": "1234-slurm-7",
    }
    assert exports(board, flag, "b")["CEDE_PRIORITY"] == "low"


def test_the_prolog_keeps_a_cap_whose_board_is_missing(board, config):
    flag = config(f"QOS=a Memory=1G Dir={board.directory}/no/where")
    assert exports(board, flag, "a")["CEDE_MEMORY"] == "1G"


def test_the_prolog_passes_on_a_mistyped_cap(board, config):
    assert exports(board, config("QOS=a Memory=20GG"), "a")["CEDE_MEMORY"] == "20GG"


def test_the_prolog_never_has_slurm_cut_a_path_short(board, config):
    long = ":".join(f"/modules/{i}/lib" for i in range(500))
    found = exports(board, config(""), "a", LD_LIBRARY_PATH=long)
    assert "LD_PRELOAD" in found and "LD_LIBRARY_PATH" not in found
    for layers in long, "a\nb":
        result = board.cede("slurm", "--prolog", config(""), env=TASK | {"OPENCL_LAYERS": layers})
        assert (result.returncode, result.stdout) == (1, "")
        assert "OPENCL_LAYERS" in only_line(result.stderr)


def test_the_prolog_outside_slurm(board, config):
    result = board.cede("slurm", "--prolog", config(""), env={"SLURM_JOB_ID": "1\nprint x"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "TaskProlog" in only_line(result.stderr)


def test_the_spec_mounts_only_what_exists_and_only_the_board_to_write(board):
    board.directory.mkdir()
    board.directory.chmod(0o1777)
    spec = json.loads(succeed(board, "cdi", "--limit=30%"))
    assert spec["cdiVersion"] == "0.4.0" and set(spec["containerEdits"]) == {"env", "mounts"}
    mounts = {mount["containerPath"]: mount for mount in spec["containerEdits"]["mounts"]}
    assert "/opt/cede/job/CEDE_LIMIT=30%" in mounts
    assert [path for path, mount in mounts.items() if "ro" not in mount["options"]] == ["/run/cede"]
    assert os.path.samefile(mounts["/run/cede"]["hostPath"], board.directory)
    assert os.path.samefile(mounts["/opt/cede/bin/cede"]["hostPath"], CEDE)
    with open(mounts["/etc/ld.so.preload"]["hostPath"]) as preload:
        folder, name = os.path.split(preload.read().strip())
    assert os.path.samefile(f"{mounts[folder]['hostPath']}/{name}", HOOK)


@pytest.mark.parametrize("flags", [[], ["--no-group", "--memory=8G"]])
def test_the_spec_follows_cdis_schema(board, flags):
    folder, jsonschema = tools("schema"), pytest.importorskip("jsonschema")
    schema, defs = ((folder / name).read_text() for name in ("schema.json", "defs.json"))
    validator = jsonschema.Draft7Validator(
        json.loads(schema.replace("defs.json#", "#")) | json.loads(defs)
    )
    board.directory.mkdir()
    os.chown(board.directory, 0, 61000)
    board.directory.chmod(0o3770)
    spec = json.loads(succeed(board, "cdi", *flags))
    validator.validate(spec)
    del spec["devices"][0]["containerEdits"]["mounts"][0]["hostPath"]
    assert not validator.is_valid(spec)


def test_a_spec_is_replaced_only_by_a_whole_one(board, tmp_path):
    board.directory.mkdir()
    board.directory.chmod(0o1777)
    (folder := tmp_path / "cdi").mkdir()
    path = folder / "cede.json"
    assert succeed(board, "cdi", "-o", path) == ""
    assert board.cede("cdi", "-o", path, "--memory=20").returncode == 2
    assert board.cede("cdi", "-o", path, f"--dir={tmp_path}/none").returncode == 1
    assert "not a plain file" in only_line(board.cede("cdi", "-o", folder).stderr)
    assert json.loads(path.read_text()) == json.loads(succeed(board, "cdi"))
    assert list(folder.iterdir()) == [path]


def test_the_spec_needs_a_board(board):
    result = board.cede("cdi")
    assert (result.returncode, result.stdout) == (1, "")
    assert "No such file" in only_line(result.stderr)
    board.directory.mkdir(mode=0o700)
    assert "only its owner" in only_line(board.cede("cdi").stderr)


@pytest.mark.parametrize(
    ("flags", "name", "labels"),
    [
        (["--pods"], "web/chat", ',namespace="web",pod="chat"'),
        (["--pods"], 'web/a"b/c/d', ',namespace="web",pod="a\\"b",container="c/d"'),
        (["--pods"], "chat", ""),
        ([], "web/chat", ""),
    ],
)
def test_pod_labels(board, flags, name, labels):
    workers.start(board, name=name)
    server = Server(board, *flags)
    _, text = server.ask("tcp", "GET", "/metrics")
    (line,) = [line for line in text.splitlines() if line.startswith("cede_priority{")]
    assert line.endswith(f'device="{board.ps()[0]["device"]}"{labels}}} 0')
    server.stop()


def test_two_containers_of_a_pod_have_series_of_their_own(board):
    """Each program is PID 1, and the server can see neither."""
    apart = unshare("--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc")
    for _ in range(2):
        command = CEDE, "run", "--name=web/chat", "--", "env", "CEDE_JOB=pod", workers.WORKER
        workers.ask(board.start_bare(*apart, *command, env=foreign()), "once")
    _, text = Server(board, "--pods", prefix=apart).ask("tcp", "GET", "/metrics")
    series = [line for line in text.splitlines() if line.startswith('cede_priority{pid="1",')]
    assert len(set(series)) == 2
