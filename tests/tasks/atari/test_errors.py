"""Bad input, and ROMs that are not what they should be."""

import platform
import shutil
import subprocess
import sys

import ale_py
import atari_roms
import numpy as np
import pytest
from atari_console import Console, paths
from equality import assert_same

import envscale
from envscale.tasks import atari
from envscale.tasks.atari import core, task


@pytest.mark.parametrize(
    ("env_id", "nearest"),
    [
        ("ALE/MsPacMan-v5", "ALE/MsPacman-v5"),
        ("ALE/Breakuot-v5", "ALE/Breakout-v5"),
        ("SpaceInvader-v5", "SpaceInvaders-v5"),
    ],
)
def test_an_unknown_game_gets_the_nearest_name(env_id, nearest):
    with pytest.raises(ValueError, match=f"did you mean '{nearest}'"):
        envscale.make(env_id)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"frame_skip": 4}, "did you mean 'frameskip'"),
        ({"frameskip": 0}, "frameskip must be an integer from 1 to 10000, not 0"),
        ({"frameskip": (2, 5)}, "frameskip must be an integer"),
        ({"frameskip": True}, "frameskip must be an integer"),
        ({"stack_num": 257}, "stack_num must be an integer from 1 to 256"),
        ({"img_width": 513}, "img_width must be an integer from 1 to 512"),
        ({"img_height": 84.0}, "img_height must be an integer"),
        ({"noop_max": -1}, "noop_max must be an integer from 0"),
        ({"max_num_frames_per_episode": 2**31}, "max_num_frames_per_episode must be"),
        ({"repeat_action_probability": float("nan")}, "must be a number from 0 to 1"),
        ({"grayscale": "False"}, "grayscale must be True or False"),
        ({"difficulty": np.arange(2)}, "Pong has difficulty=0, 1, 2, 3"),
        ({"render_mode": "human"}, "use None or 'rgb_array'"),
        ({"thread_affinity_offset": 0}, "cpus="),
        ({"max_episode_steps": 100}, "use max_num_frames_per_episode"),
        ({"obs_type": "ram", "stack_num": 4}, "stack_num has no meaning"),
        ({"obs_type": "rgb", "grayscale": True}, "grayscale has no meaning"),
    ],
)
def test_a_bad_option_of_ale_py_is_refused(kwargs, message):
    with pytest.raises(ValueError, match=message):
        envscale.make("ALE/Pong-v5", **kwargs)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"frameskip": 4}, "did you mean 'frame_skip'"),
        ({"seed": 0}, r"reset\(seed=\)"),
    ],
)
def test_a_bad_option_of_envpool_is_refused(kwargs, message):
    with pytest.raises(ValueError, match=message):
        envscale.make("Pong-v5", **kwargs)


def test_actions_are_checked_against_the_games_own_set():
    envs = envscale.make("ALE/Freeway-v5")
    envs.reset(seed=0)
    envs.step([2])
    with pytest.raises(ValueError, match="action"):
        envs.step([3])


def test_a_continuous_action_must_be_finite():
    envs = envscale.make("ALE/Pong-v5", continuous=True)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        envs.step(np.array([[0, np.nan, 0]], np.float32))
    envs.step(np.array([[1e300, 0, 0]]))


def test_an_unknown_rom_is_refused_by_name(tmp_path, monkeypatch):
    pong, breakout = map(ale_py.roms.get_rom_path, ("pong", "breakout"))
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"pong\.bin is missing"):
        envscale.make("ALE/Pong-v5")
    shutil.copy(breakout, tmp_path / "pong.bin")
    with pytest.raises(ValueError, match=r"pong\.bin is not the ROM of Pong.*MD5"):
        envscale.make("ALE/Pong-v5")
    shutil.copy(pong, tmp_path)
    envscale.make("ALE/Pong-v5").reset(seed=0)


@pytest.mark.parametrize(
    ("rom", "message"),
    [(b"\xf2" * 4096, "unstable opcode at .F2F2"), (atari_roms.palette_rom(262), "menu never")],
    ids=["jam", "menu"],
)
def test_a_game_that_goes_wrong_raises(rom, message, monkeypatch):
    monkeypatch.setattr(task, "read_rom", lambda game: rom)
    with pytest.raises(RuntimeError, match=message):
        envscale.make("ALE/Frogger-v5").reset(seed=0)


def test_the_engine_is_the_one_asked_for(monkeypatch):
    monkeypatch.setenv("ENVSCALE_ATARI_ENGINE", "translated")
    can_translate = platform.machine() == "x86_64"
    assert Console.of("pong").engine == ("translated" if can_translate else "predecoded")
    monkeypatch.setenv("ENVSCALE_ATARI_ENGINE", "translate")
    with pytest.raises(ValueError, match="did you mean 'translated'"):
        atari.create("ALE/Pong-v5")


@pytest.mark.skipif(len(paths()) == 2, reason="this CPU has no vector path")
def test_a_vector_path_that_goes_wrong_is_not_used(monkeypatch):
    expected = envscale.make("ALE/Pong-v5").reset(seed=0)
    make_struct = core._struct

    def draw_wrongly(c_type, source, **fields):
        if fields.get("simd"):
            fields["palettes"][0] = [grey ^ 1 for grey in fields["palettes"][0]]
        return make_struct(c_type, source, **fields)

    monkeypatch.delenv("ENVSCALE_SIMD", raising=False)
    monkeypatch.setattr(core, "_struct", draw_wrongly)
    monkeypatch.setattr(core, "_checksum_of_start", core._checksum_of_start.__wrapped__)
    with pytest.warns(RuntimeWarning, match="vector code of Pong differs"):
        envs = envscale.make("ALE/Pong-v5")
    assert_same(envs.reset(seed=0), expected)


def test_a_kernel_that_refuses_executable_memory_gets_the_interpreter():
    script = """
import ctypes, envscale
from envscale._native import lib
PR_SET_MDWE = 65
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0:
    envs = envscale.make("ALE/Pong-v5")
    envs.reset(seed=0)
    print(lib.es_atari_engine_in_use(envs._task._core.handle) == lib.ES_ATARI_PREDECODED)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    if not output:
        pytest.skip("only Linux 6.3 and later can refuse it")
    assert output == "True\n"
