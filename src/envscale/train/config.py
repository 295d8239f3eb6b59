"""The trainer's settings. Hydra composes them: these defaults, a preset, then the overrides."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from envscale.errors import UsageError, unknown_name
from envscale.tasks import registry

_PRESETS = Path(__file__).parent / "presets"


@dataclass
class Config:
    """docs/training.md says what each means."""

    env: str = ""
    kwargs: dict[str, Any] = field(default_factory=dict)
    engine: str = "auto"
    seed: int = 0
    out: str = ""
    workers: int | None = None
    least_share: int = 128
    timeout: float = 300
    checkpoint_seconds: float = 60
    steps: float = 1e6  # Hydra reads 1e6 as no integer
    target_return: float | None = None

    hidden: list[int] = field(default_factory=lambda: [64, 64])
    activation: str = "relu"
    actor_keys: list[str] | None = None
    critic_keys: list[str] | None = None
    inputs: int | None = None
    initial_std: float = 0.5

    num_envs: int = 64
    rollout_steps: int = 32
    epochs: int = 4
    minibatches: int = 4
    learning_rate: float = 3e-3
    anneal: bool = False
    target_kl: float | None = 0.03
    discount: float = 0.99
    gae_lambda: float = 0.9
    clip: float = 0.2
    entropy: float = 0
    max_grad_norm: float = 1
    clip_rewards: bool = False

    @property
    def batch_size(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def least_episodes(self) -> int:
        """For a mean return. Of envs that began together, the first to end are no fair sample."""
        return max(20, self.num_envs)

    def most_workers(self) -> int:
        """With more, a worker's part of a minibatch is too small to repay the calls for it."""
        return max(1, min(self.num_envs, self.batch_size // self.minibatches // self.least_share))


_RANGES = {
    **dict.fromkeys(("workers", "least_share", "inputs", "epochs", "minibatches"), (1, 1 << 20)),
    **dict.fromkeys(("num_envs", "rollout_steps"), (1, 1 << 24)),
    **dict.fromkeys(("discount", "gae_lambda"), (0, 1)),
    **dict.fromkeys(("checkpoint_seconds", "entropy"), (0, math.inf)),
    "seed": (0, (1 << 31) - 1),
    "steps": (1, 1e15),
    "target_return": (-math.inf, math.inf),
}
_POSITIVE = ("timeout", "initial_std", "learning_rate", "target_kl", "clip", "max_grad_norm")
_OF_THE_POOL = ("num_envs", "num_threads", "batch_size", "cpus", "autoreset_mode", "engine", "copy")


def compose(env: str, overrides: Sequence[str] = ()) -> Config:
    if "=" in env:
        raise UsageError(f"name the env first, as in `envscale train CartPole-v1 {env[:80]}`")
    given = dict(map(_key_and_text, overrides))
    presets = sorted(path.stem for path in _PRESETS.glob("*.yaml"))
    preset = given.pop("preset", None) or _preset_for(env, presets)
    if preset not in presets:
        raise UsageError(unknown_name("preset", preset, presets))
    out = given.pop("out", "")  # a path is plain text, whatever it holds
    if out.startswith("~/"):  # only some shells expand it after a =
        out = str(Path(out).expanduser())

    ConfigStore.instance().store("train_schema", Config)
    with hydra.initialize_config_dir(str(_PRESETS), version_base=None):
        try:
            config = _composed(preset, given)
        except (HydraException, OmegaConfBaseException, RecursionError):
            for key, text in given.items():  # Hydra's message may not say which is at fault
                _refuse_if_wrong(preset, key, text)
            raise
    own_folder = Path("trained", re.sub(r"[^\w.-]", "_", f"{env}-seed{config.seed}"))
    config.env, config.out = env, out or os.environ.get("ENVSCALE_CHECKPOINTS") or str(own_folder)
    _check(config)
    return config


def _key_and_text(override: str) -> tuple[str, str]:
    key, _, text = override.lstrip("+").partition("=")
    if not text:
        raise UsageError(f"{override[:80]!r} is not an override; write KEY=VALUE, with no spaces")
    known = ["preset", *(each.name for each in fields(Config) if each.name != "env")]
    if key not in known and not key.startswith("kwargs."):
        raise UsageError(f"{unknown_name('setting', key, known)} (the env's own are kwargs.NAME)")
    if len(text) > 10_000:
        raise UsageError(f"{key}: the value is past the limit of 10,000 characters")
    return key, text


def _preset_for(env: str, presets: Sequence[str]) -> str:
    """That of the task, or else of its family."""
    entry = registry.entries().get(env)
    names = [env.partition("-")[0], entry.family] if entry else []
    return next((name for name in names if name in presets), "default")


def _composed(preset: str, given: dict[str, str]) -> Config:
    tree = hydra.compose(preset, [f"++{key}={text}" for key, text in given.items()])
    config = OmegaConf.to_object(tree)
    assert isinstance(config, Config)
    return config


def _refuse_if_wrong(preset: str, key: str, text: str) -> None:
    try:
        _composed(preset, {key: text})
    except (HydraException, OmegaConfBaseException, RecursionError) as error:
        problem = str(error.__cause__ or error).strip().partition("\n")[0]
        if problem.startswith("Ambiguous"):
            problem = "a list is written [A,B], and `envscale run ... -- envscale train` sweeps"
        raise UsageError(f"cannot read {key}={text[:80]}: {problem[:200]}") from None


def _check(config: Config) -> None:
    for key, (low, high) in _RANGES.items():
        if (value := getattr(config, key)) is not None and not low <= value <= high:
            raise UsageError(f"{key}={value} must be from {low:,} to {high:,}")
    for key in _POSITIVE:
        if (value := getattr(config, key)) is not None and not 0 < value < math.inf:
            raise UsageError(f"{key}={value} must be a number above 0")
    if key := next((key for key in _OF_THE_POOL if key in config.kwargs), ""):
        raise UsageError(f"leave out kwargs.{key}: the trainer sets the pool's {key}")
    widths = config.hidden
    if len(widths) > 64 or not all(isinstance(each, int) and 0 < each <= 16384 for each in widths):
        raise UsageError("hidden must list at most 64 widths from 1 to 16,384, as in [256,256]")
    if config.minibatches > max(config.num_envs, config.rollout_steps):
        raise UsageError(f"minibatches={config.minibatches} is over num_envs and rollout_steps")
