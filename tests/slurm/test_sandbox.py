import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from descendants import assert_all_end
from requirements import need_program

from envscale.slurm.sandbox import cluster
from envscale.slurm.sandbox.__main__ import main

SCRIPT = 'sbatch --wrap="sleep 600" --output=/dev/null >&2; echo "$SLURM_CONF"; read _; exit 7'


@pytest.mark.slow
@pytest.mark.xdist_group("slurm")
def test_it_listens_on_loopback_passes_the_status_on_and_clears_up():
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        need_program(program)
    command = [sys.executable, "-m", "envscale.slurm.sandbox", "--", "sh", "-c", SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        config = Path(process.stdout.readline().decode().strip())
        assert config.is_file()
        family = psutil.Process(process.pid).children()
        sockets = [each for member in family for each in member.net_connections()]
        listening = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"] * 3
    assert process.returncode == 7 and not config.parent.exists()
    assert_all_end(family)


@pytest.mark.slow
@pytest.mark.skipif(os.getuid() != 0, reason="only root can mount")
def test_it_starts_with_cgroup_v2_alone_and_no_systemd():
    for program in ("munged", "slurmctld", "slurmd", "srun"):
        need_program(program)
    mounts = [m.mountpoint for m in psutil.disk_partitions(all=True) if m.fstype == "cgroup2"]
    if not mounts:
        pytest.skip("this kernel has no cgroup v2 mounted")
    view = 'mount -t tmpfs none /run && mount --bind -o ro "$0" /sys/fs/cgroup && exec "$@"'
    command = [sys.executable, "-m", "envscale.slurm.sandbox", "--", "srun", "echo", "ran"]
    output = subprocess.check_output(["unshare", "--mount", "sh", "-c", view, mounts[0], *command])
    assert output == b"ran\n"


def test_a_missing_daemon_is_named_with_its_package(monkeypatch, capsys):
    monkeypatch.setattr(cluster.shutil, "which", lambda name, path: name != "munged" and name)
    assert main(["--", "true"]) == 2
    assert "apt install munge" in capsys.readouterr().err


def test_it_refuses_to_listen_on_the_network(monkeypatch, capsys):
    monkeypatch.setattr(cluster.shutil, "which", lambda name, path: "/bin/false")
    monkeypatch.setattr(cluster.socket, "gethostbyname", lambda name: "192.0.2.1")
    assert main(["--", "true"]) == 2
    assert "not to loopback" in capsys.readouterr().err
