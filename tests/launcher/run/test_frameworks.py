"""Programs that torchrun starts, and Hydra's apps."""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from requirements import need_module, need_program

from envscale.launcher.run import ports
from envscale.launcher.run.barrier import Barrier
from envscale.launcher.run.rank import RankError

SUM = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
print(f"sum {int(total)} at {os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}\\n", end="")
dist.destroy_process_group()
"""
APP = """
import hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    with open("used", "a") as used:
        print(HydraConfig.get().runtime.output_dir, file=used)

main()
"""


def test_no_port_is_given_twice_or_while_it_is_in_use(monkeypatch):
    with contextlib.ExitStack() as stack:
        busy = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        monkeypatch.setattr(ports, "_PORTS", range(busy - 4, busy + 4))
        monkeypatch.setattr(ports, "_TRIES", 8)
        given = []
        with pytest.raises(RankError, match="no free port"):
            for _ in range(8):
                given.append(int(stack.enter_context(ports.meeting_point(Barrier()))[1]))
        assert given and busy not in given and len(set(given)) == len(given)
    with ports.meeting_point(Barrier()) as (address, port):
        socket.create_server((address, int(port))).close()


@pytest.mark.slow
def test_runs_of_torchrun_side_by_side_meet_on_ports_of_their_own(desk):
    need_module("torch")
    need_program("ip")
    desk.write("sum.py", SUM)
    loopback_only = ("unshare", "--map-root-user", "--net", "sh", "-c")
    loopback_only += ('ip link set lo up && GLOO_SOCKET_IFNAME=lo exec "$@"', "sh")
    study = ("run", "workers=1", "seed=0,1", "concurrent=true", "timeout=200", "out=study", "--")
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2")
    torchrun += ("--master-addr={master_addr}", "--master-port={master_port}", "sum.py")
    subprocess.run(
        [*loopback_only, sys.executable, "-m", "envscale", *study, *torchrun], check=True
    )
    logs = desk.envscale("logs", "study").out.splitlines()
    sums = [line for line in logs if line.startswith("sum 3 at 127.0.0.1:")]
    assert len(sums) == 4 and len(set(sums)) == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="@hydra.main does not start on it")
@pytest.mark.parametrize(
    ("config", "words", "pattern"),
    [
        ("", (), "study/cells/*/0/hydra"),
        ("", ("--multirun",), "study/cells/*/0/hydra/0"),
        ("hydra: {run: {dir: 'logs/${now:%Y}'}}", (), "logs/2*/*.0"),
        ("hydra: {run: {dir: 'logs/${seed}'}}", (), "logs/[01]"),
        ("", ("hydra.run.dir={checkpoints}",), "study/cells/*/0.checkpoints"),
    ],
)
def test_a_hydra_apps_runs_have_folders_of_their_own(desk, config, words, pattern):
    desk.write("app.py", APP)
    desk.write("config.yaml", f"seed: 0\n{config}")
    program = (sys.executable, "app.py", "seed={seed}", *words)
    assert desk.envscale("run", "workers=1", "seed=0,1", "out=study", "--", *program).status == 0
    used = {Path(line) for line in Path("used").read_text().splitlines()}
    assert len(used) == 2 and used == set(desk.folder.glob(pattern))
    assert not Path("outputs").exists()
