"""States saved by earlier releases still load, and go on as they did when they were saved.

A file in states/ is never rewritten. After raising a state version, add that version's files with
`PYTHONPATH=tests/support python tests/pool/test_stored_states.py`.
"""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from tasks import ATARI, LANES, NATIVE, PROCESS, random_actions
from wrapped_envs import build

import envscale
from envscale.pool import states

FOLDER = Path(__file__).with_name("states")
CASES = [*NATIVE, ATARI[0], LANES[0], PROCESS[0]]
STEPS_BEFORE, STEPS_AFTER = 20, 8  # the time limit falls after the save, so a reset is drawn


def stem(case):
    return str(case).replace("/", "-")


def play(envs, steps, seed):
    """Per step, the reward, both flags and up to 16 values that sum up the observation."""
    rows = []
    for actions in random_actions(envs.single_action_space, steps, 1, seed):
        observation, *rest, _ = envs.step(actions)
        if isinstance(observation, dict):
            keys = envs._task.row_keys  # dm_control's order, which the files have
            observation = np.concatenate([observation[key].ravel() for key in keys])
        sums = [part.sum(dtype=np.float64) for part in np.array_split(observation.ravel(), 16)]
        rows.append(np.concatenate([*rest, sums]))
    return np.array(rows)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_stored_version_goes_on_as_it_did(case):
    with case.make(1) as envs:
        envs.reset(seed=99)
        assert path_for(case, envs.get_state()).exists(), "today's version has no stored file"
        for path in FOLDER.glob(f"{stem(case)}.*.npz"):
            with np.load(path) as stored:
                envs.set_state(stored["state"].tobytes(), allow_pickle=True)
                # Another MuJoCo or libm rounds otherwise; a lost field is off by far more.
                future = play(envs, STEPS_AFTER, seed=1)
                np.testing.assert_allclose(future, stored["future"], rtol=1e-5, atol=1e-5)


def test_a_released_state_of_python_envs_is_told_all_that_it_needs_to_load():
    """Release 0.1 ran builders, v4 ids and aliases on processes by default."""
    with np.load(FOLDER / "process-CartPole-v1.format1-env1.npz") as stored:
        state, future = stored["state"].tobytes(), stored["future"]
    builder = partial(build, "CartPole-v1", max_episode_steps=23)
    advice = r"engine='process'.*allow_pickle=True"
    with envscale.make(builder) as envs, pytest.raises(ValueError, match=advice):
        envs.set_state(state)
    with envscale.make(builder, engine="process") as envs:
        envs.set_state(state, allow_pickle=True)
        np.testing.assert_allclose(play(envs, STEPS_AFTER, seed=1), future, rtol=1e-5, atol=1e-5)


def composed_pools():
    """Those whose states hold more than one task's bytes."""
    hopper = partial(build, "Hopper-v5", max_episode_steps=23)
    return {
        "expanded": [hopper],
        "mixed": [partial(hopper, ctrl_cost_weight=weight) for weight in (0.1, 0.2)],
        "wrapped": [partial(hopper, ("statistics", "normalize", "stack", "clip"))],
    }


@pytest.mark.parametrize("name", composed_pools())
def test_composed_states_and_pickles_of_release_0_1_go_on_as_they_did(name):
    with np.load(FOLDER / f"{name}.release-0.1.npz") as stored:
        made = envscale.make(composed_pools()[name], engine="native")
        made.set_state(stored["state"].tobytes())
        for envs in made, pickle.loads(stored["pickle"].tobytes()):
            with envs:
                future = envs.rollout(stored["actions"])[0]
            np.testing.assert_allclose(future, stored["future"], rtol=1e-5, atol=1e-5)


def path_for(case, state):
    version = f"format{states.FORMAT_VERSION}-env{states.unpack(state).version}"
    return FOLDER / f"{stem(case)}.{version}.npz"


def store_missing_files():
    FOLDER.mkdir(exist_ok=True)
    for case in CASES:
        with case.make(1) as envs:
            envs.reset(seed=0)
            play(envs, STEPS_BEFORE, seed=0)
            state = envs.get_state()
            if not (path := path_for(case, state)).exists():
                future = play(envs, STEPS_AFTER, seed=1)
                np.savez_compressed(path, state=np.frombuffer(state, np.uint8), future=future)


if __name__ == "__main__":
    store_missing_files()
