"""Build corridor.c and step it in envscale's pool: python examples/corridor.py"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from gymnasium import spaces

import envscale


def build(folder: Path) -> envscale.CEnv:
    source, library = Path(__file__).with_suffix(".c"), folder / "libcorridor.so"
    flags = ["-O2", "-ffp-contract=off", "-shared", "-fPIC", f"-I{envscale.get_include()}"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return envscale.CEnv(
        library,
        "corridor_family",
        observation_space=spaces.Box(-5, 5, (1,), np.float32),
        action_space=spaces.Discrete(2),
        max_episode_steps=50,
        info_keys=["distance"],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, envscale.make(build(Path(folder)), 1024) as envs:
        envs.reset(seed=0)
        total = sum(envs.step(envs.action_space.sample())[1].sum() for _ in range(100))
        print(f"{total:.0f} walks reached the right end")


if __name__ == "__main__":
    main()
