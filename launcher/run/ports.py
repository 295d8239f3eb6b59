"""Where a program's ranks meet, as torch.distributed needs."""

import contextlib
import random
import socket
from collections.abc import Iterator

from envscale.launcher.run.barrier import Barrier
from envscale.launcher.run.rank import RankError

# Below those that the kernel gives to outgoing connections, and torchrun's own 29400 and 29500.
_PORTS = range(20_000, 29_000)
_TRIES = 200


@contextlib.contextmanager
def meeting_point(barrier: Barrier) -> Iterator[tuple[str, str]]:
    """The first node's address, and a free port of it that no other run is given meanwhile."""
    with socket.socket(socket.AF_UNIX) as claim:
        host = socket.gethostname() if barrier.nodes > 1 else "127.0.0.1"
        own = (host, str(_claim_port(claim))) if barrier.node == 0 else ()
        address, port = barrier.gather("master", tuple[str, ...], own)[0]
        yield address, port


def _claim_port(claim: socket.socket) -> int:
    """The program binds the port later, so we hold a name for it, which ends with this process."""
    for port in random.SystemRandom().sample(_PORTS, _TRIES):
        with contextlib.suppress(OSError), socket.socket() as trial:
            trial.bind(("", port))  # it never listens
            claim.bind(f"\0envscale-port-{port}")
            return port
    raise RankError(f"found no free port from {_PORTS.start} to {_PORTS[-1]} for its ranks")
