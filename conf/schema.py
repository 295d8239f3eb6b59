"""Every key with its type and its default, as one structured config."""

import dataclasses
import re
import typing
from dataclasses import dataclass, field
from typing import Any

from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from envscale.errors import UsageError, unknown_name
from envscale.launcher.hardware import HardwareProfile
from envscale.launcher.placement import PlacementRequest
from envscale.slurm.config import SlurmConfig
from envscale.study.spec import CellSpec, EnvSpec, MethodSpec
from envscale.study.units import seconds_with_units

GROUPS = ("env", "experiment", "hardware", "method", "site", "sweep")
COUNTS = ("nodes", "workers", "num_envs", "batch_size")  # their text is an expression
# A study's keys that can be swept.
NODE_KEYS = ("site", "slurm.partition", "slurm.constraint", "slurm.nodelist")
FREE_FORM = ("env.kwargs", "method.options", "params")  # they take any name and any type
_TIMES = ("duration", "warmup", "pause", "turn", "max_time", "timeout", "grace")


@dataclass
class CellKeys:
    """The axes, each of which takes one value or several."""

    nodes: str = "1"
    workers: str = MISSING
    num_envs: str | None = None  # None leaves it to the method
    batch_size: str | None = None
    duration: float = CellSpec.duration
    warmup: float = CellSpec.warmup
    pause: float = CellSpec.pause
    turn: float = CellSpec.turn
    max_time: float = CellSpec.max_time
    precision: float = CellSpec.precision
    repeats: int = CellSpec.repeats
    seed: int = CellSpec.seed
    concurrent: bool = CellSpec.concurrent
    params: dict[str, Any] = field(default_factory=dict)
    env: EnvSpec = field(default_factory=lambda: EnvSpec(MISSING, name="${.id}"))
    method: MethodSpec = field(default_factory=lambda: MethodSpec(MISSING))
    placement: PlacementRequest = field(default_factory=PlacementRequest)


@dataclass
class StudyKeys:
    """The keys that hold for a whole study."""

    command: tuple[str, ...] = ()
    out: str | None = None
    timeout: float | None = None
    grace: float | None = None
    hardware: HardwareProfile = field(default_factory=HardwareProfile)
    slurm: SlurmConfig = field(default_factory=SlurmConfig)


@dataclass
class Conditions:
    env: tuple[str, ...] = ()
    family: tuple[str, ...] = ()
    method: tuple[str, ...] = ()
    runs: tuple[bool, ...] = ()
    cpus: tuple[int, ...] = ()
    cores: tuple[int, ...] = ()
    numa_nodes: tuple[int, ...] = ()
    gpus: tuple[int, ...] = ()


@dataclass
class RuleKeys:
    """What a rule has beside its axes."""

    when: Conditions = field(default_factory=Conditions)
    skip: bool = False
    add: bool = False


@dataclass
class _Schema(CellKeys, StudyKeys, RuleKeys):
    pass


def _types_of(record: Any, prefix: str = "") -> dict[str, Any]:
    """Each field's type, by its dotted key."""
    types: dict[str, Any] = {}
    for name, kind in typing.get_type_hints(record).items():
        if dataclasses.is_dataclass(kind):
            types |= _types_of(kind, f"{prefix}{name}.")
        else:
            types[prefix + name] = kind
    return types


CELL_KEYS, STUDY_KEYS, RULE_KEYS = _types_of(CellKeys), _types_of(StudyKeys), _types_of(RuleKeys)
KEYS = dict.fromkeys(GROUPS, str) | CELL_KEYS | STUDY_KEYS
MAPPINGS = dict.fromkeys(FREE_FORM, Any) | {"slurm.extra": str}  # with their values' type

_typing = OmegaConf.structured(_Schema)  # a value is converted by putting it in here
DEFAULTS: Any = OmegaConf.to_container(_typing)
for _record in ("env", "method", "placement", "hardware", "slurm"):
    OmegaConf.set_readonly(_typing[_record], False)


def is_within(key: str, *parents: str) -> bool:
    return any(key == parent or key.startswith(f"{parent}.") for parent in parents)


def is_axis(key: str) -> bool:
    return key in ("env", "method") or key in CELL_KEYS or is_within(key, *FREE_FORM)


def type_of(key: str, known: dict[str, Any] = KEYS) -> Any:
    """Raises UsageError for an unknown key."""
    if key in known:
        return known[key]
    for mapping, kind in MAPPINGS.items():
        if is_within(key, mapping) and not key.endswith("."):
            return kind
    if re.match("hydra($|[./])", key):
        raise UsageError(
            f"{key[:80]} is Hydra's own; here `envscale submit` and the slurm. keys go to Slurm, "
            "out= names the folder, --config-dir adds files, and a comma or a list always sweeps"
        )
    for other in known:
        if other.rpartition(".")[2] == key.rpartition(".")[2]:
            raise UsageError(f"unknown key {key[:200]!r}; did you mean {other!r}?")
    refusal = unknown_name("key", key, known)
    if key.startswith("slurm.") and "did you mean" not in refusal:
        refusal += "; sbatch's other options go in slurm.extra.NAME"
    raise UsageError(f"{refusal} (see `envscale list keys`)")


def typed(key: str, value: Any) -> Any:
    """The value, which is mostly text, as the key's type. Raises UsageError."""
    kind = RULE_KEYS.get(key) or type_of(key)
    if kind is Any or key in GROUPS or type(value) is kind is int:
        return value
    try:
        OmegaConf.update(_typing, key, _prepared(key, kind, value), merge=False)
        found = OmegaConf.select(_typing, key, throw_on_missing=True)
    except (OmegaConfBaseException, ValueError, TypeError, OverflowError):
        given = "empty" if value in (None, "") else f"{value!r:.80}"
        raise UsageError(f"{key} must be {_wanted(key, kind)}, not {given}") from None
    return OmegaConf.to_object(found) if OmegaConf.is_config(found) else found


def _prepared(key: str, kind: Any, value: Any) -> Any:
    """OmegaConf knows no units, nor one item in place of a list, nor an empty key for none."""
    if value is None:
        return {dict: {}, tuple: []}.get(typing.get_origin(kind))
    if "tuple" in str(kind) and not isinstance(value, list | tuple):
        return [value]
    if key in _TIMES and (seconds := seconds_with_units(str(value))) is not None:
        return seconds
    if key == "precision" and str(value).endswith("%"):
        return float(value[:-1]) / 100
    if kind in (int, int | None) and isinstance(value, str | float) and float(value).is_integer():
        return int(float(value))  # 1e6
    return value


def _wanted(key: str, kind: Any) -> str:
    if key in _TIMES:
        return "a number of seconds, or a time such as 90s or 2m"
    if key in MAPPINGS:
        return "keys with their values"
    while typing.get_args(kind):  # of a list, or of a value that may be null
        kind = typing.get_args(kind)[0]
    return {str: "text", bool: "true or false", int: "a whole number", float: "a number"}[kind]
