"""Each way of installing gives a cede that works outside the checkout."""

import gzip
import re
import shutil
import stat
import sys

from package_harness import ROOT, expect_consumers, expect_demo, expect_python, run, unpack


def test_prefix(board, installed, tmp_path):
    prefix = shutil.copytree(installed, tmp_path / "moved", symlinks=True)
    expect_python(board, prefix, sys.executable, prefix / "bin/cede", prefix / "lib/cede/python")


def test_tarball(board, dist, tmp_path):
    prefix = unpack(dist, tmp_path / "first")
    expect_consumers(board, prefix, tmp_path / "consumer")
    prefix = prefix.rename(tmp_path / "moved to here")
    expect_demo(prefix / "bin/cede")
    expect_python(board, prefix, sys.executable, prefix / "bin/cede", prefix / "lib/cede/python")


def test_the_manuals_command_removes_the_tarball_and_nothing_else(dist, tmp_path):
    prefix = unpack(dist, tmp_path / "prefix")
    shared = {path for path in prefix.glob("**/") if "cede" not in str(path.relative_to(prefix))}
    manual = (ROOT / "docs/installing.md").read_text()
    ((before, after),) = re.findall(r"(?m)^    (tar -tf .*)cd /usr/local && sudo (.*)", manual)
    run("sh", "-c", f'{before}cd "$0" && {after}', prefix, cwd=dist)
    assert {prefix, *prefix.rglob("*")} == shared


def test_the_manuals_upgrade_harms_no_running_job(board, dist, tmp_path):
    prefix = unpack(dist, tmp_path / "prefix")
    unpack(dist, tmp_path / "cede-new")
    hook = prefix / "lib/cede/libcede-hook.so"
    (command,) = re.findall(
        r"sudo (rsync .*) /usr/local", (ROOT / "docs/installing.md").read_text()
    )
    loop = 'echo begun; until [ -e "$0" ]; do /bin/true || exit; done'
    job = board.start_bare(prefix / "bin/cede", "run", "--", "sh", "-c", loop, tmp_path / "stop")
    assert job.read() == "begun"
    for _ in range(10):
        before = hook.stat().st_ino
        run("sh", "-c", f'{command} "$0"', prefix, cwd=tmp_path)
        assert hook.stat().st_ino != before
    (tmp_path / "stop").touch()
    result = job.finish()
    assert (result.returncode, result.stderr) == (0, "")


def test_bundled_libraries_have_their_notices(dist, tmp_path):
    prefix = unpack(dist, tmp_path / "prefix")
    notices = prefix / "share/doc/cede/vendor"
    rows = [row for row in (notices / "README").read_text().splitlines() if "): lib" in row]
    named = {name for row in rows for name in row.split("): ")[1].split(", ")}
    assert named == {library.name for library in prefix.glob("lib/cede/vendor/*")}
    for row in rows:
        assert any(file.is_file() for file in (notices / row.split()[0]).rglob("*")), row
    assert {"COPYING-LGPLV3", "GPL-3"} <= {file.name for file in notices.glob("elfutils/*")}


def test_bundled_libraries_beat_those_of_the_environment(board, dist, tmp_path):
    prefix = unpack(dist, tmp_path / "prefix")
    for library in prefix.glob("lib/cede/vendor/*"):
        (tmp_path / library.name).write_text("no library")
    assert "Usage" in run(prefix / "bin/cede", "top", "--help", env={"LD_LIBRARY_PATH": tmp_path})
    for command in prefix / "bin/cede", prefix / "lib/cede/cede-full":
        assert str(ROOT) not in run("objdump", "--private-headers", command)


def test_deb(board, dist, root, tmp_path):
    """The root is empty, so the scripts run from outside it, and libc6 is not there."""
    for folder in "var/lib/dpkg", "etc", "run":
        (root / folder).mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    dpkg = ["dpkg", f"--root={root}", f"--log={tmp_path}/log", "--force-script-chrootless"]
    (deb,) = dist.glob("*.deb")
    for _ in "install", "upgrade":
        run(*dpkg, "--force-depends", "--install", deb)
    assert run(*dpkg, "--verify", "cede") == ""

    groups = dict(row.split(":")[:3:2] for row in (root / "etc/group").read_text().splitlines())
    shared = (root / "run/cede").stat()
    assert (shared.st_uid, shared.st_gid) == (0, int(groups["cede"]))
    assert stat.S_IMODE(shared.st_mode) == 0o3770

    usr = root / "usr"
    expect_demo(usr / "bin/cede")
    expect_consumers(board, usr, tmp_path / "consumer")
    assert b"priority" in gzip.decompress((usr / "share/man/man1/cede-run.1.gz").read_bytes())
    assert list(usr.glob("lib/cede/python/cede/__pycache__/__init__.*.pyc"))
    packages = str(usr / "lib/python3/dist-packages")
    script = f"import site; site.addsitedir({packages!r}); import cede; print(cede.__file__)"
    assert run(sys.executable, "-I", "-c", script).startswith(str(usr))

    run(*dpkg, "--purge", "cede")
    assert not usr.exists()


def make_venv(folder):
    run(sys.executable, "-m", "venv", folder)
    return [folder / "bin/pip", "--disable-pip-version-check"]


def expect_venv(board, venv):
    expect_demo(venv / "bin/cede")
    expect_python(board, venv, venv / "bin/python", venv / "bin/cede")
    assert list(venv.glob("lib/*/site-packages/cede/py.typed"))
    assert (venv / "share/man/man1/cede.1").exists()


def test_wheel(board, dist, tmp_path):
    venv = tmp_path / "venv"
    pip = make_venv(venv)
    run(*pip, "install", "--no-index", *dist.glob("*manylinux_2_28*.whl"))
    expect_venv(board, venv)
    (prefix,) = venv.glob("lib/*/site-packages/cede/prefix")
    expect_consumers(board, prefix, tmp_path / "consumer")

    # Python would add LC_CTYPE.
    variables = run("env", "-i", venv / "bin/cede", "run", "--dir", board.directory, "--", "env")
    assert "LC_" not in variables and "LD_PRELOAD" in variables

    run(*pip, "uninstall", "--yes", "cede")
    assert not [path for path in venv.rglob("cede*") if path.is_file()]


def test_wheel_elsewhere(dist, tmp_path):
    pip = make_venv(tmp_path / "venv")
    for place in "target", "prefix":
        home = tmp_path / f"odd [{place}] {{a,b}}*"
        run(*pip, "install", "--no-index", f"--{place}", home, *dist.glob("*.whl"))
        (tmp_path / place).symlink_to(home / "bin/cede")
        assert "Usage: cede top" in run(tmp_path / place, "top", "--help")


def test_git_url(board, tmp_path):
    """The repository is a commit of the working tree."""
    repository = tmp_path / "repository"
    run("git", "init", repository)
    git = ["git", f"--git-dir={repository}/.git", f"--work-tree={ROOT}"]
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "All")
    run(*make_venv(tmp_path / "venv"), "install", f"git+{repository.as_uri()}")
    expect_venv(board, tmp_path / "venv")
