"""Keep a peer away from the network and from the user's home folder."""

import ctypes
import fcntl
import os
import shutil
import site
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
_LONGEST_TEMP_ROOT = 20  # Ray's sockets go below it, and a socket's path has 107 bytes

# Waits for this process to end, however it does: an interrupted study kills its ranks.
_JANITOR = 'trap "" HUP INT TERM; read -r _; rm -rf -- "$0"'

_homes: dict[Path, subprocess.Popen[bytes]] = {}


def leave_network() -> None:
    """Move this process, and all that it starts, into a network that has only loopback.

    Needs no privilege where user namespaces are allowed, but the process must still have one
    thread. Raises OSError.
    """
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_CLONE_NEWNET) != 0:
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            refusal = ctypes.get_errno()
            if [name for _, name in socket.if_nameindex()] == ["lo"]:
                return  # a container without a network is as good
            raise OSError(refusal, os.strerror(refusal))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def enter_private_home() -> Path:
    """A new HOME and TMPDIR for this process and all that it starts."""
    short_enough = len(tempfile.gettempdir()) <= _LONGEST_TEMP_ROOT
    home = Path(tempfile.mkdtemp(prefix="envscale-", dir=None if short_enough else "/tmp"))
    _homes[home] = subprocess.Popen(["/bin/sh", "-c", _JANITOR, home], stdin=subprocess.PIPE)
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(home)
    return home


def remove_private_homes() -> None:
    for home in _homes:
        shutil.rmtree(home, ignore_errors=True)
