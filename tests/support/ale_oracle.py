"""ale-py's frame-by-frame answers, to compare the Atari core with."""

import os
import zlib
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
from ale_py import roms

ALL_VARIANTS = os.environ.get("ENVSCALE_ATARI_VARIANTS") == "all"
SEED = 7
STICKY = 0.25
FRAME = np.dtype(
    [
        ("ram", np.uint8, 128),
        ("screen_crc", np.uint32),
        ("reward", np.int32),
        ("lives", np.int32),
        ("over", np.bool_),
        ("episode_frame", np.int32),
    ]
)
STEP = np.dtype(
    [
        ("observation_crc", np.uint32),
        ("reward", np.int32),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
        ("lives", np.int32),
        ("frame_number", np.int32),
        ("episode_frame_number", np.int32),
    ]
)


def load_ale(path, seed=SEED, sticky=STICKY):
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", sticky)
    ale.loadROM(str(path))
    return ale


def random_actions(frames):
    """All 18 actions, each held for a few frames. A shorter run is the start of a longer one."""
    draws = np.random.default_rng(SEED).integers(18 * 12, size=frames)
    return np.repeat(draws % 18, 1 + draws // 18)[:frames].tolist()


def record(console, reward):
    return (
        console.getRAM(),
        zlib.crc32(console.getScreen()),
        reward,
        console.lives(),
        console.game_over(),
        console.getEpisodeFrameNumber(),
    )


def play(console, frames):
    """Random play on anything with ALEInterface's methods, with resets early and at game over."""
    trace = np.zeros(frames, FRAME)
    for frame, action in enumerate(random_actions(frames)):
        if frame % 10_000 == 300 or console.game_over():
            console.reset_game()
            trace[frame] = record(console, 0)
        else:
            trace[frame] = record(console, console.act(action))
    return trace


def play_vector(make, env_id, frames):
    """Random play on one preprocessed env, whose episodes last a third of the run at most."""
    envs = make(env_id, 1, num_threads=1, max_num_frames_per_episode=frames // 3 + 1)
    actions = np.array(random_actions(frames // 4)) % envs.single_action_space.n
    trace = np.zeros(len(actions), STEP)
    envs.reset(seed=SEED)
    for step, action in enumerate(actions[:, None]):
        observation, *results, info = envs.step(action)
        results += [info[key] for key in STEP.names[4:]]
        trace[step] = (zlib.crc32(observation), *(result[0] for result in results))
    envs.close()
    return trace


def _kept(name, compute):
    """ale-py is slow, so ENVSCALE_ALE_TRACES may name a folder to keep its answers in."""
    folder = os.environ.get("ENVSCALE_ALE_TRACES")
    if not folder:
        return compute()
    path = Path(folder, f"{name}-{ale_py.__version__}.npy")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def reference_trace(name, frames):
    return _kept(f"{name}-{frames}", lambda: play(load_ale(roms.get_rom_path(name)), frames))


def reference_variant_trace(name, mode, difficulty, frames):
    def compute():
        ale = load_ale(roms.get_rom_path(name))
        ale.setMode(mode)
        ale.setDifficulty(difficulty)
        ale.reset_game()
        return play(ale, frames)

    return _kept(f"{name}-mode{mode}-difficulty{difficulty}-{frames}", compute)


def reference_vector_trace(title, frames):
    return _kept(
        f"{title}-vector-{frames}",
        lambda: play_vector(gymnasium.make_vec, f"ALE/{title}-v5", frames),
    )


def assert_same_trace(ours, theirs):
    differing = np.flatnonzero(ours != theirs)
    if differing.size:
        first = differing[0]
        fields = [
            name for name in ours.dtype.names if np.any(ours[first][name] != theirs[first][name])
        ]
        raise AssertionError(
            f"{differing.size} frames differ, first frame {first} in {fields}:\n"
            f"{ours[first]}\n{theirs[first]}"
        )
