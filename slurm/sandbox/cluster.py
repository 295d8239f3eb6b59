"""The daemons of the throw-away cluster."""

import contextlib
import ctypes
import functools
import ipaddress
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from importlib.resources import files
from pathlib import Path
from string import Template

from envscale.errors import UsageError
from envscale.slurm.sandbox.sites import SITES
from envscale.system.proc import user_name

NODES = ("node1", "node2")

_PACKAGES = {"munged": "munge", "slurmctld": "slurmctld", "slurmd": "slurmd"}
_CLIENTS = dict.fromkeys(["sinfo", "squeue", "scancel", "sacctmgr"], "slurm-client")
_ACCOUNTING_PACKAGES = {
    "slurmdbd": "slurmdbd slurm-wlm-mysql-plugin",
    "mariadbd": "mariadb-server",
    "mariadb-install-db": "mariadb-server",
}
_TEMPLATES = files("envscale.slurm.sandbox") / "templates"
_PATIENCE_SECONDS = 120
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def die_with_parent() -> None:
    """For `preexec_fn`: the child ends even when this process is killed outright."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class Cluster:
    """munged, slurmctld and two slurmd, with everything that they write in one folder."""

    def __init__(self, accounting: bool = False, sites: Collection[str] = ()) -> None:
        self._sites = {name: SITES[name] for name in sites}
        accounting = accounting or any(site.accounting for site in self._sites.values())
        needed = _PACKAGES | _CLIENTS | (_ACCOUNTING_PACKAGES if accounting else {})
        self._programs = _find_programs(needed)
        _check_loopback()
        self._accounting = accounting
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._user = user_name()
        # Not $TMPDIR: a socket's path has at most 107 bytes, and Slurm's files allow no space.
        self.folder = Path(tempfile.mkdtemp(prefix="envscale-slurm-", dir="/tmp"))
        self._started: list[str] = []  # the clusters that may have jobs

    def environment(self, base: Mapping[str, str], cluster: str = "") -> dict[str, str]:
        """`base`, with nothing left that points at another cluster."""
        foreign = ("SLURM", "SBATCH_", "SRUN_", "SQUEUE_", "SINFO_", "SCANCEL_", "SACCT_")
        kept = {name: value for name, value in base.items() if not name.startswith(foreign)}
        return kept | {"SLURM_CONF": str(self.folder / cluster / "slurm.conf")}

    def start(self) -> None:
        ports = _free_ports("dbd_port", "sql_port")
        self._start_munge()
        self._start_cluster("", ports)
        if "two-clusters" in self._sites:
            self._start_cluster("second", ports)

    def _start_cluster(self, cluster: str, shared_ports: dict[str, int]) -> None:
        """`cluster` is empty for the first, which is called sandbox."""
        name, sites = cluster or "sandbox", self._sites.values()
        ports = shared_ports | _free_ports("controller_port", "node1_port", "node2_port")
        (self.folder / cluster).mkdir(exist_ok=True)
        self._write_config(
            Path(cluster, "slurm.conf"),
            ["slurm.conf", "accounting.conf"] if self._accounting else ["slurm.conf"],
            name=name,
            home=self.folder / cluster,
            node=" ".join([self._node_shape(), *(site.node for site in sites)]),
            consumable="CR_Core_Memory" if "memory-limits" in self._sites else "CR_Core",
            partition=" ".join(site.partition for site in sites),
            settings="\n".join(line for site in sites for line in site.settings),
            **ports,
        )
        self._write_private(Path(cluster, "cgroup.conf"), f"CgroupPlugin={self._cgroup_plugin()}\n")
        for file in (file for site in sites for file in site.files):
            self._write_config(Path(cluster, file), [file])
        if self._accounting and not cluster:
            self._start_accounting(ports)
        if "qos-limits" in self._sites:
            self._set_limits(name)
        self._spawn(f"{name}-slurmctld", "slurmctld", "-D", cluster=cluster)
        for node in NODES:
            self._spawn(f"{name}-{node}", "slurmd", "-D", "-N", node, cluster=cluster)
        self._started.append(cluster)
        idle = ("sinfo", "--noheader", "--Node", "--states=idle", "--responding", "--format=%N")
        listing = functools.partial(self._ask, *idle, cluster=cluster)
        self._wait_for("its nodes", lambda: set(listing().split()) == set(NODES))

    def close(self) -> None:
        try:
            for cluster in self._started:
                self._end_jobs(cluster)
        finally:
            for daemon in reversed(self._daemons.values()):
                daemon.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    daemon.wait(10)
                daemon.kill()
                daemon.wait()
            self._daemons.clear()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _end_jobs(self, cluster: str) -> None:
        """A job's processes would outlive slurmd."""
        queue = functools.partial(self._ask, "squeue", "--noheader", "--format=%F", cluster=cluster)
        if jobs := set(queue().split()):
            self._ask("scancel", *jobs, cluster=cluster)
        with contextlib.suppress(UsageError):
            self._wait_for("its jobs to end", lambda: not queue())

    def _cgroup_plugin(self) -> str:
        """The sandbox uses no cgroups, but slurmd loads a plug-in, and v2's needs systemd."""
        release = tuple(map(int, re.findall(r"\d+", self._ask("slurmd", "-V"))[:2]))
        return "disabled" if release >= (24, 11) else "cgroup/v1"

    def _node_shape(self) -> str:
        pattern = r"\b(CPUs|Boards|SocketsPerBoard|CoresPerSocket|ThreadsPerCore|RealMemory)=(\d+)"
        shape = {key: int(count) for key, count in re.findall(pattern, self._ask("slurmd", "-C"))}
        if "four-cores" in self._sites and shape["CPUs"] < 4:
            shape |= {"Boards": 1, "SocketsPerBoard": 1, "ThreadsPerCore": 1}
            shape |= {"CPUs": 4, "CoresPerSocket": 4}
        if "cpus-are-cores" in self._sites:
            # The real CPUs are paired up as cores. A reserved core is one more, that is not there.
            cores = max(1, shape["CPUs"] // 2) + (1 if "reserved-cores" in self._sites else 0)
            shape |= {"Boards": 1, "SocketsPerBoard": 1, "ThreadsPerCore": 2}
            shape |= {"CPUs": cores, "CoresPerSocket": cores}
        return " ".join(f"{key}={count}" for key, count in shape.items())

    def _set_limits(self, cluster: str) -> None:
        for change in (
            f"add cluster {cluster}",
            "add qos short MaxWall=5",
            "add account lab",
            f"add user {self._user} Account=lab DefaultAccount=lab",
            f"modify user {self._user} where Account=lab set QOS=normal,short DefaultQOS=short",
        ):
            self._ask("sacctmgr", "--immediate", *change.split())

    def _write_config(self, file: str | Path, templates: list[str], **values: object) -> None:
        text = "".join((_TEMPLATES / t).read_text() for t in templates)
        self._write_private(
            file, Template(text).substitute(values, folder=self.folder, user=self._user)
        )

    def _write_private(self, name: str | Path, text: str) -> Path:
        path = self.folder / name
        path.touch(mode=0o600)
        path.write_text(text)
        return path

    def _start_munge(self) -> None:
        key = self._write_private("munge.key", secrets.token_hex(64))
        own_files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("pid", "seed", "log")]
        address = self.folder / "munge.sock"
        # --force accepts a socket in a private folder, which keeps other users off the cluster.
        options = ["--foreground", "--force", f"--key-file={key}", f"--socket={address}"]
        self._spawn("munged", "munged", *options, *own_files)
        self._wait_for("munged", address.exists)

    def _start_accounting(self, ports: dict[str, int]) -> None:
        password = secrets.token_hex(16)
        grants = self._write_private(
            "grants.sql",
            f"CREATE USER slurm@'127.0.0.1' IDENTIFIED BY '{password}';\n"
            "GRANT ALL ON slurm_acct_db.* TO slurm@'127.0.0.1';\n",
        )
        database = [
            "--no-defaults",
            f"--datadir={self.folder}/database",
            f"--user={self._user}",
            "--innodb-log-file-size=16M",
            "--innodb-flush-log-at-trx-commit=0",
            "--skip-name-resolve",
        ]
        self._ask("mariadb-install-db", *database, "--skip-test-db")
        network = ["--bind-address=127.0.0.1", f"--port={ports['sql_port']}"]
        own_files = [f"--socket={self.folder}/sql.sock", f"--init-file={grants}"]
        self._spawn("mariadbd", "mariadbd", *database, *network, *own_files)
        log = self.folder / "mariadbd.out"
        self._wait_for("MariaDB", lambda: b"ready for connections" in log.read_bytes())
        self._write_config("slurmdbd.conf", ["slurmdbd.conf"], password=password, **ports)
        self._spawn("slurmdbd", "slurmdbd", "-D")
        self._wait_for("slurmdbd", lambda: _listening(ports["dbd_port"]))

    def _spawn(self, name: str, program: str, *arguments: str, cluster: str = "") -> None:
        with (self.folder / f"{name}.out").open("wb") as log:
            self._daemons[name] = subprocess.Popen(
                [self._programs[program], *arguments],
                env=self.environment(os.environ, cluster),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=die_with_parent,
            )

    def _ask(self, program: str, *arguments: str, cluster: str = "") -> str:
        command = [self._programs[program], *arguments]
        environment = self.environment(os.environ, cluster)
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    def _wait_for(self, what: str, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not is_ready():
            for name, daemon in self._daemons.items():
                if daemon.poll() is not None:
                    log = (self.folder / f"{name}.out").read_text(errors="replace")
                    raise UsageError(f"{name} stopped:\n{log[-1000:]}")
            if time.monotonic() > deadline:
                raise UsageError(f"the cluster waited {_PATIENCE_SECONDS} s in vain for {what}")
            time.sleep(0.2)


def _find_programs(packages: Mapping[str, str]) -> dict[str, str]:
    path = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"
    found = {name: where for name in packages if (where := shutil.which(name, path=path))}
    if absent := [name for name in packages if name not in found]:
        install = " ".join(dict.fromkeys(packages[name] for name in absent))
        raise UsageError(f"cannot find {', '.join(absent)}; on Debian: apt install {install}")
    return found


def _check_loopback() -> None:
    """Slurm can be told to listen only on the address of the host's name, not on a given one."""
    name = socket.gethostname()
    try:
        address = socket.gethostbyname(name)
    except OSError:
        address = None
    if address is None or not ipaddress.ip_address(address).is_loopback:
        raise UsageError(
            f"the host name {name!r} resolves to {address or 'nothing'}, not to loopback, so Slurm "
            "would listen on the network. Give the sandbox a host name of its own: "
            "unshare --map-current-user --keep-caps --uts sh -c 'hostname localhost && "
            "python -m envscale.slurm.sandbox -- COMMAND'"
        )


def _free_ports(*names: str) -> dict[str, int]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: s.getsockname()[1] for name, s in zip(names, servers, strict=True)}


def _listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
