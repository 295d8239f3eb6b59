"""Ray's settings and network are in place before Ray is imported. None of this starts Ray."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from requirements import missing

from envscale.jobs.errors import UnavailableError
from envscale.jobs.methods.frameworks import isolation, take_ray_offline

LOOK_AROUND = """
import json, os, pathlib, socket
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
print(json.dumps({
    "interfaces": [name for _, name in socket.if_nameindex()],
    "routes": pathlib.Path("/proc/net/route").read_text().splitlines()[1:],
    "bootstrap": (pathlib.Path.home() / "ray_bootstrap_config.yaml").read_text(),
    "environment": dict(os.environ),
}))
"""
AS_A_RANK = """
import subprocess, sys
from envscale.jobs.methods.frameworks.isolation import remove_private_homes
from envscale.jobs.methods.frameworks import take_ray_offline
take_ray_offline()
subprocess.run([sys.executable, "-c", sys.argv[1]], check=True)
remove_private_homes()
"""


def test_a_child_of_the_rank_has_loopback_alone_and_rays_settings(tmp_path):
    users = {"HOME": str(tmp_path), "RAY_ADDRESS": "127.0.0.1:1", "RAY_USAGE_STATS_ENABLED": "1"}
    command = [sys.executable, "-c", AS_A_RANK, LOOK_AROUND]
    done = subprocess.run(command, env=os.environ | users, capture_output=True, text=True)
    if "this machine refuses" in done.stderr:
        missing("network namespaces are not allowed")
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert "lo" in seen["interfaces"] and seen["routes"] == []
    assert seen["bootstrap"] == "{}\n"
    environment = seen["environment"]
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert environment["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1")
    assert "RAY_ADDRESS" not in environment
    assert not Path(environment["HOME"]).exists() and not any(tmp_path.iterdir())


def test_a_killed_rank_leaves_no_home():
    code = (
        "import os; from envscale.jobs.methods.frameworks.isolation import enter_private_home; "
        "print(enter_private_home(), flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    assert done.returncode == -9 and "envscale-" in done.stdout
    assert not Path(done.stdout.strip()).exists()


def test_without_a_namespace_ray_is_not_started(monkeypatch):
    def refuse():
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(isolation, "leave_network", refuse)
    with pytest.raises(UnavailableError, match=r"not permitted.*allow user namespaces"):
        take_ray_offline()


def test_a_ray_that_is_already_imported_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", object())
    with pytest.raises(RuntimeError, match="before its network settings"):
        take_ray_offline()
