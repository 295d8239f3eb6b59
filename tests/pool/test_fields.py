"""Users' C envs: Dict observations, several choices, typed infos, and the ABI."""

import dataclasses

import gymnasium
import numpy as np
import pytest
from c_envs import compile_env
from equality import assert_same
from gymnasium import spaces
from requirements import REPOSITORY

import envscale
from envscale.pool import states

WHERE = {
    "distance": spaces.Box(-99, 99, (1,), np.float64),
    "position": spaces.Box(-99, 99, (2,), np.int16),
}
IS_HOME = spaces.Box(0, 1, (1,), np.uint8)


class Walker(gymnasium.Env):
    observation_space = spaces.Dict({"is_home": IS_HOME, "where": spaces.Dict(WHERE)})
    action_space = spaces.MultiDiscrete([3, 4])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = np.int16([int(self.np_random.uniform(-3, 3)), 0]), 0
        return self.view(), {"start": np.float32(self.position[0])}

    def step(self, action):
        self.position = self.position + np.int16(action - 1)
        self.steps += 1
        info = {"steps": self.steps + 2**40, "move": np.int8(action - 1)}
        if won := self.position[1] > 3:
            info["won"] = {"length": np.int32(self.steps)}
        return self.view(), float(self.position[0]), won, False, info

    def view(self):
        x, y = self.position.tolist()
        where = {"distance": np.array([x * 0.5 + y]), "position": self.position}
        return {"is_home": np.uint8([x == 0]), "where": where}


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    source = REPOSITORY / "tests/support/fields_env.c"
    library = compile_env(source, tmp_path_factory.mktemp("walker") / "libwalker.so")
    return envscale.CEnv(library, "named", Walker.observation_space, Walker.action_space, 9)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("symbol", ["named", "in_order"])
def test_every_kind_of_field_equals_the_same_env_in_python(walker, symbol, mode):
    builders = [lambda: gymnasium.wrappers.TimeLimit(Walker(), 9)] * 5
    reference = gymnasium.vector.SyncVectorEnv(builders, autoreset_mode=mode)
    env = dataclasses.replace(walker, symbol=symbol)
    with envscale.make(env, 5, autoreset_mode=mode, num_threads=2) as envs:
        assert_same(envs.reset(seed=3), reference.reset(seed=3))
        wins = 0
        for step, actions in enumerate(np.random.default_rng(0).integers([3, 4], size=(90, 5, 2))):
            if step % 2:
                envs.send(actions[::-1], [4, 3, 2, 1, 0])
                ours = envs.recv()
                del ours[4]["env_id"]
            else:
                ours = envs.step(actions)
            assert_same(ours, reference.step(actions))
            wins += "won" in ours[4].get("final_info", ours[4])
        assert wins > 5
        with pytest.raises(ValueError, match=r"env 0, \[3 3\], is outside"):
            envs.step(np.full((5, 2), 3))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"action_space": spaces.MultiDiscrete([3, 5])}, "action field does not fit"),
        ({"action_space": spaces.MultiDiscrete([3, 4], start=[0, 1])}, "start at 0"),
        ({"observation_space": spaces.Dict(WHERE)}, "observation fields are"),
        (
            {"observation_space": spaces.Dict(is_home=WHERE["distance"], where=spaces.Dict(WHERE))},
            "'is_home' has 1 of uint8, and the space has 1 of float64",
        ),
    ],
)
def test_fields_that_do_not_fit_the_spaces_are_refused(walker, change, words):
    with pytest.raises(ValueError, match=words):
        envscale.make(dataclasses.replace(walker, **change))


def test_a_state_loads_only_into_the_env_that_saved_it(walker, tmp_path):
    renamed = tmp_path / "libother.so"
    renamed.write_bytes(walker.library.read_bytes())
    with envscale.make(walker) as envs:
        envs.reset()
        state = envs.get_state()
        released = dataclasses.replace(states.unpack(state), identity="C env named")
        envs.set_state(states.pack(released))
    with pytest.raises(ValueError, match="another task"):
        envscale.make(dataclasses.replace(walker, library=renamed)).set_state(state)
    envscale.make(dataclasses.replace(walker, library=renamed, name="libwalker")).set_state(state)


def test_an_env_built_for_an_older_abi_is_told_to_rebuild(tmp_path):
    source = tmp_path / "old.c"
    source.write_text("const int old = 1;")  # a family starts with its abi
    space = spaces.Discrete(2)
    old = envscale.CEnv(compile_env(source, tmp_path / "libold.so"), "old", space, space)
    with pytest.raises(ValueError, match=r"abi is 1.*rebuild it"):
        envscale.make(old)
