"""The faster model is used where it is equal, and only there."""

import copy

import mujoco
import pytest
from mujoco_tasks import ASSETS, edited_model

from envscale.mujoco import library
from envscale.mujoco.exact import motors, tuning


@pytest.fixture(autouse=True)
def silence():
    with library.silenced_warnings():
        yield


def tuned_model_of(path):
    stock = mujoco.MjModel.from_xml_path(str(path))
    return tuning.tune_model(stock, lambda: mujoco.MjSpec.from_file(str(path)))


@pytest.mark.skipif(mujoco.mj_version() < 330, reason="MjSpec came later")
@pytest.mark.parametrize(
    ("name", "pairs"), [("ant.xml", 13), ("half_cheetah.xml", 8), ("hopper.xml", 7)]
)
def test_gymnasiums_models_skip_the_broad_phase(name, pairs):
    tuned = tuned_model_of(ASSETS / name)
    assert tuned.npair == pairs
    assert not tuned.geom_contype.any()


@pytest.mark.parametrize("name", ["ant.xml", "half_cheetah.xml", "humanoid.xml", "pusher_v5.xml"])
def test_gymnasiums_motors_are_taken_over(name):
    model = tuned_model_of(ASSETS / name)
    assert len(motors.plain_motors(model)) == model.nu


def test_a_motor_that_only_seems_plain_fails_the_comparison(monkeypatch, tmp_path):
    monkeypatch.delitem(motors._PLAIN_VALUES, "actuator_forcelimited")
    model = tuned_model_of(
        edited_model(tmp_path, "ant.xml", ("<motor ", '<motor forcerange="-.5 .5" '))
    )
    assert motors._candidates(model)
    assert not motors.plain_motors(model)


def test_a_wrong_pair_fails_the_comparison(monkeypatch):
    every_pair = tuning._possible_contacts
    monkeypatch.setattr(tuning, "_possible_contacts", lambda model: every_pair(model)[:-1])
    assert tuned_model_of(ASSETS / "ant.xml").npair == 0


def test_a_last_bit_fails_the_comparison():
    stock = mujoco.MjModel.from_xml_path(str(ASSETS / "hopper.xml"))
    other = copy.copy(stock)
    assert tuning._steps_alike(stock, other)
    other.geom_friction[-1, 0] *= 1 + 2**-51
    assert not tuning._steps_alike(stock, other)


def test_a_geom_that_the_comparison_never_touches_keeps_the_broad_phase(tmp_path):
    far_away = '<geom pos="90 0 1" size="1" conaffinity="1"/></worldbody>'
    assert tuned_model_of(edited_model(tmp_path, "ant.xml", ("</worldbody>", far_away))).npair == 0
