"""What a result says of the software that it ran on."""

import dataclasses
import functools
import os
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from envscale.launcher.provenance.user_code import UserCode
from envscale.launcher.provenance.worktree import git
from envscale.study.result import Software
from envscale.study.sample import RankSample
from envscale.study.spec import CellSpec
from envscale.system.proc import read_kernel_file
from envscale.system.revision import revision
from envscale.version import __version__

# Any other variable may hold a secret, and is never stored.
RECORDED_VARIABLES = (
    *("ENVSCALE_SIMD", "ENVSCALE_ATARI_ENGINE", "CUDA_VISIBLE_DEVICES", "MUJOCO_GL", "XLA_FLAGS"),
    *("OMP_PROC_BIND", "OMP_PLACES", "OMP_WAIT_POLICY", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"),
    *("LD_PRELOAD", "GLIBC_TUNABLES", "MALLOC_ARENA_MAX", "PYTHONHASHSEED", "PYTHONOPTIMIZE"),
)


class Stamp:
    """A cell's code as it is now. Take it just before a repeat, from the study's directory."""

    def __init__(self, cell: CellSpec, cpus: Sequence[int]) -> None:
        self._code = UserCode(cell)
        self.sources = self._code.sources
        self.software = _software(Path.cwd(), _interpreter(cell), self._code.digest, tuple(cpus))
        # A rank in another interpreter reports the envscale that it has there.
        self._envscale = {} if cell.method.python else {"envscale": __version__ + revision()}

    def code_after_run(self) -> str:
        self._code.finish()
        return self._code.digest

    def on(self, samples: Sequence[RankSample], sources: Sequence[str]) -> tuple[RankSample, ...]:
        """Call it just after that repeat, with the `sources` of each attempt at it."""
        self._code.finish()
        self._code.mix_with(sources)
        self.software = dataclasses.replace(self.software, untracked=self._code.untracked)
        packages = self.software.packages
        used = {name: packages[name] for name in sorted(self._code.imports) if name in packages}
        return tuple(
            dataclasses.replace(
                sample, code=self._code.digest, versions=used | sample.versions | self._envscale
            )
            for sample in samples
        )


def _interpreter(cell: CellSpec) -> str | None:
    """None for this one."""
    program = cell.command[0] if cell.command else cell.method.python or ""
    python = shutil.which(program) if Path(program).name.startswith("python") else None
    return python if python and Path(python).parent != Path(sys.executable).parent else None


@functools.lru_cache(maxsize=64)
def _software(directory: Path, python: str | None, _digest: str, cpus: tuple[int, ...]) -> Software:
    """Read again whenever the digest of the user's code changes."""
    governors = (Path(f"/sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor") for cpu in cpus)
    commit, dirty = _git_state(directory)
    return Software(
        git_commit=commit,
        git_dirty=dirty,
        packages=_packages(python),
        modules=tuple(filter(None, os.environ.get("LOADEDMODULES", "").split(":"))),
        kernel=platform.release(),
        governor=" ".join(sorted({read_kernel_file(path).strip() for path in governors})).strip(),
        environment={name: os.environ[name] for name in RECORDED_VARIABLES if name in os.environ},
    )


def _git_state(directory: Path) -> tuple[str, bool | None]:
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no")
    status = git(directory, "status", *options)
    if status is None:
        return "", None
    commit = re.search(r"^# branch\.oid (\w+)$", status, re.MULTILINE)  # None before the first
    is_dirty = any(not line.startswith("#") for line in status.splitlines())
    return commit[1] if commit else "", is_dirty


def _packages(python: str | None) -> dict[str, str]:
    """From the names of their folders, which is a hundred times quicker than their metadata."""
    folders = list(map(Path, sys.path))
    if python:
        folders = list(Path(python).absolute().parent.parent.glob("lib/python3*/*-packages"))
    found = (
        path.stem.partition("-") for each in folders[::-1] for path in each.glob("*.dist-info")
    )
    return dict(sorted({name.lower(): version for name, _, version in found}.items()))
