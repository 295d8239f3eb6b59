"""EnvPool's interface on envscale's pool: `import envscale.envpool as envpool`.

Atari returns EnvPool's bytes. The other tasks follow Gymnasium, dm_control or MuJoCo Playground.
"""

from typing import TYPE_CHECKING, Any

from envscale.envpool.catalog import list_all_envs
from envscale.envpool.pools import GymnasiumEnvPool
from envscale.envpool.spec import EnvSpec

if TYPE_CHECKING:
    from envscale.envpool.dm import DMEnvPool

__all__ = ["list_all_envs", "make", "make_dm", "make_gym", "make_gymnasium", "make_spec"]


def make(task_id: str, env_type: str, **kwargs: Any) -> "GymnasiumEnvPool | DMEnvPool":
    """`env_type` is "gymnasium", "gym" or "dm". `kwargs` are EnvPool's, and `engine`."""
    if env_type not in ("gymnasium", "gym", "dm"):
        raise ValueError(f"env_type must be 'gymnasium', 'gym' or 'dm', not {env_type!r}")
    return make_dm(task_id, **kwargs) if env_type == "dm" else make_gymnasium(task_id, **kwargs)


def make_gymnasium(task_id: str, **kwargs: Any) -> GymnasiumEnvPool:
    """A pool whose steps give observations, rewards, terminations, truncations and infos."""
    return GymnasiumEnvPool(task_id, kwargs)


make_gym = make_gymnasium


def make_dm(task_id: str, **kwargs: Any) -> "DMEnvPool":
    """A pool whose steps give a `dm_env.TimeStep`."""
    from envscale.envpool.dm import DMEnvPool

    return DMEnvPool(task_id, kwargs)


def make_spec(task_id: str, **kwargs: Any) -> EnvSpec:
    """A task's configuration and spaces, with no pool."""
    spec, task = EnvSpec.with_task(task_id, kwargs)
    task.close()
    return spec
