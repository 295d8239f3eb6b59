"""One contract for every task and engine."""

import copy
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from equality import assert_same
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from requirements import REPOSITORY
from tasks import ALL, ATARI, EXACT, LANES, PROCESS, TIME_LIMIT, Case, play, random_actions

NEXT_STEP, SAME_STEP, DISABLED = AutoresetMode
STEPS = 2 * TIME_LIMIT + 8
ONE_OF_EACH_KIND = [Case("CartPole-v1", "native"), Case("Ant-v5", "native"), ATARI[0], PROCESS[0]]


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
@pytest.mark.parametrize("case", EXACT, ids=str)
def test_the_same_bytes_as_the_reference(case, mode):
    if case.is_atari and mode is DISABLED:
        pytest.skip("ale-py has no such mode; the next test covers ours")
    reference = case.reference(3, mode)
    with case.make(3, autoreset_mode=mode, num_threads=2) as envs:
        assert isinstance(envs, gymnasium.vector.VectorEnv)
        assert envs.metadata["autoreset_mode"] is mode
        for name in ("observation_space", "action_space"):
            assert getattr(envs, name) == getattr(reference, name)
            assert getattr(envs, f"single_{name}") == getattr(reference, f"single_{name}")
        assert_same(envs.reset(seed=7), reference.reset(seed=7))
        actions = random_actions(envs.single_action_space, STEPS, 3)
        for batch in actions:
            assert_same(play(envs, [batch]), play(reference, [batch]))


@pytest.mark.parametrize("case", ATARI + LANES, ids=str)
def test_resets_by_hand_equal_same_step_autoresets(case):
    manual, automatic = (case.make(3, autoreset_mode=mode) for mode in (DISABLED, SAME_STEP))
    assert_same(manual.reset(seed=1), automatic.reset(seed=1))
    restarts = 0
    for batch in random_actions(manual.single_action_space, STEPS, 3):
        (stepped, *reset), expected = play(manual, [batch]), automatic.step(batch)
        assert_same(stepped[1:4], expected[1:4])
        assert_same((reset[0] if reset else stepped)[0], expected[0])
        rows = list(gymnasium.vector.utils.iterate(manual.observation_space, stepped[0]))
        for env_id in np.flatnonzero(stepped[2] | stepped[3]):
            assert_same(rows[env_id], expected[4]["final_obs"][env_id])
            restarts += 1
    assert restarts >= 3


@pytest.mark.parametrize("case", ONE_OF_EACH_KIND, ids=str)
def test_seed_lists_and_masked_resets(case):
    reference = case.reference(3, SAME_STEP)
    with case.make(3, autoreset_mode=SAME_STEP) as envs:

        def reset_both(seed, mask=None):
            options = None if mask is None else {"reset_mask": np.array(mask)}
            ours = envs.reset(seed=seed, options=options)
            assert options is None or "reset_mask" in options
            if case.is_atari and seed is not None:
                seed = np.array([-1 if each is None else each for each in seed])
            assert_same(ours, reference.reset(seed=seed, options=options))

        reset_both([5, 5, 900])
        for seed, mask in [(None, [True, False, True]), ([1, None, 3], None), (None, None)]:
            actions = random_actions(envs.single_action_space, 4, 3)
            assert_same(play(envs, actions), play(reference, actions))
            reset_both(seed, mask)


def row_of(result, row):
    """One env's part of a result. Keys that it does not have are left out."""

    def info_row(info):
        return {
            key: info_row(value) if isinstance(value, dict) else value[row]
            for key, value in info.items()
            if key[0] != "_" and key != "env_id" and info.get(f"_{key}", [True] * (row + 1))[row]
        }

    *arrays, info = result
    info = info_row(info)
    if not (arrays[2][row] or arrays[3][row]):
        info.pop("final_obs", None)  # Atari's has no mask
    return [part_of(array, row) for array in arrays], info


def part_of(batch, row):
    return (
        {key: part[row] for key, part in batch.items()} if isinstance(batch, dict) else batch[row]
    )


@pytest.mark.parametrize("mode", [NEXT_STEP, SAME_STEP], ids=lambda mode: mode.value)
@pytest.mark.parametrize("case", ALL, ids=str)
def test_each_env_has_the_same_trajectory_in_async_mode(case, mode):
    num_envs, steps = 5, TIME_LIMIT + 5
    with case.make(num_envs, batch_size=2, num_threads=3, autoreset_mode=mode) as envs:
        actions = random_actions(envs.single_action_space, steps, num_envs)
        first, _ = envs.reset(seed=2)
        expected = play(envs, actions)

        envs.async_reset(seed=2)
        taken = np.zeros(num_envs, int)
        pending = num_envs
        while pending:
            result = envs.recv(partial=True)
            ids = result[4]["env_id"]
            assert len(ids) == min(2, pending)
            for row, env_id in enumerate(ids):
                if taken[env_id] == 0:
                    assert_same(part_of(result[0], row), part_of(first, env_id))
                else:
                    assert_same(row_of(result, row), row_of(expected[taken[env_id] - 1], env_id))
            going_on = ids[taken[ids] < steps]
            if len(going_on):
                envs.send(actions[taken[going_on], going_on], going_on)
                taken[going_on] += 1
            pending -= len(ids) - len(going_on)
        assert (taken == steps).all()


@pytest.mark.parametrize("case", [*ONE_OF_EACH_KIND, LANES[0]], ids=str)
def test_send_and_recv_of_all_envs_is_a_step(case):
    with case.make(4) as envs:
        actions = random_actions(envs.single_action_space, 5, 4)
        envs.reset(seed=0)
        expected = play(envs, actions)
        envs.reset(seed=0)
        for batch, step in zip(actions, expected, strict=True):
            envs.send(batch[::-1], [3, 2, 1, 0])
            step[4]["env_id"] = np.arange(4, dtype=np.int32)
            assert_same(envs.recv(), step)


@pytest.mark.parametrize("case", ALL, ids=str)
def test_a_restored_state_repeats_the_run(case):
    with case.make(3) as envs:
        actions = random_actions(envs.single_action_space, STEPS, 3)
        envs.reset(seed=4)
        # Up to the time limit, so that some env is saved between its end and its autoreset.
        play(envs, actions[:TIME_LIMIT])
        state, one = pickle.loads(pickle.dumps(envs.get_state())), envs.get_state(env_ids=[2])
        expected = play(envs, actions)
        envs.set_state(state)
        assert_same(play(envs, actions), expected)

        envs.set_state(one, env_ids=[0])
        for ours, theirs in zip(play(envs, actions[:, ::-1]), expected, strict=True):
            assert_same(row_of(ours, 0), row_of(theirs, 2))


def test_states_give_the_same_bytes_in_another_process():
    jobs, expected = [], []
    cases = [case for case in ALL if not case.is_slow]
    for case in cases:
        with case.make(2, autoreset_mode=SAME_STEP) as envs:
            actions = random_actions(envs.single_action_space, TIME_LIMIT + 2, 2)
            envs.reset(seed=9)
            play(envs, actions[:5])
            jobs.append((case, envs.get_state(), actions))
            expected.append(play(envs, actions))
    program = """
import pickle, sys, tasks
results = []
for case, state, actions in pickle.load(sys.stdin.buffer):
    with case.make(2, autoreset_mode="SameStep", num_threads=1) as envs:
        envs.set_state(state, allow_pickle=True)
        results.append(tasks.play(envs, actions))
pickle.dump(results, sys.stdout.buffer)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", program], input=pickle.dumps(jobs), cwd=REPOSITORY / "tests/support"
    )
    for case, ours, theirs in zip(cases, pickle.loads(output), expected, strict=True):
        assert_same(ours, theirs, str(case))


@pytest.mark.parametrize("case", [*ONE_OF_EACH_KIND, LANES[0]], ids=str)
def test_later_steps_leave_returned_arrays_alone(case):
    with case.make(4, batch_size=2, autoreset_mode=SAME_STEP) as envs:
        actions = random_actions(envs.single_action_space, TIME_LIMIT + 3, 4)
        kept = []

        def keep(result):
            # Only slices and infos are held, which is the harder case for reused memory.
            parts = [array[1:] for array in result[:-1]], result[-1]
            kept.append((parts, copy.deepcopy(parts)))
            return result

        keep(envs.reset(seed=0))
        for batch in actions:
            keep(envs.step(batch))
        envs.async_reset()
        for batch in actions:
            envs.send(batch[:2], keep(envs.recv())[4]["env_id"])
    for parts, as_returned in kept:
        assert_same(parts, as_returned)


@pytest.mark.parametrize("case", [Case("Pendulum-v1", "native"), PROCESS[1]], ids=str)
def test_gymnasiums_vector_wrappers_give_the_same(case):
    def wrapped(envs):
        envs = wrappers.RecordEpisodeStatistics(envs)
        envs = wrappers.ClipAction(wrappers.RescaleAction(envs, np.float32(-1), np.float32(1)))
        envs = wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))
        return wrappers.DictInfoToList(
            wrappers.ClipReward(wrappers.FlattenObservation(envs), -5, 5)
        )

    def run(envs):
        envs.reset(seed=0)
        results = play(envs, random_actions(envs.unwrapped.single_action_space, STEPS, 3))
        for info in (info for result in results for info in result[4]):
            info.get("episode", {}).pop("t", None)  # wall-clock time
        envs.close()
        return results

    assert_same(run(wrapped(case.make(3))), run(wrapped(case.reference(3, NEXT_STEP))))
