"""What a study asks of Slurm."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class SlurmConfig:
    """A file of conf/site, and the `slurm.` keys. docs/slurm.md describes each."""

    cluster: str | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    reservation: str | None = None
    nodelist: str | None = None
    time: str | None = None
    pack: str = "20m"
    exclusive: bool | None = None  # None until `request_for` has seen the study
    cpus: int | None = None
    mem: str | None = None
    gpus: str | None = None
    max_parallel: int | None = None
    max_array: int | None = None
    python: str | None = None
    setup: tuple[str, ...] = ()
    extra: dict[str, str | None] = field(default_factory=dict)

    @property
    def whole_nodes(self) -> bool:
        return self.exclusive is not False and self.cpus is None

    @property
    def changes_software(self) -> bool:
        """Its jobs may have modules and programs that the login node lacks."""
        return bool(self.setup or self.python)


Change = Callable[[SlurmConfig], SlurmConfig]  # what the overrides of `resume` or `extend` do
