"""A run, as each rank goes through it. Only rank 0 prints, and reads or writes the folder."""

import contextlib
import fcntl
import itertools
import math
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import NormalizeObservation

from envscale.errors import UsageError
from envscale.factory import make
from envscale.system.files import writing
from envscale.system.memory import available_bytes
from envscale.train import checkpoint
from envscale.train.config import Config
from envscale.train.networks import Agent, Architecture
from envscale.train.ppo import Learner
from envscale.train.progress import METRICS_NAME, Metrics, Progress, append, summary
from envscale.train.rollout import Batch, Collector
from envscale.train.spaces import Array, actions_of, parts_of
from envscale.train.world import World

_FIXED = ("env", "kwargs", "seed", "hidden", "activation", "actor_keys", "critic_keys", "inputs")
_LIMITS = ("steps", "target_return")
_OF_THE_LAUNCH = ("out", "workers", "least_share", "timeout", "checkpoint_seconds")


class Trainer(contextlib.ExitStack):
    """A rank's envs and learner, new or from a checkpoint. All ranks make the same calls."""

    def __init__(self, config: Config, world: World, saved: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.config, self.world = config, world
        first, last = (config.num_envs * n // world.size for n in (world.rank, world.rank + 1))
        torch.set_num_threads(1)
        torch.manual_seed(config.seed)
        with contextlib.ExitStack() as stack:
            envs = stack.enter_context(_open_envs(config, last - first))
            self._build(envs, range(first, last), saved)
            self.push(stack.pop_all())

    def _build(self, envs: Any, env_ids: range, saved: dict[str, Any] | None) -> None:
        config, world = self.config, self.world
        if getattr(envs, "possible_agents", None):
            raise UsageError(f"{config.env} has several agents, and the trainer is for one")
        _refuse_normalized_observations(envs, config)
        parts = parts_of(envs.single_observation_space, config)
        actions = actions_of(envs.single_action_space)
        architecture = Architecture(*parts, actions, config.hidden, config.activation)
        if saved and saved["architecture"] != asdict(architecture):
            raise UsageError(f"{config.out} was trained on other spaces; give another out")
        _check_memory(architecture, len(env_ids) * config.rollout_steps)
        self.agent = Agent(architecture, config.initial_std)
        self.agent.load_state_dict(
            world.broadcast(saved["agent"] if saved else self.agent.state_dict())
        )
        self.learner = Learner(self.agent, env_ids, config, world)
        self.collector = Collector(envs, env_ids, self.agent, config, world)
        self.timer = self.collector.timer
        self.metrics: Metrics = {"steps": 0, "seconds": 0.0, "return": None}
        self._episodes: list[tuple[int, float]] = []  # of each recent batch: how many, their sum
        if saved:
            vars(self.learner).update(saved["learner"])
            self.metrics, self._episodes = saved["metrics"], saved["episodes"]
        self.collector.reset(self.steps)

    @property
    def steps(self) -> int:
        return int(self.metrics["steps"])

    def policy(self) -> Callable[[Any], Array]:
        return self.agent.policy.act

    def collect(self) -> Batch:
        with torch.inference_mode():
            return self.collector.collect()

    def update(self, batch: Batch) -> dict[str, float]:
        # Only convolutions use autograd. Its bookkeeping costs a small network a tenth.
        mode = torch.inference_mode(not self.agent.policy.sees_image)
        with self.timer.learning, mode, np.errstate(all="ignore"):  # the learner looks for NaN
            return self.learner.update(batch, self.steps)

    def iterate(self) -> Metrics:
        """Collect a batch, and learn from it."""
        started = time.perf_counter()
        losses = self.update(self.collect())
        returns = self.collector.finished_returns
        self.world.sum(ended := np.array([len(returns), sum(returns)], float))
        if ended[0]:
            self._episodes.append((int(ended[0]), float(ended[1])))
            while sum(count for count, _ in self._episodes[1:]) >= self.config.least_episodes:
                del self._episodes[0]
        episodes = sum(count for count, _ in self._episodes)
        self.metrics = {
            "steps": self.steps + self.config.batch_size,
            "seconds": self.metrics["seconds"] + time.perf_counter() - started,
            "return": sum(total for _, total in self._episodes) / episodes if episodes else None,
            "episodes": episodes,
            **losses,
            **self._means_of_infos(),
        }
        return self.metrics

    def _means_of_infos(self) -> dict[str, float]:
        """Of each number that the envs gave in the last step, such as a term of the reward."""
        given = self.collector.last_floats
        names = self.world.broadcast(list(given))
        own = [given.get(name, np.zeros(0)) for name in names]
        self.world.sum(sums := np.array([(len(each), each.sum()) for each in own], float))
        means = zip(names, sums.tolist(), strict=True)
        return {
            f"info/{name}": total / n for name, (n, total) in means if n and math.isfinite(total)
        }

    def state(self) -> dict[str, Any]:
        return {
            "config": asdict(self.config),
            "architecture": asdict(self.agent.architecture),
            "agent": dict(self.agent.state_dict()),
            "learner": self.learner.state(),
            "metrics": self.metrics,
            "episodes": self._episodes,
        }


def train(config: Config, world: World) -> int:
    """Start the run in `config.out`, or go on with it. Returns the exit status."""
    out, is_first = Path(config.out), world.rank == 0
    say = print if is_first else lambda text: None
    with contextlib.ExitStack() as stack:
        saved = world.broadcast(stack.enter_context(_claimed(out, config)) if is_first else None)
        changes = _changes(saved, config, asdict(config).keys() - {*_LIMITS, *_OF_THE_LAUNCH})
        if saved and _is_finished(saved["metrics"], config):
            if is_first:
                _report_finished(out, saved["metrics"], config, changes)
            return 0
        trainer = stack.enter_context(Trainer(config, world, saved))
        if is_first:
            if saved:
                say(f"Going on from {summary(trainer.metrics)}")
            if changes:
                say(f"So far it was trained with {changes}")
            if world.size > config.most_workers():
                print(_advice_on_shares(config, world.size), file=sys.stderr)
            progress = stack.enter_context(Progress(out, trainer.metrics, config.steps))
        own_signals = stack.enter_context(_noting_signals())
        saved_at, is_finished, stop_signal = time.monotonic(), False, 0
        while not (is_finished or stop_signal):
            try:
                metrics = trainer.iterate()
            except FloatingPointError as error:
                raise FloatingPointError(
                    f"{error} after {trainer.steps:,} steps; look for NaN in the env, or lower "
                    f"learning_rate. Any checkpoint in {out} is from before"
                ) from None
            world.sum(signals := own_signals.copy())
            is_finished, stop_signal = _is_finished(metrics, config), int(signals.argmax())
            if is_first:
                is_due = time.monotonic() - saved_at >= config.checkpoint_seconds
                must_save = is_due or is_finished or stop_signal > 0
                progress.show(metrics, must_save)
                if must_save:
                    checkpoint.write(out, trainer.state())
                    saved_at = time.monotonic()
        if is_first and is_finished:
            checkpoint.export_policy(out)
    ending = "The policy is in" if is_finished else "Stopped; the same command goes on from"
    say(f"{summary(metrics)}. {ending} {out}")
    return 0 if is_finished else 128 + stop_signal


def _is_finished(metrics: Metrics, config: Config) -> bool:
    has_target = config.target_return is not None and metrics["episodes"] >= config.least_episodes
    is_reached = has_target and metrics["return"] >= config.target_return
    return bool(is_reached or metrics["steps"] >= config.steps)


def _report_finished(out: Path, metrics: Metrics, config: Config, changes: str) -> None:
    """Nothing is left to train. The old result must not pass for that of another run."""
    limit = "steps" if metrics["steps"] >= config.steps else "target_return"
    if changes:
        raise UsageError(f"{out} is finished, with {changes}; give another out, or raise {limit}")
    own = os.environ.get("ENVSCALE_CHECKPOINTS")
    if own and not out.resolve().is_relative_to(Path(own).resolve()):
        raise UsageError(f"{out} is finished already; in a study, write out={{checkpoints}}")
    print(f"{out} is finished: {summary(metrics)}. For more, raise {limit}.")
    append(os.environ.get("ENVSCALE_METRICS"), metrics)
    checkpoint.export_policy(out)  # a kill may have come before it


def _open_envs(config: Config, count: int) -> Any:
    kwargs = {"num_threads": 1, "autoreset_mode": "same_step", **config.kwargs}
    try:
        return make(config.env, count, engine=config.engine, **kwargs)
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        raise UsageError(str(error)) from error


def _refuse_normalized_observations(envs: Any, config: Config) -> None:
    wrappers = itertools.chain(*envs.wrapper_types(np.arange(envs.num_envs, dtype=np.int32)))
    if any(issubclass(wrapper, NormalizeObservation) for wrapper in wrappers):
        raise UsageError(
            f"{config.env} is wrapped in NormalizeObservation, whose statistics a saved policy "
            "would lack; remove it, since the trainer standardises observations itself"
        )


def _check_memory(architecture: Architecture, samples: int) -> None:
    parts = [*architecture.actor_parts, *architecture.critic_parts]
    per_sample = sum(part.width * (1 if part.is_image else 12) for part in parts)
    if (needed := samples * per_sample) > available_bytes():
        raise UsageError(f"a batch takes {needed / 1e9:,.0f} GB; lower num_envs or rollout_steps")


@contextlib.contextmanager
def _claimed(out: Path, config: Config) -> Iterator[dict[str, Any] | None]:
    """Keep other runs out of the folder. Gives its checkpoint, if it has one."""
    with writing(out):
        if out.is_file():
            raise UsageError(f"{out} is a file; give out the name of a folder")
        if not (out / checkpoint.NAME).exists():
            _refuse_to_replace_files(out)
        out.mkdir(parents=True, exist_ok=True)
        lock = (out / ".lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another run is training in {out}; give another out") from None
        except OSError:
            pass  # some clusters' file systems have no locks
        saved = checkpoint.read(out) if (out / checkpoint.NAME).exists() else None
        if changes := _changes(saved, config, _FIXED):
            raise UsageError(f"{out} was trained with {changes}; give another out")
        yield saved


def _refuse_to_replace_files(out: Path) -> None:
    """Of a folder with no checkpoint. A run that ended before its first left a lock and metrics."""
    for name in [checkpoint.POLICY_NAME, *([] if (out / ".lock").exists() else [METRICS_NAME])]:
        if (out / name).exists():
            raise UsageError(f"a new run would replace {out / name}; move it, or give another out")


def _changes(saved: dict[str, Any] | None, config: Config, keys: Collection[str]) -> str:
    """How these settings differ from the checkpoint's, or nothing."""
    old = saved["config"] if saved else {}
    changed = [key for key in old if key in keys and old[key] != getattr(config, key)]
    return " and ".join(f"{key}={old[key]}, not {getattr(config, key)}" for key in changed)


@contextlib.contextmanager
def _noting_signals() -> Iterator[Array]:
    """Gives a count for each signal. SIGTERM and Ctrl-C only add to theirs."""
    counts = np.zeros(signal.NSIG)
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            earlier = signal.signal(number, lambda number, _: np.add.at(counts, number, 1))
            stack.callback(signal.signal, number, earlier)
        yield counts


def _advice_on_shares(config: Config, workers: int) -> str:
    share = config.batch_size // config.minibatches // workers
    return (
        f"envscale: each of {workers} workers has only {share} samples of a minibatch, too few to "
        f"learn much faster than {config.most_workers()} would. Raise num_envs, or lower "
        "minibatches or workers."
    )
