"""What the methods that step plain Python envs have in common."""

import contextlib
from typing import Any

from envscale.jobs.families import atari_settings, family_of, simulator_packages
from envscale.jobs.methods.base import Method, call_text
from envscale.jobs.stepper import UnavailableError, seconds_of
from envscale.jobs.users_envs import Kind
from envscale.study.spec import CellSpec, EnvSpec, RankSpec


class PythonEnvMethod(Method):
    kinds: tuple[Kind, ...] = ("python",)

    def packages(self, env: EnvSpec) -> tuple[str, ...]:
        return simulator_packages(env) + (("cv2",) if family_of(env.id) == "atari" else ())

    def refusal(self, cell: CellSpec) -> str | None:
        if family_of(cell.env.id) == "atari" and not atari_settings(cell.env)["maxpool"]:
            return "Gymnasium's Atari wrapper always max-pools; use method=ale_vector"
        return None


def factory_text(env: EnvSpec) -> str:
    """Source code for a callable that builds the env; empty where that takes more than a line."""
    if family_of(env.id) in ("atari", "dm_control"):
        return ""
    module, colon, name = env.id.partition(":")
    if colon and name.replace(".", "_").isidentifier():
        return "lambda: " + call_text(f"{module}.{name}", **env.kwargs)
    return "lambda: " + call_text("gymnasium.make", repr(env.id), **env.kwargs)


def first_seed(rank: RankSpec) -> int | None:
    """Given a seed, ale-py loads each ROM again, which takes as long as hundreds of steps."""
    return None if family_of(rank.cell.env.id) == "atari" else rank.seed


def shared_reset_seconds(env: Any, rank: RankSpec) -> float:
    """What a framework's workers need to reset all their envs, timed on a spare one."""
    with contextlib.closing(env):
        env.reset()
        return seconds_of(env.reset) * rank.num_envs / rank.placement.workers


def single_agent_env(env: EnvSpec) -> Any:
    from envscale.jobs.reference import make_env

    made = make_env(env)
    if hasattr(getattr(made, "unwrapped", made), "possible_agents"):
        raise UnavailableError("this method cannot step a multi-agent env; use method=process")
    return made
