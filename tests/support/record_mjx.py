"""Record rollouts of Playground's tasks on their own physics, MJX, with noise off.

    oracle/bin/python tests/support/record_mjx.py tests/mujoco/playground/data [ID...]

It needs the environment of record_playground.py, and fixes the draws in the same way. No state is
planted, and the solver has the scene's settings.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from record_playground import TASKS, Backend, flat, link_menagerie, their_module

IDS = "Go1JoystickFlatTerrain-v1", "G1JoystickFlatTerrain-v1"
QUANTILE, MOST_STEPS = 0.3, 60
# What the walkers read of the physics.
OUTPUTS = "qpos", "qvel", "qacc", "site_xpos", "site_xmat", "sensordata", "actuator_force"


class OnMjx(Backend):
    def __init__(self):
        import jax
        from mujoco import mjx
        from mujoco_playground._src import mjx_env

        self.make_data = mjx_env.make_data
        super().__init__()
        self.jax, self.compiled = jax, jax.jit(mjx.step)
        # A step leaves what a forward pass gives, and this spares compiling one.
        mjx.forward = lambda m, d: self.substep(m, d).replace(qpos=d.qpos, qvel=d.qvel)

    def substep(self, model, data):
        with self.jax.disable_jit(False):
            return self.compiled(model, self.jax.tree.map(np.asarray, data))

    def step(self, model, data, ctrl, substeps):
        self.steps += 1
        for _ in range(substeps):
            data = self.substep(model, data.replace(ctrl=ctrl))
        return data


def record(backend, env_id):
    module, name, _, arguments, _ = TASKS[env_id]
    config = their_module(module).default_config()
    config.impl, config.noise_config.level = "jax", 0.0
    env = getattr(their_module(module), name)(*arguments, config=config)
    backend.start(None, QUANTILE)
    states, rng = [env.reset(0)], np.random.default_rng(0)
    actions, metrics = [], []
    while len(actions) < MOST_STEPS and not states[-1].done:
        actions.append(rng.uniform(-1, 1, env.action_size).astype(np.float32))
        states.append(env.step(states[-1], backend.array(actions[-1].astype(float))))
        metrics.append({"reward": states[-1].reward, **states[-1].metrics})
    names = [name for name in metrics[0] if name.startswith("reward")]
    return {
        **{name: np.array([getattr(each.data, name) for each in states]) for name in OUTPUTS},
        "actions": np.array(actions),  # the rest has a row for the reset too, but for the metrics
        "observations": np.array([flat(each.obs) for each in states], np.float32),
        "endings": np.array([each.done for each in states], bool),
        "names": np.array(names),
        "metrics": np.array([[row[name] for name in names] for row in metrics], np.float32),
    }


def main(folder, *ids):
    backend = OnMjx()
    with tempfile.TemporaryDirectory() as menagerie:
        link_menagerie(Path(menagerie))
        for env_id in ids or IDS:
            np.savez_compressed(Path(folder, f"{env_id}.mjx.npz"), **record(backend, env_id))


if __name__ == "__main__":
    main(*sys.argv[1:])
