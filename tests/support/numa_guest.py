"""Run a command under a real multi-NUMA kernel: QEMU with no KVM, no disk and no network.

The guest sees this machine's files, read-only. Its kernel and busybox are unpacked from Debian's
packages into build/numa-guest on first use, which needs apt's lists and no root.

    node 0: CPUs 0-3    node 1: CPUs 4-5    node 2: CPUs 6-7, no memory    node 3: memory only
"""

import lzma
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from requirements import REPOSITORY, missing, need_program

CACHE = REPOSITORY / "build/numa-guest"
SHARE = "/dev/shm/share"  # where the guest sees the folder that it may write to

# In the order of loading. Those that a kernel has built in are simply not in its package.
MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
)
MACHINE = """
    -accel tcg -machine q35 -cpu max,vendor=GenuineIntel -nic none -display none -monitor none
    -no-reboot -m 3G -smp 8,sockets=2,cores=2,threads=2
    -object memory-backend-ram,id=m0,size=1G -numa node,nodeid=0,memdev=m0
    -object memory-backend-ram,id=m1,size=1G -numa node,nodeid=1,memdev=m1
    -numa node,nodeid=2
    -object memory-backend-ram,id=m3,size=1G -numa node,nodeid=3,memdev=m3
    -numa cpu,node-id=0,socket-id=0
    -numa cpu,node-id=1,socket-id=1,core-id=0 -numa cpu,node-id=2,socket-id=1,core-id=1
"""
INIT = """#!/busybox sh
for module in {modules}; do [ ! -e /$module.ko ] || /busybox insmod /$module.ko; done
nine_p="-t 9p -o trans=virtio,version=9p2000.L,msize=512000"
/busybox mkdir /host
/busybox mount $nine_p,ro,cache=loose host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
/busybox mount -t devtmpfs devtmpfs /host/dev
/busybox mkdir -p /host/dev/shm
/busybox mount -t tmpfs tmpfs /host/dev/shm
/busybox mkdir /host{share}
/busybox mount $nine_p share /host{share}
export HOME=/dev/shm TMPDIR=/dev/shm PATH=/usr/local/bin:/usr/bin:/bin
/busybox chroot /host {command} >/host{share}/log 2>&1
echo $? >/host{share}/status
/busybox poweroff -f
"""


def run_in_guest(command, share, timeout):
    """Boot, run `command` as root, power off. Fails the test unless the command succeeded."""
    qemu = need_program("qemu-system-x86_64")
    if not CACHE.is_dir():
        _fetch()
    folder = str(share).replace(",", ",,")
    shared = "security_model=none,multidevs=remap"
    arguments = [
        *(qemu, *MACHINE.split(), "-serial", f"file:{share}/console"),
        *("-kernel", CACHE / "vmlinuz", "-initrd", _initramfs(command, share)),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off"),
        *("-virtfs", f"local,path=/,mount_tag=host,readonly=on,{shared}"),
        *("-virtfs", f"local,path={folder},mount_tag=share,{shared}"),
    ]
    try:
        subprocess.run(arguments, stdin=subprocess.DEVNULL, timeout=timeout, check=True)
    finally:
        for log in filter(Path.exists, (share / "console", share / "log")):
            print(log.read_text(errors="replace")[-5000:])
    # QEMU exits with 0 after a panic too.
    assert (share / "status").read_text() == "0\n"


def _initramfs(command, share):
    root = Path(shutil.copytree(CACHE, share / "root", ignore=shutil.ignore_patterns("vmlinuz")))
    init = INIT.format(modules=" ".join(MODULES), share=SHARE, command=shlex.join(command))
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "\n".join(path.name for path in root.iterdir()).encode()
    cpio = [root / "busybox", "cpio", "-o", "-H", "newc"]
    archive = subprocess.run(cpio, cwd=root, input=names, capture_output=True, check=True).stdout
    (share / "initramfs").write_bytes(archive)
    return share / "initramfs"


def _fetch():
    depends = [need_program("apt-cache"), "depends", "linux-image-amd64"]
    listing = subprocess.run(depends, capture_output=True, text=True).stdout
    kernel = re.search(r"Depends: (linux-image-\S+)", listing)
    if kernel is None:
        missing("apt does not know Debian's linux-image-amd64")
    CACHE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE.parent) as scratch:
        download = ["apt-get", "download", kernel[1], "busybox-static"]
        done = subprocess.run(download, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            missing(f"the guest's kernel could not be downloaded ({done.stderr.strip()})")
        unpacked = Path(scratch, "unpacked")
        unpacked.mkdir()
        for package in Path(scratch).glob("*.deb"):
            _unpack(package, unpacked)
        unpacked.rename(CACHE)


def _unpack(package, folder):
    wanted = re.compile(
        rf"/(?:boot/(vmlinuz)-.*|bin/(busybox)|((?:{'|'.join(MODULES)})\.ko)(?:\.xz)?)$"
    )
    with (
        subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as dpkg,
        tarfile.open(fileobj=dpkg.stdout, mode="r|", bufsize=1 << 16) as files,
    ):
        for member in files:
            if member.isfile() and (match := wanted.search(member.name)):
                content = files.extractfile(member).read()
                path = folder / match[match.lastindex]
                path.write_bytes(
                    lzma.decompress(content) if member.name.endswith(".xz") else content
                )
                path.chmod(0o755)
