"""Random programs over the whole language give what plain NumPy gives, on both C engines.

ENVSCALE_PROPERTY_SECONDS tries new seeds for that long, and ENVSCALE_PROPERTY_SEED says where to
start.
"""

import itertools
import os
import time

import gymnasium
import numpy as np
import pytest
from random_tasks import FORMS, play, random_task

import envscale

SECONDS = float(os.environ.get("ENVSCALE_PROPERTY_SECONDS", "0"))
FIRST_SEED = int(os.environ.get("ENVSCALE_PROPERTY_SEED", "1"))
NUM_ENVS = 5  # a whole group and a part of one, on most vector paths


def compare(seed):
    task, source, used = random_task(seed)
    assert len(used) > 0.9 * len(FORMS)
    try:
        with np.errstate(all="ignore"):
            expected = play(
                gymnasium.vector.SyncVectorEnv([lambda: envscale.TaskEnv(task)] * NUM_ENVS)
            )
            native, lanes = (
                play(envscale.make(task, NUM_ENVS, engine=engine, num_threads=1))
                for engine in ("native", "lanes")
            )
        np.testing.assert_allclose(native, expected, rtol=1e-12, atol=1e-12)
        np.testing.assert_array_equal(lanes, native)
    except Exception as error:
        error.add_note(f"ENVSCALE_PROPERTY_SEED={seed}:\n{source}")
        raise


def test_a_random_program_agrees_with_numpy():
    compare(0)


@pytest.mark.slow
@pytest.mark.timeout(SECONDS + 300)
def test_more_random_programs():
    end = time.monotonic() + SECONDS
    for count, seed in enumerate(itertools.count(FIRST_SEED)):
        if count >= 5 and time.monotonic() > end:
            break
        compare(seed)
