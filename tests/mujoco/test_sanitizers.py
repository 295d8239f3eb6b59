"""The engine on the real MuJoCo, under the sanitizers: steps, failures and saved states.

The C tests cannot do this, since Python compiles a task. So the extension is built again here, with
only the pool, its Python calls, two families, lanes and the wrappers, through which a task's
parameters are written. A child process runs `exercise` on it.
"""

import importlib.util
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from requirements import REPOSITORY, need_module

SOURCES = REPOSITORY / "csrc"
FOLDERS = (
    *("common", "os", "pool", "python", "program", "wrappers"),
    *("envs/classic", "envs/mujoco", "envs/wrapped", "lanes", "batch"),
)
# Vector code is built for the portable path alone, which stands in for the others.
VECTOR_CODE = (
    *("es_lanes_planar", "es_lanes_spatial", "es_ray_cast"),
    *("es_mujoco_interpret", "es_wrapper_kernels"),
)
PORTABLE_ONLY = [
    "-DES_SIMD_SUFFIX=portable",
    *(
        f"-Wl,--defsym={name}_{path}={name}_portable"
        for name in VECTOR_CODE
        for path in ("avx2", "avx512")
    ),
]


def build(folder, sanitizers):
    first = [SOURCES / name / "api.h" for name in FOLDERS if name != "os"]
    first.insert(FOLDERS.index("lanes") - 1, SOURCES / "lanes/ray/api.h")
    headers = dict.fromkeys([*first, *sorted(SOURCES.glob("**/api.h"))])
    binding, extension = folder / "native.c", folder / "_native.so"
    subprocess.run([sys.executable, SOURCES / "binding.py", binding, *headers], check=True)
    includes = (SOURCES, SOURCES / "include", sysconfig.get_path("include"))
    cc = ["cc", "-std=c11", "-D_GNU_SOURCE", "-fPIC", *(f"-I{path}" for path in includes)]
    subprocess.run([*cc, "-w", "-c", binding, "-o", folder / "native.o"], check=True)
    subprocess.run(["objcopy", "--weaken", folder / "native.o"], check=True)  # for the other parts
    flags = ["-O1", "-g", "-ffp-contract=off", f"-fsanitize={sanitizers}", "-fno-sanitize-recover"]
    sources = [source for name in FOLDERS for source in (SOURCES / name).rglob("*.c")]
    subprocess.run(
        [
            *cc,
            *flags,
            *PORTABLE_ONLY,
            "-shared",
            *sources,
            folder / "native.o",
            "-lm",
            "-o",
            extension,
        ],
        check=True,
    )
    return extension


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sanitizers", "runtime"),
    [("address,undefined,float-cast-overflow", "libasan.so"), ("thread", "libtsan.so")],
)
def test_the_engine_is_clean(sanitizers, runtime, tmp_path):
    need_module("dm_control")
    libraries = [
        subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
        for name in (runtime, "libstdc++.so")
    ]
    variables = {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit
        "TSAN_OPTIONS": "halt_on_error=1",
        "OPENBLAS_NUM_THREADS": "1",
        "MUJOCO_GL": "disable",
        "PYTHONPATH": str(REPOSITORY / "tests" / "support"),
    }
    command = [sys.executable, __file__, build(tmp_path, sanitizers)]
    done = subprocess.run(command, env=os.environ | variables, cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"clean\n"), done.stderr.decode()[-6000:]


def rough_scene(rng):
    """A height field, a terrain of two kinds, a mesh, a mocap body, an equality and sensors."""
    import mujoco
    from random_robots import element

    stones = [
        element("geom", type="box", size=[0.06] * 3, pos=[x, y, 0], friction=1 + (x > y))
        for x, y in rng.uniform(-0.6, 0.6, (140, 2))
    ]
    heap = ['<geom size=".1" pos="5 0 0"/>'] * 130  # more than a lane has room for
    heights = rng.random(21 * 25)
    return mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="elliptic"/>
      <asset>
        {element("hfield", name="h", nrow=21, ncol=25, size=[1, 1, 0.05, 0.1], elevation=heights)}
        {element("mesh", name="m", vertex=rng.uniform(-0.07, 0.07, (12, 3)))}
      </asset>
      <worldbody>
        <geom type="hfield" hfield="h" euler="2 0 10"/>{"".join(stones + heap)}
        <body name="pad" mocap="true"><geom type="cylinder" size=".2 .06"/></body>
        <body name="robot" pos="0 0 .07"><freejoint/><site name="eye" euler="170 0 0"/>
          <geom type="box" size=".08 .05 .03" condim="6"/><geom size=".04" pos=".1 0 0"/>
        </body>
        <body name="load" pos="0 0 .12"><freejoint/><geom type="mesh" mesh="m"/></body>
      </worldbody>
      <equality><connect body1="load" body2="robot" anchor="0 0 .1"/></equality>
      <sensor>
        <rangefinder site="eye"/><contact body1="robot" reduce="maxforce" data="force"/>
      </sensor>
    </mujoco>""")


def exercise_collisions():
    """On the ground, over its edge, in too many contacts, and with values that are no numbers."""
    import numpy as np

    import envscale

    rng = np.random.default_rng(0)
    batch = envscale.Batch(rough_scene(rng), 37, 3)
    batch.bind("sensordata")
    places = rng.uniform(-1.1, 1.1, (37, 2))
    places[:3] = [5, 0], [1e9, -1e9], [np.nan, 0]
    batch.qpos[:, :2] = batch.qpos[:, 7:9] = places
    batch.qpos[3, 3:7], batch.qvel[4], batch.qvel[5] = 0, 1e9, np.inf
    batch.mocap_pos[6], batch.mocap_pos[7], batch.mocap_quat[8] = np.nan, 1e300, np.nan
    batch.eq_active[::3] = False
    for ids in (None, [0, 9, 36]):
        batch.forward(ids)
        batch.rollout(8, record=["sensordata"], ids=ids)
        pnt, vec = rng.normal(size=(2, 50, 3)) * np.geomspace(1, 1e40, 50)[:, None]
        batch.ray(pnt, vec - pnt, ids=ids, normal=True)
    assert 0 < batch.fallback_share < 0.5


def exercise_written_tasks():
    """Workers derive their envs' models and cast rays while others step."""
    import numpy as np
    from busy_task import busy
    from random_tasks import play, random_task

    import envscale

    for seed, engine in enumerate(("native", "lanes", "lanes")):
        task = busy(seed, on_lanes=True)
        with envscale.make(task, 37, num_threads=3, engine=engine) as envs:
            actions = np.random.default_rng(0).uniform(-1, 1, (10, 37, 3))
            envs.reset(seed=0)
            envs.rollout(actions)
            envs.expand("body_mass")[1::2] *= 1.5
            envs.set_state(envs.get_state([1]))
            envs.rollout(actions)
        with np.errstate(all="ignore"):
            play(envscale.make(random_task(seed)[0], 5, engine=engine))


def exercise(folder):
    import mujoco
    import numpy as np
    from equality import assert_same
    from mujoco_tasks import edited_model, native, random_actions

    import envscale

    for env_id in ("Ant-v5", "Reacher-v4", "ManipulatorInsertPeg-v1", "QuadrupedFetch-v1"):
        with native(env_id, 8, 3, batch_size=3, max_episode_steps=4) as envs:
            actions = random_actions(envs, 6)
            envs.reset(seed=0)
            envs.send(actions[0])
            envs.expand("body_mass")[1::2] *= 1.5  # while workers step
            envs.set_const()
            envs.reset(seed=0)
            envs.qvel = envs.qvel + 0.1
            state = envs.get_state()
            expected = envs.rollout(actions)
            envs.set_state(envs.get_state([1]))
            envs.step(actions[0])
            envs.set_state(state)
            assert_same(envs.rollout(actions), expected)

    path = edited_model(folder, "ant.xml", ('ctrllimited="true"', 'ctrllimited="false"'))
    with native("Ant-v5", 8, 3, xml_file=path) as envs:
        envs.reset(seed=0)
        for _ in range(3):
            with pytest.raises(envscale.EnvError, match="MuJoCo"):
                envs.step(np.full((8, 8), 1e30) * (np.arange(8) % 2)[:, None])
            envs.step(np.zeros((8, 8)))

    mujoco.set_mju_user_warning(lambda _: None)
    batch = envscale.Batch(mujoco.MjModel.from_xml_path(str(path)), 37, 3)
    batch.expand("body_mass")[1::2] *= 1.5
    batch.xfrc_applied[::5, 1, 0], batch.qvel[3] = 1, 1e200
    for ids in (None, [2, 3, 5, 36]):
        batch.rollout(9, np.ones(8), record=["qpos", "xpos"], ids=ids)
        batch.step(ids, nstep=3, stage=2)
        batch.jac(1, np.ones(3), ids)
        batch.ray(np.ones(3), -np.eye(3), ids=ids, normal=True)
        batch.reset(ids)

    exercise_collisions()
    exercise_written_tasks()

    for mode in ("NextStep", "SameStep"):  # MuJoCo's pools do not take csrc/python's short cuts
        with native("CartPole-v1", 500, 3, autoreset_mode=mode) as envs:
            envs.reset(seed=0)
            results = [envs.step(np.ones(500, int))[step % 5] for step in range(20)]
            for _ in range(40):
                results[0] = envs.step(np.ones(1000, int)[::2])
                results[1] = envs.step(np.ones(500, int))


if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("envscale._native", sys.argv[1])
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exercise(Path.cwd())
    assert sys.argv[1] in Path("/proc/self/maps").read_text()
    print("clean")
